"""What an audit comes to, in sentences."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from explorer.analysis import audits as verdicts
from explorer.pieces.metric import METRICS
from explorer.pieces.registry import NOTEBOOK
from explorer.records.audits import Audit, Repeat
from explorer.records.runs import Run
from explorer.spec import catalog
from explorer.spec.catalog import IN_MEMORY
from explorer.wording import per_example
from explorer.wording.counts import join_with_and
from explorer.wording.outcome import MAX_NAMED

_STATES: dict[str | None, str] = {  # the worst first
    "damaged": "damaged",
    "there": "not gone",
    "hidden": "hidden, not gone",
    "exposed": "still exposed",
    "overshot": "pushed too far",
    None: "cannot tell",
    "gone": "gone, as far as these tests can tell",
}


def repeated(repeat: Repeat | None) -> list[str]:
    if repeat is None or repeat.exact:
        return []
    return [
        "The run's weights had been dropped, and repeating it here did not give the very same model: its accuracies "
        f"differ from the stored ones by up to {repeat.gap:.1f} points."
    ]


def notes(run: Run, audit: Audit) -> list[str]:
    sentences = repeated(audit.repeat)
    sentences += per_example.notes(audit.per_example) if audit.per_example else []
    if steps := audit.read("relearn.steps"):
        sentences.append(f"Relearning: {steps} training steps with {audit.read('relearn.samples')} forget samples.")
    if not all(metric.is_informative(audit) for metric in audit.measured):
        sentences.append(
            "A test is uninformative, not passed, where it finds no more in the original model than chance or "
            "retraining gives."
        )
    if not run.spec.task.has_classes:
        if audit.read("metrics.forget_truth_ratio") is None:
            sentences.append("Truth ratio and forget quality need questions with wrong answers.")
        return [*reference(audit), *sentences]
    if run.spec.forget_set.hardest:
        sentences.append("Attack AUC says nothing of the hardest samples: any model tells them from test images.")
    if catalog.model_choice(run.spec.model).download_mb and audit.retrained and not audit.retrained_weights:
        sentences.append(
            "The retrained model starts from pretrained weights that have seen ImageNet, and so Tiny ImageNet's "
            "classes and others like the one forgotten."
        )
    return [*reference(audit), *sentences]


def reference(audit: Audit) -> list[str]:
    return [f"The retrained model is your own ({audit.retrained_weights})."] if audit.retrained_weights else []


def _sign(metric: str, value: float) -> str:
    return f"{METRICS[metric].recovers} {value:.0f}%"


def _without_reference(run: Run, audit: Audit, fault: str) -> str:
    """Give the figures that need no retrained model, and the way to supply one."""
    figures = [f"{run.words.forget} went from {audit.original.forget:.0f}% to {audit.unlearned.forget:.0f}%"]
    figures += [_sign(name, value) for name, value in list(verdicts.recovered(audit, "unlearned").items())[:2]]
    in_api = run.spec.model.startswith(NOTEBOOK) or run.spec.dataset == IN_MEMORY
    how = "audit(…, retrained=model)" if in_api else f"audit {run.id} --retrained FILE"
    return (
        f"Nothing is concluded without a fitting reference: {fault}. From the tests that need none, "
        f"{join_with_and(figures)}. Give a model that was trained like the original, without the forget set: {how}"
    )


def _subject(run: Run) -> str:
    return "The class is" if run.sizes.forget_test else f"The {run.words.forgotten} are"


def weaker_test(run: Run) -> list[str]:
    return [per_example.WEAKER_TEST] if run.spec.task.has_classes else []


def finding(run: Run, audit: Audit) -> str:
    """Say whether the forget set is gone or hidden, and which test shows it."""
    if fault := verdicts.reference_fault(run, audit):
        return _without_reference(run, audit, fault)
    assert audit.retrained
    verdict, what = verdicts.verdict(audit), _subject(run)
    left = f"{run.words.forget} is {audit.unlearned.forget:.0f}% (retrained: {audit.retrained.forget:.0f}%)"
    each_sign = [f"{_sign(name, mine)} (retrained: {gold:.0f}%)" for name, mine, gold in verdict.signs]
    signs = join_with_and(each_sign or [""])
    cost = f" That cost {lost:.0f} points of {run.words.retain}." if (lost := verdicts.retain_cost(audit)) else ""
    return {
        "damaged": "The model is damaged, so nothing can be said of forgetting: it retains "
        f"{audit.unlearned.retain:.0f}% where the retrained model has {audit.retrained.retain:.0f}%.",
        "no trace": f"This audit cannot tell: the original, at {audit.original.forget:.0f}%, hardly differs from "
        f"the retrained model, and {left}.",
        "overshot": f"{what} pushed too far, which marks them out: {left}.",
        "hidden": f"{what} hidden, not gone: {left}, but {signs}.",
        "there": f"{what} not gone: {left}" + (f"; {signs}." if signs else "."),
        "exposed": f"{what} still exposed, though {left}.",
        "unclear": f"This audit cannot tell, though {left}.",
        "gone": f"{what} gone as far as these tests can tell: {left}, and none finds clearly more.",
    }[verdict.state] + cost * (verdict.state != "damaged")


def conclusion(run: Run, audit: Audit) -> str:
    attack = per_example.sentences(run, audit.per_example) if audit.per_example else weaker_test(run)
    return " ".join([finding(run, audit), *attack])


def _state(run: Run, audit: Audit) -> str:
    state = None if verdicts.reference_fault(run, audit) else verdicts.verdict(audit).state
    return _STATES.get(state, _STATES[None])


def rank(run: Run, audit: Audit) -> int:
    """Return a key that puts the audits with the worst findings first."""
    return list(_STATES.values()).index(_state(run, audit))


def claim(audited: Sequence[tuple[str, Run, Audit]]) -> str:
    """Sum up the audits of some runs in a few words. Each comes with the label of its series."""
    by_state: dict[str, Counter[str]] = defaultdict(Counter)
    for label, run, audit in sorted(audited, key=lambda entry: rank(*entry[1:])):
        by_state[_state(run, audit)][label] += 1
    seeds, sentences = Counter(label for label, _, _ in audited), []
    for said, counts in by_state.items():
        names = [
            label + f" in {count} of {seeds[label]} seeds" * (count < seeds[label]) for label, count in counts.items()
        ]
        who = join_with_and(names) if len(names) <= MAX_NAMED else f"{counts.total()} of the {len(audited)} runs"
        sentences.append(f"{who}: {said}.")
    if len(by_state) == 1:
        what = _subject(audited[0][1])
        alone = {"cannot tell": "This audit cannot tell.", "damaged": "The model is damaged."}
        sentences = [alone.get(said, f"{what} {said}.")]
    costs = [verdicts.retain_cost(audit) for _, run, audit in audited if _state(run, audit) != "damaged"]
    if most := max(costs, default=0):
        sentences.append(
            f"{audited[0][1].words.retain.capitalize()} fell by {'up to ' * (len(costs) > 1)}{most:.0f} points."
        )
    return " ".join(sentences)
