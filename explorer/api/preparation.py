"""Turning the caller's model, data and settings into what the engine works on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from pydantic import ValidationError
from torch import nn

from explorer.api import inputs, plugins
from explorer.api.inputs import Data, Forget
from explorer.engine.models.adapter import ModelAdapter, copy_module
from explorer.engine.models.wrapping import wrap
from explorer.engine.runtime import devices, precision
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup, choose_hardest, make_setup
from explorer.engine.splits import make_splits
from explorer.errors import UserError
from explorer.records import Provenance
from explorer.spec import defaults, options
from explorer.spec.identity import ENGINE_VERSION
from explorer.spec.recipes import sample_sizes
from explorer.spec.settings import Comparison
from explorer.store import tensors
from explorer.tasks import finish


class Prepared(NamedTuple):
    setup: Setup
    settings: Comparison
    test: Samples  # as it was given, on the host


def _wrap_a_copy(
    model: nn.Module, train: Data, test: Data, device: torch.device
) -> tuple[ModelAdapter, Samples, Samples]:
    module = copy_module(model).to(device)
    module.zero_grad()
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    if not trainable:
        raise UserError("None of the model's parameters requires a gradient, so there is nothing to ascend.")
    train_samples = inputs.to_samples(train, "train", trainable[0].dtype)
    test_samples = inputs.to_samples(test, "test", trainable[0].dtype)
    return wrap(module, train_samples[:2].on(device).inputs()), train_samples, test_samples


def fingerprint(samples: Samples) -> str:
    return tensors.digest({"x": samples.data, "y": torch.from_numpy(samples.targets)})


def _provenance(model: ModelAdapter, train: Samples, arithmetic_asked_for: str) -> Provenance:
    return Provenance(
        data_source="your own data",
        fingerprint=fingerprint(train),
        subset=None,
        weights_source="your own model",
        base=tensors.base_digest(model.module.state_dict(), model.adjustments),
        backend="local",
        device=devices.describe(model.device),
        engine=ENGINE_VERSION,
        versions=devices.VERSIONS,
        arithmetic=precision.arithmetic(model.device, arithmetic_asked_for),
    )


@contextmanager
def prepared(
    model: nn.Module,
    train: Data,
    test: Data,
    forget_class: int | None,
    forget: Forget | None,
    class_names: Sequence[str] | None,
    device: str,
    settings: dict[str, Any],
) -> Iterator[Prepared]:
    """Yield a setup on a copy of the model, and the settings with their defaults, under their precision."""
    if (forget is None) == (forget_class is None):
        raise UserError("Give either forget_class or forget.")
    given, user_plugins = plugins.extract(settings)
    given |= {"dataset": defaults.IN_MEMORY, "forget_class": forget_class or 0}
    try:
        draft = defaults.draft_of(given)
    except ValidationError as error:
        raise options.to_user_error(error) from None

    with precision.configured(place := devices.resolve(device), draft.precision):
        original, train_samples, test_samples = _wrap_a_copy(model, train, test, place)
        classes = [str(name) for name in (range(original.class_count) if class_names is None else class_names)]
        highest_label = max(train_samples.labels.max(), test_samples.labels.max())
        if len(classes) != original.class_count or highest_label >= len(classes):
            raise UserError(f"The model's {original.class_count} outputs do not fit the labels or class names.")
        if forget is None:
            forget_set = inputs.one_class(draft.forget_class, classes, train_samples, test_samples)
        else:
            forget_set = inputs.to_forget_set(forget, classes, train_samples, test_samples)

        class_sizes, has_batchnorm = inputs.class_sizes(train_samples, classes), bool(original.batchnorm_layers)
        wanted = defaults.with_defaults(given | forget_set.fields(), class_sizes, has_batchnorm, forget_set)
        forget_set = replace(forget_set, seed=wanted.forget_seed)
        forget_set = finish(choose_hardest(forget_set, original, train_samples))
        limits = sample_sizes(defaults.IN_MEMORY)
        splits = make_splits(
            train_samples, test_samples, classes, forget_set, limits, place, wanted.uses_retain_samples
        )
        provenance = _provenance(original, train_samples, wanted.precision)
        yield Prepared(make_setup(original, splits, wanted.precision, provenance, user_plugins), wanted, test_samples)
