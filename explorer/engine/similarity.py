"""How alike two models are inside: linear CKA block by block, and one model's features turned to fit another's."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from explorer.engine import layers
from explorer.engine.evaluation import predict
from explorer.engine.inputs import Samples
from explorer.engine.precision import autocast
from explorer.engine.problem import Problem
from explorer.engine.watching import Watch
from explorer.reports import Likeness, Similarity
from explorer.tasks import Progress, Task

ANCHORS = 1000  # retain samples on which a rotation is fitted
Grams = dict[str, np.ndarray]  # by block


def blocks(model: nn.Module) -> dict[str, nn.Module]:
    """The model's parts that have weights, with plain containers opened."""
    found: dict[str, nn.Module] = {}
    for name, child in model.named_children():
        if isinstance(child, nn.Sequential | nn.ModuleList | nn.ModuleDict):
            found |= {f"{name}.{inner}": block for inner, block in blocks(child).items()}
        elif list(child.parameters()):
            found[name] = child
    return found


def grams(problem: Problem, model: nn.Module, samples: Samples) -> Task[Grams]:
    """X Xᵀ of each block's centred outputs X, in the order in which the blocks run. A reused one's last counts."""
    outputs: dict[str, dict[int, Tensor]] = {}

    def keep(name: str, _block: nn.Module, _inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim > 1 and len(output) == len(batch):
            outputs.setdefault(name, {})[index] = output.flatten(1).to("cpu", torch.float32, copy=True)

    layers.set_mode(model, update_statistics=False)
    batches = samples.batches(problem.footprint.chunk)
    for index, batch in enumerate(batches):
        with ExitStack() as hooks, torch.no_grad(), autocast(samples.device, problem.precision):
            for name, block in blocks(model).items():
                hooks.enter_context(block.register_forward_hook(partial(keep, name)))
            model(batch.tensors()[0])
        yield Progress("audit", index / len(batches))
    whole = {name: list(chunks.values()) for name, chunks in outputs.items() if len(chunks) == len(batches)}
    return {name: _gram(torch.cat(chunks).double()) for name, chunks in whole.items()}


def _gram(x: Tensor) -> np.ndarray:
    x -= x.mean(0)
    return (x @ x.T).numpy()


def cka(k: np.ndarray, other: np.ndarray) -> float | None:
    """⟨K, L⟩ / (‖K‖ ‖L‖), which is ‖Yᵀ X‖² / (‖Xᵀ X‖ ‖Yᵀ Y‖) (Kornblith et al., 2019). None if nothing varies."""
    size = np.linalg.norm(k) * np.linalg.norm(other)
    return float(np.vdot(k, other) / size) if 0 < size < np.inf else None


def compared(models: Mapping[str, tuple[Grams, Grams]]) -> dict[str, Similarity]:
    """From each model's Gram matrices on forget and on retain samples."""

    def likeness(block: str, one: str, other: str) -> Likeness:
        forget, retain = (cka(a[block], b[block]) for a, b in zip(models[one], models[other], strict=True))
        return Likeness(forget=forget, retain=retain)

    return {
        block: Similarity(
            original=likeness(block, "unlearned", "original"),
            retrained=likeness(block, "unlearned", "retrained"),
            between=likeness(block, "original", "retrained"),
        )
        for block in models["original"][0]
        if all(block in each for pair in models.values() for each in pair)
    }


def aligned(watch: Watch, model: nn.Module) -> Task[list[list[float]]]:
    """Another model's places on the map. Its features are first turned and scaled to fit the base's on retain data."""
    problem = watch.problem

    def features(of: nn.Module, samples: Samples) -> Task[np.ndarray]:
        seen = yield from predict(of, samples, problem.footprint.chunk, problem.precision, features=True)
        return np.nan_to_num(seen.features.astype(float))

    anchors = problem.retain.stratified(ANCHORS)
    own, base = (yield from features(model, anchors)), (yield from features(problem.model, anchors))
    forget = yield from features(model, problem.forget[watch.mapped])
    shown = np.concatenate([forget, (yield from features(model, watch.bystanders))]) - own.mean(0)
    # Procrustes' rotation, within the spans of the anchors: features can be far more numerous than they.
    (own_span, a), (base_span, b) = (np.linalg.qr((each - each.mean(0)).T) for each in (own, base))
    left, values, right = np.linalg.svd(a @ b.T)
    turned = shown @ own_span @ left @ right @ base_span.T * values.sum() / (np.square(a).sum() or 1)
    return watch.place(turned + base.mean(0)).round(3).tolist()
