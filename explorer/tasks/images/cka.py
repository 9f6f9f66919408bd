"""How alike two models are inside: linear CKA, block by block."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from explorer.engine.evaluator import Evaluator, map_chunks
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime.precision import autocast
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup
from explorer.records.audits import Cka, Similarity
from explorer.steps import Steps

Grams = dict[str, np.ndarray]  # by block
_PAIRS = {
    "original": ("unlearned", "original"),
    "retrained": ("unlearned", "retrained"),
    "between": ("original", "retrained"),
}


def blocks(model: nn.Module) -> dict[str, nn.Module]:
    """Return the model's parts that have weights, with plain containers opened."""
    by_name: dict[str, nn.Module] = {}
    for name, child in model.named_children():
        if isinstance(child, nn.Sequential | nn.ModuleList | nn.ModuleDict):
            by_name |= {f"{name}.{inner}": block for inner, block in blocks(child).items()}
        elif list(child.parameters()):
            by_name[name] = child
    return by_name


def _block_outputs(model: ModelAdapter, precision: str, batch: Samples) -> dict[str, Tensor]:
    """Return each block's flattened output, in the order in which they run. A reused block's last output counts."""
    outputs = {}

    def keep(name: str, _block: nn.Module, _inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim > 1 and len(output) == len(batch):
            outputs[name] = output.flatten(1).to("cpu", torch.float32, copy=True)

    with ExitStack() as hooks, torch.no_grad(), autocast(batch.device, precision):
        for name, block in blocks(model.module).items():
            hooks.enter_context(block.register_forward_hook(partial(keep, name)))
        model.forward([batch])
    return outputs


def gram_matrices(evaluator: Evaluator, model: ModelAdapter, samples: Samples) -> Steps[Grams]:
    """Return X Xᵀ of each block's centred outputs X."""
    model.set_mode(update_statistics=False)
    chunks = yield from map_chunks(partial(_block_outputs, model, evaluator.precision), samples, evaluator.chunk_size)
    names = [name for name in chunks[0] if all(name in chunk for chunk in chunks)]
    return {name: _gram(torch.cat([chunk[name] for chunk in chunks]).double()) for name in names}


def on_forget_and_retain(setup: Setup, model: ModelAdapter) -> Steps[tuple[Grams, Grams]]:
    splits, limit = setup.splits, setup.splits.limits.followed
    on_forget = yield from gram_matrices(setup.evaluator, model, splits.forget.stratified(limit))
    return on_forget, (yield from gram_matrices(setup.evaluator, model, splits.retain_sample.stratified(limit)))


def _gram(x: Tensor) -> np.ndarray:
    x -= x.mean(0)
    return (x @ x.T).numpy()


def cka(k: np.ndarray, other: np.ndarray) -> float | None:
    """Return ⟨K, L⟩ / (‖K‖ ‖L‖) = ‖Yᵀ X‖² / (‖Xᵀ X‖ ‖Yᵀ Y‖) (Kornblith et al., 2019). None if nothing varies."""
    size = np.linalg.norm(k) * np.linalg.norm(other)
    return float(np.vdot(k, other) / size) if 0 < size < np.inf else None


def compare_blocks(models: Mapping[Any, tuple[Grams, Grams]]) -> dict[str, Similarity]:
    """Compare the original, unlearned and retrained model, from their Gram matrices on forget and on retain samples."""

    def of_pair(block: str, one: str, other: str) -> Cka | None:
        if other not in models:
            return None
        forget, retain = (cka(a[block], b[block]) for a, b in zip(models[one], models[other], strict=True))
        return Cka(forget=forget, retain=retain)

    return {
        block: Similarity.model_validate({name: of_pair(block, *pair) for name, pair in _PAIRS.items()})
        for block in models["original"][0]
        if all(block in features for pair in models.values() for features in pair)
    }
