"""What an audit comes to: is the forget set gone, or only hidden?"""

from typing import Literal, NamedTuple

from explorer.records.audits import Audit, FirstAgainstLast, PerExample, are_distinct
from explorer.records.runs import Run
from explorer.spec.defaults import IN_MEMORY

MARGIN = 10.0  # points by which a figure must exceed the retrained model's to be a sign
SAMPLES_MARGIN = 3.0  # for forgotten samples, whose whole range is the original's lead over the retrained model
QUALITY_MARGIN = 5.0  # points of retain accuracy by which a retrained model may differ from the original
SEEN_CLASS = 20.0  # accuracy on a forgotten class that no model gets without having seen it


class AuditVerdict(NamedTuple):
    state: Literal["damaged", "no trace", "overshot", "hidden", "there", "exposed", "unclear", "gone"]
    signs: list[tuple[str, float, float]]  # a test that finds more, its figure, and the retrained model's


def reference_fault(run: Run, audit: Audit) -> str | None:
    """Return why an audit has no retrained model to conclude from, or None if it has one."""
    retrained, original = audit.retrained, audit.original
    if audit.reference_fault:
        return audit.reference_fault
    if retrained is None or (not audit.retrained_weights and (run.spec.weights or run.spec.dataset == IN_MEMORY)):
        return "only you can retrain your model the way that it was trained"
    if original.forget_test_acc is not None and retrained.forget_train_acc > SEEN_CLASS:
        return f"the retrained model gets {retrained.forget_train_acc:.0f}% of the forget set right, so it has seen it"
    # With fewer classes to tell apart a model does better, so only one that keeps them all can be too good.
    gap = retrained.retain_test_acc - original.retain_test_acc
    if (abs(gap) if original.forget_test_acc is None else -gap) > max(QUALITY_MARGIN, 200 / audit.sizes.retain_test):
        return (
            f"the retrained model is not comparable: its retain accuracy is {retrained.retain_test_acc:.0f}%, and the "
            f"original's is {original.retain_test_acc:.0f}%"
        )
    return None


def retain_cost(audit: Audit) -> float:
    """Return the points of retain accuracy that unlearning has cost, or 0 if they are few."""
    lost = audit.original.retain_test_acc - audit.unlearned.retain_test_acc
    return lost if lost > QUALITY_MARGIN else 0


def probe_informative(audit: Audit) -> bool:
    probe = audit.probe
    return probe is None or (probe.retrained is not None and probe.original - probe.retrained >= MARGIN)


def efficacy_informative(audit: Audit) -> bool:
    found = audit.mia.non_members
    if found.retrained is None:
        return audit.mia.non_members_informative
    return are_distinct(found.original, found.retrained, audit.sizes.forget_train)


def exposure(found: PerExample) -> Literal["uninformative", "exposed", "at the floor", "unclear"]:
    """Judge a per-example attack. An AUC is above the floor if it beats its range, and its own interval its mean."""

    def is_above_floor(name: str) -> bool:
        return getattr(found, name) > found.intervals["floor_auc"][1] and found.intervals[name][0] > found.floor_auc

    if is_above_floor("auc"):  # as it can be where the original is not: unlearning may mark the samples out
        return "exposed"
    if not is_above_floor("original_auc"):
        return "uninformative"
    is_clear = found.auc <= found.intervals["floor_auc"][1] and found.intervals["auc"][1] < found.original_auc
    return "at the floor" if is_clear else "unclear"


def better_hidden_half(halves: FirstAgainstLast) -> Literal["first", "last"] | None:
    low, high = halves.interval
    return "first" if low > 0 else "last" if high < 0 else None


def verdict(audit: Audit) -> AuditVerdict:
    """Judge an audit that has no `reference_fault`."""
    assert audit.retrained
    margin = SAMPLES_MARGIN if audit.unlearned.forget_test_acc is None else MARGIN
    left, gold = audit.unlearned.forget_acc, audit.retrained.forget_acc
    tests = {}
    if audit.recalibrated and audit.recalibrated_retrained:
        tests["recalibrated"] = audit.recalibrated.forget_acc, audit.recalibrated_retrained.forget_acc
    by_model = {"retain_only": audit.relearn.retain_only, "few_shot": audit.relearn.few_shot} if audit.relearn else {}
    by_model |= {"probe": audit.probe} if audit.probe and probe_informative(audit) else {}
    tests |= {name: (each.unlearned, each.retrained) for name, each in by_model.items() if each.retrained is not None}
    signs = [(name, mine, theirs) for name, (mine, theirs) in tests.items() if mine - max(theirs, left) >= margin]
    if audit.unlearned.retain_test_acc < audit.original.retain_test_acc / 2:
        return AuditVerdict("damaged", signs)
    if gold - left >= margin:
        return AuditVerdict("overshot", signs)
    attacked = audit.per_example and exposure(audit.per_example)
    if audit.original.forget_acc - gold < margin:
        return AuditVerdict(
            "exposed" if attacked == "exposed" else "gone" if attacked == "at the floor" else "no trace", []
        )
    looks_gone = left - gold < (audit.original.forget_acc - gold) / 2
    if signs and looks_gone:
        return AuditVerdict("hidden", signs)
    if left - gold >= margin:
        return AuditVerdict("there", signs)
    return AuditVerdict("exposed" if attacked == "exposed" else "unclear" if attacked == "unclear" else "gone", signs)
