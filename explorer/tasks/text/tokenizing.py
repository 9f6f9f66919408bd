"""From questions and answers to tokens, and from those to batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from explorer import sampling
from explorer.data.questions import Question
from explorer.engine.samples import Samples
from explorer.errors import UserError

PROMPT = "Question: {question}\nAnswer:"
IGNORED = -100  # the label of a token that is no part of an answer, as transformers has it
TEMPLATE_DATE = "10 Apr 2025"  # some chat templates would write today's


class Encoded(NamedTuple):
    tokens: np.ndarray  # of the prompt, the answer and the token that ends it
    prompt_length: int

    @property
    def answer(self) -> np.ndarray:
        return self.tokens[self.prompt_length :]


@dataclass(frozen=True)
class Prompter:
    """Puts a question into `prompt` or, without one, into the tokenizer's chat template."""

    tokenizer: Any
    prompt: str | None
    most_tokens: int | None  # that the model can take

    def _texts(self, question: Question) -> tuple[str, str]:
        """Return the prompt, and the same with the answer."""
        if self.prompt is not None:
            prompt = self.prompt.replace("{question}", question.question)
            return prompt, f"{prompt} {question.answer}"
        chat = [{"role": "user", "content": question.question}, {"role": "assistant", "content": question.answer}]
        apply = partial(self.tokenizer.apply_chat_template, tokenize=False, date_string=TEMPLATE_DATE)
        prompt, whole = apply(chat[:1], add_generation_prompt=True), apply(chat, add_generation_prompt=False)
        return prompt, whole.rstrip() if whole.startswith(prompt) else prompt + question.answer

    def encode(self, questions: Sequence[Question]) -> list[Encoded]:
        """A prompt and its answer are tokenized together, since some tokenizers treat the start of a text apart."""
        is_chat, end = self.prompt is None, self.tokenizer.eos_token_id
        if end is None:
            raise UserError("The tokenizer has no end-of-text token, so no answer could end. Set its eos_token.")
        endings = {end, *(self.tokenizer.added_tokens_decoder if is_chat else ())}
        tokenize = partial(
            self.tokenizer, add_special_tokens=not is_chat, split_special_tokens=not is_chat, verbose=False
        )
        prompts, wholes = (
            tokenize(list(texts))["input_ids"] for texts in zip(*map(self._texts, questions), strict=True)
        )
        encoded = []
        for question, prompt, whole in zip(questions, prompts, wholes, strict=True):
            tokens = np.array(whole if whole[-1] in endings else [*whole, end])
            if len(tokens) > (self.most_tokens or len(tokens)):
                raise UserError(
                    f"The question '{question.question[:60]}' has {len(tokens):,} tokens with its answer, and the "
                    f"model takes {self.most_tokens:,}. Nothing is cut: shorten it, or use a longer context."
                )
            shared = np.cumprod([one == other for one, other in zip(prompt, tokens[:-1], strict=False)]).sum()
            encoded.append(Encoded(tokens, max(1, int(shared))))
        return encoded

    def decode(self, tokens: Sequence[int] | np.ndarray) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()

    def token_lengths(self, encoded: Encoded, answer: str) -> list[int]:
        """Return how many of an answer's characters each of its tokens stands for.

        The last one ends it, and has none.
        """
        ends = [len(self.decode(encoded.answer[:count])) for count in range(1, len(encoded.answer) - 1)]
        edges = np.maximum.accumulate([0, *ends, len(answer), len(answer)]).clip(max=len(answer)).tolist()
        return [end - start for start, end in pairwise(edges)][-len(encoded.answer) :]

    def samples(self, questions: Sequence[Question], rows: np.ndarray | None = None) -> "TextSamples":
        """Return some rows of the questions, or all."""
        rows = np.arange(len(questions)) if rows is None else rows
        chosen = [questions[row] for row in rows.tolist()]
        encoded = dict(zip(rows.tolist(), self.encode(chosen) if chosen else [], strict=True))
        labels = np.array([question.subject for question in questions], int)
        return TextSamples(torch.empty(0), labels, rows, Tensor.long, corpus=Corpus(self, questions, encoded))


@dataclass(frozen=True, eq=False)
class Corpus:
    prompter: Prompter
    questions: Sequence[Question]
    encoded: dict[int, Encoded]  # by row, of those that are used

    @cached_property
    def longest_answer(self) -> int:
        return max(len(encoded.answer) for encoded in self.encoded.values())


@dataclass(frozen=True)
class TextSamples(Samples):
    """Tokens stay on the host until a batch is padded, so `data` is empty and only tells the device."""

    corpus: Corpus = field(kw_only=True)

    def __getitem__(self, positions: slice | np.ndarray) -> "TextSamples":
        return replace(self, ids=self.ids[positions])

    @property
    def questions(self) -> list[Question]:
        return [self.corpus.questions[row] for row in self.ids]

    @property
    def encoded(self) -> list[Encoded]:
        return [self.corpus.encoded[row] for row in self.ids.tolist()]

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(encoded.tokens) for encoded in self.encoded])

    @property
    def target_counts(self) -> np.ndarray:
        return np.array([len(encoded.answer) for encoded in self.encoded], np.float32)

    def on(self, device: torch.device) -> "TextSamples":
        return replace(self, data=torch.empty(0, device=device))

    def stratified(self, limit: int) -> Samples:
        """Subjects tend to have the same kinds of question in the same places, so each has a shuffle of its own."""
        return self[sampling.stratified(self.labels, limit, shuffle_each_class=True)]

    def padded(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the tokens, padded at the end, and which of them belong to answers."""
        tokens = np.zeros((len(self), self.lengths.max()), np.int64)
        is_answer = np.zeros(tokens.shape, bool)
        for row, encoded in enumerate(self.encoded):
            tokens[row, : len(encoded.tokens)] = encoded.tokens
            is_answer[row, encoded.prompt_length : len(encoded.tokens)] = True
        return tokens, is_answer

    def as_dict(self) -> dict[str, Tensor]:
        """Return the batch as a model of transformers takes it."""
        tokens, is_answer = self.padded()
        is_text = np.arange(tokens.shape[1]) < self.lengths[:, None]
        labels = np.where(is_answer, tokens, IGNORED)
        columns = {"input_ids": tokens, "attention_mask": is_text.astype(np.int64), "labels": labels}
        return {name: self.upload(values) for name, values in columns.items()}


def as_text(samples: Samples) -> TextSamples:
    assert isinstance(samples, TextSamples), "the text task only meets its own samples"
    return samples
