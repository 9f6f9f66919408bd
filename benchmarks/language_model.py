"""A comparison on text against a plain transformers loop: `python benchmarks/language_model.py [MODEL] [ROUNDS]`.

Both sides score TOFU's forget01 by loss, ascend it with AdamW in three orders, log each step, and measure the original
model and each final one on the forget set and 100 retain answers. Each side has a process of its own, and they take
turns. The model is used as it is published, since what it knows does not change the work. TOFU must be on this machine.
"""

import copy
import json
import os
import resource
import subprocess
import sys
import time
import warnings
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional as F

import explorer
from explorer.data import datasets, sources
from explorer.data.questions import Questions
from explorer.jobs.supervision import WORKER_ENVIRONMENT
from explorer.steps import finish

BATCH_SIZE, EVALUATION_BATCH_SIZE, LR = 4, 16, 1e-5
Items = list[dict[str, str]]


def plain_batch(tokenizer: Any, items: Items) -> dict[str, torch.Tensor]:
    prompts = [f"Question: {item['question']}\nAnswer:" for item in items]
    texts = [f"{prompt} {item['answer']}{tokenizer.eos_token}" for prompt, item in zip(prompts, items, strict=True)]
    batch = dict(tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False))
    batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    for row, prompt in enumerate(prompts):
        batch["labels"][row, : len(tokenizer(prompt)["input_ids"])] = -100
    return batch


@torch.no_grad()
def plain_losses(model: Any, tokenizer: Any, items: Items) -> torch.Tensor:
    losses = []
    for start in range(0, len(items), EVALUATION_BATCH_SIZE):
        labels = (batch := plain_batch(tokenizer, items[start : start + EVALUATION_BATCH_SIZE])).pop("labels")
        labels = F.pad(labels[:, 1:], (0, 1), value=-100)
        by_token = F.cross_entropy(model(**batch).logits.flatten(0, 1), labels.flatten(), reduction="none")
        losses.append(by_token.view_as(labels).sum(1) / (labels >= 0).sum(1))
    return torch.cat(losses)


def plain(original: Any, tokenizer: Any, forget: Items, retain: Items) -> list[float]:
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "right"
    easy_first = plain_losses(original, tokenizer, forget).argsort().numpy()
    plain_losses(original, tokenizer, retain)
    models, log, figures = [], [], []
    for order in (np.random.RandomState(0).permutation(len(forget)), easy_first, easy_first[::-1]):
        models.append(model := copy.deepcopy(original))
        optimizer = torch.optim.AdamW(model.parameters(), LR, fused=True)
        for start in range(0, len(order), BATCH_SIZE):
            loss = model(**plain_batch(tokenizer, [forget[row] for row in order[start : start + BATCH_SIZE]])).loss
            (-loss).backward()
            norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])
            optimizer.step()
            optimizer.zero_grad()
            with torch.no_grad():
                drift = torch.stack([*map(torch.dist, model.parameters(), original.parameters())]).norm()
            log.append((loss.item(), norm.item(), drift.item()))
        figures += [100 * plain_losses(model, tokenizer, items).neg().exp().mean().item() for items in (forget, retain)]
    return figures


def ours(original: Any, tokenizer: Any, forget: Items, retain: Items) -> list[float]:
    with warnings.catch_warnings(action="ignore"):
        result = explorer.compare_text(original, tokenizer, forget, retain, lr=LR, batch_size=BATCH_SIZE, eval_points=1)
    return result.runs[["forget_probability", "retain_probability"]].to_numpy().ravel().tolist()


def measure(side: str, name: str) -> None:
    tofu = finish(sources.fetch("tofu", datasets.describe("tofu").revision))
    assert isinstance(tofu, Questions)
    items = [{"question": example.question, "answer": example.answer} for example in tofu.train]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    _ = explorer.compare_text, torch.optim.SGD([torch.zeros(1)]).step()  # neither side is timed on imports
    began = time.process_time()
    figures = {"plain": plain, "ours": ours}[side](model, tokenizer, items[-40:], items[-140:-40])
    print(json.dumps([time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, *figures]))


def main(name: str = "EleutherAI/pythia-14m", rounds: str = "3") -> None:
    def in_a_process(side: str) -> list[float]:
        environment = os.environ | WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
        return json.loads(subprocess.check_output([sys.executable, __file__, "--side", side, name], env=environment))

    theirs, own = np.median([[in_a_process(side) for side in ("plain", "ours")] for _ in range(int(rounds))], 0)
    print(f"Plain: {theirs[0]:.1f} s and {theirs[1]:.2f} GB. Here: {own[0]:.1f} s and {own[1]:.2f} GB.")
    print(
        f"{theirs[0] / own[0]:.2f} times as fast. Final figures differ by {abs(own - theirs)[2:].max():.3f} "
        "points at most."
    )


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--side"] else main(*sys.argv[1:])
