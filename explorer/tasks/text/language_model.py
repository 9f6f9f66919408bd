"""A causal model of transformers as the engine uses it. Its head is applied to the answers' tokens alone."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.engine.models.adapter import BatchesOfPass, Dropout, ModelAdapter, OnDraw, Outputs, check_weights
from explorer.engine.models.displacement import total_norm
from explorer.engine.predictions import Predictions
from explorer.engine.runtime.memory import profile_memory
from explorer.engine.samples import Samples
from explorer.engine.users_code import checks
from explorer.errors import UserError
from explorer.tasks.text.tokenizing import TextSamples, as_text
from explorer.tasks.text.user_loaders import Loader

LOST_BELOW = 0.01  # the probability at which an answer's margin is 0
CAUSAL_TOLERANCE = 1e-4  # of the relative error between two passes of one shape
LOGITS_AT_ONCE = {"cpu": 2**24}  # in a pass without gradients. A card takes 16 times as many


@dataclass(frozen=True, eq=False)
class TokenOutputs(Outputs):
    token_losses: Tensor
    positions: Tensor  # of the targets, in the padded batch read row by row
    shape: tuple[int, ...]  # of that batch
    blocks: Sequence[Tensor]  # what each block gives for it

    @cached_property
    def summed_loss(self) -> Tensor:
        return self.token_losses.sum()

    def sum_by_sample(self, values: Tensor) -> Tensor:
        return values.new_zeros(math.prod(self.shape)).index_copy(0, self.positions, values).view(self.shape).sum(1)

    def sample_losses(self) -> Tensor:
        return self.sum_by_sample(self.token_losses)

    @property
    def to_keep(self) -> Tensor:
        return self.sample_losses()

    def kept_losses(self, kept: Tensor) -> Tensor:
        return kept

    @property
    def block_count(self) -> int:
        return len(self.blocks)

    def block_output(self, index: int) -> Tensor:
        return self.blocks[index].flatten(0, 1).index_select(0, self.positions).float()


@dataclass(frozen=True, eq=False)
class LanguageModel(ModelAdapter):
    """Its copies share the weights that are frozen, as those under a LoRA adapter are."""

    module: Any
    lora: int | None = None  # the rank of an adapter that we have added
    checked_samples = 2

    @cached_property
    def blocks(self) -> list[nn.Module]:
        depth = getattr(self.module.config.get_text_config(), "num_hidden_layers", None)
        lists = (layer for layer in self.module.modules() if isinstance(layer, nn.ModuleList) and len(layer) == depth)
        return list(next(lists, ()))

    @property
    def _frozen(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.module.parameters() if not parameter.requires_grad]

    def copy(self) -> Self:
        shared = {id(parameter): parameter for parameter in self._frozen}
        return replace(self, module=copy.deepcopy(self.module, shared))

    def to(self, device: torch.device) -> Self:
        is_shared = device != self.device and self._frozen
        moved = replace(self, module=copy.deepcopy(self.module)) if is_shared else self
        head, embedding = moved.module.get_output_embeddings(), moved.module.get_input_embeddings()
        is_tied = head.weight is embedding.weight
        ModelAdapter.to(moved, device)
        if is_tied:  # some devices get a new parameter for each name
            head.weight = embedding.weight
        return moved

    def weights(self) -> dict[str, Tensor]:
        """Leave out what is frozen, and the second name of a weight that is tied to another."""
        named = self.module.named_parameters()
        return {name: parameter.detach() for name, parameter in named if parameter.requires_grad}

    def load_weights(self, state: dict[str, Tensor]) -> None:
        own, every = self.weights(), self.module.state_dict()
        wanted = {name: tensor for name, tensor in state.items() if name in own or name not in every}
        check_weights(own, wanted)
        self.module.load_state_dict(wanted, strict=False)

    def take_weights_of(self, module: nn.Module) -> None:
        theirs = module.state_dict()
        for name, parameter in self.module.named_parameters():
            if not (parameter.requires_grad or torch.equal(parameter, theirs[name].to(parameter))):
                raise UserError(f"The method changed {name}, which is frozen. Change only what requires a gradient.")
        self.load_weights(theirs)

    def most_in_a_pass(self, samples: Samples) -> int:
        return profile_memory(self, samples).micro_batch_size

    def _outputs(self, batch: TextSamples) -> TokenOutputs:
        """No token sees a later one, so padding at the end needs no mask."""
        tokens, is_answer = batch.padded()
        positions, blocks = batch.upload(np.flatnonzero(is_answer)), list[Tensor]()

        def before_the_head(_head: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            return inputs[0].flatten(0, 1).index_select(0, positions - 1)[None]

        def after_a_block(_block: nn.Module, _inputs: object, output: Any) -> None:
            blocks.append(output if isinstance(output, Tensor) else output[0])

        with ExitStack() as hooks:
            hooks.enter_context(self.module.get_output_embeddings().register_forward_pre_hook(before_the_head))
            for block in self.blocks:
                hooks.enter_context(block.register_forward_hook(after_a_block))
            logits = self.module(input_ids=batch.upload(tokens), use_cache=False, return_dict=True).logits.squeeze(0)
        targets = batch.upload(tokens[is_answer])
        token_losses = F.cross_entropy(logits, targets, reduction="none")
        return TokenOutputs(logits, targets, token_losses, positions, tokens.shape, blocks)

    def forward(self, batches: Sequence[Samples], dropout: Dropout | None = None) -> list[Outputs]:
        return [self._outputs(as_text(batch)) for batch in batches]

    def _by_length(self, batch: TextSamples) -> Iterator[np.ndarray]:
        """Yield groups of positions whose texts are about as long, and whose logits are few enough to hold."""
        vocabulary = self.module.config.get_text_config().vocab_size
        most = LOGITS_AT_ONCE.get(self.device.type, 16 * LOGITS_AT_ONCE["cpu"]) / vocabulary
        by_length = np.argsort(batch.lengths, kind="stable")
        groups = np.cumsum(batch.target_counts[by_length]) // most
        yield from np.split(by_length, np.flatnonzero(np.diff(groups)) + 1)

    @torch.no_grad()
    def predict(self, batch: Samples, features: bool = False, plain_kernels: bool = False) -> Predictions:
        batch = as_text(batch)
        by_token = np.full((len(batch), 2, batch.corpus.longest_answer), np.nan, np.float32)
        losses = np.empty(len(batch))
        for positions in self._by_length(batch):
            outputs = self._outputs(part := batch[positions])
            is_likeliest = outputs.logits.gather(1, outputs.targets[:, None])[:, 0] >= outputs.logits.amax(1)
            values = torch.stack([-outputs.token_losses, is_likeliest.to(outputs.token_losses)]).float().cpu().numpy()
            del outputs
            by_answer = np.split(values, np.cumsum(part.target_counts[:-1], dtype=int), 1)
            for position, own in zip(positions, by_answer, strict=True):
                by_token[position, :, : own.shape[1]], losses[position] = own, -own[0].mean(dtype=float)
        margins = -losses - math.log(LOST_BELOW)
        kept = by_token if features else by_token[:, :0]
        return Predictions(batch.labels, np.exp(-losses), batch.labels, losses, margins, kept)

    def gradient_norms(self, checked_on: Samples) -> Callable[[Samples], np.ndarray]:
        def of_one(sample: Samples) -> Tensor:
            loss = self._outputs(as_text(sample)).token_losses.mean()
            return total_norm([*torch.autograd.grad(loss, self.parameters, materialize_grads=True)])

        return lambda batch: torch.stack([*map(of_one, batch.batches(1))]).cpu().double().numpy()

    def merged(self) -> nn.Module:
        """Return a copy that shares nothing, with any adapter folded into its weights."""
        module = copy.deepcopy(self.module)
        return module.merge_and_unload().requires_grad_() if hasattr(module, "merge_and_unload") else module

    @torch.no_grad()
    def rounded(self, bits: int, group: int) -> Self:
        """Round each matrix of the blocks to the nearest of evenly spaced levels, which span each group's range."""
        model = replace(self, module=self.merged())
        for layer in (layer for block in model.blocks or [model.module] for layer in block.modules()):
            for weight in (parameter for parameter in layer.parameters(recurse=False) if parameter.ndim > 1):
                rows = weight.T if type(layer).__name__ == "Conv1D" else weight  # GPT-2 stores its matrices turned
                for part in rows.split(group, -1):
                    low = part.amin(-1, keepdim=True)
                    step = ((part.amax(-1, keepdim=True) - low) / (2**bits - 1)).clamp_min(1e-12)
                    part.copy_(low + step * ((part - low) / step).round())
        return model

    def users_inputs(self, batch: Samples) -> tuple[dict[str, Tensor], Tensor]:
        inputs = as_text(batch).as_dict()
        return inputs, inputs.pop("labels")

    def users_loader(self, batches: BatchesOfPass, batch_size: int, on_draw: OnDraw) -> Loader:
        return Loader(batches, batch_size, self.device, on_draw)

    def logits_of(self, module: nn.Module, batch: Samples) -> Tensor:
        inputs, labels = self.users_inputs(batch)
        return module(**inputs, return_dict=True).logits[:, :-1][labels[:, 1:] >= 0]

    def users_copy(self, update_statistics: bool = False, returns_logits: bool = False) -> nn.Module:
        return copy.deepcopy(self.module)

    def as_it_was_given(self) -> nn.Module:
        return self.merged() if self.lora else self.users_copy() if self._frozen else self.module


