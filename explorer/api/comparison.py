"""Comparing orders on your own model and data, in this process."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import ValidationError
from torch import nn

from explorer.api import inputs, plugins
from explorer.api.inputs import Data, Forget
from explorer.api.memory import InMemoryResults
from explorer.api.result import Result, make_result
from explorer.console import run_with_progress_bar
from explorer.engine.experiment import run_comparison
from explorer.engine.models.adapter import ModelAdapter, copy_module
from explorer.engine.models.wrapping import wrap
from explorer.engine.runtime import devices, precision
from explorer.engine.samples import Samples
from explorer.engine.setup import UserScorer, make_setup
from explorer.engine.splits import make_splits
from explorer.errors import UserError, first_few, unknown
from explorer.records import Provenance, Record, Report, notice_id
from explorer.spec import defaults, options
from explorer.spec.identity import ENGINE_VERSION, digest
from explorer.spec.recipes import sample_sizes
from explorer.spec.settings import Origin
from explorer.store import tensors
from explorer.tasks import Task

_NOT_SETTINGS = (*Origin.model_fields, "forget_class", "forget", "proxy", "scores")
_SETTINGS = [name for name in options.NAMES if name not in _NOT_SETTINGS]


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


def _fingerprint(samples: Samples) -> str:
    return tensors.digest({"x": samples.data, "y": torch.from_numpy(samples.targets)})


def _provenance(model: ModelAdapter, train: Samples, arithmetic_asked_for: str) -> Provenance:
    return Provenance(
        data_source="your own data",
        fingerprint=_fingerprint(train),
        subset=None,
        weights_source="your own model",
        base=tensors.base_digest(model.module.state_dict(), model.adjustments),
        backend="local",
        device=devices.describe(model.device),
        engine=ENGINE_VERSION,
        versions=devices.VERSIONS,
        arithmetic=precision.arithmetic(model.device, arithmetic_asked_for),
    )


def _collect(task: Task[None], results: InMemoryResults) -> Task[None]:
    """Keep a task's records, and warn at once of anything amiss with the model."""
    for event in task:
        if isinstance(event, Record):
            results.add(event)
        if isinstance(event, Report) and event.id == notice_id(results.base_digest):
            warnings.warn(event.body["text"], stacklevel=1)
        yield event


@torch.enable_grad()
def compare(
    model: nn.Module,
    train: Data,
    test: Data,
    *,
    forget_class: int | None = None,
    forget: Forget | None = None,
    proxy: str | UserScorer = "mc-dropout",
    class_names: Sequence[str] | None = None,
    device: str = "auto",
    **settings: Any,
) -> Result:
    """Run ordered ascent on copies of `model`, which is left untouched.

    `train` and `test` are (inputs, labels), or a Dataset of such pairs or of dicts, ready for the model. `proxy` is a
    built-in one or a function (model, inputs, labels) → one score for each sample. `forget` takes the place of
    `forget_class`: text as for the `run` command, or rows of `train`. `settings` are that command's ascent options,
    with underscores. Among them, `method` may be a function (logits, labels) → the loss to lower on a forget batch,
    and an `order` a function from the scores to their positions, first visited first. It is given `seed` and `epoch`
    if it takes them.
    """
    if (forget is None) == (forget_class is None):
        raise UserError("Give either forget_class or forget.")
    if stray := [name for name in settings if name not in _SETTINGS]:
        raise unknown("setting", first_few(stray), _SETTINGS)
    given, user_plugins = plugins.extract(settings | {"proxy": proxy})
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
        limits = sample_sizes(defaults.IN_MEMORY)
        splits = make_splits(
            train_samples, test_samples, classes, forget_set, limits, place, wanted.uses_retain_samples
        )
        provenance = _provenance(original, train_samples, wanted.precision)
        setup = make_setup(original, splits, wanted.precision, provenance, user_plugins)
        saved_as = {
            "dataset": "Your own data",
            "revision": digest(provenance.fingerprint, _fingerprint(test_samples), classes),
            "model": plugins.notebook_name(type(model)),
            "weights": provenance.base,
        }
        results = InMemoryResults(setup, wanted, saved_as)
        run_with_progress_bar(_collect(run_comparison(setup, wanted, results), results))
    return make_result(results)
