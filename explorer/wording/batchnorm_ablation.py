"""Whether the weights or BatchNorm's statistics did the forgetting, in a sentence."""

from collections.abc import Sequence

from explorer.analysis import batchnorm_ablation
from explorer.records.runs import Run

_VERDICTS = {
    (True, True): "Either the weights or BatchNorm's statistics alone do most of the forgetting",
    (True, False): "The weights did most of the forgetting",
    (False, True): "BatchNorm's running statistics did most of the forgetting",
    (False, False): "It took the weights and BatchNorm's statistics together",
}


def ablation_sentences(runs: Sequence[Run]) -> list[str]:
    """Return the claim and then its figures, or nothing if no run has an ablation."""
    if not (ablated := [run for run in runs if run.weights_only]):
        return []
    if not (whole := [run for run in ablated if not run.collapsed]):
        return ["The model collapsed.", "It lost what it should retain too, so nothing was forgotten in particular."]
    if not batchnorm_ablation.can_be_averaged(ablated):
        differing = "They differ in original model, forget set, method, learning rate or BatchNorm mode."
        return ["No one cause stands for these runs, so read each on its own.", differing]
    means, measure = batchnorm_ablation.mean_ablation(whole), f"forget-{whole[0].forget_split}"
    which = "these runs" if whole == ablated else "the runs that did not collapse"
    if (change := means.both - means.original) > -batchnorm_ablation.NOTICEABLE:
        return ["Hardly anything was forgotten.", f"In {which}, {measure} accuracy changed by {change:+.1f} points."]
    return [
        f"{_VERDICTS[means.most(means.weights_only), means.most(means.statistics_only)]}.",
        f"Averaged over {which}, {measure} accuracy fell from {means.original:.1f} to {means.both:.1f}.",
        f"It is {means.statistics_only:.1f} with the new statistics alone and {means.weights_only:.1f} with the new "
        "weights alone.",
    ]
