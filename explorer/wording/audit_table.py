"""An audit as a table: the original, each unlearned model and the retrained one, side by side."""

import pandas as pd

from explorer.analysis import audits as verdicts
from explorer.pieces.metric import Metric, Model
from explorer.records.audits import Audit
from explorer.wording import per_example

_UNITS = {"%": "In percent.", "": ""}
_DIRECTIONS = {
    "retrained": "The retrained model's figure is the one to reach; any gap to it is in brackets.",
    "lower": "Lower is better.",
    "higher": "Higher is better.",
}
_PER_EXAMPLE: list[tuple[str, str, dict[Model, str]]] = [
    (
        "Per-example AUC",
        "How well each sample's margin tells many such models from many retrained ones, with a 95% interval. Under "
        "Retrained is the floor, which chance gives.",
        {"original": "original_auc", "unlearned": "auc", "retrained": "floor_auc"},
    ),
    (
        "Per-example TPR at 1% FPR",
        "The share of the forget samples that this attack finds, when it is wrong about 1% of unseen ones.",
        {"original": "original_tpr_at_1pct", "unlearned": "tpr_at_1pct"},
    ),
]


def _cells(audit: Audit, model: Model) -> dict[str, str | None]:
    cells = {}
    for metric in audit.measured:
        if metric.is_in(audit):
            retrained = None if model == "retrained" else audit.value(metric, "retrained")
            cells[_label(metric)] = metric.text(audit.value(metric, model), retrained)
    for label, _, fields in _PER_EXAMPLE:
        if audit.per_example and model in fields:
            cells[label] = per_example.with_interval(audit.per_example, fields[model])
    return cells


def _label(metric: Metric) -> str:
    measure = metric.tasks[0].words.measure
    return f"{metric.label} {measure}" if metric.split and measure not in metric.label else metric.label


def _definition(metric: Metric) -> str:
    unit = _UNITS.get(metric.unit, f"In {metric.unit}.")
    return " ".join(filter(None, [metric.help, unit, _DIRECTIONS[metric.best]]))


def table(audits: dict[str, Audit]) -> pd.DataFrame:
    """Return one column for each audit, which must all have one original model, forget set and retrained model."""
    fullest = max(
        audits.values(),
        key=lambda audit: (bool(audit.per_example), len(audit.further), audit.covers(None), bool(audit.cka)),
    )
    measured = [metric for audit in (fullest, *audits.values()) for metric in audit.measured]
    rows = {_label(metric): (_definition(metric), metric.is_informative(fullest)) for metric in measured}
    if fullest.per_example:
        is_informative = verdicts.exposure(fullest.per_example) != "uninformative"
        rows |= {label: (definition, is_informative) for label, definition, _ in _PER_EXAMPLE}
    columns = {"Original": _cells(fullest, "original")}
    columns |= {name: _cells(own, "unlearned") for name, own in audits.items()}
    columns |= {"Retrained": _cells(fullest, "retrained")} if fullest.retrained else {}
    return pd.DataFrame(
        {"Measure": label if is_informative else f"{label} (uninformative)", "Definition": definition}
        | {name: cells.get(label) or "–" for name, cells in columns.items()}
        for label, (definition, is_informative) in rows.items()
        if columns["Original"].get(label)
    )
