"""Running a user's own method. It changes a private copy of the model, which is read whenever it draws a batch."""

import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from typing import Any

import torch
from torch import nn

from explorer.engine import importing
from explorer.engine.method_context import Change, Context
from explorer.engine.models.adapter import BatchesOfPass, ModelAdapter
from explorer.engine.runtime.handover import RandomStreams, as_generator
from explorer.engine.samples import Samples
from explorer.engine.users_code import checks
from explorer.errors import UserError, failure_in, is_out_of_memory
from explorer.pieces import signatures
from explorer.pieces.phases import Call
from explorer.spec.settings import MAX_STEPS
from explorer.steps import Work
from explorer.user_files import user_code
from explorer.user_files.user_code import user_methods


def _shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in module.state_dict().items()}


def _read_if_changed(model: ModelAdapter, theirs: nn.Module) -> bool:
    """Copy the function's weights into the run's model, if they have its shapes and other values."""
    if any(type(layer).train is not nn.Module.train for layer in theirs.modules()):
        theirs = checks.private_copy(theirs)  # its weights may be merged at this moment
    if _shapes(theirs) != _shapes(model.module):
        return False
    pairs = zip(model.module.parameters(), theirs.parameters(), strict=False)
    if all(torch.equal(ours, other.to(ours)) for ours, other in pairs):
        return False
    model.take_weights_of(theirs)
    return True


def _run_to_its_end(returned: object) -> object:
    """Return what a generator returns or else last yields. Anything else is a result already."""
    if not inspect.isgenerator(returned):
        return returned
    latest = None
    while True:
        try:
            latest = next(returned)
        except StopIteration as stop:
            return latest if stop.value is None else stop.value


def _read_result(name: str, context: Context, left: nn.Module) -> None:
    model = context.model
    if isinstance(left, nn.DataParallel) and not isinstance(model.module, nn.DataParallel):
        left = left.module
    if _shapes(left) != _shapes(model.module):
        raise UserError(
            f"The method {name} left a model with other layers or shapes than it was given. Change only the values of "
            "its weights, and fold in any masks or adapters before returning."
        )
    model.take_weights_of(left)
    both_sets = (context.forget, context.retain)
    checked = (samples.stratified(model.checked_samples).on(model.device) for samples in both_sets)
    for samples in checked:
        checks.refuse_effects_outside_the_weights(name, model, left, samples)


def call(
    phase: Call, context: Context, forget: BatchesOfPass, retain: BatchesOfPass, update_statistics: bool
) -> Generator[Change | Work, None, None]:
    """Run the function, and yield each change that it makes. The run's model then has its weights.

    While the function works on a copy of its own, nothing changes. So no figure comes from a model that it has left.
    """
    model, spec = context.model, context.spec
    name, streams = user_code.without_digest(spec.method), RandomStreams(spec.seed, model.device)
    theirs, results = model.users_copy(update_statistics), []
    with ExitStack() as cleanup:
        contexts, function = [streams.active], phase.function
        if function is None:
            importer = cleanup.enter_context(closing(importing.Importer(user_methods.load(spec.method))))
            contexts.append(importer.active)
            function = importing.import_function(spec.method, importer)
        arguments = signatures.arguments(name, signatures.signature_of(function), phase.parameters)

        @contextmanager
        def their_turn() -> Iterator[None]:
            with ExitStack() as stack:
                for part in contexts:
                    stack.enter_context(part())
                yield

        def run(hand_over: Callable[[tuple[Samples, Fraction, bool]], None]) -> None:
            def loader(batches: BatchesOfPass, is_forget: bool) -> object:
                return model.users_loader(
                    batches, spec.batch_size, lambda batch, share: hand_over((batch, share, is_forget))
                )

            if model.device.type == "cuda":
                torch.cuda.set_device(model.device)  # a new thread starts on the first card
            given: dict[str, Any] = {"model": theirs, "forget": loader(forget, True), "retain": loader(retain, False)}
            try:
                results.append(_run_to_its_end(signatures.bind(function, given, arguments)()))
            except (Exception, SystemExit) as error:
                if is_out_of_memory(error):
                    raise
                raise failure_in(f"The method {name}", error) from error

        change, has_changed = Change(), False
        for count, drawn in enumerate(cleanup.enter_context(closing(as_generator(run, their_turn)))):
            if count >= MAX_STEPS:
                raise UserError(f"The method has drawn more batches than the limit of {MAX_STEPS:,} steps.")
            if change.forget_rows and _read_if_changed(model, theirs):
                yield change
                change, has_changed = Change(), True
            change.add(*drawn)
            yield Work(0)
        with their_turn():
            has_changed = has_changed or not checks.have_same_tensors(checks.private_copy(theirs), model.module)
            _read_result(name, context, checks.model_left_by(name, theirs, results[0], has_changed))
    yield change if change.forget_rows else Change([[]], None, Fraction(1))
