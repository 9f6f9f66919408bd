"""For a GPU's owner: `pytest tests/test_gpu.py` runs `doctor`'s checks on the card, then whole runs on digits."""

import numpy as np
import pytest
from support import CPU, perform, request

from explorer.engine.runtime import devices
from explorer.jobs import doctor
from explorer.pieces.task_kinds import IMAGES, offered
from explorer.records.trajectories import Step
from explorer.spec import catalog
from explorer.store import library, local
from explorer.tasks.images import selftest

GPU = devices.available()[0]
pytestmark = pytest.mark.skipif(GPU == CPU, reason="there is no GPU")


@pytest.mark.parametrize("name", selftest.NETWORKS)
def test_the_doctors_checks_pass(name):
    assert [check for check in doctor.network_checks(name, GPU) if check.status != "pass"] == []


@pytest.mark.parametrize("optimizer", offered(catalog.OPTIMIZERS, IMAGES))
@pytest.mark.parametrize("given", [{}, {"batchnorm": "frozen"}, {"model": "vit-micro"}])
def test_runs_equal_the_cpus(given, optimizer):
    asked = request(batch_size=4, lr=1e-5, optimizer=optimizer, order="random", precision=catalog.STRICT, **given)
    found = []
    for device in (GPU, CPU):
        (run,) = perform(asked, device=device)
        found.append(([step[2:] for step in local.rows(Step, [run.id])], run.final.as_dict()))
        local.delete([run.id])
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=2e-2, atol=1e-6)
    assert found[0][1] == pytest.approx(found[1][1], abs=2.3)  # one forget-test image


def test_fine_tuning_mixed_precision_divergence_and_the_audit_work(workspaces):
    given = {"base_seed": 1, "order": "high-low", "precision": "bfloat16"}
    (run,) = perform(request(**given), workspaces, GPU)
    perform(request("audit", **given), workspaces, GPU)
    assert run.original.test_acc > 95 and library.audit(run.id).retrained.forget_test_acc == 0
    assert perform(request(**given, lr=1e9), workspaces, GPU)[0].status == "diverged"
