"""A language model that is small enough to train from scratch in a minute. Its tokens are the words of its data."""

from collections.abc import Iterable
from typing import Any

import tokenizers
import torch
import transformers

from explorer.data.questions import Question
from explorer.tasks.text.tokenizing import PROMPT

END, UNKNOWN = "<end>", "<unknown>"
MOST_TOKENS = 256


def make_tokenizer(questions: Iterable[Question]) -> Any:
    splitter = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r" ?\w+| ?[^\w\s]|\s"), "isolated")
    texts = [
        " ".join([PROMPT.format(question=example.question), example.answer, example.paraphrase, *example.wrong_answers])
        for example in questions
    ]
    words = sorted({word for text in texts for word, _ in splitter.pre_tokenize_str(text)})
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: number for number, word in enumerate([END, UNKNOWN, *words])}, UNKNOWN)
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, tokenizers.decoders.Fuse()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END, unk_token=UNKNOWN)


def make_config(tokenizer: Any) -> Any:
    return transformers.GPT2Config(
        vocab_size=len(tokenizer),
        n_positions=MOST_TOKENS,
        n_embd=64,
        n_layer=2,
        n_head=4,
        activation_function="gelu",
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )


def build(config: Any, seed: int) -> Any:
    with torch.random.fork_rng(devices=[]):  # on the host, so that every device gets the same weights
        torch.default_generator.manual_seed(seed)
        return transformers.GPT2LMHeadModel(config)
