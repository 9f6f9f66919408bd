"""The table of methods as text for a page, as numbers for a spreadsheet, and as LaTeX."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mode
from typing import Any

import pandas as pd

from explorer.analysis.method_table import MethodTable, Row, Spread, compared
from explorer.pieces import method_parameters
from explorer.pieces.metric import Column, table_metrics
from explorer.spec import catalog
from explorer.spec.comparison import TUNING_TRIALS
from explorer.spec.settings import SCORED_ONLY
from explorer.wording import differences, latex
from explorer.wording.counts import count_with_noun, join_with_and, span

_IN_THE_NAME = ("method", "schedule", "param")
_BUDGET = ("order", "lr", "match_forget", "epochs", "batch_size", "optimizer", "repair_epochs", "repair_lr")
_STATED = (*_BUDGET, "batchnorm", "ascent_dropout", "hold_out_retain", "param")
_ATTACKS = {"confidence": "SalUn's attack", "loss": "an attack on the loss (not SalUn's published one)"}


def _what_differs(row: Row, table: MethodTable) -> dict[str, Any]:
    """Return the settings that tell a row from the others of its method and parameters."""
    own = row.settings
    alike = [each.settings for each in table.methods if all(each.settings[name] == own[name] for name in _IN_THE_NAME)]

    def varies(name: str) -> bool:
        # An order that takes no scores has none of their settings, which is no difference of its own.
        return any(other[name] != own[name] for other in alike if other["proxy"] or name not in SCORED_ONLY)

    return {name: value for name, value in own.items() if varies(name) and (value or name not in SCORED_ONLY)}


def _name(row: Row, table: MethodTable) -> str:
    """Return the method, with the parameters that were chosen for it and whatever tells it from its other rows."""
    spec, different = row.entries[0].spec, _what_differs(row, table)
    if "lr" in different and different["lr"] is None:
        different["lr"] = "searched for"
    usual = spec.method_class.usual_parameters(spec.dataset, spec.forget_set)
    chosen = method_parameters.split(row.settings["param"]).items()
    parameters = [f"{name.replace('_', ' ')} = {value}" for name, value in chosen if value != str(usual.get(name, ""))]
    labels = catalog.method_labels(each.entries[0].spec.method_name for each in table.methods)
    return ", ".join(filter(None, [labels[spec.method_name], *parameters, differences.phrases(different)]))


def _method_names(table: MethodTable) -> list[str]:
    """Return a name for each method's row, none of which is another's or a reference's."""
    return catalog.make_distinct(["Original", "Retrain", *(_name(row, table) for row in table.methods)])[2:]


def _headings(table: MethodTable) -> dict[str, str]:
    headings = {column.key: column.heading for column in table_metrics() if column.measures}
    headings |= {"mia_efficacy": "Loss attack"} if table.attacks == {"loss"} else {}
    return {figure: heading + "*" * (figure in table.uninformative) for figure, heading in headings.items()}


def _further_columns() -> list[Column]:
    return [column for column in table_metrics() if not column.measures]


def _mishaps(row: Row) -> str:
    total = len(row.entries)
    return ", ".join(state if count == total else f"{count} of {total} {state}" for state, count in row.mishaps.items())


def named_rows(table: MethodTable) -> list[tuple[str, Row]]:
    references = [("Original", table.original), *([("Retrain", table.retrain)] if table.retrain else [])]
    return [*references, *zip(_method_names(table), table.methods, strict=True)]


def _text(spread: Spread | None, decimals: int = 1) -> str:
    if spread is None:
        return "–"
    return " ± ".join(f"{value:.{decimals}f}" for value in spread if value is not None)


def _time(spread: Spread | None) -> str:
    return _text(spread, 0 if spread is None or spread.mean >= 100 else 1 if spread.mean >= 1 else 2)


