"""A folder for each kind of model and data. `lookup.py` is the only way in from the jobs."""
