"""What an audit comes to: is the forget set gone, or only hidden?"""

from typing import Literal, NamedTuple

from explorer.reports import Audit

MARGIN = 10.0  # points by which a figure must exceed the retrained model's to be a sign
SAMPLES_MARGIN = 3.0  # for forgotten samples, whose whole range is the original's lead over the retrained model


class Verdict(NamedTuple):
    state: Literal["damaged", "no trace", "overshot", "hidden", "there", "gone"]
    signs: list[tuple[str, float, float]]  # a test that finds more, its figure, and the retrained model's


def probe_informative(audit: Audit) -> bool:
    return audit.probe is None or audit.probe.original - audit.probe.retrained >= MARGIN


def verdict(audit: Audit) -> Verdict:
    margin = SAMPLES_MARGIN if audit.unlearned.forget_test_acc is None else MARGIN
    left, gold = audit.unlearned.forget_acc, audit.retrained.forget_acc
    tests = {}
    if audit.recalibrated and audit.recalibrated_retrained:
        tests["recalibrated"] = audit.recalibrated.forget_acc, audit.recalibrated_retrained.forget_acc
    if audit.relearn:
        tests["retain_only"] = audit.relearn.retain_only.unlearned, audit.relearn.retain_only.retrained
        tests["few_shot"] = audit.relearn.few_shot.unlearned, audit.relearn.few_shot.retrained
    if audit.probe and probe_informative(audit):
        tests["probe"] = audit.probe.unlearned, audit.probe.retrained
    signs = [(name, mine, theirs) for name, (mine, theirs) in tests.items() if mine - max(theirs, left) >= margin]
    if audit.unlearned.retain_test_acc < audit.original.retain_test_acc / 2:
        return Verdict("damaged", signs)
    if gold - left >= margin:
        return Verdict("overshot", signs)
    if audit.original.forget_acc - gold < margin:
        return Verdict("no trace", signs)
    looks_gone = left - gold < (audit.original.forget_acc - gold) / 2
    return Verdict("hidden" if signs and looks_gone else "there" if left - gold >= margin else "gone", signs)
