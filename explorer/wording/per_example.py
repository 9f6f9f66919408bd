"""What a per-example audit found, and what an audit without one cannot show."""

from collections import defaultdict
from collections.abc import Mapping

from explorer.analysis import audits as verdicts
from explorer.records.audits import PerExample
from explorer.records.runs import Run
from explorer.wording.counts import join_with_and

WEAKER_TEST = (
    "The membership attack here has one threshold for all samples. It can show a leak, but not that there is none: "
    "that takes the per-example audit."
)
HARDEST = "hardest:4%"


def with_interval(attack: PerExample, name: str) -> str:
    low, high = attack.intervals[name]
    return f"{getattr(attack, name):.2f} ({low:.2f} to {high:.2f})"


def sentence(run: Run, attack: PerExample) -> str:
    """Say how the attack does on the unlearned models, between the original ones and the floor."""
    state = verdicts.exposure(attack)
    if state == "uninformative":
        remedy = "Use more models." if run.spec.forget_set.hardest else f"Forget {HARDEST}, which a model memorises."
        return (
            f"The per-example attack is uninformative: even before unlearning its AUC is {attack.original_auc:.2f}, "
            f"and chance gives up to {attack.intervals['floor_auc'][1]:.2f}. {remedy}"
        )
    outcome = {"exposed": "still finds them", "at the floor": "finds no trace", "unclear": "cannot tell"}[state]
    return (
        f"The per-example attack {outcome}: its AUC is {with_interval(attack, 'auc')}, against "
        f"{attack.original_auc:.2f} before unlearning and {attack.floor_auc:.2f} after retraining."
    )


def first_against_last(attack: PerExample) -> str | None:
    """Say whether the half of the samples that came first is better hidden than the other."""
    if (halves := attack.halves) is None or verdicts.exposure(attack) == "uninformative":
        return None
    better = verdicts.better_hidden_half(halves)
    claim = f"Unlearning hid the samples that came {better} better" if better else "Neither half was hidden better"
    return (
        f"{claim}: AUC went from {halves.first_original_auc:.2f} to {halves.first_auc:.2f} on the first half, and "
        f"from {halves.last_original_auc:.2f} to {halves.last_auc:.2f} on the last."
    )


def halves_by_run(audited: Mapping[str, PerExample]) -> list[str]:
    """Say for which of some runs, by their labels, the samples that came first or last are better hidden."""
    labels = defaultdict(list)
    for label, attack in audited.items():
        if attack.halves and verdicts.exposure(attack) != "uninformative":
            labels[verdicts.better_hidden_half(attack.halves)].append(label)
    return [
        f"{f'The samples that came {half} are' if half else 'Neither half is'} hidden better under "
        f"{join_with_and(own)}."
        for half, own in labels.items()
    ]


def sentences(run: Run, attack: PerExample) -> list[str]:
    said = [sentence(run, attack), *filter(None, [first_against_last(attack)])]
    if run.final and abs(attack.forget_acc - run.final.forget_train) > run.tolerance:
        said.append(
            f"The attacked models are unlike this one: they end at {attack.forget_acc:.0f}% "
            f"forget accuracy, and it ends at {run.final.forget_train:.0f}%."
        )
    if attack.collapsed:
        said.append(
            f"{attack.collapsed} of the {attack.models} unlearned models collapsed, which by itself exposes them."
        )
    if attack.diverged:
        said.append(f"Unlearning diverged on {attack.diverged} more, which are left out.")
    return said


def notes(attack: PerExample) -> list[str]:
    return [f"The per-example attack used {attack.models} original and {attack.models} retrained models."]
