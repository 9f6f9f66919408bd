"""The whole engine on the simulated device, against the same work on the CPU."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import simulated_device
import simulation
import torch
from support import CPU, METHOD, NETS, SHORT, image_folder, perform, request
from torch import nn

import explorer
from explorer.data import sources
from explorer.engine.runtime import precision
from explorer.engine.unlearning import Unlearning
from explorer.jobs import doctor
from explorer.parsing.examples import theory_request
from explorer.parsing.files import resolve_with_files
from explorer.pieces.method import METHODS, STEP_MATCHED_VARIANTS
from explorer.pieces.proxy import computable_proxies
from explorer.pieces.task_kinds import IMAGES, offered
from explorer.records.theory_checks import PairCheck
from explorer.records.trajectories import Step
from explorer.spec import catalog, per_example
from explorer.steps import Work, finish
from explorer.store import library, local
from explorer.tasks.images import selftest
from explorer.user_files import user_code
from explorer.user_files.user_code import user_models

FEW_STEPS = {"batch_size": 46, "eval_points": 1, "order": "high-low"}
STEPPING = [name for name in offered(METHODS, IMAGES) if METHODS[name].uses_lr]


@pytest.fixture
def on_cpu(home, tmp_path, monkeypatch):
    """A context with a home of its own, so that the CPU finds none of the simulated device's results."""

    @contextmanager
    def other_home():
        with monkeypatch.context() as patch:
            ignored = shutil.ignore_patterns("store.sqlite*", "weights", "locks")
            patch.setenv("EXPLORER_HOME", str(shutil.copytree(home, tmp_path / "cpu", ignore=ignored)))
            yield

    return other_home


def results(device=None, **given):
    (run,) = perform(request(**FEW_STEPS | given), device=device or simulation.device())
    return run, [step[2:] for step in local.rows(Step, [run.id])], library.scores_for_display(run).values


def assert_alike(on_device, on_host):
    (run, steps, scores), (expected, expected_steps, expected_scores) = on_device, on_host
    assert (run.provenance.device, run.provenance.arithmetic) == ("sim:0", "fast")
    assert (expected.provenance.device[:3], expected.provenance.arithmetic) == ("CPU", "strict")
    np.testing.assert_allclose(scores, expected_scores, rtol=1e-3)
    np.testing.assert_allclose(steps, expected_steps, rtol=2e-3)
    assert run.drift > 0
    assert (run.id, run.final, run.weights_only) == (
        expected.id,
        expected.final,
        expected.weights_only,
    )


def test_the_simulated_device_refuses_what_a_card_refuses_and_counts_what_it_does(simulated):
    assert simulated(misuse_the_device, float64=False) == ({"mul": 1, "sum": 1, "_local_scalar_dense": 1}, 1, 2)


def misuse_the_device():
    with simulated_device.logged() as log:
        values = torch.ones(3).to(simulation.device())
        assert (values * values).sum().item() == 3
    with pytest.raises(RuntimeError, match="same device"):
        values + torch.ones(3)
    with pytest.raises(TypeError, match="float64"):
        values.double()
    return dict(log.operators), log.uploads, log.host_syncs


@pytest.fixture
def tiny(tmp_path):
    """Settings for three dozen images, on which a run costs little but its steps."""
    finish(sources.add("tiny", image_folder(tmp_path / "images", train=12)))
    return {"dataset": "tiny", "input_size": 8, "batch_size": 4, "lr": 1e-3}


# The device lacks float64 here, as MPS does. What works without it works with it.
@pytest.mark.parametrize(
    "given",
    [
        *({"proxy": proxy, "model": model} for proxy in computable_proxies(IMAGES) for model in ("cnn", "vit-micro")),
        *({"method": name, "batchnorm": mode} for name in STEPPING for mode in catalog.BATCHNORM),
        {"method": "ssd", "param": "selection_weighting=1.2"},
        *({"method": name, "schedule": "step-matched"} for name in STEP_MATCHED_VARIANTS),
        {"repair_epochs": 1},
        {"optimizer": "adam", "clip_norm": 0.1, "stop_retain": 1},
        {"optimizer": "sgd", "forget": "ant then bee", "rescore": True, "epochs": 2},
        {"forget": "25%", "method": "neggrad+", "shared_pass": False},
    ],
    ids=lambda given: "-".join(map(str, given.values())),
)
def test_a_simulated_run_equals_the_cpus(simulated, on_cpu, tiny, given):
    on_device = simulated(results, float64=False, **tiny | given)
    with on_cpu():
        assert_alike(on_device, results(CPU, **tiny | given))


