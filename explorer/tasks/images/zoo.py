"""The models on offer: how each is built, fed and given its starting weights."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn

from explorer.engine import importing
from explorer.engine.models.adapter import load_weights
from explorer.errors import UserError, unknown
from explorer.spec import catalog
from explorer.spec.image_settings import channels
from explorer.spec.origin import Origin
from explorer.tasks.images import contract
from explorer.tasks.images.classifier import Classifier
from explorer.tasks.images.outputs import Classes
from explorer.tasks.images.preprocessing import Preprocessing, to_grayscale
from explorer.tasks.images.wrapping import wrap
from explorer.user_files.user_code import is_registered_name

GOOGLE_VIT = "google/vit-base-patch16-224"
_HALF = (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a model and feed it."""

    network: str | Callable[..., nn.Module]  # a timm name, or a function
    arguments: dict[str, Any]
    preprocessing: Preprocessing
    pretrained: tuple[str, ...] = ()  # Hugging Face repositories, best first
    weights_url: str | None = None  # of pretrained weights that Hugging Face does not have
    user_model: str | None = None  # its name, if the code is a user's
    output: str | None = None  # which of several is the logits

    @property
    def timm_name(self) -> str | None:
        return self.network if isinstance(self.network, str) else None


def _cnn(num_classes: int) -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    blocks = [*block(3, 32), *block(32, 64), nn.MaxPool2d(2), *block(64, 128)]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, num_classes))


def _from_timm(name: str, size: int, arguments: dict[str, Any]) -> Blueprint:
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # the architecture exists, but not with that tag
        config = None
    if config is None:
        raise unknown("timm model", name, timm.list_models())
    preprocessing = Preprocessing(config.input_size[-1] if config.fixed_input_size else size, config.mean, config.std)
    if config.hf_hub_id:
        return Blueprint(name, arguments, preprocessing, (config.hf_hub_id,))
    return Blueprint(name, arguments, preprocessing, weights_url=str(config.url) if config.url else None)


@cache
def _workable_size(name: str, size: int) -> int:
    """Return `size`, or the first larger one that the model takes. Only trying tells."""
    model = _build_module(_from_timm(name, size, {}), None).eval()
    own = timm.data.resolve_model_data_config(model)["input_size"][-1]
    for tried in dict.fromkeys(max(size, side) for side in (size, 96, 128, 224, own)):
        with suppress(RuntimeError, AssertionError, ValueError), torch.no_grad():
            model(torch.zeros(1, 3, tried, tried))
            return tried
    raise UserError(f"timm:{name} takes no square RGB image from {size} px up to its own size. Choose another model.")


def _any_timm(origin: Origin, size: int, arguments: dict[str, Any]) -> Blueprint:
    name = origin.model.removeprefix(catalog.TIMM)
    return _from_timm(name, _workable_size(name, _from_timm(name, size, {}).preprocessing.size), arguments)


def _small_cnn(origin: Origin, size: int, arguments: dict[str, Any]) -> Blueprint:
    return Blueprint(_cnn, arguments, Preprocessing(size, _HALF, _HALF))