def cells(table: MethodTable) -> pd.DataFrame:
    """Return the table as it is read: mean ± deviation, and the gap to Retrain in brackets."""
    rows = []
    for name, row in named_rows(table):
        gaps, average = table.gaps(row), table.average_gap(row)
        with_gaps = {
            heading: _text(row.figures.get(figure)) + (f" ({gaps[figure]:.1f})" if gaps else "")
            for figure, heading in _headings(table).items()
        }
        rows.append(
            {"Method": f"{name}: {_mishaps(row)}" if row.mishaps else name}
            | with_gaps
            | {"Avg. gap": "–" if average is None else f"{average:.1f}", "Time (s)": _time(row.figures.get("seconds"))}
            | {
                column.heading: _text(row.figures.get(column.key), table_metrics()[column].digits)
                for column in _further_columns()
            }
        )
    return pd.DataFrame(rows)


def _stated_settings(row: Row) -> dict[str, Any]:
    """Return the settings that a reader needs to repeat a row, without those that its method ignores."""
    spec = row.entries[0].spec
    idle = [] if spec.method_class.uses_lr else ["lr", "epochs", "optimizer", "ascent_dropout"]
    idle += ["order"] * spec.ignores_order + ["repair_epochs", "repair_lr"] * (not spec.repair_epochs)
    idle += ["hold_out_retain"] * (not spec.trains_on_retain)
    tuned = [entry.run.spec.param for entry in row.entries if entry.run and entry.is_tuned]
    settings = row.settings | {"param": " or ".join(dict.fromkeys(filter(None, tuned))) or None}
    if rates := sorted({entry.run.spec.lr for entry in row.entries if entry.run}):  # several, if they were searched for
        settings["lr"] = rates[0] if len(rates) == 1 else " to ".join(map(catalog.format_exact, (rates[0], rates[-1])))
    return {name: settings[name] for name in _STATED if name not in idle and settings[name] is not None}


def numbers(tables: Sequence[MethodTable]) -> pd.DataFrame:
    """Return all tables as one, with a number in each cell."""
    rows = []
    for table in tables:
        run = table.runs[0]
        for name, row in named_rows(table):
            columns: dict[str, Any] = {"dataset": run.spec.dataset, "model": run.spec.model}
            columns["forget"] = run.forget_text if run.spec.forget_set.listed else run.forget_name
            columns |= {"method": name, "runs": row.count, "status": _mishaps(row) or "done"}
            for figure in (*compared(), "seconds", *(column.key for column in _further_columns())):
                columns[figure], columns[f"{figure}_sd"] = row.figures.get(figure, (None, None))
                if figure in compared():
                    columns[f"{figure}_gap"] = table.gaps(row).get(figure)
                if figure == compared()[-1]:
                    columns["average_gap"] = table.average_gap(row)
            columns |= dict.fromkeys(_STATED) | (_stated_settings(row) if row.entries else {})
            columns["tuned"] = row.entries[0].is_tuned if row.entries else None
            columns["mia_attack"] = " and ".join(sorted(table.attacks))
            rows.append(columns | {"uninformative": " and ".join(table.uninformative) or None})
    return pd.DataFrame(rows).convert_dtypes()


def title(table: MethodTable) -> str:
    run = table.runs[0]
    dataset, model = catalog.label("dataset", run.spec.dataset), catalog.label("model", run.spec.model)
    size = f" at {run.spec.input_size} px" if run.spec.input_size else ""
    trained = "your own weights" if run.spec.weights else f"{run.spec.recipe} recipe"
    return f"{dataset}, {model} ({trained}{size}), forgetting '{run.forget_name}'"


