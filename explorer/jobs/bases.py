"""Getting a base model ready: download, fine-tune once, keep."""

from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from explorer.data import datasets, hub, sources
from explorer.engine import inputs, models
from explorer.engine.finetune import Checkpoint, fine_tune
from explorer.engine.inputs import Samples
from explorer.engine.precision import supports_bfloat16
from explorer.errors import UserError
from explorer.jobs import locks
from explorer.paths import atomic
from explorer.spec.identity import digest
from explorer.spec.settings import BaseSpec
from explorer.store import checkpoints, tensors, weights
from explorer.tasks import Task


@dataclass(frozen=True)
class Materials:
    """A base's data, the plan of its model, and the device that they are for."""

    info: datasets.Info
    classes: list[str]
    plan: models.Blueprint
    train: Samples
    test: Samples
    device: torch.device

    def notes(self) -> dict[str, Any]:
        """What a weights file says of itself, so that plain timm can load and feed it."""
        preprocessing = asdict(self.plan.preprocessing) | {"scale": "RGB / 255", "interpolation": "bilinear"}
        return {
            "timm_name": self.plan.timm_name,
            "timm_arguments": self.plan.arguments,
            "preprocessing": preprocessing,
            "classes": self.classes,
        }


@dataclass(frozen=True)
class Base:
    model: nn.Module
    source: str
    digest: str


def load_materials(spec: BaseSpec, device: torch.device) -> Task[Materials]:
    with (yield from locks.acquire(f"data-{digest(spec.dataset, spec.revision)}")):
        images = yield from sources.fetch(spec.dataset, spec.revision)
    classes = images.classes[: spec.training.classes]
    plan = models.blueprint(spec, len(classes))
    train, test = inputs.splits(images, spec.training, plan.preprocessing)
    return Materials(datasets.describe(spec.dataset, spec.revision), classes, plan, train, test, device)


def _pretrained(repositories: tuple[str, ...]) -> Task[tuple[Path | None, str]]:
    for repository in repositories:
        try:
            path = yield from hub.download(repository, "model.safetensors")
            return path, f"{repository} ({weights.file_digest(path)})"
        except UserError:
            if repository == repositories[-1]:
                raise
    return None, "random weights"


def _train(spec: BaseSpec, materials: Materials) -> Task[None]:
    device, checkpoint = materials.device, weights.checkpoint_path(spec.id)
    if materials.plan.elsewhere:
        raise UserError(
            f"The pretrained weights of {spec.model} are not on Hugging Face, only at {materials.plan.elsewhere}. "
            "Choose another model, or fine-tune this one yourself and give it with --weights."
        )
    path, start = yield from _pretrained(materials.plan.pretrained)
    model = models.place(models.build(materials.plan, spec.base_seed, path), device)
    resume = None
    with suppress(OSError, RuntimeError, EOFError):  # with no checkpoint, or a damaged one, start over
        resume = Checkpoint(**torch.load(checkpoint, "cpu", weights_only=True))
    # Tiny inputs gain nothing from mixed precision, and without it digits train alike on every machine.
    precision = "bfloat16" if materials.plan.preprocessing.size > 8 and supports_bfloat16(device) else "float32"
    train = materials.train
    if spec.without:
        train = train[~spec.without.train(train.ids, train.labels)]
    with closing(fine_tune(model, train.on(device), spec.training, spec.base_seed, precision, resume)) as events:
        for event in events:
            if isinstance(event, Checkpoint):
                with atomic(checkpoint) as scratch, scratch.open("wb") as file:
                    torch.save(vars(event), file)
            else:
                yield event
    source = f"{start}, fine-tuned in {precision}"
    tensors.save(weights.base_path(spec.id), model.state_dict(), materials.notes() | {"source": source})
    checkpoint.unlink(missing_ok=True)


def _own_state(name: str, model: nn.Module, how: inputs.Preprocessing) -> tensors.State:
    if not weights.user_weights_path(name).exists():
        raise UserError("The weights that this run starts from are not on this machine. Give them with --weights.")
    state, feeding = checkpoints.renamed(checkpoints.read(weights.user_weights_path(name)), model.state_dict())
    stated = {
        option: tensor.flatten().double() for option, tensor in sorted(feeding.items()) if tensor.numel() in (1, 3)
    }
    if any((values - torch.tensor(getattr(how, option))).abs().max() > 1e-3 for option, values in stated.items()):
        flags = [f"--{option} {','.join(f'{value:.4g}' for value in values)}" for option, values in stated.items()]
        raise UserError(f"These weights come with a normalizing layer that the model lacks. Add: {' '.join(flags)}")
    return state


def load_or_train(spec: BaseSpec, materials: Materials) -> Task[Base]:
    model = models.build(materials.plan)
    if spec.weights:
        state, source = _own_state(spec.weights, model, materials.plan.preprocessing), "the user's own weights"
    else:
        with (yield from locks.acquire(f"base-{spec.id}")):
            if not weights.base_path(spec.id).exists():
                yield from _train(spec, materials)
        state, notes = tensors.load(weights.base_path(spec.id))
        source = notes["source"]
    models.load(model, state)
    return Base(models.place(model, materials.device), source, tensors.digest(state))
