"""The notebook of the docs, in a real Jupyter kernel."""

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from explorer.paths import APP

PLOTLY = "application/vnd.plotly.v1+json"


def executed(folder, is_wanted, first=""):
    notebook = nbformat.read(APP / "docs/own-model.ipynb", as_version=4)
    notebook.cells = [nbformat.v4.new_code_cell(first), *(cell for cell in notebook.cells if is_wanted(cell.source))]
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_it_goes_from_a_model_to_tables_and_a_chart(tmp_path):
    outputs = executed(tmp_path, lambda source: "doctor" not in source)
    comparison, verdict, audit, table = [output.data for output in outputs if output.output_type == "execute_result"]
    (chart,) = [output.data[PLOTLY] for output in outputs if PLOTLY in output.get("data", {})]
    assert "High → Low" in comparison["text/html"] and "significant" in verdict["text/html"]
    assert [trace["name"] for trace in chart["data"] if trace.get("showlegend")] == [
        "Random",
        "Low → High",
        "High → Low",
    ]
    assert "The per-example attack" in audit["text/html"]
    assert all(f"<td>{name}" in table["text/html"] for name in ("Original", "Retrain", "SSD", "my_method"))
    assert (
        "Avg. gap" in (tmp_path / "table.tex").read_text() and "Small CNN" not in (tmp_path / "table.tex").read_text()
    )


def test_its_last_cell_proves_the_machine(tmp_path):
    (printed,) = executed(tmp_path, lambda source: "doctor" in source, first="import subprocess, sys")
    assert "pass  ResNet-18: repeat" in printed.text and "pass  ViT: speed" in printed.text


def test_its_last_cell_fails_where_the_machine_does(tmp_path):
    (tmp_path / "timm.py").write_text("raise ImportError('a broken installation')")  # the cell runs in this folder
    with pytest.raises(CellExecutionError, match="non-zero exit status 1"):
        executed(tmp_path, lambda source: "doctor" in source, first="import subprocess, sys")
