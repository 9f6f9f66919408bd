"""Getting a base model ready: download, fine-tune once, keep."""

from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from explorer.data import datasets, hub, sources
from explorer.engine.models import zoo
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.finetune import Checkpoint, fine_tune, fine_tuning_cost, time_steps
from explorer.engine.runtime import background
from explorer.engine.runtime.precision import supports_bfloat16
from explorer.engine.samples import Preprocessing, Samples, recipe_samples
from explorer.errors import UserError
from explorer.identity import digest
from explorer.jobs import locks, speeds, user_weights
from explorer.paths import atomic
from explorer.spec.settings import OriginalSpec
from explorer.steps import Steps, Stopwatch, inside, with_progress
from explorer.store import tensors, weights

CLEARLY_FASTER = 0.9  # of the time in float32


@dataclass(frozen=True)
class TrainingData:
    """A base's data, the blueprint of its model, and the device that they are for."""

    info: datasets.Info
    classes: list[str]
    blueprint: zoo.Blueprint
    train: Samples
    test: Samples
    device: torch.device

    def with_preprocessing(self, preprocessing: Preprocessing) -> "TrainingData":
        train, test = (replace(split, preprocess=preprocessing) for split in (self.train, self.test))
        return replace(self, blueprint=replace(self.blueprint, preprocessing=preprocessing), train=train, test=test)

    def notes(self) -> dict[str, Any]:
        """Return what a weights file says of itself, so that plain timm can load and feed it."""
        preprocessing = asdict(self.blueprint.preprocessing) | {"scale": "RGB / 255", "interpolation": "bilinear"}
        return {
            "timm_name": self.blueprint.timm_name,
            "timm_arguments": self.blueprint.arguments,
            "preprocessing": preprocessing,
            "classes": self.classes,
            "dataset": self.info.name,
        }


@dataclass(frozen=True)
class Base:
    model: ModelAdapter
    preprocessing: Preprocessing  # a user's weights may state their own
    source: str
    digest: str
    training_seconds: float | None  # known if it was trained here, without an interruption


def load_training_data(spec: OriginalSpec, device: torch.device) -> Steps[TrainingData]:
    with (yield from locks.acquire(f"data-{digest(spec.dataset, spec.revision)}")):
        images = yield from sources.fetch(spec.dataset, spec.revision)
    classes = images.classes[: spec.training.classes]
    blueprint = zoo.make_blueprint(spec, len(classes))
    train, test = recipe_samples(images, spec.training, blueprint.preprocessing)
    return TrainingData(datasets.describe(spec.dataset, spec.revision), classes, blueprint, train, test, device)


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


def _faster_precision(spec: OriginalSpec, model: ModelAdapter, train: Samples) -> Steps[str]:
    """Choose between float32 and bfloat16 for fine-tuning. On a CPU they are timed, once for each host and model."""
    # Tiny inputs gain nothing from mixed precision, and without it digits train alike on every machine.
    if spec.training.size <= 8 or not supports_bfloat16(model.device):
        return "float32"
    if model.device.type != "cpu":
        return "bfloat16"
    precision = speeds.faster_precision(spec)
    if precision is None:
        seconds = yield from time_steps(model, train, ["float32", "bfloat16"])
        precision = "bfloat16" if seconds["bfloat16"] < CLEARLY_FASTER * seconds["float32"] else "float32"
        speeds.record_faster_precision(spec, precision)
    return precision


def _train(spec: OriginalSpec, data: TrainingData) -> Steps[None]:
    device, checkpoint = data.device, weights.checkpoint_path(spec.id)
    if data.blueprint.weights_url:
        raise UserError(
            f"The pretrained weights of {spec.model} are not on Hugging Face, only at "
            f"{data.blueprint.weights_url}. Choose another model, or fine-tune this one yourself and give it with "
            "--weights."
        )
    path, start = yield from pretrained_weights(data.blueprint.pretrained)
    model = zoo.build(data.blueprint, spec.base_seed, path).to(device)
    resume = None
    with suppress(OSError, RuntimeError, EOFError):  # with no checkpoint, or a damaged one, start over
        resume = Checkpoint(**torch.load(checkpoint, "cpu", weights_only=True))
    train = data.train
    if spec.without:
        train = train[~spec.without.train(train.ids, train.labels)]
    train = train.on(device)
    precision = yield from with_progress(_faster_precision(spec, model, train), "fine-tune", 1)
    stopwatch = Stopwatch()
    training = inside(stopwatch.running, fine_tune(model, train, spec.training, spec.base_seed, precision, resume))
    training = background.on_spare_core(training)
    with closing(with_progress(training, "fine-tune", fine_tuning_cost(train, spec.training))) as events:
        for event in events:
            if isinstance(event, Checkpoint):
                with atomic(checkpoint) as scratch, scratch.open("wb") as file:
                    torch.save(vars(event), file)
            else:
                yield event
    notes = {"source": f"{start}, fine-tuned in {precision}", "seconds": None if resume else stopwatch.seconds}
    tensors.save(weights.base_path(spec.id), model.module.state_dict(), data.notes() | notes)
    checkpoint.unlink(missing_ok=True)


def load_or_train(spec: OriginalSpec, data: TrainingData) -> Steps[Base]:
    model, preprocessing = zoo.build(data.blueprint), data.blueprint.preprocessing
    if spec.weights:
        checked = data.train.stratified(user_weights.CHECKED_SAMPLES).on(data.device)
        loading = user_weights.load(spec, model.to(data.device), checked, data.classes, preprocessing)
        state, preprocessing, adjustments = yield from with_progress(loading, "score", 7 * len(checked))
        source, seconds = "the user's own weights", None
    else:
        with (yield from locks.acquire(f"base-{spec.id}")):
            if not weights.base_path(spec.id).exists():
                yield from _train(spec, data)
        state, notes = tensors.load(weights.base_path(spec.id))
        zoo.load_weights(model.module, state)
        source, seconds, adjustments = notes["source"], notes.get("seconds"), []
    adjustments += model.adjustments
    described = ", ".join([source, *adjustments])
    return Base(model.to(data.device), preprocessing, described, tensors.base_digest(state, adjustments), seconds)
