"""Each method and proxy for text against a slow, obvious loop over transformers' own loss."""

import copy
from dataclasses import replace

import numpy as np
import plain_transformers as plain
import pytest
import torch
from torch.nn.functional import logsigmoid

from explorer.engine import scoring
from explorer.engine.unlearning import Unlearning
from explorer.errors import UserError
from explorer.parsing import options
from explorer.pieces.methods.rmu import random_direction
from explorer.steps import finish


def as_items(samples):
    return [{"question": each.question, "answer": each.answer} for each in samples.questions]


class Losses:
    """The formulas of the methods' papers, for a batch of items."""

    def __init__(self, model, original, tokenizer):
        self.model, self.original, self.tokenizer = model, original, tokenizer

    def counts(self, items):
        return torch.tensor([plain.token_count(self.tokenizer, item) for item in items])

    def sums(self, model, items):
        return torch.stack([plain.mean_loss(model, self.tokenizer, item) for item in items]) * self.counts(items)

    def cross_entropy(self, items):
        return self.sums(self.model, items).sum() / self.counts(items).sum()

    def first_block(self, model, item):
        inputs = plain.encoded(self.tokenizer, item)
        return model(**inputs, output_hidden_states=True).hidden_states[1][inputs["labels"] >= 0]

    def ascent(self, forget, retain):
        return -self.cross_entropy(forget)

    def graddiff(self, forget, retain):
        return self.cross_entropy(retain) - self.cross_entropy(forget)

    def npo(self, forget, retain):
        rise = self.sums(self.model, forget) - self.sums(self.original, forget).detach()
        return -2 / 0.1 * logsigmoid(0.1 * rise).mean() + self.cross_entropy(retain)

    def simnpo(self, forget, retain):
        per_token = self.sums(self.model, forget) / self.counts(forget)
        return -0.125 * 2 / 4.5 * logsigmoid(4.5 * per_token).mean() + self.cross_entropy(retain)

    def rmu(self, forget, retain):
        target = 2 * torch.from_numpy(random_direction(0, 64))
        steered = [(self.first_block(self.model, item) - target).square().mean() for item in forget]
        held = [
            (self.first_block(self.model, item) - self.first_block(self.original, item).detach()).square().mean()
            for item in retain
        ]
        return torch.stack(steered).mean() + torch.stack(held).mean()

    def finetune(self, forget, retain):
        return self.cross_entropy(retain)


def unlearned(setup, **given):
    (spec,) = options.resolve({"dataset": "facts", "order": "low-high"} | given).runs()
    unlearning = Unlearning(setup, spec, np.arange(40.0))
    finish(unlearning.fit())
    return unlearning


def change(model, original):
    pairs = zip(model.named_parameters(), original.parameters(), strict=True)
    # The gradient of attention's key bias is rounding alone, which Adam scales up to whole steps.
    return torch.cat([(now - before).flatten() for (name, now), before in pairs if "c_attn.bias" not in name])


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("method", ["ascent", "graddiff", "npo", "simnpo", "rmu", "finetune"])
def test_a_method_takes_its_published_steps(micro_gpt, method, in_pieces):
    setup = micro_gpt.setup
    if in_pieces:  # the gradients of three answers at a time are accumulated
        setup = replace(setup, memory=replace(setup.memory, sample_bytes=2**30 // 3))
    size, epochs = (120, 1) if method == "finetune" else (16, 2)
    ours = unlearned(setup, method=method, lr=2e-4, batch_size=size, epochs=epochs)

    model = copy.deepcopy(micro_gpt.model)
    losses = Losses(model, micro_gpt.model, micro_gpt.tokenizer)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-4, weight_decay=5e-4 if method == "finetune" else 0.01)
    warms_up = method not in ("ascent", "finetune")
    shares = [0, 1 / 3, 2 / 3, 1, 2 / 3, 1 / 3] if warms_up else [1] * 3 * epochs
    retain_batches = ours.batcher.retain_pass(0) if method == "finetune" else ours.batcher.matching_retain_batches
    for step, share in enumerate(shares):
        optimizer.param_groups[0]["lr"] = 2e-4 * share
        optimizer.zero_grad()
        getattr(losses, method)(micro_gpt.forget[16 * (step % 3) :][:16], as_items(retain_batches[step])).backward()
        optimizer.step()
    found, expected = change(ours.model.module, micro_gpt.model), change(model, micro_gpt.model)
    assert ours.trainer.step == len(shares) and (found - expected).norm() < 0.02 * expected.norm()


def test_the_published_methods_have_the_fields_recipe_and_neggrad_is_graddiff():
    settings = options.resolve({"dataset": "facts", "method": "neggrad+"})
    assert (settings.method, settings.optimizer, settings.batch_size, settings.epochs) == ("graddiff", "adamw", 32, 10)
    assert (
        settings.tuned
        and options.resolve({"dataset": "facts", "method": "neggrad+", "schedule": "step-matched"}).method == "neggrad+"
    )


def test_rmu_refuses_a_layer_that_is_not_there(micro_gpt):
    with pytest.raises(UserError, match="2 blocks were found"):
        unlearned(micro_gpt.setup, method="rmu", lr=1e-4, param="layer=7")


@pytest.mark.parametrize("proxy", ["loss", "grad-norm", "entropy"])
def test_a_proxy_gives_each_answers_own_figure(micro_gpt, proxy):
    model, tokenizer = micro_gpt.model, micro_gpt.tokenizer

    def score(item):
        loss, (log_probabilities, _) = (
            plain.mean_loss(model, tokenizer, item),
            plain.log_probabilities(model, tokenizer, item),
        )
        norm = torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(model.parameters()))]).norm()
        entropy = torch.distributions.Categorical(logits=log_probabilities).entropy().mean()
        return {"loss": loss, "grad-norm": norm, "entropy": entropy}[proxy].item()

    scores = finish(scoring.score_original(micro_gpt.setup, options.resolve({"dataset": "facts", "proxy": proxy})))
    np.testing.assert_allclose(scores, [*map(score, micro_gpt.forget)], rtol=2e-3)
