"""Comparing orders on your own model and data, in this process."""

from typing import Any

from torch import nn

from explorer.api import own_pieces
from explorer.api.entry_points import entry_point
from explorer.api.inputs import ClassNames, Data, Forget
from explorer.api.memory import InMemoryResults
from explorer.api.own_pieces import UserScorer
from explorer.api.preparation import fingerprint, prepared
from explorer.api.result import Result, make_result
from explorer.errors import first_few, unknown
from explorer.identity import digest
from explorer.parsing import options
from explorer.spec.origin import Origin

_NOT_SETTINGS = (*Origin.model_fields, "forget_class", "forget", "proxy", "scores")
_SETTINGS = [name for name in options.NAMES if name not in _NOT_SETTINGS]


@entry_point
def compare(
    model: nn.Module,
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
    """Run ordered ascent on copies of `model`, which is left untouched.

    `train` and `test` are (inputs, labels), or a Dataset of such pairs or of dicts, ready for the model. `proxy` is a
    built-in one or a function (model, inputs, labels) → one score for each sample. `forget` takes the place of
    `forget_class`: text as for the `run` command, or rows of `train`. `settings` are that command's ascent options,
    with underscores. Among them, `method` may be a function (model, forget, retain) that changes the model in place,
    or a function (logits, labels) → the loss to lower on a forget batch,
    and an `order` a function from the scores to their positions, first visited first. It is given `seed` and `epoch`
    if it takes them. `model_output` is the key or position of the logits, if the model returns several candidates.
    """
    if stray := [name for name in settings if name not in _SETTINGS]:
        raise unknown("setting", first_few(stray), _SETTINGS)
    given = settings | {"proxy": proxy, "model_output": model_output}
    with prepared(model, train, test, forget_class, forget, class_names, device, given) as (
        setup,
        wanted,
        test_samples,
        fingerprints,
    ):
        provenance = setup.provenance
        saved_as = {
            "dataset": "Your own data",
            "revision": digest(provenance.fingerprint, fingerprint(test_samples), setup.splits.classes),
            "model": own_pieces.notebook_name(type(model)),
            "weights": provenance.base,
        }
        results = InMemoryResults(setup, wanted, saved_as, fingerprints, rate_was_given=settings.get("lr") is not None)
        results.compute()
    return make_result(results)
