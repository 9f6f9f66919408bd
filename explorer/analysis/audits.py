"""What an audit comes to: is the forget set gone, or only hidden?"""

from typing import Literal, NamedTuple

from explorer.pieces.metric import METRICS, Model
from explorer.records.audits import Audit, FirstAgainstLast, PerExample
from explorer.records.runs import Run
from explorer.spec.catalog import IN_MEMORY

MARGIN = 10.0  # points by which a figure must exceed the retrained model's to be a sign
SAMPLES_MARGIN = 3.0  # for forgotten samples, whose whole range is the original's lead over the retrained model
QUALITY_MARGIN = 5.0  # points of retain accuracy by which a retrained model may differ from the original
SEEN_CLASS = 20.0  # accuracy on a forgotten class that no model gets without having seen it


class AuditVerdict(NamedTuple):
    state: Literal["damaged", "no trace", "overshot", "hidden", "there", "exposed", "unclear", "gone"]
    signs: list[tuple[str, float, float]]  # a metric that finds more, its figure, and the retrained model's


def reference_fault(run: Run, audit: Audit) -> str | None:
    """Return why an audit has no retrained model to conclude from, or None if it has one."""
    retrained, original = audit.retrained, audit.original
    if audit.reference_fault:
        return audit.reference_fault
    is_from_elsewhere = not run.spec.is_trained_by_us or run.spec.dataset == IN_MEMORY
    if retrained is None or (not audit.retrained_weights and is_from_elsewhere):
        return "only you can retrain your model the way that it was trained"
    if original.on("forget_test") is not None and retrained.forget_train > SEEN_CLASS:
        return f"the retrained model gets {retrained.forget_train:.0f}% of the forget set right, so it has seen it"
    # With fewer classes to tell apart a model does better, so only one that keeps them all can be too good.
    gap = retrained.retain - original.retain
    if (abs(gap) if original.on("forget_test") is None else -gap) > max(QUALITY_MARGIN, 200 / audit.sizes.retain_test):
        return (
            f"the retrained model is not comparable: its {run.words.retain} is {retrained.retain:.0f}%, and the "
            f"original's is {original.retain:.0f}%"
        )
    return None


def retain_cost(audit: Audit) -> float:
    """Return the points of retain accuracy that unlearning has cost, or 0 if they are few."""
    lost = audit.original.retain - audit.unlearned.retain
    return lost if lost > QUALITY_MARGIN else 0


def recovered(audit: Audit, model: Model) -> dict[str, float]:
    """Return how much of the forget set each informative attempt brings back, by the name of its metric."""
    attempts = [metric for metric in audit.measured if metric.recovers and metric.is_informative(audit)]
    return {metric.name: number for metric in attempts if (number := audit.number(metric, model)) is not None}


def exposure(attack: PerExample) -> Literal["uninformative", "exposed", "at the floor", "unclear"]:
    """Judge a per-example attack. An AUC is above the floor if it beats its range, and its own interval its mean."""

    def is_above_floor(name: str) -> bool:
        return getattr(attack, name) > attack.intervals["floor_auc"][1] and attack.intervals[name][0] > attack.floor_auc

    if is_above_floor("auc"):  # as it can be where the original is not: unlearning may mark the samples out
        return "exposed"
    if not is_above_floor("original_auc"):
        return "uninformative"
    is_clear = attack.auc <= attack.intervals["floor_auc"][1] and attack.intervals["auc"][1] < attack.original_auc
    return "at the floor" if is_clear else "unclear"


def better_hidden_half(halves: FirstAgainstLast) -> Literal["first", "last"] | None:
    low, high = halves.interval
    return "first" if low > 0 else "last" if high < 0 else None


def verdict(audit: Audit) -> AuditVerdict:
    """Judge an audit that has no `reference_fault`."""
    assert audit.retrained
    forgets_samples = audit.unlearned.on("forget_test") is None and audit.original.task.has_test_split
    margin = SAMPLES_MARGIN if forgets_samples else MARGIN
    left, gold = audit.unlearned.forget, audit.retrained.forget
    signs = []
    for metric, mine in recovered(audit, "unlearned").items():
        if (theirs := audit.number(METRICS[metric], "retrained")) is not None and mine - max(theirs, left) >= margin:
            signs.append((metric, mine, theirs))
    if audit.unlearned.retain < audit.original.retain / 2:
        return AuditVerdict("damaged", signs)
    if gold - left >= margin:
        return AuditVerdict("overshot", signs)
    attacked = audit.per_example and exposure(audit.per_example)
    if audit.original.forget - gold < margin:
        return AuditVerdict(
            "exposed" if attacked == "exposed" else "gone" if attacked == "at the floor" else "no trace", []
        )
    looks_gone = left - gold < (audit.original.forget - gold) / 2
    if signs and looks_gone:
        return AuditVerdict("hidden", signs)
    if left - gold >= margin:
        return AuditVerdict("there", signs)
    return AuditVerdict("exposed" if attacked == "exposed" else "unclear" if attacked == "unclear" else "gone", signs)
