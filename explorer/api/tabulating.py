"""The table of methods, from comparisons in the caller's process."""

from os import PathLike
from pathlib import Path

import pandas as pd
import torch

from explorer.analysis import method_table
from explorer.api.memory import InMemoryResults
from explorer.api.result import Result, make_result
from explorer.engine.runtime import precision
from explorer.errors import UserError
from explorer.wording import method_table as wording


def _tuned(result: Result) -> Result:
    """Return a result that stopped at half of the forget set only by default, run again towards retraining."""
    earlier = result._source()
    if earlier.rate_was_given or not earlier.settings.auto_lr or earlier.setup is None:
        return result
    again = InMemoryResults(earlier.setup, earlier.settings.replace(auto_lr=False, tuned=True), earlier.saved_as, True)
    with precision.configured(earlier.setup.splits.device, earlier.settings.precision):
        again.compute()
    tuned = make_result(again)
    tuned.audit(earlier.retrained)
    return tuned


@torch.enable_grad()
def table(*results: Result, latex: str | PathLike[str] | None = None) -> pd.DataFrame:
    """Return Original, Retrain and a row for each method and order of some audited results.

    They must share their model, data and forget set, and the retrained model of their audits. `latex` is a file to
    write the table to as well. Among several methods, one that was given no learning rate is tuned as the others were.
    """
    sources = [result._source() for result in results]
    if any(not records.audits and any(run.final for run in records.runs()) for records in sources):
        raise UserError("The table needs audits. Call audit(retrained=…) on each result first.")
    if len({records.settings.method for records in sources}) > 1:
        sources = [_tuned(result)._source() for result in results]
    entries = []
    for records in sources:
        for run in records.runs():
            described = run.model_copy(update={"spec": run.spec.replace(**records.saved_as)})
            entries.append(method_table.make_entry(described, records.audits.get(run.id)))
    if len(tables := method_table.tables(entries)) != 1:
        raise UserError("One table takes audited results of one model, dataset and forget set.")
    if latex is not None:
        Path(latex).write_text(wording.as_latex(tables), "utf-8")
    return wording.cells(tables[0])
