import copy

import numpy as np
import pytest
import timm
import torch
from support import CPU, request
from torch import nn
from torch.nn import functional as F

import explorer
from explorer.engine import scoring
from explorer.engine.models.gradient_norms import GradientNorms
from explorer.engine.samples import Samples
from explorer.pieces.proxy import computable_proxies
from explorer.pieces.task_kinds import IMAGES
from explorer.steps import finish
from explorer.store import tensors
from explorer.tasks.images.outputs import Classes
from explorer.tasks.images.wrapping import wrap


def one_norm(model, x, y):
    model.zero_grad()
    F.cross_entropy(model(x), y).backward()
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None]).norm().item()


def one_entropy(model, x, sample, passes, rate):
    """Whole passes, one at a time, with the masks that the sample's own stream gives."""
    stream, total = np.random.default_rng([0, sample]), 0

    def drop(_, inputs):
        return inputs[0] * torch.tensor(stream.random(inputs[0].shape, np.float32) >= rate) / (1 - rate)

    *_, head = (layer for layer in model.modules() if isinstance(layer, nn.Linear))
    with head.register_forward_pre_hook(drop), torch.no_grad():
        for _ in range(passes):
            total += model(x).softmax(1) / passes
    return -(total * total.log()).sum().item()


@pytest.mark.parametrize("model", ["cnn", "vit-micro"])
@pytest.mark.parametrize("proxy", computable_proxies(IMAGES))
def test_each_proxy_equals_a_one_sample_at_a_time_version(workspaces, model, proxy):
    settings = request(model=model, proxy=proxy, passes=5, dropout=0.3).settings
    setup = finish(workspaces.get(settings, CPU)).setup
    before, stream = tensors.digest(setup.original.model.module.state_dict()), torch.get_rng_state()
    scores = finish(scoring.score_original(setup, settings))
    assert tensors.digest(setup.original.model.module.state_dict()) == before and torch.equal(
        torch.get_rng_state(), stream
    )

    plain, expected = copy.deepcopy(setup.original.model.module).double().eval(), []
    for one in setup.splits.forget.batches(1):
        x, y = one.tensors()
        reference = {
            "mc-dropout": lambda x, y, sample: one_entropy(plain, x, sample, 5, 0.3),
            "loss": lambda x, y, sample: F.cross_entropy(plain(x), y).item(),
            "grad-norm": lambda x, y, sample: one_norm(plain, x, y),
        }
        expected.append(reference[proxy](x.double(), y, int(one.ids[0])))
    np.testing.assert_allclose(scores, expected, rtol=1e-3)


class Awkward(nn.Module):
    """A reused layer, tied weights, a grouped convolution, in-place work, attention and a bare parameter."""

    def __init__(self):
        super().__init__()
        self.first, self.grouped = nn.Conv2d(3, 4, (3, 2), (2, 1), (0, 1)), nn.Conv2d(4, 4, 3, groups=2, padding="same")
        self.reused, self.tied, self.twin = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.twin.weight = self.tied.weight
        self.attention, self.norm, self.scale = (
            nn.MultiheadAttention(4, 2),
            nn.GroupNorm(2, 4),
            nn.Parameter(torch.ones(4)),
        )
        self.unused, self.head = nn.Linear(2, 2), nn.Linear(4, 3)

    def forward(self, x):
        x = self.norm(self.grouped(self.first(x).relu_())).flatten(2).permute(2, 0, 1)[:3]  # positions first
        x = self.twin(self.tied(self.reused(self.reused(x).tanh_())))
        return self.head(self.attention(x, x, x)[0].mean(0) * self.scale).log_softmax(1)


@pytest.mark.parametrize("build", [Awkward, lambda: timm.create_model("resnet18", num_classes=3)])
def test_gradient_norms_are_exact_for_any_layer(build):
    torch.manual_seed(0)
    model, x, y = build().double().eval(), torch.randn(7, 3, 40, 40).double(), np.arange(7) % 3
    samples = Samples(x, y, np.arange(7), lambda batch: batch)
    score = wrap(model, x[:2], Classes(2, False)).gradient_norms(samples[:3])
    norms = np.concatenate([score(batch) for batch in samples.batches(4)])
    np.testing.assert_allclose(norms, [one_norm(model, x[[i]], torch.tensor(y[[i]])) for i in range(7)], rtol=1e-8)


def test_every_layer_of_a_resnet_takes_the_fast_path():
    torch.manual_seed(0)
    model = timm.create_model("resnet18", num_classes=3, zero_init_last=False).eval()
    samples = Samples(torch.randn(3, 3, 64, 64), np.arange(3), np.arange(3), lambda x: x)
    rules = wrap(model, samples.inputs(), Classes(2, False)).gradient_norms(samples).rules
    assert sum(len(list(layer.parameters())) for layer in rules) == len(list(model.parameters()))


@pytest.mark.parametrize(("off", "factor", "is_fast"), [([1], 1.01, True), ([0, 1], 1.01, False), ([1], 1.2, False)])
def test_one_sample_that_is_a_little_off_does_not_cost_the_fast_path(off, factor, is_fast):
    layer, samples = nn.Linear(4, 2), Samples(torch.randn(3, 4), np.zeros(3, int), np.arange(3), lambda x: x)

    def summed_loss(batch):
        return layer(batch.inputs()).square().sum() * (factor if len(batch) == 1 and batch.ids[0] in off else 1)

    assert (layer in GradientNorms(layer, summed_loss, samples).rules) == is_fast


def test_mc_dropout_runs_whole_passes_where_the_head_is_not_last():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3), nn.Tanh()).double()
    x, y = torch.randn(12, 5).double(), torch.arange(12) % 3
    scores = explorer.compare(model, (x, y), (x, y), forget_class=0, passes=4, order="low-high", device="cpu").scores
    np.testing.assert_allclose(scores.score, [one_entropy(model, x[[i]], i, 4, 0.5) for i in scores["sample"]])
