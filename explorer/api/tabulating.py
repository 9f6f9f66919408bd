"""The table of methods, from comparisons in the caller's process."""

from collections import Counter
from os import PathLike
from pathlib import Path

import pandas as pd

from explorer.analysis import method_table
from explorer.api.entry_points import entry_point
from explorer.api.memory import InMemoryResults
from explorer.api.result import Result, make_result
from explorer.errors import UserError
from explorer.identity import digest
from explorer.pieces.proxy import OWN_SCORES
from explorer.records.runs import Run
from explorer.wording import method_table as wording


def _tuned(result: Result) -> Result:
    """Return a result that stopped at half of the forget set only by default, run again towards retraining."""
    earlier = result._source()
    if earlier.rate_was_given or not earlier.settings.auto_lr or earlier.setup is None:
        return result
    again = InMemoryResults(
        earlier.setup, earlier.settings.replace(auto_lr=False, tuned=True), earlier.saved_as, earlier.fingerprints
    )
    again.compute()
    tuned = make_result(again)
    tuned.audit(earlier.retrained)
    return tuned


def _code_of(records: InMemoryResults, run: Run) -> dict[str, str]:
    """Return the fingerprint of a run's loss and of its order, where they are the caller's own."""
    names = {field: getattr(run.spec, field) for field in ("method", "order")}
    return {field: records.fingerprints[name] for field, name in names.items() if name in records.fingerprints}


def _distinct_names(sources: list[InMemoryResults]) -> dict[tuple[str, str, str], str]:
    """Return a name for each of those functions, with its fingerprint if another function has the same name."""
    used = {
        (field, getattr(run.spec, field), code)
        for records in sources
        for run in records.runs()
        for field, code in _code_of(records, run).items()
    }
    uses = Counter((field, name) for field, name, _ in used)
    return {(field, name, code): name if uses[field, name] == 1 else f"{name}-{code[:4]}" for field, name, code in used}


@entry_point
def table(*results: Result, latex: str | PathLike[str] | None = None) -> pd.DataFrame:
    """Return Original, Retrain and a row for each method and order of some audited results.

    They must share their model, data and forget set, and the retrained model of their audits. `latex` is a file to
    write the table to as well. Among several methods, one that was given no learning rate is tuned as the others were.
    """
    sources = [result._source() for result in results]
    if any(not records.audits and any(run.final for run in records.runs()) for records in sources):
        raise UserError("The table needs audits. Call audit(retrained=…) on each result first.")
    if len({(each.settings.method, each.fingerprints.get(each.settings.method)) for each in sources}) > 1:
        sources = [_tuned(result)._source() for result in results]
    entries = []
    names = _distinct_names(sources)
    for records in sources:
        for run in records.runs():
            own = {
                field: names[field, getattr(run.spec, field), code] for field, code in _code_of(records, run).items()
            }
            if run.spec.proxy == OWN_SCORES:
                own["scores"] = digest(records.proxy_scores.values)
            described = run.model_copy(update={"spec": run.spec.replace(**records.saved_as | own)})
            entries.append(method_table.make_entry(described, records.audits.get(run.id)))
    if len(tables := method_table.tables(entries)) != 1:
        raise UserError("One table takes audited results of one model, dataset and forget set.")
    if latex is not None:
        Path(latex).write_text(wording.as_latex(tables), "utf-8")
    return wording.cells(tables[0])
