"""Loading a user's trained weights, with the inputs and the class order that they were trained for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from explorer.engine.evaluator import predict
from explorer.engine.predictions import Predictions
from explorer.engine.samples import Samples
from explorer.errors import UserError, first_few
from explorer.spec.image_settings import channels
from explorer.spec.origin import OriginalSpec
from explorer.steps import Steps
from explorer.store import checkpoints, tensors, weights
from explorer.tasks.images.classifier import Classifier
from explorer.tasks.images.preprocessing import Preprocessing

CHECKED_SAMPLES, CHECK_CHUNK = 400, 16
CLEARLY_BETTER = 2.0  # points of accuracy
UNNORMALIZED = (0.0,) * 3, (1.0,) * 3
_USUAL_NORMALIZATIONS = [
    UNNORMALIZED,
    ((0.5,) * 3, (0.5,) * 3),
    ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),  # ImageNet
    ((0.1307,) * 3, (0.3081,) * 3),  # MNIST
]


class Loaded(NamedTuple):
    state: tensors.State
    preprocessing: Preprocessing
    adjustments: list[str]  # what was taken from the file or the model, in words


def _flags(preprocessing: Preprocessing) -> str:
    def spelt(values: tuple[float, ...]) -> str:
        return ",".join(f"{value:.4g}" for value in (values[:1] if len(set(values)) == 1 else values))

    return f"--mean {spelt(preprocessing.mean)} --std {spelt(preprocessing.std)}"


def _normalizes_its_inputs(model: Classifier) -> bool:
    layers = model.module.modules()
    return any(all(checkpoints.per_channel(getattr(layer, name, None)) for name in ("mean", "std")) for layer in layers)


def _in_dataset_order(model: Classifier, stated: list[str] | None, classes: list[str]) -> bool:
    """Reorder the head's rows if the checkpoint numbers the same classes otherwise. Returns whether it did."""
    if stated is None or stated == classes or sorted(stated) != sorted(classes):
        return False
    rows = [stated.index(name) for name in classes]
    for head in model.heads:
        for tensor in head.state_dict().values():
            if tensor.ndim and len(tensor) == len(classes):
                tensor.copy_(tensor[rows])
            elif tensor.ndim and len(tensor) == 1 and len(classes) == 2:  # one logit, which is then the other class's
                tensor.neg_()
    return True


def _refuse_swapped_classes(predictions: Predictions, classes: list[str]) -> None:
    """Refuse weights that tell some classes apart well, but under each other's labels."""
    taken_for = {}
    for label in np.unique(predictions.labels).tolist():
        counts = np.bincount(predictions.predicted[predictions.labels == label])
        if counts.sum() >= 10 and counts.max() >= 0.7 * counts.sum() and counts.argmax() != label:
            taken_for[label] = int(counts.argmax())
    swapped = {label: other for label, other in taken_for.items() if other in taken_for}
    if swapped and len(set(swapped.values())) == len(swapped):
        pairs = [f"'{classes[label]}' for '{classes[other]}'" for label, other in swapped.items()]
        raise UserError(
            f"These weights number the classes otherwise than the dataset: they take {first_few(pairs, 4)}. Save "
            "the list of class names, in the model's order, under the key 'classes' beside the state dict."
        )


def _predict(model: Classifier, samples: Samples, preprocessing: Preprocessing) -> Steps[Predictions]:
    return predict(model, replace(samples, preprocess=preprocessing), CHECK_CHUNK, "float32")


def _refuse_a_misfitting_default(model: Classifier, samples: Samples, assumed: Preprocessing) -> Steps[None]:
    """Where nothing states the normalization, try the usual ones. If one does clearly better, the user must say."""
    pixels = replace(samples, preprocess=lambda images: images / 255).inputs().flatten(0, 2).cpu()
    of_the_data = tuple(pixels.mean(0).tolist()), tuple(pixels.std(0).clamp_min(1e-3).tolist())
    present = yield from _predict(model, samples, assumed)
    better = {}
    for mean, std in [*_USUAL_NORMALIZATIONS, of_the_data]:
        other = yield from _predict(model, samples, candidate := replace(assumed, mean=mean, std=std))
        gain = other.percent_known - present.percent_known
        if gain > max(CLEARLY_BETTER, 200 / len(samples)) and other.loss < present.loss and other.percent_known > 30:
            better[candidate] = other
    if better:
        best = min(better, key=lambda candidate: better[candidate].loss)
        raise UserError(
            f"Nothing says how the inputs of these weights were normalized, and the default does not suit them: on "
            f"{len(samples)} training images they get {present.percent_known:.0f}% with {_flags(assumed)}, "
            f"and {better[best].percent_known:.0f}% with {_flags(best)}. Give the --mean and --std that they "
            "were trained with."
        )


def load(
    spec: OriginalSpec, model: Classifier, train: Samples, classes: list[str], usual: Preprocessing
) -> Steps[Loaded]:
    """Put a user's weights into `model`, which is on the device of `train`."""
    path = weights.present_user_weights(str(spec.weights))
    checkpoint = checkpoints.read(path, model.module.state_dict(), spec.weights_key)
    model.load_weights(checkpoint.state)
    reordered = _in_dataset_order(model, checkpoint.classes, classes)
    adjustments = ["its classes put in the dataset's order"] if reordered else []

    mean, std = UNNORMALIZED if _normalizes_its_inputs(model) else (checkpoint.mean, checkpoint.std)
    mean, std = channels(spec.mean) or mean, channels(spec.std) or std
    preprocessing = replace(usual, mean=mean or usual.mean, std=std or usual.std)
    if not np.allclose([preprocessing.mean, preprocessing.std], [usual.mean, usual.std]):
        adjustments.append(f"fed with {_flags(preprocessing)}, as it states")

    if not spec.without:  # a retrained model is fed as its original is, and is meant to get a class wrong
        if mean is None and std is None:
            yield from _refuse_a_misfitting_default(model, train, preprocessing)
        _refuse_swapped_classes((yield from _predict(model, train, preprocessing)), classes)
    return Loaded(model.module.state_dict() if reordered else checkpoint.state, preprocessing, adjustments)
