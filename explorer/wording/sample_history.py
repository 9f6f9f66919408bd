"""What the walls and maps show."""

from collections.abc import Mapping, Sequence

from explorer.analysis.sample_history import SampleHistory
from explorer.wording.counts import join_with_and


def timing(histories: Mapping[str, SampleHistory]) -> str:
    """Say whether pictures are lost when they are visited."""
    counts = {label: each.timing() for label, each in histories.items()}
    parts = [f"{label} loses {lost} ({early} before their first visit)" for label, (lost, early) in counts.items()]
    return f"Of the pictures that the original got right, {join_with_and(parts)}."


def walls(histories: Sequence[SampleHistory], shown: int, pictured: bool) -> list[str]:
    whole, seeds = len(histories[0].tracked.samples), dict.fromkeys(str(each.run.spec.seed) for each in histories)
    which = f"All {whole:,}" if shown == whole else f"A fixed {shown:,} of the {whole:,}"
    notes = [
        f"{which} forget samples in the order of their first visits, in seed {join_with_and(list(seeds))}. "
        "A pale tile is wrong now, and says what it is called; the line marks how far this epoch has come."
    ]
    missing = "The pictures appear when the very copy of the data that these runs used is on this machine."
    return notes if pictured else [*notes, missing]


def maps(histories: Sequence[SampleHistory], kept: float, retrained: bool) -> list[str]:
    tracked = histories[0].tracked
    notes = [
        f"The maps show the features before the head of {len(tracked.mapped)} forget samples (diamonds; crosses once "
        f"wrong) and {len(tracked.bystanders)} retained test images (dots). All steps and orders share one linear "
        f"projection, which keeps {kept:.0%} of the squared distance from the original's centre."
    ]
    turned = "The retrained model has features of its own, turned and scaled to fit the original's on retain samples."
    return [*notes, turned] if retrained else notes
