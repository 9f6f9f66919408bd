"""The table of methods, from comparisons in the caller's process."""

from os import PathLike
from pathlib import Path

import pandas as pd

from explorer.analysis import method_table
from explorer.api.result import Result
from explorer.errors import UserError
from explorer.wording import method_table as wording


def table(*results: Result, latex: str | PathLike[str] | None = None) -> pd.DataFrame:
    """Return Original, Retrain and a row for each method and order of some audited results.

    They must share their model, data and forget set, and the retrained model of their audits. `latex` is a file to
    write the table to as well.
    """
    entries = []
    for records in (result._source() for result in results):
        if not records.audits and any(run.final for run in records.runs()):
            raise UserError("The table needs audits. Call audit(retrained=…) on each result first.")
        for run in records.runs():
            described = run.model_copy(update={"spec": run.spec.replace(**records.saved_as)})
            entries.append(method_table.make_entry(described, records.audits.get(run.id)))
    if len(tables := method_table.tables(entries)) != 1:
        raise UserError("One table takes audited results of one model, dataset and forget set.")
    if latex is not None:
        Path(latex).write_text(wording.as_latex(tables), "utf-8")
    return wording.cells(tables[0])
