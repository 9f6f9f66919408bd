"""An audit as a table: the original, each unlearned model and the retrained one, side by side."""

from collections.abc import Callable

import pandas as pd

from explorer.analysis import audits as verdicts
from explorer.records.audits import Audit, ByModel, Model
from explorer.spec import catalog
from explorer.wording import per_example

Cell = Callable[[Audit, Model], str | None]  # None where the audit has no such measure


def _with_gap(value: float | None, retrained: float | None, model: Model) -> str | None:
    if value is None:
        return None
    return f"{value:.1f}" if model == "retrained" or retrained is None else f"{value:.1f} ({value - retrained:+.1f})"


def _accuracy(metric: str) -> Cell:
    return lambda audit, model: _with_gap(
        getattr(audit.for_model(model), metric, None), getattr(audit.retrained, metric, None), model
    )


def _recalibrated(audit: Audit, model: Model) -> str:
    found = audit.recalibration(model)
    return f"{found.forget_acc:.1f} / {found.retain_test_acc:.1f}" if found else "no BatchNorm"


def _auc(audit: Audit, model: Model) -> str:
    attack = audit.mia.auc.for_model(model)
    return f"{attack.auc:.2f} ({attack.low:.2f} to {attack.high:.2f})" if attack else "too few samples"


def _non_members(attack: str) -> Cell:
    return lambda audit, model: f"{audit.mia.non_members.for_model(model):.1f}" if audit.mia.attack == attack else None


def _per_example(names: dict[Model, str]) -> Cell:
    def cell(audit: Audit, model: Model) -> str | None:
        if audit.per_example is None:
            return None
        return per_example.with_interval(audit.per_example, names[model]) if model in names else "–"

    return cell


def _beside_retrained(measure: Callable[[Audit], ByModel[float] | None]) -> Cell:
    def cell(audit: Audit, model: Model) -> str | None:
        return _with_gap(found.for_model(model), found.retrained, model) if (found := measure(audit)) else None

    return cell


_MEASURES: dict[str, tuple[str, Cell]] = {
    **{
        f"{label} accuracy": (
            "In percent; in brackets, the gap to the model retrained without the forget set.",
            _accuracy(metric),
        )
        for metric, label in catalog.ACCURACIES.items()
    },
    "Recalibrated forget / retain": (
        "Accuracies after BatchNorm's statistics are taken anew from retain data alone. No weight changes, "
        "so whatever comes back was never forgotten.",
        _recalibrated,
    ),
    "Tug of war": (
        "The product of 1 − |accuracy gap to the retrained model| over forget-train, retain-train and test. 1 is best.",
        lambda audit, model: f"{audit.tug_of_war.for_model(model):.3f}" if audit.tug_of_war else None,
    ),
    "Average gap": (
        "The mean distance to the retrained model, in points, over forget-train, retain-train and retain-test "
        "accuracy and MIA efficacy. The first and last count only if they tell the original from the retrained model. "
        "0 is best.",
        lambda audit, model: f"{audit.average_gap.for_model(model):.1f}" if audit.average_gap else None,
    ),
    "Attack AUC": (
        "How well the loss tells forget-train from test samples of their classes, cross-validated, with a 95% "
        "interval. 0.5 is chance.",
        _auc,
    ),
    "Per-example AUC": (
        "How well each sample's margin tells many such models from many retrained ones, with a 95% interval. Under "
        "Retrained is the floor, which chance gives.",
        _per_example({"original": "original_auc", "unlearned": "auc", "retrained": "floor_auc"}),
    ),
    "Per-example TPR at 1% FPR": (
        "The share of the forget samples that this attack finds, when it is wrong about 1% of unseen ones.",
        _per_example({"original": "original_tpr_at_1pct", "unlearned": "tpr_at_1pct"}),
    ),
    "MIA efficacy": (
        "The percentage of forget-train samples that SalUn's attack takes for unseen data. It is a support vector "
        "classifier on the true class's probability, fitted on retain-train against as many retain-test samples.",
        _non_members("confidence"),
    ),
    "Loss attack": (
        "The percentage of forget-train samples that a logistic regression on the loss takes for unseen data. Older "
        "audits have this in the place of MIA efficacy, also in their average gap.",
        _non_members("loss"),
    ),
    "Linear probe": (
        "The percentage of forget-test samples that a new linear head on the frozen features gets right; in "
        "brackets, how much more than on the retrained model's features.",
        _beside_retrained(lambda audit: audit.probe),
    ),
    "Relearned from retain data": (
        "Forget accuracy after a short fine-tune that sees no forget sample. What the retrained model does not get "
        "back was still there.",
        _beside_retrained(lambda audit: audit.relearn.retain_only if audit.relearn else None),
    ),
    "Relearned from a few samples": (
        "The same with a few forget samples among the retain ones.",
        _beside_retrained(lambda audit: audit.relearn.few_shot if audit.relearn else None),
    ),
}


def _uninformative(audit: Audit) -> list[str]:
    informative = {"Attack AUC": audit.mia.auc_informative}
    informative |= dict.fromkeys(("MIA efficacy", "Loss attack"), verdicts.efficacy_informative(audit))
    informative["Linear probe"] = verdicts.probe_informative(audit)
    if audit.per_example and verdicts.exposure(audit.per_example) == "uninformative":
        informative |= {"Per-example AUC": False, "Per-example TPR at 1% FPR": False}
    return [measure for measure, telling in informative.items() if not telling]


def table(audits: dict[str, Audit]) -> pd.DataFrame:
    """Return one column for each audit, which must all have one base, forget set and retrained model."""
    first = max(
        audits.values(),
        key=lambda audit: (audit.per_example is not None, audit.mia.attack != "loss", bool(audit.relearn)),
    )
    return pd.DataFrame(
        {"Measure": f"{measure} (uninformative)" if measure in _uninformative(first) else measure}
        | {"Definition": definition, "Original": cell(first, "original")}
        | {label: cell(audit, "unlearned") or "–" for label, audit in audits.items()}
        | ({"Retrained": cell(first, "retrained")} if first.retrained else {})
        for measure, (definition, cell) in _MEASURES.items()
        if cell(first, "original")
    )
