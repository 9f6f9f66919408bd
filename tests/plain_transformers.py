"""A language model's figures the slow and obvious way: one text at a time, with transformers' own loss."""

import torch


def encoded(tokenizer, item, answer=None, prompt="Question: {question}\nAnswer:"):
    asked = tokenizer(prompt.format(question=item["question"]))["input_ids"]
    answered = [
        *tokenizer(" " + (answer or item["answer"]), add_special_tokens=False)["input_ids"],
        tokenizer.eos_token_id,
    ]
    return {"input_ids": torch.tensor([asked + answered]), "labels": torch.tensor([[-100] * len(asked) + answered])}


def mean_loss(model, tokenizer, item, answer=None, **more):
    return model(**encoded(tokenizer, item, answer, **more)).loss


def token_count(tokenizer, item):
    return int((encoded(tokenizer, item)["labels"] >= 0).sum())


@torch.no_grad()
def probability(model, tokenizer, items, **more):
    return 100 * torch.stack([mean_loss(model, tokenizer, item, **more) for item in items]).neg().exp().mean().item()


def log_probabilities(model, tokenizer, item):
    """Return those of the whole vocabulary at each of an answer's tokens, and the tokens."""
    inputs = encoded(tokenizer, item)
    is_answer = inputs["labels"][0, 1:] >= 0
    return model(input_ids=inputs["input_ids"]).logits[0, :-1][is_answer].log_softmax(1), inputs["labels"][0, 1:][
        is_answer
    ]


@torch.no_grad()
def greedy_answer(model, tokenizer, item):
    tokens = tokenizer(f"Question: {item['question']}\nAnswer:")["input_ids"]
    asked = len(tokens)
    while len(tokens) < asked + 200 and tokens[-1] != tokenizer.eos_token_id:
        tokens.append(int(model(input_ids=torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokenizer.decode(tokens[asked:], skip_special_tokens=True).strip()
