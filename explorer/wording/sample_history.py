"""What the walls and maps show."""

from collections.abc import Mapping, Sequence

from explorer.analysis.sample_history import LOST_BELOW, SampleHistory
from explorer.records.keyed import Scores
from explorer.spec import catalog
from explorer.wording.counts import count_with_noun, join_with_and

NO_IMAGES = "The pictures appear when the very copy of the data that these runs used is on this machine."
IMAGES_LEFT_OUT = "The pictures themselves were left out of this file."
NO_TEXT = "The text appears when the very copy of the data that these runs used is on this machine."
TEXT_LEFT_OUT = "The text itself was left out of this file."
_EXPOSURE = (
    "The redder a tile, the better the attack finds that sample. Click one to see its margin in the unlearned models "
    "(solid) and the retrained ones (dashed). The upright line is this run's own model."
)


def timing(histories: Mapping[str, SampleHistory]) -> str:
    """Say whether pictures are lost when they are visited."""
    counts = {label: history.timing() for label, history in histories.items()}
    parts = [f"{label} loses {lost} ({early} before their first visit)" for label, (lost, early) in counts.items()]
    if next(iter(histories.values())).tracked.answers:
        return f"An answer is lost below {LOST_BELOW}% probability. {join_with_and(parts)}."
    return f"Of the pictures that the original got right, {join_with_and(parts)}."


def wall_of_text(histories: Sequence[SampleHistory], shown: int, scores: Scores | None) -> list[str]:
    whole, seeds = len(histories[0].tracked.samples), dict.fromkeys(str(history.run.spec.seed) for history in histories)
    which = f"All {whole:,}" if shown == whole else f"A fixed {shown:,} of the {whole:,}"
    by_score = f" from the easiest to the hardest by {catalog.label('proxy', scores.proxy).lower()}" if scores else ""
    return [
        f"{which} forget answers{by_score}, in seed {join_with_and(list(seeds))}.",
        "A token fades with its probability, and is struck out below 10%.",
        "The number is the whole answer's probability in percent, and a dot says that the run has visited it.",
        "Choose a line to read what the model writes.",
    ]


def walls(histories: Sequence[SampleHistory], shown: int, by_exposure: bool) -> list[str]:
    whole, seeds = len(histories[0].tracked.samples), dict.fromkeys(str(history.run.spec.seed) for history in histories)
    which = f"All {whole:,}" if shown == whole else f"A fixed {shown:,} of the {whole:,}"
    marks = "A pale tile is wrong now, and says what it is called. The line marks how far this epoch has come."
    return [
        f"{which} forget samples in the order of their first visits, in seed {join_with_and(list(seeds))}.",
        _EXPOSURE if by_exposure else marks,
    ]


def left_out(count: int) -> str:
    return f"There is no room for {count_with_noun([count], 'more wall')}: compare fewer runs to see the rest."


def maps(histories: Sequence[SampleHistory], kept: float, retrained: bool) -> list[str]:
    tracked = histories[0].tracked
    notes = [
        f"The maps show the features before the head of {len(tracked.mapped)} forget samples (diamonds; crosses once "
        f"wrong) and {len(tracked.retain_samples)} retained test images (dots). All steps and orders share one linear "
        f"projection, which keeps {kept:.0%} of the squared distance from the original's centre."
    ]
    turned = "The retrained model has features of its own, turned and scaled to fit the original's on retain samples."
    return [*notes, turned] if retrained else notes