def _vit_micro(origin: Origin, size: int, arguments: dict[str, Any]) -> Blueprint:
    shape = {"img_size": size, "patch_size": size // 4, "embed_dim": 48, "depth": 2, "num_heads": 4}
    return Blueprint("vit_tiny_patch16_224", arguments | shape, Preprocessing(size, _HALF, _HALF))


def _vit_b16(origin: Origin, size: int, arguments: dict[str, Any]) -> Blueprint:
    preprocessing = Preprocessing(size, _HALF, _HALF)
    return Blueprint("vit_base_patch16_224", arguments | {"img_size": size}, preprocessing, (GOOGLE_VIT,))


def _resnet18(origin: Origin, size: int, arguments: dict[str, Any]) -> Blueprint:
    # The paper started from torchvision's weights. A run's provenance names the ones that it got.
    first = ("timm/resnet18.tv_in1k",) if origin.recipe == "paper" else ()
    imagenet = _from_timm("resnet18.a1_in1k", size, arguments)
    return Blueprint("resnet18", arguments, imagenet.preprocessing, first + imagenet.pretrained)


def _with_small_stem(num_classes: int) -> nn.Module:
    model = timm.create_model("resnet18", num_classes=num_classes)
    model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return model


def _resnet18_cifar(origin: Origin, size: int, arguments: dict[str, Any]) -> Blueprint:
    # These deviations are not quite CIFAR-10's, but most checkpoints were trained with them.
    as_cifar10 = Preprocessing(size, (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.201))
    return Blueprint(_with_small_stem, arguments, as_cifar10)


def _own(origin: Origin, size: int, arguments: dict[str, Any]) -> Blueprint:
    network, preprocessing = partial(importing.build, origin.model), Preprocessing(size, _HALF, _HALF)
    return Blueprint(network, arguments, preprocessing, user_model=origin.model.partition("@")[0])


MODELS = {
    "cnn": _small_cnn,
    "resnet18": _resnet18,
    "resnet18-cifar": _resnet18_cifar,
    "vit-b16": _vit_b16,
    "vit-micro": _vit_micro,
}


def make_blueprint(origin: Origin, classes: int) -> Blueprint:
    make = MODELS.get(origin.model, _own if is_registered_name(origin.model) else _any_timm)
    blueprint = make(origin, origin.training.size, {"num_classes": classes})
    if origin.input_size not in (None, size := blueprint.preprocessing.size):
        raise UserError(f"{origin.model} cannot take images of {origin.input_size} px. It takes {size} px.")
    preprocessing = blueprint.preprocessing
    mean, std = channels(origin.mean) or preprocessing.mean, channels(origin.std) or preprocessing.std
    return replace(blueprint, output=origin.model_output, preprocessing=replace(preprocessing, mean=mean, std=std))


def _build_module(blueprint: Blueprint, pretrained: Path | None) -> nn.Module:
    if callable(blueprint.network):
        return blueprint.network(**blueprint.arguments)
    if pretrained and GOOGLE_VIT not in blueprint.pretrained:
        source = {"file": str(pretrained), "custom_load": False}
        return timm.create_model(
            blueprint.network, pretrained=True, pretrained_cfg_overlay=source, **blueprint.arguments
        )
    module = timm.create_model(blueprint.network, **blueprint.arguments)
    if pretrained:
        trunk = checkpoint_filter_fn(_timm_names(load_file(pretrained)), module)  # resizes the position embedding
        load_weights(module, trunk | module.head.state_dict(prefix="head."))
    return module


def _wrap_for_images(module: nn.Module, blueprint: Blueprint) -> Classifier:
    def adapt(inputs: Tensor) -> Classifier:
        if blueprint.user_model:
            return contract.checked_model(module, inputs, classes, blueprint.output)
        return wrap(module, inputs, classes, blueprint.output, trusted=True)

    size, classes = blueprint.preprocessing.size, Classes(blueprint.arguments["num_classes"])
    example = torch.linspace(-1, 1, 2 * 3 * size**2).view(2, 3, size, size)
    try:
        return adapt(example)
    except (contract.UnfitInputs, RuntimeError, AssertionError) as error:
        with suppress(contract.UnfitInputs, RuntimeError, AssertionError):
            return replace(adapt(to_grayscale(example)), grayscale=True)
        raise UserError(
            f"{blueprint.user_model or 'This model'} cannot take RGB images of {size}×{size} px, nor gray ones. Give "
            f"the size that it expects with --input-size. {error}"
        ) from error


def build(blueprint: Blueprint, seed: int = 0, pretrained: Path | None = None) -> Classifier:
    """Build a model on the CPU, with seeded random weights or, given a checkpoint, with those under a new head."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return _wrap_for_images(_build_module(blueprint, pretrained), blueprint)


_RENAMES = {
    r"^vit\.embeddings\.cls_token": "cls_token",
    r"^vit\.embeddings\.position_embeddings": "pos_embed",
    r"^vit\.embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^vit\.layernorm": "norm",
    r"^vit\.encoder\.layer": "blocks",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.query": "attn.qkv",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
}


def _timm_names(google: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return Google's ViT checkpoint under timm's names, with query, key and value joined and the head left out."""
    state = {}
    for name, tensor in google.items():
        if re.search(r"^classifier|\.key\.|\.value\.", name):
            continue
        if ".query." in name:
            tensor = torch.cat([google[name.replace("query", role)] for role in ("query", "key", "value")])
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        state[name] = tensor
    return state
