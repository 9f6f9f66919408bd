"""The image task, put together."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from explorer.data import datasets, hub, sources
from explorer.engine.audit.examined import Examined
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions
from explorer.engine.setup import Setup
from explorer.engine.task import Original, Task, TrainingData
from explorer.errors import UserError
from explorer.pieces import task_kinds
from explorer.spec.origin import OriginalSpec
from explorer.steps import Steps, with_progress
from explorer.store import tensors, weights
from explorer.tasks.images import batchnorm, cka, contract, user_weights, zoo
from explorer.tasks.images.alignment import place_on_map
from explorer.tasks.images.classifier import Classifier, as_classifier
from explorer.tasks.images.order_search.order import find_order
from explorer.tasks.images.outputs import Classes
from explorer.tasks.images.preprocessing import recipe_samples
from explorer.tasks.images.tracking import make_tracker


@dataclass(frozen=True)
class ImageData(TrainingData):
    blueprint: zoo.Blueprint

    def build(self, seed: int = 0) -> Classifier:
        return zoo.build(self.blueprint, seed).to(self.device)

    def starting_model(self, spec: OriginalSpec) -> Steps[tuple[ModelAdapter, str]]:
        if url := self.blueprint.weights_url:
            raise UserError(
                f"The pretrained weights of {spec.model} are not on Hugging Face, only at {url}. Choose another model, "
                "or fine-tune this one yourself and give it with --weights."
            )
        path, source = yield from pretrained_weights(self.blueprint.pretrained)
        return zoo.build(self.blueprint, spec.base_seed, path).to(self.device), source

    def load_users_weights(self, spec: OriginalSpec) -> Steps[Original]:
        model, checked = self.build(), self.train.stratified(user_weights.CHECKED_SAMPLES).on(self.device)
        loading = user_weights.load(spec, model, checked, self.classes, self.blueprint.preprocessing)
        state, preprocessing, adjustments = yield from with_progress(loading, "score", 7 * len(checked))
        train, test = (replace(split, preprocess=preprocessing) for split in (self.train, self.test))
        data = replace(self, blueprint=replace(self.blueprint, preprocessing=preprocessing), train=train, test=test)
        adjustments += model.adjustments
        source = ", ".join(["the user's own weights", *adjustments])
        return Original(model, data, source, tensors.original_digest(state, adjustments))

    def notes(self) -> dict[str, Any]:
        preprocessing = asdict(self.blueprint.preprocessing) | {"scale": "RGB / 255", "interpolation": "bilinear"}
        return {
            "timm_name": self.blueprint.timm_name,
            "timm_arguments": self.blueprint.arguments,
            "preprocessing": preprocessing,
            "classes": self.classes,
            "dataset": self.info.name,
        }


def pretrained_weights(repositories: tuple[str, ...]) -> Steps[tuple[Path | None, str]]:
    """Return the weights of the first repository that has them, and how to name them."""
    for repository in repositories:
        try:
            path = yield from hub.download(repository, "model.safetensors")
            return path, f"{repository} ({weights.file_digest(path)})"
        except UserError:
            if repository == repositories[-1]:
                raise
    return None, "random weights"


def load_data(spec: OriginalSpec, device: torch.device) -> Steps[TrainingData]:
    images = yield from sources.fetch(spec.dataset, spec.revision)
    assert isinstance(images, datasets.Images)
    classes = images.classes[: spec.training.classes]
    blueprint = zoo.make_blueprint(spec, len(classes))
    train, test = recipe_samples(images, spec.training, blueprint.preprocessing)
    return ImageData(datasets.describe(spec.dataset, spec.revision), classes, train, test, device, blueprint)


def audit_details(unlearned: Examined) -> Steps[dict[str, Any]]:
    """Compare the models block by block, and put the retrained one on the map of features."""
    setup, grams, retrained = unlearned.setup, {}, unlearned.retrained
    for name, examined in unlearned.all_models.items():
        grams[name] = yield from examined.once("grams", cka.on_forget_and_retain(setup, examined.model))
    projection = (yield from retrained.once("projection", place_on_map(setup, retrained.model))) if retrained else None
    return {"cka": cka.compare_blocks(grams), "retrained_projection": projection}


def adopt(setup: Setup, module: nn.Module) -> ModelAdapter:
    splits, output = setup.splits, as_classifier(setup.original.model).output or None
    return contract.checked_on(module, splits.train, Classes(len(splits.classes)), output).to(splits.device)


def margins_at(forget: Predictions, percents: np.ndarray) -> np.ndarray:
    """P% of the set is still recognized exactly where the P%-th largest margin crosses 0."""
    return np.quantile(forget.margins, np.linspace(1, 0, len(percents)))


IMAGES = Task(
    kind=task_kinds.IMAGES,
    margins_at=margins_at,
    adopt=adopt,
    load_data=load_data,
    make_tracker=make_tracker,
    make_untrained=contract.make_untrained,
    check_batches=batchnorm.check_batches,
    ablate=batchnorm.ablate,
    find_order_by_gradient=find_order,
    audit_details=audit_details,
)
