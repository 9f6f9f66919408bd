import numpy as np
import pandas as pd
import pytest
import torch
from support import perform
from torch import nn

from explorer.analysis import theory
from explorer.engine.samples import Samples
from explorer.parsing.examples import theory_request
from explorer.records.theory_checks import TheoryCheck
from explorer.store import local, shipped
from explorer.tasks.images.outputs import Classes
from explorer.tasks.images.theory import equations
from explorer.tasks.images.wrapping import wrap


@pytest.fixture
def tiny():
    """Five one-sample losses of a smooth model, with their gradients and dense Hessians."""
    torch.manual_seed(0)
    landscape = equations.Landscape(
        wrap(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), torch.zeros(2, 3), Classes(2))
    )
    samples = Samples(torch.randn(5, 3), np.arange(5) % 2, np.arange(5), lambda x: x)
    losses, origin = [landscape.loss(one) for one in samples.batches(1)], landscape.origin
    gradients = [torch.autograd.functional.jacobian(loss, origin) for loss in losses]
    return losses, origin, gradients, [torch.autograd.functional.hessian(loss, origin) for loss in losses]


def test_the_interaction_sum_equals_the_dense_double_sum(tiny):
    losses, origin, g, H = tiny
    torch.testing.assert_close(
        equations.interaction(losses, origin), sum(H[s] @ g[t] for s in range(5) for t in range(s))
    )


@pytest.mark.parametrize("count", [2, 5])
def test_the_gap_grows_as_eta_squared_and_the_error_as_eta_cubed(tiny, count):
    losses, origin, *_ = tiny
    gaps = theory.frame(list(equations.order_gaps(losses[:count], origin, [1e-4, 1e-3, 1e-2])))
    slopes = np.polyfit(np.log(gaps.eta), np.log(gaps[["measured", "error"]]), 1)[0]
    assert slopes == pytest.approx([2, 3], abs=0.02)
    assert gaps.cosine.min() > 0.999


def test_equations_9_and_10_equal_their_dense_forms(tiny):
    losses, origin, g, H = tiny
    (gap,) = list(equations.order_gaps(losses[:2], origin, [0.1]))
    assert gap.predicted == pytest.approx(0.01 * (H[1] @ g[0] - H[0] @ g[1]).norm().item())
    dense = torch.linalg.matrix_norm(H[1], 2) * g[0].norm() + torch.linalg.matrix_norm(H[0], 2) * g[1].norm()
    assert equations.bound(*losses[:2], origin) == pytest.approx(dense.item(), rel=1e-4)


def test_equation_12_and_its_dropped_term_add_up_to_the_measured_rise(tiny):
    losses, origin, g, H = tiny
    moves = equations.path(losses[1:], origin, 1e-3)
    last = list(equations.retain_rise(losses[0], origin, moves))[-1]
    assert last.first_order == pytest.approx((g[0] @ moves[-1]).item())
    assert last.second_order == pytest.approx((moves[-1] @ H[0] @ moves[-1]).item() / 2)
    assert last.measured - last.first_order == pytest.approx(last.second_order, rel=0.05)


def test_the_toy_is_exact_for_quadratics_and_off_by_eta_cubed_otherwise():
    exact = theory.toy(0.4, 2, 1, quartic=0)
    np.testing.assert_allclose(exact.measured, exact.predicted)
    errors = [
        np.linalg.norm(toy.measured - toy.predicted) for toy in (theory.toy(eta, 2, 1, 1) for eta in (0.02, 0.01))
    ]
    assert errors[0] / errors[1] == pytest.approx(8, rel=0.05)


def test_agreement_is_the_longest_stretch_with_a_small_error():
    eta = 10.0 ** np.arange(-6, 0)
    found = theory.agreement(
        pd.DataFrame({"eta": eta, "measured": eta**2, "error": eta**2 * [1, 0, 0, 0, 1, 0], "cosine": 1})
    )
    assert (found.lowest, found.highest, found.breaks_at, found.slope) == pytest.approx((1e-5, 1e-3, 1e-2, 2))


def test_on_a_real_network_the_slope_is_two_as_in_the_shipped_check():
    perform(asked := theory_request("vit-micro"))
    for report in (source.get(TheoryCheck, asked.id).model_dump() for source in (local, shipped)):
        for part in ("pair", "epoch"):
            assert theory.agreement(pd.DataFrame(report[part])).slope == pytest.approx(2, abs=0.02)
        assert report["bound"] * 1e-16 > report["pair"][0]["predicted"]
