"""Whether the weights or BatchNorm's statistics did the forgetting, in a sentence."""

from collections.abc import Sequence

from explorer.analysis import batchnorm_ablation
from explorer.records import Run

_VERDICTS = {
    (True, True): "Either the weights or BatchNorm's statistics alone do most of the forgetting",
    (True, False): "The weights did most of the forgetting",
    (False, True): "BatchNorm's running statistics did most of the forgetting",
    (False, False): "It took the weights and BatchNorm's statistics together",
}


def ablation_sentence(runs: Sequence[Run]) -> str | None:
    if not (split := [run for run in runs if run.weights_only]):
        return None
    if not (whole := [run for run in split if not run.collapsed]):
        return "The model collapsed: it lost what it should retain too, so nothing was forgotten in particular."
    if not batchnorm_ablation.can_be_averaged(split):
        return "These runs differ in base, forget set, method, rate or BatchNorm mode, so read each split on its own."
    found, measure = batchnorm_ablation.mean_ablation(whole), f"forget-{whole[0].forget_split}"
    which = "these runs" if whole == split else "the runs that did not collapse"
    if (change := found.both - found.original) > -batchnorm_ablation.NOTICEABLE:
        return f"Hardly anything was forgotten in {which}: {measure} accuracy changed by {change:+.1f} points."
    return (
        f"{_VERDICTS[found.most(found.weights_only), found.most(found.statistics_only)]}: averaged over {which}, "
        f"{measure} accuracy fell from {found.original:.1f} to {found.both:.1f}; it is {found.statistics_only:.1f} "
        f"with the new statistics alone and {found.weights_only:.1f} with the new weights alone."
    )
