"""Where some runs end, in a sentence."""

from collections.abc import Sequence
from statistics import mean

from explorer.analysis.batchnorm_ablation import NOTICEABLE
from explorer.analysis.series import Series, group, set_ups
from explorer.pieces.order import ORDERS
from explorer.records.runs import Run
from explorer.wording.counts import join_with_and

MAX_NAMED = 3  # series in one sentence
ONE_BATCH = "Such runs differ only by rounding and random draws, which ascent can magnify."


def forget_left(series: Series) -> float:
    return mean(run.final.forget for run in series.runs if run.final)


def _retained(series: Series) -> float:
    return mean(run.final.retain for run in series.runs if run.final)


def _range(values: Sequence[float], digits: int = 0) -> str:
    return " to ".join(dict.fromkeys(f"{value:.{digits}f}%" for value in (min(values), max(values))))


def _mishap(series: Series) -> str | None:
    if any(run.collapsed for run in series.runs):
        return "collapsed"
    return "diverged" if any(run.status == "diverged" for run in series.runs) else None


def mishaps(groups: Sequence[Series]) -> list[str]:
    sentences = []
    for mishap in ("collapsed", "diverged"):
        if labels := [series.label for series in groups if _mishap(series) == mishap]:
            who = join_with_and(labels) if len(labels) <= MAX_NAMED else f"{len(labels)} of {len(groups)} settings"
            sentences.append(f"{who} {mishap}.")
    return sentences


def _are_orders_of_one_batch(runs: Sequence[Run]) -> bool:
    has_several_orders = len({run.spec.order for run in runs}) > 1
    return all(run.is_one_batch for run in runs) and has_several_orders and len(set_ups(runs)) == 1


def claim(runs: Sequence[Run]) -> str:
    """Say who leaves least and who most of the forget set. A model that collapsed has not forgotten, so it is apart."""
    groups = group(runs)
    sound = sorted((series for series in groups if series.done and not _mishap(series)), key=forget_left)
    if not sound:
        return " ".join(mishaps(groups)) or "No run has finished."
    lowest, highest, forget = sound[0], sound[-1], runs[0].words.forget
    if len(sound) == 1:
        ends = f"{lowest.label} leaves {forget_left(lowest):.0f}% {forget}."
    elif _are_orders_of_one_batch(runs):
        left = _range([forget_left(lowest), forget_left(highest)])
        return f"{left} {forget} is left. The whole forget set is one batch, so no order can matter."
    elif forget_left(highest) - forget_left(lowest) <= NOTICEABLE:
        who = "All" if len(sound) == len(groups) else join_with_and([group.label for group in sound])
        ends = f"{who} end alike, at {_range([forget_left(lowest), forget_left(highest)])} {forget}."
    else:
        ends = (
            f"{lowest.label} leaves {forget_left(lowest):.0f}% {forget}, and {highest.label} leaves "
            f"{forget_left(highest):.0f}%."
        )
    return " ".join([ends, *mishaps(groups)])


def details(runs: Sequence[Run]) -> list[str]:
    if not (finished := [series for series in group(runs) if series.done]):
        return []
    originals = [run.original for run in runs]
    own = [series for series in finished if series.order not in ORDERS]
    own = [series for series in own if series.label not in claim(runs)]
    sentences = [
        *(f"{series.label} leaves {forget_left(series):.0f}%." for series in own[:MAX_NAMED] if not _mishap(series)),
        f"The original model had {_range([original.forget for original in originals])}.",
        f"{runs[0].words.retain.capitalize()} was {_range([original.retain for original in originals], 1)}, "
        "and ends at "
        f"{_range(list(map(_retained, finished)), 1)}.",
    ]
    if _are_orders_of_one_batch(runs):
        return [ONE_BATCH, *sentences, *mishaps(group(runs))]
    is_one_seed = len({run.spec.seed for run in runs}) == 1
    return [*sentences, "This is one seed, so a difference may be luck."] if is_one_seed and finished[1:] else sentences
