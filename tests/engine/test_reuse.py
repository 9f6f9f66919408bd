"""Work that is done once, or sooner, gives what doing it plainly gives."""

import io
from contextlib import closing

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CPU, compare, perform, request
from torch import nn

from explorer.engine import models, proxies, smallmaps
from explorer.engine.evaluation import predict
from explorer.engine.inputs import Samples
from explorer.errors import UserError
from explorer.jobs import client, estimate, removal
from explorer.jobs.execute import execute
from explorer.jobs.setups import Setups
from explorer.records import Run, ids
from explorer.store import bundles, local, queue
from explorer.tasks import finish
from explorer.wording.batchnorm_ablation import ablation_sentence


def counted(model):
    """The sizes of the batches that this very model gets, and not its copies."""
    sizes = []
    model.register_forward_pre_hook(lambda seeing, x: sizes.append(len(x[0])) if seeing is model else None)
    return sizes


@given(*[st.integers(1, 5)] * 3, st.integers(1, 3), st.integers(0, 3), st.booleans(), st.sampled_from([1, 2]))
def test_a_convolution_as_products_is_the_convolution(height, width, kernel, stride, padding, biased, groups):
    torch.manual_seed(0)
    layer = nn.Conv2d(4, 6, (kernel, 2), stride, padding, groups=groups, bias=biased).double()
    x = torch.randn(3, 4, max(height, kernel), width + 1, dtype=torch.float64)
    given = layer.weight, layer.bias, layer.stride, layer.padding, layer.dilation, groups
    torch.testing.assert_close(smallmaps.convolve(x, *given), layer(x), rtol=0, atol=1e-12)


def test_a_resnets_last_stage_is_evaluated_as_products_but_never_scored_so():
    torch.manual_seed(0)
    model, x = models.place(timm.create_model("resnet18", num_classes=5), CPU), torch.randn(6, 3, 64, 64)
    samples, convolutions, losses = Samples(x, np.arange(6) % 5, np.arange(6), torch.clone), [], []
    for scoring in (True, False):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            losses.append(finish(predict(model, samples, 6, "float32", scoring=scoring)).losses)
        convolutions.append(sum(event.name == "aten::convolution" for event in profile.events()))
    plain = nn.functional.cross_entropy(model(x).double(), torch.arange(6) % 5, reduction="none").tolist()
    assert convolutions == [20, 15] and losses[0].tolist() == plain
    np.testing.assert_allclose(losses[1], plain, rtol=1e-5)


@pytest.mark.parametrize("proxy", ["mc-dropout", "loss"])
def test_one_pass_scores_the_forget_set_and_evaluates_it(problem, proxy):
    settings, sizes = request(proxy=proxy).settings, counted(problem.model)
    finish(proxies.score(problem, settings))
    original = finish(problem.original())
    assert sum(sizes) == len(problem.train) + len(problem.test)
    assert original.evaluation == finish(problem.evaluate(problem.model))


def test_scores_at_other_weights_or_precision_are_not_taken_for_the_originals(problem, setups):
    untrained = models.build(models.blueprint(request().settings, 10))
    finish(proxies.rescore(problem, untrained, request().settings))
    assert finish(problem.original()).evaluation.forget_train_acc > 95
    halved = request(precision="bfloat16").settings
    problem = finish(setups.get(halved, CPU)).problem
    finish(proxies.score(problem, halved))
    assert problem.known_forget is None


def test_a_new_worker_does_not_evaluate_the_original_again():
    (first,) = compare(order="random")
    asked, setups = request(order="random", seeds=1), Setups()
    problem = finish(setups.get(asked.settings, CPU)).problem
    sizes = counted(problem.model)
    (second,) = perform(asked, setups)
    assert second.original == first.original and sum(sizes) == len(problem.live_test) + len(problem.forget)
    assert len({tuple(cast.first) for cast in local.tracked_samples([first.id, second.id])}) == 1

    for other in ({"forget_class": 5}, {"method": "neggrad+"}, {"forget": "10%"}, {"model": "vit-micro"}):
        (run,) = perform(asked := request(order="random", **other), setups := Setups())
        problem = finish(setups.get(asked.settings, CPU)).problem
        assert run.original == finish(problem.evaluate(problem.model))


def test_a_result_is_stored_before_its_split_and_a_split_cut_short_is_made_up():
    asked = request(order="random")
    (job,) = client.jobs_for([asked], "auto", False)
    queue.add([job], client.OWNER)
    queue.claim(job.id, "a worker")
    with closing(execute(asked, Setups(), CPU, job.id, early=True)) as events:
        next(event for event in events if isinstance(event, Run) and event.split_due)
        (early,) = local.results([asked.settings])
        with pytest.raises(UserError, match="Still running"):
            removal.describe_run_deletion([early])
        queue.end(job.id, "failed")
    assert local.results([asked.settings]) == [early] and (early.status, early.weights_only) == ("done", None)
    assert (
        "not there yet" in ablation_sentence([early])
        and removal.describe_run_deletion([early])
        and estimate.total_seconds([asked])
    )
    bundles.write(file := io.BytesIO(), [early])
    assert not bundles.read(file).runs[0].run.split_due

    (whole,) = perform(asked)
    assert whole.model_copy(update={"weights_only": None, "statistics_only": None, "split_due": True}) == early
    assert local.finished(ids([whole])) and not estimate.total_seconds([asked])
    local.delete([whole.id])
    assert perform(asked)[0].model_copy(update={"seconds": early.seconds}) == whole
