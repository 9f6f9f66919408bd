"""Comparing orders on your own model and data, in this process."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from torch import nn

from explorer.api import own_pieces
from explorer.api.entry_points import entry_point
from explorer.api.inputs import ClassNames, Data, Forget
from explorer.api.memory import InMemoryResults
from explorer.api.own_pieces import UserScorer
from explorer.api.preparation import Prepared, prepared
from explorer.api.result import Result, make_result
from explorer.errors import UserError, first_few, unknown
from explorer.parsing import options
from explorer.pieces.registry import NOTEBOOK
from explorer.spec.comparison import MAX_ORIGINALS
from explorer.spec.origin import Origin

_NOT_SETTINGS = (*Origin.model_fields, "forget_class", "forget", "proxy", "scores")
_SETTINGS = [name for name in options.NAMES if name not in _NOT_SETTINGS]


@entry_point
def compare(
    model: nn.Module | Sequence[nn.Module],
    train: Data,
    test: Data,
    *,
    forget_class: int | None = None,
    forget: Forget | None = None,
    proxy: str | UserScorer = "mc-dropout",
    class_names: ClassNames | None = None,
    model_output: str | int | None = None,
    device: str = "auto",
    **settings: Any,
) -> Result:
    """Run ordered ascent on copies of `model`, which is left untouched. A list of models repeats all on each of them.

    `train` and `test` are (inputs, labels), or a Dataset of such pairs or of dicts, ready for the model. `proxy` is a
    built-in one or a function (model, inputs, labels) → one score for each sample. `forget` takes the place of
    `forget_class`: text as for the `run` command, or rows of `train`. `settings` are that command's ascent options,
    with underscores. Among them, `method` may be a function (model, forget, retain) that changes the model in place,
    or a function (logits, labels) → the loss to lower on a forget batch,
    and an `order` a function from the scores to their positions, first visited first. It is given `seed` and `epoch`
    if it takes them. A `metric` is "kl", or a function of those that it names among unlearned, original, retrained,
    forget, retain and test. `model_output` is the key or position of the logits, if the model returns several.
    """
    given = checked_names(settings) | {"proxy": proxy, "model_output": model_output}

    def prepare(original: nn.Module, index: int) -> AbstractContextManager[Prepared]:
        return prepared(original, train, test, forget_class, forget, class_names, device, given | {"base_seed": index})

    return compare_each(model, prepare, settings.get("lr") is not None)


def checked_names(settings: dict[str, Any]) -> dict[str, Any]:
    if stray := [name for name in settings if name not in _SETTINGS]:
        raise unknown("setting", first_few(stray), _SETTINGS)
    return settings


def compare_each(
    model: nn.Module | Sequence[nn.Module],
    prepare: Callable[[nn.Module, int], AbstractContextManager[Prepared]],
    rate_was_given: bool,
) -> Result:
    """Run a comparison on one original model, or on each of several."""
    models = list(model) if isinstance(model, Sequence) else [model]
    if not 0 < len(models) <= MAX_ORIGINALS:
        raise UserError(f"Give 1 to {MAX_ORIGINALS} original models.")
    every: list[InMemoryResults] = []
    for index, original in enumerate(models):
        with prepare(original, index) as ready:
            if (weights := ready.setup.provenance.base) in [results.original_digest for results in every]:
                raise UserError("Two of the original models have the same weights. Give each once.")
            is_named = ready.settings.model.startswith(NOTEBOOK)
            name = ready.settings.model if is_named else own_pieces.notebook_name(type(original))
            saved_as = {"dataset": "Your own data", "revision": ready.revision, "model": name, "weights": weights}
            every.append(InMemoryResults(ready.setup, ready.settings, saved_as, ready.fingerprints, rate_was_given))
            every[-1].compute()
    return make_result(every)
