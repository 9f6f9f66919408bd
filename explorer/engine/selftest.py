"""The engine on a device against the same work in float64 on the CPU, with random weights and random images."""

import copy
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from explorer.engine import layers, models, proxies, runs, survey
from explorer.engine.ascent import Ascent
from explorer.engine.evaluation import predict
from explorer.engine.inputs import Preprocessing, Samples
from explorer.engine.problem import Problem
from explorer.records import Provenance
from explorer.spec import catalog
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import SampleSizes
from explorer.spec.settings import Comparison
from explorer.tasks import finish

_HALF = (0.5, 0.5, 0.5)
NETWORKS = {
    "ResNet-18": models.Blueprint("resnet18", {"zero_init_last": False}, Preprocessing(64, _HALF, _HALF)),
    "ViT": models.Blueprint("vit_small_patch16_224", {"img_size": 112, "depth": 2}, Preprocessing(112, _HALF, _HALF)),
}
CLASSES, IMAGES = 2, 18
_SETTINGS = Comparison(forget_class=0, batch_size=3, lr=1e-4, epochs=1, eval_points=1, passes=4)
Work = Callable[[Problem], np.ndarray]


def _images(plan: models.Blueprint, count: int, dtype: torch.dtype = torch.float32) -> Samples:
    pixels = torch.from_numpy(np.random.RandomState(0).randint(0, 256, (count, 32, 32, 3), np.uint8))
    return Samples(pixels, np.arange(count) % CLASSES, np.arange(count), lambda x: plan.preprocessing(x).to(dtype))


def network(plan: models.Blueprint) -> nn.Module:
    """With BatchNorm statistics that fit the images, or the activations would grow from layer to layer."""
    model = models.build(models.Blueprint(plan.network, plan.arguments | {"num_classes": CLASSES}, plan.preprocessing))
    for layer in layers.batchnorms(model):
        layer.momentum = 1
    layers.set_mode(model, update_statistics=True)
    with torch.no_grad():
        model(_images(plan, IMAGES).tensors()[0])
    return model


def problem(model: nn.Module, plan: models.Blueprint, device: torch.device, dtype: torch.dtype) -> Problem:
    placed, images = models.place(copy.deepcopy(model).to(dtype), device), _images(plan, IMAGES, dtype)
    caps, classes = SampleSizes(2, 2, 2, 2), list(map(str, range(CLASSES)))
    return Problem(
        placed, images, images[:4], classes, ForgetSet.parse(None), "float32", caps, Provenance.model_construct()
    )


def _scores(proxy: str, task: Problem) -> np.ndarray:
    return finish(proxies.score(task, _SETTINGS.replace(proxy=proxy)))


def _ascent(batchnorm: str, task: Problem) -> np.ndarray:
    """How three steps moved the weights. Where the statistics update, every gradient passes through them."""
    ascent = Ascent(task, _SETTINGS.replace(batchnorm=batchnorm).runs()[0], np.zeros(len(task.forget)))
    finish(runs.climb(ascent))
    pairs = zip(ascent.model.parameters(), task.model.parameters(), strict=True)
    return torch.cat([(now - before).detach().cpu().flatten() for now, before in pairs]).numpy()


def _evaluation(task: Problem) -> np.ndarray:
    return finish(predict(task.model, task.test, task.footprint.chunk, "float32")).losses


def works(model: nn.Module) -> dict[str, Work]:
    modes = catalog.BATCHNORM if layers.batchnorms(model) else ["frozen"]
    return {
        **{f"{proxy} scores": partial(_scores, proxy) for proxy in catalog.PROXIES},
        **{f"ascent, BatchNorm {mode}" if len(modes) > 1 else "ascent": partial(_ascent, mode) for mode in modes},
        "evaluation": _evaluation,
    }


def speed(model: nn.Module, plan: models.Blueprint, device: torch.device) -> tuple[float, float]:
    """Images a second in evaluation, and the GFLOP/s that this amounts to."""
    size = 32 if device.type == "cpu" else 256
    placed, images, seconds = models.place(copy.deepcopy(model), device), _images(plan, size).on(device), []
    for _ in range(4):
        began = time.perf_counter()
        finish(predict(placed, images, size, "float32"))
        seconds.append(time.perf_counter() - began)
    rate = size / min(seconds)
    return rate, rate * survey.forward_flop(model.eval(), plan.preprocessing.size) / 1e9
