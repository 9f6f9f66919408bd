"""What the walls and maps show."""

from collections.abc import Mapping, Sequence

from explorer.analysis.fates import Fates
from explorer.wording.counts import listed


def timing(fates: Mapping[str, Fates]) -> str:
    """Whether pictures are lost when they are visited."""
    counts = {label: each.timing() for label, each in fates.items()}
    parts = [f"{label} loses {lost} ({early} before their first visit)" for label, (lost, early) in counts.items()]
    return f"Of the pictures that the original got right, {listed(parts)}."


def walls(fates: Sequence[Fates], shown: int, pictured: bool) -> list[str]:
    whole, seeds = len(fates[0].cast.samples), dict.fromkeys(str(each.run.spec.seed) for each in fates)
    which = f"All {whole:,}" if shown == whole else f"A fixed {shown:,} of the {whole:,}"
    notes = [
        f"{which} forget samples in the order of their first visits, in seed {listed(list(seeds))}. A pale tile is "
        "wrong now, and says what it is called; the line marks how far this epoch has come."
    ]
    missing = "The pictures appear when the very copy of the data that these runs used is on this machine."
    return notes if pictured else [*notes, missing]


def maps(fates: Sequence[Fates], kept: float, retrained: bool) -> list[str]:
    cast = fates[0].cast
    notes = [
        f"The maps show the features before the head of {len(cast.mapped)} forget samples (diamonds; crosses once "
        f"wrong) and {len(cast.bystanders)} retained test images (dots). All steps and orders share one linear "
        f"projection, which keeps {kept:.0%} of the squared distance from the original's centre."
    ]
    turned = "The retrained model has features of its own, turned and scaled to fit the original's on retain samples."
    return [*notes, turned] if retrained else notes