def conclusion(table: MethodTable) -> list[str]:
    """Say which method ends nearest to Retrain, of those whose every run went well."""
    if table.retrain is None:
        return ["There is no Retrain to compare with.", f"The reason: {table.fault}."]
    if not table.shows_forgetting:
        return [
            "This table cannot rank the methods.",
            "Neither Forget nor MIA tells Original from Retrain. Forget a class or hardest:4%, or audit each sample.",
        ]
    gaps = {name: table.average_gap(row) or 0 for name, row in named_rows(table) if row.entries and not row.mishaps}
    if not gaps:
        return ["No method ended well in all of its runs."]
    nearest = min(gaps, key=gaps.__getitem__)
    return [
        f"Nearest to Retrain is {nearest}, with an average gap of {gaps[nearest]:.1f} points.",
        f"Doing nothing leaves {table.average_gap(table.original):.1f}.",
    ]


def _tuning_notes(table: MethodTable) -> list[str]:
    """Say how each row got its strength."""
    by_way: dict[str, list[str]] = defaultdict(list)
    for name, row in zip(_method_names(table), table.methods, strict=True):
        entry = row.entries[0]
        if entry.is_tuned:
            way = (
                f"Tuned towards retraining in up to {TUNING_TRIALS} trials each, with another seed, on the forget set "
                "and on retain samples that are not reported"
            )
        elif entry.has_searched_rate:
            stop = "part of the way by lr auto" if entry.target is None else f"at {entry.target:g}% forget accuracy"
            way = f"Not tuned, but stopped {stop}"
        else:
            way = "Run as given, without tuning"
        by_way[way].append(name)
    return [f"{way}: {'every method' if len(by_way) == 1 else '; '.join(names)}." for way, names in by_way.items()]


def _gap_notes(table: MethodTable) -> list[str]:
    if not table.shows_forgetting:
        return conclusion(table)
    if not table.uninformative:
        return ["In brackets is the gap to Retrain, and Avg. gap is the mean of the four."]
    mixed = len(table.attacks) > 1 and "mia_efficacy" in table.uninformative
    reason = "mixes two attacks, until the sweep is run again" if mixed else "cannot tell Original from Retrain"
    return [f"In brackets is the gap to Retrain. The column with * {reason}, so Avg. gap leaves it out."]


def notes(table: MethodTable) -> list[str]:
    """Return what the columns mean, and how the rows were run."""
    counts, bases = [row.count for row in table.methods if row.count], table.original.count
    devices = dict.fromkeys(run.provenance.device for run in table.runs)
    stated = dict(zip(_method_names(table), map(_stated_settings, table.methods), strict=True))
    taken = {name: [each[name] for each in stated.values() if name in each] for name in _STATED if name != "param"}
    # A setting that most rows share is said once, and the others say where they differ.
    shared = {
        name: mode(values)
        for name, values in taken.items()
        if 2 * values.count(mode(values or [0])) > max(len(values), 2)
    }
    own = {
        name: {key: value for key, value in each.items() if shared.get(key) != value} for name, each in stated.items()
    }
    attack = " or ".join(_ATTACKS[name] for name in sorted(table.attacks))
    return [
        f"Percent, as the mean and standard deviation over {span(counts)} {'run' if max(counts) == 1 else 'runs'} on "
        f"{count_with_noun([bases], 'original model')}.",
        "Forget and Retain are accuracies on training samples, Test on the classes that stay, and "
        f"{_headings(table)['mia_efficacy'].rstrip('*')} is the share of the forget set that {attack} takes for "
        "unseen.",
        *_gap_notes(table),
        "Recal. and Relearn are forget accuracy after BatchNorm is recalibrated, and after a short fine-tune with a "
        "few forget samples.",
        f"Time is without evaluation, on {join_with_and(list(devices))}.",
        *(["Collapsed runs count in the means."] if any(row.mishaps["collapsed"] for row in table.methods) else []),
        *_tuning_notes(table),
        *([f"Where it applies, unless said otherwise: {differences.phrases(shared)}."] if shared else []),
        *(f"{name}: {differences.phrases(settings)}." for name, settings in own.items() if settings),
    ]


def as_latex(tables: Sequence[MethodTable]) -> str:
    return "".join(latex.compact_table(cells(table), title(table), notes(table)) for table in tables)
