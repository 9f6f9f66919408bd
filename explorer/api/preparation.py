"""Turning the caller's model, data and settings into what the engine works on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import ValidationError
from torch import nn
from torch.utils.data import Subset

from explorer.api import inputs, own_pieces
from explorer.api.inputs import ClassNames, Data, Forget
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime import devices, precision
from explorer.engine.samples import Samples
from explorer.engine.setup import Pieces, Setup, choose_hardest, make_setup
from explorer.engine.splits import make_splits
from explorer.errors import UserError
from explorer.identity import ENGINE_VERSION, digest
from explorer.parsing import options
from explorer.pieces.method import method_class
from explorer.pieces.task_kinds import TaskKind
from explorer.records.runs import Provenance
from explorer.spec import catalog, defaults
from explorer.spec.comparison import Comparison
from explorer.steps import finish
from explorer.store import tensors
from explorer.tasks.images import contract
from explorer.tasks.images.classifier import Classifier
from explorer.tasks.images.outputs import Classes
from explorer.tasks.images.task import IMAGES


class Prepared(NamedTuple):
    setup: Setup
    settings: Comparison
    revision: str  # tells this data from all other
    fingerprints: dict[str, str]  # of the caller's proxy, orders and method, by their names


def _model_and_data(
    model: nn.Module, train: Data, test: Data, class_names: ClassNames | None, output: str | None
) -> tuple[Classifier, Samples, Samples, list[str]]:
    parameters = model.parameters() if isinstance(model, nn.Module) else ()
    is_double = any(parameter.dtype == torch.float64 for parameter in parameters)
    dtype = torch.float64 if is_double else torch.float32
    train_samples, test_samples = inputs.to_samples(train, "train", dtype), inputs.to_samples(test, "test", dtype)
    labels = np.concatenate([train_samples.labels, test_samples.labels])
    names = None if class_names is None else inputs.to_class_names(class_names)
    count = max(int(labels.max()) + 1, len(names or ()))
    original = contract.checked_on(model, train_samples, Classes(count, names is not None, labels.min() == 0), output)
    if names is not None and len(names) != original.class_count:
        raise UserError(f"The model's {original.class_count} outputs do not fit the {len(names)} class names.")
    return original, train_samples, test_samples, names or list(map(str, range(original.class_count)))


def fingerprint(samples: Samples) -> str:
    return tensors.digest({"x": samples.data, "y": torch.from_numpy(samples.targets)})


def provenance_of(model: ModelAdapter, data_fingerprint: str, arithmetic_asked_for: str) -> Provenance:
    return Provenance(
        data_source="your own data",
        fingerprint=data_fingerprint,
        subset=None,
        weights_source="your own model",
        base=tensors.original_digest(model.module.state_dict(), model.adjustments),
        backend="local",
        device=devices.describe(model.device),
        engine=ENGINE_VERSION,
        versions=devices.VERSIONS,
        arithmetic=precision.arithmetic(model.device, arithmetic_asked_for),
    )


def drafted(settings: dict[str, Any], task: TaskKind) -> tuple[dict[str, Any], Comparison, Pieces, dict[str, str]]:
    """Return the settings with a name for each function, their draft, and those functions with their fingerprints."""
    given, pieces, fingerprints = own_pieces.extract(settings, task)
    given["dataset"] = catalog.IN_MEMORY
    try:
        draft = defaults.draft_of(given)
        method = method_class(draft.method, draft.schedule, pieces.methods)
        given |= method.checked_settings(draft, draft.asks_for_a_rate)
    except ValidationError as error:
        raise options.to_user_error(error) from None
    return given, draft, pieces, fingerprints


@contextmanager
def prepared(
    model: nn.Module,
    train: Data,
    test: Data,
    forget_class: int | None,
    forget: Forget | None,
    class_names: ClassNames | None,
    device: str,
    settings: dict[str, Any],
) -> Iterator[Prepared]:
    """Yield a setup on a copy of the model, and the settings with their defaults, under their precision."""
    if (forget is None) == (forget_class is None):
        raise UserError("Give either forget_class or forget.")
    given, draft, pieces, fingerprints = drafted(settings | {"forget_class": forget_class or 0}, IMAGES.kind)
    with precision.configured(place := devices.resolve(device), draft.precision):
        original, train_samples, test_samples, classes = _model_and_data(
            model, train, test, class_names, draft.model_output
        )
        original = original.to(place)
        if forget is None:
            forget_set = inputs.one_class(draft.forget_class, classes, train_samples, test_samples)
        else:
            rows_or_text = inputs.rows_of_subset(forget, train, train_samples) if isinstance(forget, Subset) else forget
            forget_set = inputs.to_forget_set(rows_or_text, classes, train_samples, test_samples)

        class_sizes, has_batchnorm = inputs.class_sizes(train_samples, classes), bool(original.batchnorm_layers)
        wanted = defaults.with_defaults(given | forget_set.fields(), class_sizes, has_batchnorm, forget_set)
        forget_set = replace(forget_set, seed=wanted.forget_seed)
        forget_set = finish(choose_hardest(forget_set, original, train_samples))
        keeps_apart = wanted.uses_retain_samples
        splits = make_splits(train_samples, test_samples, classes, forget_set, wanted.sample_sizes, place, keeps_apart)
        provenance = provenance_of(original, fingerprint(train_samples), wanted.precision)
        setup = make_setup(IMAGES, original, splits, wanted.precision, provenance, pieces)
        revision = digest(provenance.fingerprint, fingerprint(test_samples), classes)
        yield Prepared(setup, wanted, revision, fingerprints)
