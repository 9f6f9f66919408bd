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

from explorer.engine import scoring
from explorer.engine.evaluator import predict
from explorer.engine.samples import Samples
from explorer.jobs import estimate, removal
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.records.runs import Run, ids
from explorer.records.trajectories import TrackedSamples
from explorer.steps import finish
from explorer.store import bundles, comparisons, local
from explorer.tasks.images import conv_as_matmul, zoo
from explorer.tasks.images.outputs import Classes
from explorer.tasks.images.wrapping import wrap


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
    torch.testing.assert_close(conv_as_matmul.convolve(x, *given), layer(x), rtol=0, atol=1e-12)


def test_a_resnets_last_stage_is_evaluated_as_products_but_never_scored_so():
    torch.manual_seed(0)
    x = torch.randn(6, 3, 64, 64)
    model = wrap(timm.create_model("resnet18", num_classes=5), x, Classes(5), trusted=True).to(CPU)
    samples, convolutions, losses = Samples(x, np.arange(6) % 5, np.arange(6), torch.clone), [], []
    for plain_kernels in (True, False):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            losses.append(finish(predict(model, samples, 6, "float32", plain_kernels=plain_kernels)).losses)
        convolutions.append(sum(event.name == "aten::convolution" for event in profile.events()))
    plain = nn.functional.cross_entropy(model(x).double(), torch.arange(6) % 5, reduction="none").tolist()
    assert convolutions == [20, 15] and losses[0].tolist() == plain
    np.testing.assert_allclose(losses[1], plain, rtol=1e-5)


@pytest.mark.parametrize("proxy", ["mc-dropout", "loss"])
def test_one_pass_scores_the_forget_set_and_evaluates_it(cnn, setup, proxy):
    settings, sizes = request(proxy=proxy).settings, counted(cnn)
    finish(scoring.score_original(setup, settings))
    original = finish(setup.original.evaluate())
    assert sum(sizes) == len(setup.splits.train) + len(setup.splits.test)
    assert original.evaluation == finish(setup.evaluator.evaluate(setup.original.model))


def test_scores_at_other_weights_or_precision_are_not_taken_for_the_originals(setup, workspaces):
    untrained = zoo.build(zoo.make_blueprint(request().settings, 10))
    finish(scoring.score_model(setup, untrained, request().settings))
    assert finish(setup.original.evaluate()).evaluation.forget_train_acc > 95
    halved = request(precision="bfloat16").settings
    setup = finish(workspaces.get(halved, CPU)).setup
    finish(scoring.score_original(setup, halved))
    assert setup.original.forget_predictions is None


def test_a_new_worker_does_not_evaluate_the_original_again():
    (first,) = compare(order="random")
    asked, workspaces = request(order="random", seeds=1), Workspaces()
    setup = finish(workspaces.get(asked.settings, CPU)).setup
    sizes = counted(setup.original.model.module)
    (second,) = perform(asked, workspaces)
    assert second.original == first.original and sizes[0] == 2  # on which the size of a batch is checked
    assert sum(sizes[1:]) == len(setup.splits.live_test) + len(setup.splits.forget)
    assert len({tuple(cast.first) for cast in local.rows(TrackedSamples, [first.id, second.id])}) == 1

    for other in ({"forget_class": 5}, {"method": "neggrad+"}, {"forget": "10%"}, {"model": "vit-micro"}):
        (run,) = perform(asked := request(order="random", **other), workspaces := Workspaces())
        setup = finish(workspaces.get(asked.settings, CPU)).setup
        assert run.original == finish(setup.evaluator.evaluate(setup.original.model))


def test_a_run_is_done_before_its_ablation_and_an_ablation_cut_short_is_made_up():
    asked = request(order="random")
    with closing(execute(asked, Workspaces(), CPU)) as events:
        next(event for event in events if isinstance(event, Run) and event.final)
    (early,) = comparisons.results([asked.settings])
    assert (early.status, early.weights_only) == ("done", None) and local.without_ablation([early.id]) == [early.id]
    assert removal.describe_run_deletion([early]) and estimate.total_seconds([asked])
    bundles.write(file := io.BytesIO(), [early])
    assert bundles.read(file).runs[0].run == early

    (whole,) = perform(asked)
    assert whole.weights_only and whole.model_copy(update={"weights_only": None, "statistics_only": None}) == early
    assert local.finished(ids([whole])) and not estimate.total_seconds([asked])
    local.delete([whole.id])
    assert perform(asked)[0].model_copy(update=early.model_dump(include={"seconds", "unlearning_seconds"})) == whole
