"""For a GPU's owner: `pytest tests/test_gpu.py` checks that the card gives the CPU's results on digits."""

import numpy as np
import pytest
from support import CPU, perform, request

from explorer import catalog
from explorer.engine import devices, proxies, runs
from explorer.records import Step
from explorer.store import library
from explorer.tasks import finish

GPU = devices.available()[0]
pytestmark = pytest.mark.skipif(GPU == CPU, reason="there is no GPU")


@pytest.mark.parametrize("model", ["cnn", "vit-micro"])
@pytest.mark.parametrize("proxy", catalog.PROXIES)
def test_scores_equal_the_cpus(bench, model, proxy):
    settings = request(model=model, proxy=proxy).settings
    there, here = (finish(proxies.score(finish(bench.setup(settings, d)).problem, settings)) for d in (GPU, CPU))
    np.testing.assert_allclose(there, here, rtol=5e-3)


@pytest.mark.parametrize("optimizer", catalog.OPTIMIZERS)
@pytest.mark.parametrize("given", [{}, {"batchnorm": "frozen"}, {"model": "vit-micro"}])
def test_runs_equal_the_cpus(bench, given, optimizer):
    settings, found = request(batch_size=4, lr=1e-5, optimizer=optimizer, order="random", **given).settings, []
    for device in (GPU, CPU):
        events = list(runs.compare(finish(bench.setup(settings, device)).problem, settings.runs(), np.zeros(138)))
        (end,) = (event.run.final for event in events if isinstance(event, runs.Finished))
        found.append(([event[2:] for event in events if isinstance(event, Step)], end.four()))
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=2e-2, atol=1e-6)
    assert found[0][1] == pytest.approx(found[1][1], abs=2.3)  # one forget-test image


def test_fine_tuning_mixed_precision_divergence_and_the_audit_work(bench):
    given = {"base_seed": 1, "order": "high-low", "precision": "bfloat16"}
    (run,) = perform(request(**given), bench, GPU)
    perform(request("audit", **given), bench, GPU)
    assert run.original.test_acc > 95 and library.audit(run.id)["retrained"]["forget_test_acc"] == 0
    assert perform(request(**given, lr=1e9), bench, GPU)[0].status == "diverged"