def with_adapter(module: Any, rank: int | None, seed: int) -> LanguageModel:
    """Return a model that learns whole or, with a rank, in a new LoRA adapter on all linear layers of its blocks."""
    if rank is None:
        return LanguageModel(module)
    import peft

    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(seed)
        config = peft.LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=rank, target_modules="all-linear")
        return LanguageModel(peft.get_peft_model(module, config), rank)


@torch.no_grad()
def check_against_plain_calls(model: LanguageModel, samples: TextSamples, plain: nn.Module | None = None) -> None:
    """Refuse a model that gives other logits in our batches than for each text alone, or that is not causal."""
    some = samples[:16]
    pair = some[np.argsort(some.lengths)[[0, -1]]]
    if max(encoded.tokens.max() for encoded in samples.encoded) >= model.module.get_input_embeddings().weight.shape[0]:
        raise UserError("The tokenizer has tokens that the model has not. Give the model's own tokenizer.")
    with (
        checks.refusing("The model cannot be called as a causal language model."),
        checks.untouched(plain or model.module),
    ):
        model.set_mode(update_statistics=False)
        logits = model.forward([pair.on(model.device)])[0].logits
        first = next((plain or model.module).parameters())
        expected = torch.cat([model.logits_of(plain or model.module, one.on(first.device)) for one in pair.batches(1)])
    if checks.differ(logits, expected, checks.HALF_TOLERANCE if first.dtype in checks.HALF else checks.TOLERANCE):
        raise UserError(
            "In a batch, a copy of the model gives other logits than the model gives for each text alone. It must be "
            "causal, with the head that get_output_embeddings() returns, and without hooks or patches."
        )
    tokens = model.users_inputs(pair[1:].on(model.device))[0]["input_ids"]
    with_another_end = tokens[:, :1].repeat(1, tokens.shape[1])
    sequences = (tokens, with_another_end)
    first_logits = [model.module(input_ids=sequence, return_dict=True).logits[0, 0] for sequence in sequences]
    if checks.differ(first_logits[0], first_logits[1], CAUSAL_TOLERANCE):
        raise UserError("What the model gives for a token depends on the tokens after it. It must be causal.")


def as_language_model(model: ModelAdapter) -> LanguageModel:
    assert isinstance(model, LanguageModel), "the text task only meets its own models"
    return model
