"""The test that luck fails."""

import numpy as np
import pytest
import torch
from torch import nn

import explorer
from explorer.analysis.significance import Sample, compare
from explorer.records.runs import Seeds


def sample(order, values):
    """From an array with a row for each base and a column for each seed."""
    return Sample(order, order, {Seeds(*at): float(value) for at, value in np.ndenumerate(np.atleast_2d(values))})


@pytest.mark.parametrize("seeds", [3, 10, 30])
@pytest.mark.parametrize("other", ["random", "another fixed order"])
def test_a_placebo_order_passes_about_one_time_in_twenty(seeds, other):
    stream, passed = np.random.RandomState(0), 0
    for _ in range(1000):
        first, second, *draws = 50 + 10 * stream.randn(2 + seeds)
        shuffles, placebo = sample("random", draws), sample("placebo", [first] * seeds)
        against = shuffles if other == "random" else sample(other, [second] * seeds)
        passed += compare(placebo, against, shuffles).significant
    assert 30 <= passed <= 70


def test_more_bases_do_not_make_a_lucky_permutation_significant():
    """Each permutation has the same effect on every base."""
    stream, passed = np.random.RandomState(0), 0
    for _ in range(500):
        bases, (fixed, *draws) = 20 * stream.randn(5, 1), 10 * stream.randn(5)
        passed += compare(sample("placebo", bases + fixed), sample("random", bases + draws)).significant
    assert 10 <= passed <= 40


def test_the_margin_is_a_prediction_interval_and_bases_can_only_widen_it():
    shuffles = np.array([9.0, 10, 11])
    found = compare(sample("high-low", [20]), sample("random", shuffles))
    assert (found.mean, found.margin, found.significant) == (10, pytest.approx(4.303 * (4 / 3) ** 0.5, abs=1e-3), True)
    uneven = compare(sample("high-low", [[10], [20], [30]]), sample("random", [shuffles] * 3))
    assert (uneven.mean, uneven.margin, uneven.bases) == (10, pytest.approx(43.03 / 3**0.5, abs=0.01), 3)
    assert not compare(sample("high-low", [20] * 9), sample("low-high", [0] * 9)).significant  # no shuffle shows luck


def test_two_series_of_shuffles_are_paired_by_seed():
    found = compare(sample("reshuffled", [15, 26, 37]), sample("random", [10, 20, 30]))
    assert (found.mean, found.margin) == (6, pytest.approx(4.303 / 3**0.5, abs=1e-3)) and found.unit == "seed"


def test_arbitrary_permutations_given_to_the_api_are_not_said_to_matter_and_a_sorted_order_is():
    inputs = torch.randn(900, 4)
    model = nn.Linear(4, 2)
    model.weight.data, model.bias.data = torch.tensor([[-4.0, 0, 0, 0], [4, 0, 0, 0]]), torch.zeros(2)
    data = inputs, (inputs[:, 0] > 0).long()

    def placebo(number):
        return lambda scores: np.random.RandomState(100 + number).permutation(len(scores))

    orders = ["random", "high-low", *map(placebo, range(20))]
    given = {"lr": 0.6, "optimizer": "sgd", "batch_size": 32, "proxy": "loss", "eval_points": 1}
    shuffles = explorer.compare(model, data, data, forget_class=0, order=orders, seeds=range(6), **given)
    verdict, ends = shuffles.verdict.set_index("order"), shuffles.runs.groupby("order").forget_test_acc.mean()
    assert len(verdict) == 21 and verdict.significant["high-low"] and verdict.significant.drop("high-low").sum() <= 3
    assert verdict.difference.to_dict() == pytest.approx((ends - ends["random"]).drop("random").to_dict())
    assert (verdict.difference.abs() > 0.5).sum() >= 8  # they do differ from the mean of the shuffles
    assert verdict.significant.equals((verdict.low > 0) | (verdict.high < 0))
