"""Scores of how hard each forget sample is, at the full precision of the weights."""

import copy
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from explorer.engine import layers, precision
from explorer.engine.evaluation import Predictions, judged, predict
from explorer.engine.gradnorm import gradient_norms
from explorer.engine.problem import Problem
from explorer.errors import UserError
from explorer.spec.catalog import STRICT
from explorer.spec.settings import Settings
from explorer.tasks import Progress, Task, inside, progress_span

_ONE_EACH = "The scoring function must return one finite number for each sample that it is given."


def _share(problem: Problem, seen: Predictions) -> None:
    """The pass that scores the forget set also evaluates it."""
    if problem.precision != "bfloat16" and precision.arithmetic(problem.device, problem.precision) == "strict":
        problem.known_forget = seen


def mc_dropout(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    """The entropy of the mean softmax over dropout passes. Dropout sits before the head, so the trunk runs once."""
    model, heads, outputs = problem.model, layers.heads(problem.model), list[Tensor]()

    def from_features(features: Iterable[Tensor]) -> Tensor:
        return torch.stack([head(each) for head, each in zip(heads, features, strict=True)]).mean(0)

    def repeated(row: Tensor) -> Tensor:
        return row.expand(settings.passes, *row.shape)

    @torch.no_grad()
    def entropies(x: Tensor, ids: list[int]) -> Tensor:
        logits, features = layers.logits_and_features(model, x)
        outputs.append(logits)
        masks = [layers.dropout(settings.dropout, settings.base_seed, sample) for sample in ids]
        if torch.equal(from_features(features), logits):
            passes = [from_features(mask(repeated(each[row])) for each in features) for row, mask in enumerate(masks)]
        else:  # the model does more after its head, so every pass must go through all of it
            passes = [layers.forward(model, repeated(image), mask) for image, mask in zip(x, masks, strict=True)]
        return torch.special.entr(torch.stack(passes).cpu().double().softmax(-1).mean(1)).sum(-1)

    scores = []
    for index, batch in enumerate(problem.forget.batches(problem.footprint.chunk)):
        scores.append(entropies(batch.tensors()[0], batch.ids.tolist()))
        yield Progress("score", index * problem.footprint.chunk / len(problem.forget))
    _share(problem, judged(problem.forget, outputs))
    return torch.cat(scores).numpy()


def loss(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    seen = yield from predict(problem.model, problem.forget, problem.footprint.chunk, "float32", scoring=True)
    _share(problem, seen)
    return seen.losses


def grad_norm(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    return gradient_norms(problem.model, problem.forget, max(1, problem.footprint.chunk // 6))


PROXIES: dict[str, Callable[[Problem, Settings], Task[np.ndarray]]] = {
    "mc-dropout": mc_dropout,
    "loss": loss,
    "grad-norm": grad_norm,
}


def _own(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    assert problem.scorer  # scores from a file are read, not computed
    model, chunks = copy.deepcopy(problem.model), []  # whatever the scorer does to it stays there
    for batch in problem.forget.batches(problem.footprint.chunk):
        chunks.append(torch.as_tensor(problem.scorer(model, *batch.tensors())).detach().cpu().double().flatten())
        yield Progress("score", sum(map(len, chunks)) / len(problem.forget))
    if len(values := torch.cat(chunks).numpy()) != len(problem.forget):
        raise UserError(_ONE_EACH)
    return values


def _scores(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    layers.set_mode(problem.model, update_statistics=False)
    scoring = progress_span(PROXIES.get(str(settings.proxy), _own)(problem, settings), "score")
    return inside(lambda: precision.configured(problem.device, STRICT), scoring)


def computable(problem: Problem, settings: Settings) -> bool:
    """Whether there are scores at other weights: not from a file, nor for an order that has no proxy."""
    return settings.proxy in PROXIES or bool(settings.proxy and problem.scorer)


def rescore(problem: Problem, model: nn.Module, settings: Settings) -> Task[np.ndarray]:
    """The scores at a model's present weights. They need not be finite: the next step then finds the divergence."""
    moved = copy.copy(problem)
    moved.model = model
    return _scores(moved, settings)


def score(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    values = yield from _scores(problem, settings)
    if settings.proxy not in PROXIES and not np.isfinite(values).all():
        raise UserError(_ONE_EACH)
    if not np.isfinite(values).all():
        raise UserError("The base model's outputs are not finite, so its samples cannot be scored. Check its weights.")
    return values
