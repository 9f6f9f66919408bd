"""The table of methods as text for a page, as numbers for a spreadsheet, and as LaTeX."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mode
from typing import Any, NamedTuple

import pandas as pd

from explorer.analysis.method_ranking import gap_margin
from explorer.analysis.method_table import MethodTable, Row, Spread
from explorer.errors import first_few, unknown
from explorer.pieces.metric import table_metrics
from explorer.spec import catalog
from explorer.spec.comparison import TUNING_TRIALS
from explorer.wording import differences, latex, method_ranking
from explorer.wording.counts import count_with_noun, join_with_and, span
from explorer.wording.method_names import row_names

_BUDGET = ("order", "lr", "match_forget", "epochs", "batch_size", "optimizer", "repair_epochs", "repair_lr")
_STATED = (*_BUDGET, "batchnorm", "ascent_dropout", "hold_out_retain", "param", "lr_param")
_ATTACKS = {"confidence": "SalUn's attack", "loss": "an attack on the loss (not SalUn's published one)"}


AVERAGE_GAP, SECONDS = "average_gap", "seconds"


class _Column(NamedTuple):
    figure: str  # its key among a row's figures
    heading: str
    best: str = "retrained"
    digits: int = 1


def _all_columns(table: MethodTable) -> dict[str, _Column]:
    """Return the columns by the keys that a user chooses them with, which are those of the CSV file."""
    usual = {}
    for column, metric in table_metrics(table.task).items():
        heading = "Loss attack" if column.key == "mia_efficacy" and table.attacks == {"loss"} else column.heading
        marked = heading + "*" * (column.key in table.uninformative)
        usual[column.key] = _Column(column.key, marked, metric.best, metric.digits)
    summary = {AVERAGE_GAP: _Column(AVERAGE_GAP, "Avg. gap", "lower"), SECONDS: _Column(SECONDS, "Time (s)", "lower")}
    columns = {key: usual[key] for key in table.compared()} | summary | usual
    keys = catalog.make_distinct([*columns, *(metric.printed_name for metric in table.further)])[len(columns) :]
    taken = ["Method", *(column.heading for column in columns.values())]
    headings = catalog.make_distinct([*taken, *(metric.label for metric in table.further)])[len(taken) :]
    for key, heading, metric in zip(keys, headings, table.further, strict=True):
        columns[key] = _Column(metric.name, heading, metric.best, metric.digits)
    return columns


def column_headings(table: MethodTable) -> dict[str, str]:
    return {key: column.heading for key, column in _all_columns(table).items()}


def _columns(table: MethodTable) -> dict[str, _Column]:
    every = _all_columns(table)
    return {key: every[key] for key in table.columns if key in every} or every


def with_choices(tables: Sequence[MethodTable], columns: Sequence[str], names: Mapping[str, str]) -> list[MethodTable]:
    """Return the tables with only some columns, in that order, and with new names for some rows."""
    keys = dict.fromkeys(key for table in tables for key in _all_columns(table))
    rows = dict.fromkeys(name for table in tables for name in row_names(table).values())
    for kind, chosen, offered in (("column", columns, keys), ("row", names, rows)):
        if stray := [name for name in chosen if name not in offered]:
            raise unknown(kind, stray[0], offered)
    return [replace(table, columns=columns, names=names) for table in tables]


def _mishaps(row: Row) -> str:
    total = len(row.entries)
    return ", ".join(state if count == total else f"{count} of {total} {state}" for state, count in row.mishaps.items())


def _text(spread: Spread | None, decimals: int = 1) -> str:
    if spread is None:
        return "–"
    return " ± ".join(f"{value:.{decimals}f}" for value in spread if value is not None)


def _time(spread: Spread | None) -> str:
    return _text(spread, 0 if spread is None or spread.mean >= 100 else 1 if spread.mean >= 1 else 2)


def _cell(table: MethodTable, row: Row, column: _Column) -> str:
    if column.figure == AVERAGE_GAP:
        return method_ranking.average_gap(table, row)
    if column.figure == SECONDS:
        return _time(row.figures.get(SECONDS))
    gap = table.gaps(row).get(column.figure)
    return _text(row.figures.get(column.figure), column.digits) + ("" if gap is None else f" ({gap:.1f})")


def cells(table: MethodTable) -> pd.DataFrame:
    """Return the table as it is read: mean ± deviation, and the gap to Retrain in brackets."""
    return pd.DataFrame(
        {"Method": f"{name}: {_mishaps(row)}" if row.mishaps else name}
        | {column.heading: _cell(table, row, column) for column in _columns(table).values()}
        for row, name in row_names(table).items()
    )


def _badness(table: MethodTable, row: Row, column: _Column) -> float | None:
    """Return a figure that is lowest for the best row of a column, rounded as the column is."""
    own, target = (compared.figures.get(column.figure) if compared else None for compared in (row, table.retrain))
    if column.figure == AVERAGE_GAP:
        value = table.average_gap(row)
    elif own is None or column.figure in table.uninformative:
        value = None
    elif column.best == "retrained":
        value = target and table.gaps(row).get(column.figure, abs(own.mean - target.mean))
    else:
        value = own.mean if column.best == "lower" else -own.mean
    return None if value is None else round(value, 2 if column.figure == SECONDS else column.digits)


def best_cells(table: MethodTable) -> set[tuple[int, int]]:
    """Return the row and column of the best figures in `cells`, among two or more methods whose every run went well."""
    places, best = {row: place for place, row in enumerate(row_names(table))}, set()
    for place, column in enumerate(_columns(table).values(), 1):
        every = {row: _badness(table, row, column) for row in table.methods if not row.mishaps}
        if len(known := {row: value for row, value in every.items() if value is not None}) > 1:
            best |= {(places[row], place) for row, value in known.items() if value == min(known.values())}
    return best


def _stated_settings(row: Row) -> dict[str, Any]:
    """Return the settings that a reader needs to repeat a row, without those that its method ignores."""
    spec = row.entries[0].spec
    idle = spec.unused_budget + ([] if spec.method_class.uses_lr else ["optimizer", "ascent_dropout"])
    idle += ["order"] * spec.ignores_order + ["repair_epochs", "repair_lr"] * (not spec.repair_epochs)
    idle += ["hold_out_retain"] * (not spec.trains_on_retain) + [*spec.task.unused_settings]
    tuned = [entry.run.spec.param for entry in row.entries if entry.run and entry.is_tuned]
    settings = row.settings | {"param": " or ".join(dict.fromkeys(filter(None, tuned))) or None}
    if rates := sorted({entry.run.spec.lr for entry in row.entries if entry.run}):  # several, if they were searched for
        settings["lr"] = rates[0] if len(rates) == 1 else " to ".join(map(catalog.format_exact, (rates[0], rates[-1])))
    return {name: settings[name] for name in _STATED if name not in idle and settings[name] is not None}


def _figure_columns(table: MethodTable, row: Row) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for key, column in _columns(table).items():
        if key == AVERAGE_GAP:
            columns |= {key: table.average_gap(row), f"{key}_margin": gap_margin(table, row)}
        else:
            columns[key], columns[f"{key}_sd"] = row.figures.get(column.figure, (None, None))
        if key in table.compared():
            columns[f"{key}_gap"] = table.gaps(row).get(key)
    return columns


def numbers(tables: Sequence[MethodTable]) -> pd.DataFrame:
    """Return all tables as one, with a number in each cell."""
    rows = []
    for table in tables:
        spec = table.runs[0].spec
        forgotten = dict.fromkeys(run.forget_text if spec.forget_set.listed else run.forget_name for run in table.runs)
        for row, name in row_names(table).items():
            columns: dict[str, Any] = {"dataset": spec.dataset, "model": spec.model, "forget": "; ".join(forgotten)}
            columns |= {"method": name, "runs": row.count, "status": _mishaps(row) or "done"}
            stated = _stated_settings(row) if row.entries else {}
            columns |= _figure_columns(table, row) | dict.fromkeys(_STATED) | stated
            columns["tuned"] = row.entries[0].is_tuned if row.entries else None
            columns["mia_attack"] = " and ".join(sorted(table.attacks)) if table.task.has_classes else None
            columns["nearer_than"], columns["not_settled"] = (
                "; ".join(others) or None for others in method_ranking.leads(table, row)
            )
            rows.append(columns | {"uninformative": " and ".join(table.uninformative) or None})
    return pd.DataFrame(rows).convert_dtypes()


def title(table: MethodTable) -> str:
    spec = table.runs[0].spec
    dataset, model = catalog.label("dataset", spec.dataset), catalog.label("model", spec.model)
    size = f" at {spec.input_size} px" if spec.input_size else ""
    trained = "your own weights" if spec.weights else f"{spec.recipe} recipe"
    sets = list({run.spec.forget_set.merged: f"'{run.forget_name}'" for run in table.runs[::-1]}.values())[::-1]
    if len(sets) == 1:
        forgotten = sets[0]
    else:
        forgotten = (
            f"{len(sets)} draws of '{table.runs[0].forget_text}'" if spec.forget else f"each of {first_few(sets, 10)}"
        )
    return f"{dataset}, {model} ({trained}{size}), forgetting {forgotten}"


def _method_names(table: MethodTable) -> dict[Row, str]:
    return {row: name for row, name in row_names(table).items() if row.entries}


def _tuning_notes(table: MethodTable) -> list[str]:
    """Say how each row got its strength."""
    by_way: dict[str, list[str]] = defaultdict(list)
    for row, name in _method_names(table).items():
        entry = row.entries[0]
        if entry.is_tuned:
            way = (
                f"Tuned towards retraining in up to {TUNING_TRIALS} trials each, with another seed, on the forget set "
                "and on retain samples that are not reported"
            )
        elif entry.has_searched_rate:
            forget = table.task.words.forget
            stop = "part of the way by lr auto" if entry.target is None else f"at {entry.target:g}% {forget}"
            way = f"Not tuned, but stopped {stop}"
        else:
            way = "Run as given, without tuning"
        by_way[way].append(name)
    return [f"{way}: {'every method' if len(by_way) == 1 else '; '.join(names)}." for way, names in by_way.items()]


def _gap_notes(table: MethodTable) -> list[str]:
    if not table.shows_forgetting:
        return method_ranking.conclusion(table)
    if not table.uninformative:
        return ["In brackets is the gap to Retrain, and Avg. gap is the mean of the four."]
    mixed = len(table.attacks) > 1 and "mia_efficacy" in table.uninformative
    reason = "mixes two attacks, until the sweep is run again" if mixed else "cannot tell Original from Retrain"
    return [f"In brackets is the gap to Retrain. The column with * {reason}, so Avg. gap leaves it out."]


def _ranking_notes(table: MethodTable) -> list[str]:
    notes = []
    if any(gap_margin(table, row) is not None for row in table.methods):
        notes.append(f"Beside Avg. gap is its 95% interval over {method_ranking.draws_noun(table)}.")
    if table.floor:
        notes.append(
            f"'{row_names(table)[table.floor]}' shows the floor: how far one retrained model lies from another."
        )
    about_bold = "The best figure of each column is bold, whether or not its lead is settled."
    return [*notes, about_bold] if best_cells(table) else notes


def _meaning_of_the_columns(table: MethodTable) -> str:
    if not table.task.has_classes:
        return "Forget and Retain are the true answers' probabilities. ROUGE is the ROUGE-L recall of greedy answers."
    attack = " or ".join(_ATTACKS[name] for name in sorted(table.attacks))
    return (
        "Forget and Retain are accuracies on training samples, Test on the classes that stay, and "
        f"{column_headings(table)['mia_efficacy'].rstrip('*')} is the share of the forget set that {attack} takes for "
        "unseen."
    )


def notes(table: MethodTable) -> list[str]:
    """Return what the columns mean, and how the rows were run."""
    counts, bases = [row.count for row in table.methods if row.count], len({case[1:] for case in table.cases})
    sets = len({case.forget for case in table.cases})
    devices = dict.fromkeys(run.provenance.device for run in table.runs)
    stated = {name: _stated_settings(row) for row, name in _method_names(table).items()}
    names = (name for name in _STATED if name != "param")
    taken = {name: [settings[name] for settings in stated.values() if name in settings] for name in names}
    # A setting that most rows share is said once, and the others say where they differ.
    shared = {
        name: mode(values)
        for name, values in taken.items()
        if 2 * values.count(mode(values or [0])) > max(len(values), 2)
    }
    own = {
        name: {key: value for key, value in settings.items() if shared.get(key) != value}
        for name, settings in stated.items()
    }
    definitions = {
        "recalibrated_acc": "Recal. is forget accuracy after BatchNorm is recalibrated.",
        "relearned_acc": f"Relearn is {table.task.words.forget} after a short fine-tune with a few forget samples.",
        SECONDS: f"Time is without evaluation, on {join_with_and(list(devices))}.",
    } | {metric.name: f"{metric.label}: {metric.help}" for metric in table.further}
    return [
        f"Percent, as the mean and standard deviation over {span(counts)} {'run' if max(counts) == 1 else 'runs'} on "
        f"{count_with_noun([bases], 'original model')}" + (f" and {sets} forget sets." if sets > 1 else "."),
        _meaning_of_the_columns(table),
        *_gap_notes(table),
        *_ranking_notes(table),
        *(text for key, text in definitions.items() if key in _columns(table)),
        *(["Collapsed runs count in the means."] if any(row.mishaps["collapsed"] for row in table.methods) else []),
        *_tuning_notes(table),
        *([f"Where it applies, unless said otherwise: {differences.phrases(shared)}."] if shared else []),
        *(f"{name}: {differences.phrases(settings)}." for name, settings in own.items() if settings),
    ]


def as_latex(tables: Sequence[MethodTable]) -> str:
    return "".join(latex.plain_table(cells(table), title(table), notes(table), best_cells(table)) for table in tables)