def test_a_simulated_search_finds_the_cpus_rate(simulated, on_cpu):
    given = {"batchnorm": "frozen", "optimizer": "adam", "match_forget": 50}
    on_device = simulated(results, float64=False, **given)
    with on_cpu():
        assert_alike(on_device, results(CPU, **given))
    assert on_device[0].match.matched and on_device[0].match.trials > 1


def test_a_simulated_search_finds_the_cpus_order(simulated, on_cpu):
    given = {"order": "optimized", "order_rounds": 1, "lr": 3e-3, "match_forget": 50}
    on_device = simulated(results, float64=False, **given)
    with on_cpu():
        assert_alike(on_device, results(CPU, **given))
    assert library.found_order(on_device[0]).rounds[1].moved


def test_a_simulated_run_of_a_users_own_model_trains_it_and_equals_the_cpus(simulated, on_cpu, tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    (tmp_path / "parts.py").write_text("WIDTH = 4\n")
    user_models.save(own := user_code.read("nets.py:Viewing", tmp_path))
    given = {"model": own.name, "recipe": "paper", "proxy": "grad-norm", "batchnorm": "frozen"}
    on_device = simulated(results, float64=False, **given)
    with on_cpu():
        assert_alike(on_device, results(CPU, **given))
    assert on_device[0].original.test_acc > 30


def test_a_users_own_method_gets_its_batches_on_the_simulated_device(simulated, on_cpu, tmp_path):
    (tmp_path / "mine.py").write_text(METHOD)
    given = {"method": resolve_with_files({"method": "mine.py:push"}, folder=tmp_path).method}
    on_device = simulated(results, float64=False, **given)
    with on_cpu():
        assert_alike(on_device, results(CPU, **given))


def audit_of(device=None):
    device = device or simulation.device()
    run, *_ = results(device)
    perform(request("audit", **FEW_STEPS), device=device)
    return library.audit(run.id)


def test_a_simulated_audit_repeats_its_run_and_equals_the_cpus(simulated, on_cpu, monkeypatch):
    monkeypatch.setenv("EXPLORER_WEIGHTS_GB", "0")
    found = simulated(audit_of, float64=False)
    with on_cpu():
        expected = audit_of(CPU)
    assert found.repeat.exact and (found.recalibrated, found.gaps) == (expected.recalibrated, expected.gaps)
    assert found.read("relearn.few_shot.unlearned") == pytest.approx(
        expected.read("relearn.few_shot.unlearned"), abs=2.3
    )
    assert found.cka["12"].retrained.forget == pytest.approx(expected.cka["12"].retrained.forget, rel=1e-3)


def per_example_audit_of(images, device=None):
    device = device or simulation.device()
    finish(sources.add("tiny", images))
    run, *_ = results(device, dataset="tiny", input_size=8, forget="hardest:25%", batch_size=3, lr=0.01)
    for asked in per_example.requests(run.spec.comparison(), 4):
        perform(asked, device=device)
    return library.audit(run.id).per_example.samples


def test_a_simulated_per_example_audit_of_the_hardest_samples_equals_the_cpus(simulated, on_cpu, tmp_path):
    images = image_folder(tmp_path / "images", train=12)
    with on_cpu():  # first, so that neither finds models that the other has trained
        expected = per_example_audit_of(images, CPU)
    found = simulated(per_example_audit_of, images, float64=False)
    assert found.rows == expected.rows
    for group in ("unlearned", "retrained"):
        assert getattr(found, group).mean == pytest.approx(getattr(expected, group).mean, abs=0.01)


def theory_of(device=None):
    perform(asked := theory_request("vit-micro", (0, 1)), device=device or simulation.device())
    return local.get(PairCheck, asked.id).model_dump()


def test_the_simulated_theory_equals_the_cpus_without_float64_on_the_device(simulated, on_cpu):
    found = simulated(theory_of, float64=False)
    with on_cpu():
        assert found["pair"] == theory_of(CPU)["pair"] and found["provenance"]["device"] == "sim:0"


def test_simulated_bfloat16_is_near_float32(simulated):
    (exact, *_), (mixed, *_) = (simulated(results, precision=each) for each in ("float32", "bfloat16"))
    assert mixed.drift != exact.drift and mixed.drift == pytest.approx(exact.drift, rel=0.05)


def compare_in_a_notebook(device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3))
    data = torch.randn(60, 5), torch.arange(60) % 3
    own = {"proxy": lambda model, x, y: model(x).amax(1), "method": lambda logits, y: logits[:, 0].mean()}
    result = explorer.compare(model, data, data, forget_class=0, order="high-low", device=device, **own, **SHORT)
    unlearned = result.models["high-low", 0]
    assert unlearned[0].weight.is_cpu and model[0].weight.is_cpu
    return result.runs.device[0], result.steps.drift.tolist(), result.audit(model)["recalibrated.retain_test_acc"][0]


