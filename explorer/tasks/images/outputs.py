"""Finding the logits among whatever a model returns."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from explorer.errors import UserError, first_few


class Classes(NamedTuple):
    """What is known of the classes before the model is seen."""

    number: int
    is_exact: bool = True  # or else the model may have further classes, which the labels lack
    has_label_zero: bool = True


def tensors_by_path(output: object, path: str = "", depth: int = 3) -> dict[str, Tensor]:
    """Return the tensors in any nest of containers, by their keys and positions joined with dots."""
    if isinstance(output, Tensor):
        return {path: output}
    if isinstance(output, tuple | list):
        parts = dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    else:
        parts = dict(output if isinstance(output, Mapping) else getattr(output, "__dict__", {}))
    by_path: dict[str, Tensor] = {}
    for key, part in parts.items() if depth else ():
        by_path |= tensors_by_path(part, f"{path}.{key}".lstrip("."), depth - 1)
    return by_path


def is_one_logit(tensor: Tensor) -> bool:
    return tensor.shape[1:] in ((), (1,))


def class_count(tensor: Tensor) -> int:
    """Return how many classes an output tells apart. One logit stands for two."""
    return 2 if is_one_logit(tensor) else tensor.shape[1]


def _described(tensors: Mapping[str, Tensor]) -> str:
    return first_few([f"{path} {tuple(tensor.shape)}".strip() for path, tensor in tensors.items()]) or "no tensor"


def _is_restated_by(logits: Tensor, other: Tensor) -> bool:
    """Return whether an output is only some logits again, or their probabilities or log-probabilities."""
    if other is logits:
        return True
    logits, other = logits.float(), other.float()
    forms = [logits, logits.sigmoid(), logits.softmax(-1), logits.log_softmax(-1)]
    return logits.shape == other.shape and any(torch.allclose(form, other, 1e-3, 1e-4) for form in forms)


def _named(tensors: dict[str, Tensor], wanted: str) -> dict[str, Tensor]:
    """Return the output with a path, or at a position among all, such as -1."""
    by_position = {str(place - start): path for place, path in enumerate(tensors) for start in (0, len(tensors))}
    if (path := wanted if wanted in tensors else by_position.get(wanted)) is None:
        raise UserError(f"The model has no output '{wanted[:40]}'. It returns {_described(tensors)}.")
    return {path: tensors[path]}


def find_logits(output: object, batch_size: int, classes: Classes, wanted: str | None = None) -> str:
    """Return the path of the one output that fits the classes. If there are several, the user must have chosen."""
    returned = tensors_by_path(output)
    tensors = returned if wanted is None else _named(returned, wanted)
    floats = {path: tensor for path, tensor in tensors.items() if tensor.is_floating_point()}
    scores = {path: tensor for path, tensor in floats.items() if tensor.ndim in (1, 2) and len(tensor) == batch_size}
    fitting = {path: tensor for path, tensor in scores.items() if class_count(tensor) == classes.number}
    if not (fitting or classes.has_label_zero) and classes.number - 1 in map(class_count, scores.values()):
        raise UserError(
            f"The labels go from 1 to {classes.number - 1}, and the model has {classes.number - 1} classes. Labels "
            "count from 0, so subtract 1 from them."
        )
    if not (fitting or classes.is_exact):
        fitting = {path: tensor for path, tensor in scores.items() if class_count(tensor) > classes.number}
    if not fitting:
        raise UserError(
            f"For {batch_size} samples the model returns {_described(tensors)}, which does not fit one score for each "
            f"of {classes.number} classes."
        )
    for path, logits in fitting.items():
        if path == "logits" or all(_is_restated_by(logits, other) for other in fitting.values()):
            return path
    raise UserError(
        f"The model returns several outputs that could be its logits: {_described(fitting)}. Say which output to use, "
        f"as in --model-output {[*fitting][-1]}, or model_output='{[*fitting][-1]}' in Python."
    )
