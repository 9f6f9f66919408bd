"""The table of methods, from comparisons in the caller's process."""

from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from explorer.analysis import method_table
from explorer.api.entry_points import entry_point
from explorer.api.memory import InMemoryResults
from explorer.api.result import Result
from explorer.charts import printing
from explorer.charts.method_table import trade_off
from explorer.errors import UserError
from explorer.pieces.method import method_class
from explorer.pieces.proxy import OWN_SCORES
from explorer.records.runs import Run
from explorer.wording import method_table as wording


def _tuned(earlier: InMemoryResults) -> InMemoryResults:
    """Return results whose learning rate was left open, run again towards retraining."""
    settings = earlier.settings
    if earlier.rate_was_given or earlier.setup is None or (settings.searches() and not settings.auto_lr):
        return earlier
    settings = settings.replace(auto_lr=False, tuned=True)
    method = method_class(settings.method, settings.schedule, earlier.setup.pieces.methods)
    if not (settings := settings.replace(**method.checked_settings(settings, settings.asks_for_a_rate))).has_lr:
        return earlier
    again = InMemoryResults(earlier.setup, settings, earlier.saved_as, earlier.fingerprints)
    again.compute()
    again.audit([run for run in again.runs() if run.final], earlier.retrained)
    return again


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
def table(
    *results: Result,
    formatted: bool = False,
    columns: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    latex: str | PathLike[str] | None = None,
    figure: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Return Original, Retrain and a row for each method and order of some audited results, as numbers.

    They must share their data and their kind of model and forget set. They are pooled over their original models,
    each with its own retrained one, and over classes or draws of a share. Among several methods, one that was given no
    learning rate is tuned as the others were.

    `formatted` gives text, as a paper prints it. `columns` chooses among the keys of the figures, and `names` has new
    names for rows, by their present ones. `latex` and `figure` are files to write the table and its chart (PDF) to.
    """
    sources = [records for result in results for records in result._sources()]
    if any(not records.audits and any(run.final for run in records.runs()) for records in sources):
        raise UserError("The table needs audits. Call audit(retrained=…) on each result first.")
    if len({(source.settings.method, source.fingerprints.get(source.settings.method)) for source in sources}) > 1:
        sources = list(map(_tuned, sources))
    entries = []
    distinct = _distinct_names(sources)
    for records in sources:
        for run in records.runs():
            own = {
                field: distinct[field, getattr(run.spec, field), code] for field, code in _code_of(records, run).items()
            }
            if run.spec.proxy == OWN_SCORES:
                own["scores"] = records.fingerprints[OWN_SCORES]
            described = run.model_copy(update={"spec": run.spec.replace(**records.saved_as | own)})
            searches = [search for search in records.searches(records.settings).values() if search.outcome == "tuned"]
            entries.append(method_table.make_entry(described, records.audits.get(run.id), *searches[:1]))
    if len(tables := method_table.tables(entries)) != 1:
        raise UserError(
            "One table takes audited results of one dataset and one kind of model and forget set, "
            "with the same methods for each."
        )
    (chosen,) = wording.with_choices(tables, columns, names or {})
    if latex is not None:
        Path(latex).write_text(wording.as_latex([chosen]), "utf-8")
    if figure is not None:
        Path(figure).write_bytes(printing.pdf(trade_off(chosen)))
    return wording.cells(chosen) if formatted else wording.numbers([chosen])
