"""An audit as a table: the original, each unlearned model and the retrained one, side by side."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import pandas as pd

from explorer.analysis import audits as verdicts
from explorer.records import Run
from explorer.reports import Audit, ByModel, Model, Repeat
from explorer.spec import catalog
from explorer.spec.defaults import IN_MEMORY
from explorer.spec.registry import NOTEBOOK
from explorer.wording import per_example
from explorer.wording.counts import join_with_and

Cell = Callable[[Audit, Model], str | None]  # None where the audit has no such measure


_SIGNS = {
    "recalibrated": "recalibrating BatchNorm gives",
    "retain_only": "a short fine-tune on retain data gives",
    "few_shot": "relearning from a few samples gives",
    "probe": "a linear probe reads",
}


_STATES: dict[str | None, str] = {
    "damaged": "damaged",
    "overshot": "pushed too far",
    "hidden": "hidden, not gone",
    "there": "not gone",
    "exposed": "still exposed",
    "gone": "gone, as far as these tests can tell",
}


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
        "accuracy and MIA efficacy. 0 is best.",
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
        "The percentage of forget-train samples that an attack, fitted on the losses of retain-train against "
        "retain-test, takes for unseen data.",
        lambda audit, model: f"{audit.mia.non_members.for_model(model):.1f}",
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
    informative = {"Attack AUC": audit.mia.auc_informative, "MIA efficacy": audit.mia.non_members_informative}
    informative["Linear probe"] = verdicts.probe_informative(audit)
    if audit.per_example and verdicts.exposure(audit.per_example) == "uninformative":
        informative |= {"Per-example AUC": False, "Per-example TPR at 1% FPR": False}
    return [measure for measure, telling in informative.items() if not telling]


def table(audits: dict[str, Audit]) -> pd.DataFrame:
    """Return one column for each audit, which must all have one base, forget set and retrained model."""
    first = max(audits.values(), key=lambda audit: (audit.per_example is not None, audit.relearn is not None))
    return pd.DataFrame(
        {"Measure": f"{measure} (uninformative)" if measure in _uninformative(first) else measure}
        | {"Definition": definition, "Original": cell(first, "original")}
        | {label: cell(audit, "unlearned") or "–" for label, audit in audits.items()}
        | ({"Retrained": cell(first, "retrained")} if first.retrained else {})
        for measure, (definition, cell) in _MEASURES.items()
        if cell(first, "original")
    )


def repeated(repeat: Repeat | None) -> list[str]:
    if repeat is None or repeat.exact:
        return []
    return [
        "The run's weights had been dropped, and repeating it here did not give the very same model: its accuracies "
        f"differ from the stored ones by up to {repeat.gap:.1f} points."
    ]


def notes(run: Run, audit: Audit) -> list[str]:
    found = repeated(audit.repeat)
    found += per_example.notes(audit.per_example) if audit.per_example else []
    if audit.relearn:
        found.append(f"Relearning: {audit.relearn.steps} training steps with {audit.relearn.samples} forget samples.")
    if audit.retrained and not verdicts.probe_informative(audit):
        found.append(
            "The linear probe is uninformative: it reads the class about as well in a model that never saw it."
        )
    if not (audit.mia.auc_informative and audit.mia.non_members_informative):
        found.append(
            "An attack is uninformative, not passed, where it cannot beat chance on the original model either."
        )
    if run.spec.forget_set.hardest:
        found.append("Attack AUC says nothing of the hardest samples: any model tells them from test images.")
    if catalog.model_choice(run.spec.model).download_mb and audit.retrained and not audit.retrained_weights:
        found.append(
            "The retrained model starts from pretrained weights that have seen ImageNet, and so Tiny ImageNet's "
            "classes and others like the one forgotten."
        )
    return [*reference(audit), *found]


def reference(audit: Audit) -> list[str]:
    return [f"The retrained model is your own ({audit.retrained_weights})."] if audit.retrained_weights else []


def _without_reference(run: Run, audit: Audit, fault: str) -> str:
    """Give the figures that need no retrained model, and the way to supply one."""
    figures = [f"forget accuracy went from {audit.original.forget_acc:.0f}% to {audit.unlearned.forget_acc:.0f}%"]
    figures += [f"{_SIGNS['recalibrated']} {audit.recalibrated.forget_acc:.0f}%"] if audit.recalibrated else []
    figures += [f"{_SIGNS['retain_only']} {audit.relearn.retain_only.unlearned:.0f}%"] if audit.relearn else []
    in_api = run.spec.model.startswith(NOTEBOOK) or run.spec.dataset == IN_MEMORY
    how = "audit(…, retrained=model)" if in_api else f"audit {run.id} --retrained FILE"
    return (
        f"Nothing is concluded without a fitting reference: {fault}. From the tests that need none, "
        f"{join_with_and(figures)}. Give a model that was trained like the original, without the forget set: {how}"
    )


def finding(run: Run, audit: Audit) -> str:
    """Say whether the forget set is gone or hidden, and which test shows it."""
    if fault := verdicts.reference_fault(run, audit):
        return _without_reference(run, audit, fault)
    assert audit.retrained
    found, own = verdicts.verdict(audit), audit.unlearned.forget_test_acc is None
    what = "The samples are" if own else "The class is"
    left = f"forget accuracy is {audit.unlearned.forget_acc:.0f}% (retrained: {audit.retrained.forget_acc:.0f}%)"
    signs = join_with_and(
        [f"{_SIGNS[name]} {mine:.0f}% (retrained: {gold:.0f}%)" for name, mine, gold in found.signs] or [""]
    )
    return {
        "damaged": f"The model is damaged, so nothing can be said of forgetting: it retains "
        f"{audit.unlearned.retain_test_acc:.0f}% "
        f"where the retrained model has {audit.retrained.retain_test_acc:.0f}%.",
        "no trace": f"This audit cannot tell: the original, at {audit.original.forget_acc:.0f}%, hardly differs from "
        f"the retrained model, and {left}.",
        "overshot": f"{what} pushed too far, which marks them out: {left}.",
        "hidden": f"{what} hidden, not gone: {left}, but {signs}.",
        "there": f"{what} not gone: {left}" + (f"; {signs}." if signs else "."),
        "exposed": f"{what} still exposed, though {left}.",
        "unclear": f"This audit cannot tell, though {left}.",
        "gone": f"{what} gone as far as these tests can tell: {left}, and none finds clearly more.",
    }[found.state]


def conclusion(run: Run, audit: Audit) -> str:
    attack = per_example.sentences(run, audit.per_example) if audit.per_example else [per_example.WEAKER_TEST]
    return " ".join([finding(run, audit), *attack])


def claim(audited: Mapping[str, tuple[Run, Audit]]) -> str:
    """Sum up the audits of some runs, by their labels, in a few words."""
    by_state: dict[str, list[str]] = defaultdict(list)
    for label, (run, audit) in audited.items():
        state = None if verdicts.reference_fault(run, audit) else verdicts.verdict(audit).state
        by_state[_STATES.get(state, "cannot tell")].append(label)
    if len(by_state) > 1:
        return " ".join(f"{join_with_and(labels)}: {said}." for said, labels in by_state.items())
    (said,) = by_state
    what = "The class is" if run.sizes.forget_test else "The samples are"
    return {"cannot tell": "This audit cannot tell.", "damaged": "The model is damaged."}.get(said, f"{what} {said}.")
