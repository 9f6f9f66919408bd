"""The engine's work with random weights and images, so that a device can be compared with float64 on the CPU."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from explorer.engine import scoring
from explorer.engine.evaluator import predict
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup, make_setup
from explorer.engine.splits import make_splits
from explorer.engine.unlearning import Unlearning
from explorer.pieces import task_kinds
from explorer.pieces.proxy import computable_proxies
from explorer.records.runs import Provenance
from explorer.spec import catalog
from explorer.spec.comparison import Comparison
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import SampleSizes
from explorer.steps import finish
from explorer.tasks.images import profile, task, zoo
from explorer.tasks.images.classifier import Classifier
from explorer.tasks.images.preprocessing import Preprocessing

CLASSES, IMAGES = 2, 18
_HALF = (0.5, 0.5, 0.5)
NETWORKS = {
    "ResNet-18": zoo.Blueprint(
        "resnet18", {"num_classes": CLASSES, "zero_init_last": False}, Preprocessing(64, _HALF, _HALF)
    ),
    "ViT": zoo.Blueprint(
        "vit_small_patch16_224", {"num_classes": CLASSES, "img_size": 112, "depth": 2}, Preprocessing(112, _HALF, _HALF)
    ),
}
_SETTINGS = Comparison(forget_class=0, batch_size=3, lr=1e-4, epochs=1, eval_points=1, passes=4)


def random_images(blueprint: zoo.Blueprint, count: int, dtype: torch.dtype = torch.float32) -> Samples:
    pixels = torch.from_numpy(np.random.RandomState(0).randint(0, 256, (count, 32, 32, 3), np.uint8))
    return Samples(pixels, np.arange(count) % CLASSES, np.arange(count), lambda x: blueprint.preprocessing(x).to(dtype))


def random_network(blueprint: zoo.Blueprint) -> Classifier:
    """Its BatchNorm statistics are fitted to the images, or the activations would grow from layer to layer."""
    model = zoo.build(blueprint)
    model.set_mode(update_statistics=True)
    with model.batchnorm_momentum(1), torch.no_grad():
        model(random_images(blueprint, IMAGES).inputs())
    return model


def make_test_setup(model: Classifier, blueprint: zoo.Blueprint, device: torch.device, dtype: torch.dtype) -> Setup:
    converted = replace(model, module=model.copy().module.to(dtype)).to(device)
    images, classes = random_images(blueprint, IMAGES, dtype), [str(label) for label in range(CLASSES)]
    splits = make_splits(images, images[:4], classes, ForgetSet.parse(None), SampleSizes(2, 2, 2, 2), device)
    return make_setup(task.IMAGES, converted, splits, catalog.STRICT, Provenance.model_construct())


def _scores(proxy: str, setup: Setup) -> np.ndarray:
    return finish(scoring.score_original(setup, _SETTINGS.replace(proxy=proxy)))


def _ascent(batchnorm: str, setup: Setup) -> np.ndarray:
    """Return how three steps moved the weights. Where the statistics update, every gradient passes through them."""
    unlearning = Unlearning(setup, _SETTINGS.replace(batchnorm=batchnorm).runs()[0], np.zeros(len(setup.splits.forget)))
    finish(unlearning.fit())
    pairs = zip(unlearning.model.parameters, setup.original.model.parameters, strict=True)
    return torch.cat([(now - before).detach().cpu().flatten() for now, before in pairs]).numpy()


def _evaluation(setup: Setup) -> np.ndarray:
    return finish(setup.evaluator.predict(setup.original.model, setup.splits.test)).losses


def computations(model: Classifier) -> dict[str, Callable[[Setup], np.ndarray]]:
    """Return what is compared between devices, by name."""
    ascents = {f"ascent, BatchNorm {mode}": partial(_ascent, mode) for mode in catalog.BATCHNORM}
    return {
        **{f"{proxy} scores": partial(_scores, proxy) for proxy in computable_proxies(task_kinds.IMAGES)},
        **(ascents if model.batchnorm_layers else {"ascent": partial(_ascent, "frozen")}),
        "evaluation": _evaluation,
    }


def measure_speed(model: Classifier, blueprint: zoo.Blueprint, device: torch.device) -> tuple[float, float]:
    """Return the images a second in evaluation, and the GFLOP/s that this amounts to."""
    count = 256 if device.type == "cuda" else 32
    placed, images, seconds = model.copy().to(device), random_images(blueprint, count).on(device), []
    for _ in range(4):
        began = time.perf_counter()
        finish(predict(placed, images, count, "float32"))
        seconds.append(time.perf_counter() - began)
    images_per_second = count / min(seconds)
    return images_per_second, images_per_second * profile.forward_flop(model, blueprint.preprocessing) / 1e9