def test_the_api_on_the_simulated_device_equals_the_cpu(simulated):
    device, drifts, recalibrated = simulated(compare_in_a_notebook, "auto", float64=False)
    _, expected_drifts, expected_recalibrated = compare_in_a_notebook("cpu")
    assert (device, recalibrated) == ("sim:0", expected_recalibrated) and drifts == pytest.approx(expected_drifts)


def doctors_checks():
    return {check.check: check.status for check in doctor.network_checks("ViT", simulation.device())}


def test_the_doctor_passes_the_simulated_device(simulated):
    checks = simulated(doctors_checks, float64=False)
    assert len(checks) == 7 and set(checks.values()) == {"pass"}


def convolution_flags(through_api, **given):
    """The arithmetic of each convolution: first in the scores' pass, and then in the backward passes of the steps."""
    seen = {"convolution": [], "convolution_backward": []}

    def note(name, _arguments):
        seen.get(name, []).append(torch.backends.cudnn.conv.fp32_precision)

    simulated_device.state.before_operator = note
    if through_api:
        data = torch.randn(8, 3, 4, 4), torch.arange(8) % 2
        model = nn.Sequential(nn.Conv2d(3, 2, 4), nn.Flatten(), nn.Linear(2, 2))
        recorded = explorer.compare(model, data, data, forget_class=0, **SHORT, **given).runs.arithmetic[0]
    else:
        recorded = results(**given)[0].provenance.arithmetic
    return "ieee" in seen["convolution"], set(seen["convolution_backward"]), recorded


@pytest.mark.parametrize("through_api", [False, True])
def test_simulated_steps_use_tf32_unless_told_otherwise_and_scores_never_do(simulated, through_api):
    assert simulated(convolution_flags, through_api) == (True, {"tf32"}, "fast")
    assert simulated(convolution_flags, through_api, precision=catalog.STRICT) == (True, {"ieee"}, "strict")


def work_of_a_step(asked_precision):
    """The device's log of a ResNet-18's second step. The first also creates the optimizer's state."""
    blueprint, device = selftest.NETWORKS["ResNet-18"], simulation.device()
    setup = selftest.make_test_setup(selftest.random_network(blueprint), blueprint, device, torch.float32)
    with precision.configured(device, asked_precision):
        steps = Unlearning(setup, request(batch_size=2, forget_class=0).run, np.zeros(9)).fit()
        next(event for event in steps if isinstance(event, Work))
        with simulated_device.logged() as log:
            next(event for event in steps if isinstance(event, Work))
    return log


def test_a_simulated_resnet_step_makes_at_most_190_calls_and_no_fill_or_host_sync(simulated):
    log = simulated(work_of_a_step, "float32")
    assert log.operators["convolution_backward"] == 20 and log.operators.total() <= 190, log
    assert (log.fills, log.host_syncs, log.downloads) == (0, 0, 0), log


def test_in_strict_float32_a_simulated_step_makes_no_fill_or_host_sync_either(simulated):
    log = simulated(work_of_a_step, catalog.STRICT)
    assert (log.operators["convolution_backward"], log.fills, log.host_syncs) == (20, 0, 0), log


def test_simulated_steps_are_read_in_bulk_yet_stop_at_the_cpus_divergence(simulated, on_cpu):
    given = {"lr": 1e6, "batchnorm": "frozen", "batch_size": 4}
    run, steps, _ = simulated(results, **given)
    with on_cpu():
        expected, expected_steps, _ = results(CPU, **given)
    assert (run.status, run.steps) == (expected.status, expected.steps) and run.status == "diverged"
    np.testing.assert_allclose(steps, expected_steps, rtol=1e-2)
