"""A language model on the simulated device, against the same work on the CPU."""

import numpy as np
import pytest
import simulation
from support import perform

from explorer.engine.runtime import devices
from explorer.parsing import options
from explorer.records.trajectories import Snapshot, Step
from explorer.spec.request import Request
from explorer.store import local

FEW_STEPS = {"dataset": "facts", "order": "high-low", "batch_size": 14, "epochs": 2, "eval_points": 1, "lr": 5e-4}


def results(on_device, budget=None, **given):
    usual, device = devices.activation_budget, simulation.device() if on_device else devices.CPU
    devices.activation_budget = usual if budget is None else lambda _: budget
    try:
        settings = options.resolve(FEW_STEPS | given)
        (run,) = perform(Request(settings=settings), device=device)
    finally:
        devices.activation_budget = usual
    found = run, [step[2:] for step in local.rows(Step, [run.id])], local.rows(Snapshot, [run.id])[-1]
    local.delete([run.id])
    return found


@pytest.mark.parametrize(
    "given",
    [
        {"method": "npo", "proxy": "entropy", "budget": 10**6},
        {"method": "rmu", "proxy": "grad-norm"},
        {"method": "simnpo", "precision": "bfloat16"},
    ],
    ids=["accumulated", "float32", "bfloat16"],
)
def test_a_simulated_run_equals_the_cpus(with_micro_gpt, simulated, given):
    run, steps, last = simulated(results, True, float64=False, **given)
    expected, expected_steps, expected_last = results(False, **given | {"budget": None, "precision": "float32"})
    tolerance = 0.1 if "precision" in given else 5e-3
    assert run.provenance.device == "sim:0" and run.final.forget < run.original.forget
    np.testing.assert_allclose(steps, expected_steps, rtol=tolerance, atol=tolerance / 10)
    assert run.final.forget == pytest.approx(expected.final.forget, rel=tolerance)
    assert np.mean(np.equal(last.generated, expected_last.generated)) > 0.85
