"""Scores of how hard each forget sample is, computed once, at the base weights and at their full precision."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from explorer.engine import layers
from explorer.engine.evaluation import predict
from explorer.engine.gradnorm import gradient_norms
from explorer.engine.problem import Problem
from explorer.errors import UserError
from explorer.spec.settings import Settings
from explorer.tasks import Progress, Task, part


def mc_dropout(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    """The entropy of the mean softmax over dropout passes. Dropout sits before the head, so the trunk runs once."""
    model, heads = problem.model, layers.heads(problem.model)

    def from_features(features: Iterable[Tensor]) -> Tensor:
        return torch.stack([head(each) for head, each in zip(heads, features, strict=True)]).mean(0)

    def repeated(row: Tensor) -> Tensor:
        return row.expand(settings.passes, *row.shape)

    @torch.no_grad()
    def entropies(x: Tensor, ids: list[int]) -> Tensor:
        logits, features = layers.logits_and_features(model, x)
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
    return torch.cat(scores).numpy()


def loss(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    return (yield from predict(problem.model, problem.forget, problem.footprint.chunk, "float32")).losses


def grad_norm(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    return gradient_norms(problem.model, problem.forget, max(1, problem.footprint.chunk // 6))


PROXIES: dict[str, Callable[[Problem, Settings], Task[np.ndarray]]] = {
    "mc-dropout": mc_dropout,
    "loss": loss,
    "grad-norm": grad_norm,
}


def score(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    values = yield from part(PROXIES[str(settings.proxy)](problem, settings), "score")
    if not np.isfinite(values).all():
        raise UserError("The base model's outputs are not finite, so its samples cannot be scored. Check its weights.")
    return values
