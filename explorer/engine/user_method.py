"""Running a user's own method. It changes a private copy of the model, which is read whenever it draws a batch."""

import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from explorer.engine.methods import Call
from explorer.engine.models import user_code
from explorer.engine.models.adapter import ModelAdapter, to_grayscale
from explorer.engine.runtime.handover import RandomStreams, as_generator
from explorer.engine.samples import Samples
from explorer.errors import UserError, is_out_of_memory
from explorer.spec import user_methods, user_sources
from explorer.spec.settings import RunSpec

BatchesOfPass = Callable[[int], list[Samples]]  # from the number of earlier passes over the same set


class Draw(NamedTuple):
    batch: Samples
    is_forget: bool
    share_of_pass: Fraction


class Loader:
    """What the function gets as `forget` or `retain`: batches of (inputs, labels), as often as it goes through them."""

    def __init__(
        self, batches: BatchesOfPass, is_forget: bool, model: ModelAdapter, hand_over: Callable[[Draw], None]
    ) -> None:
        self._batches, self._is_forget, self._model, self._hand_over = batches, is_forget, model, hand_over
        self._passes, self._length = 0, len(batches(0))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        batches, self._passes = self._batches(self._passes), self._passes + 1
        for batch in batches:
            batch = batch.on(self._model.device)
            self._hand_over(Draw(batch, self._is_forget, Fraction(1, len(batches))))
            inputs, labels = batch.tensors()
            # The labels are copied, since on a CPU they would share their memory with an array of ours.
            yield (to_grayscale(inputs) if self._model.grayscale else inputs).contiguous(), labels.clone()


def _keep_frozen(layer: nn.Module, _inputs: object) -> None:
    layer.training = False


def _private_copy(model: ModelAdapter, update_statistics: bool) -> nn.Module:
    theirs = model.copy()
    theirs.set_mode(update_statistics)
    for parameter in theirs.module.parameters():
        parameter.data = parameter.data.contiguous()  # as in plain PyTorch, where `.view(-1)` works on any weight
    for layer in [] if update_statistics else theirs.batchnorm_layers:
        layer.register_forward_pre_hook(_keep_frozen)  # also after `model.train()`
    return theirs.module


def _read_weights(model: ModelAdapter, theirs: nn.Module) -> bool:
    """Copy the function's weights into the run's model. Returns False if they no longer have its names and shapes."""
    ours, state = model.module.state_dict(), theirs.state_dict()
    fits = {name: each.shape for name, each in ours.items()} == {name: each.shape for name, each in state.items()}
    if fits:
        model.module.load_state_dict(state)
    return fits


def _failure(name: str, error: BaseException, file: str | None) -> UserError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    where = f" in line {lines[-1]} of {Path(str(file)).name}" if lines else ""
    return UserError(f"The method {name} failed{where}. {type(error).__name__}: {str(error)[:300]}")


def call(
    phase: Call,
    model: ModelAdapter,
    spec: RunSpec,
    forget: BatchesOfPass,
    retain: BatchesOfPass,
    update_statistics: bool,
) -> Generator[Draw, None, None]:
    """Run the function, and yield each batch when the function has done with it. `model` then has its weights."""
    name, streams = user_sources.without_digest(spec.method), RandomStreams(spec.seed, model.device)
    theirs = _private_copy(model, update_statistics)
    with ExitStack() as cleanup:
        contexts, function = [streams.active], phase.function
        if function is None:
            importer = cleanup.enter_context(closing(user_code.Importer(user_methods.load(spec.method))))
            contexts.append(importer.active)
            function = user_code.import_method(spec.method, importer)
        arguments = user_methods.arguments(name, user_methods.signature_of(function), phase.parameters)

        @contextmanager
        def their_turn() -> Iterator[None]:
            with ExitStack() as stack:
                for context in contexts:
                    stack.enter_context(context())
                yield

        def run(hand_over: Callable[[Draw], None]) -> None:
            nonlocal theirs
            if model.device.type == "cuda":
                torch.cuda.set_device(model.device)  # a new thread starts on the first card
            loader = partial(Loader, model=model, hand_over=hand_over)
            try:
                returned = function(theirs, loader(forget, True), loader(retain, False), **arguments)
            except (Exception, SystemExit) as error:
                if is_out_of_memory(error):
                    raise
                file = getattr(getattr(function, "__code__", None), "co_filename", None)
                raise _failure(name, error, file) from error
            theirs = returned if isinstance(returned, nn.Module) else theirs

        previous = None
        for draw in cleanup.enter_context(closing(as_generator(run, their_turn))):
            if previous:
                _read_weights(model, theirs)
                yield previous
            previous = draw
    if not _read_weights(model, theirs):
        raise UserError(
            f"The method {name} left a model with other layers or shapes than it was given. Change only the values of "
            "its weights, and fold in any masks or adapters before returning."
        )
    yield previous or Draw(forget(0)[0][:0], True, Fraction(1))
