"""Each chart is a plain record (`record.py`), which `screen.py` draws with plotly and `printing.py` as a PDF."""
