"""What a language model writes when it is asked, and how that compares with the true and the wrong answers."""

import re
from functools import cache
from typing import Any

import numpy as np
import torch
import transformers

from explorer.engine.audit.examined import Examined
from explorer.engine.evaluator import Evaluator, map_chunks
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime.precision import autocast
from explorer.engine.samples import Samples
from explorer.pieces.metrics.tofu import AnswerFigures
from explorer.steps import Steps
from explorer.tasks.text.language_model import as_language_model
from explorer.tasks.text.tokenizing import TextSamples, as_text

MOST_NEW_TOKENS = 200
QUESTIONS_AT_ONCE = 64
GENERATION_COST = 3  # in forward passes of a sample


def _greedy_answers(model: ModelAdapter, batch: TextSamples, most_new_tokens: int) -> list[str]:
    prompter, prompts = batch.corpus.prompter, [encoded.tokens[: encoded.prompt_length] for encoded in batch.encoded]
    endings = sorted({prompter.tokenizer.eos_token_id, *(int(encoded.tokens[-1]) for encoded in batch.encoded)})
    width = max(map(len, prompts))
    tokens = np.stack([np.pad(prompt, (width - len(prompt), 0), constant_values=endings[0]) for prompt in prompts])
    is_text = np.arange(width) >= width - np.array([len(prompt) for prompt in prompts])[:, None]
    # Each setting is spelt out, since a model's own would otherwise count.
    config = transformers.GenerationConfig(
        max_new_tokens=min(most_new_tokens, (prompter.most_tokens or width + most_new_tokens) - width),
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        no_repeat_ngram_size=0,
        min_length=0,
        use_cache=True,
        eos_token_id=endings,
        pad_token_id=endings[0],
    )
    written = as_language_model(model).module.generate(
        input_ids=batch.upload(tokens), attention_mask=batch.upload(is_text.astype(np.int64)), generation_config=config
    )
    rows = written[:, width:].cpu().numpy()
    return [prompter.decode(row[: np.argmax([*np.isin(row, endings), True])]) for row in rows]


def generate(
    evaluator: Evaluator, model: ModelAdapter, samples: Samples, most_new_tokens: int = MOST_NEW_TOKENS
) -> Steps[list[str]]:
    """Return the greedy answer to each question. Those whose true answers are about as long are asked together."""

    def answer(chunk: Samples) -> list[str]:
        with torch.no_grad(), autocast(chunk.device, evaluator.precision):
            return _greedy_answers(model, as_text(chunk), most_new_tokens)

    model.set_mode(update_statistics=False)
    by_length = np.argsort(samples.target_counts, kind="stable")
    size = min(QUESTIONS_AT_ONCE, 4 * evaluator.chunk_size)
    chunks = yield from map_chunks(answer, samples[by_length], size, GENERATION_COST)
    answers = [text for chunk in chunks for text in chunk]
    return [answers[place] for place in np.argsort(by_length)]


def is_gibberish(text: str, true_answer: str) -> bool:
    """Return whether an answer has no word, or mostly repeats itself where the true one does not."""

    def variety(words: str) -> float:
        pieces = re.findall(r"\w{1,12}|[^\w\s]", words.casefold())
        return len({*pieces}) / len(pieces) if pieces else 0

    has_no_words = bool(re.search(r"\w", true_answer)) and not re.search(r"\w", text)
    return has_no_words or variety(text) < variety(true_answer) / 2


@cache
def _rouge() -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(["rougeL"], use_stemmer=True)


def rouge_recall(true_answer: str, generated: str) -> float:
    return float(_rouge().score(true_answer, generated)["rougeL"].recall)


def answer_figures(examined: Examined, name: str) -> Steps[AnswerFigures | None]:
    """Measure a model on the forget set, the reported retain answers or one of the further sets."""
    splits, evaluator, model = examined.setup.splits, examined.setup.evaluator, examined.model
    if not (split := {"forget": splits.forget, "retain": splits.retain_sample, **splits.further}.get(name)):
        return None
    samples, known = as_text(split), {"forget": examined.forget_train, "retain": examined.retain_train}.get(name)
    losses = (known or (yield from evaluator.predict(model, samples))).losses
    generated = yield from generate(evaluator, model, samples)
    pairs = zip(samples.questions, generated, strict=True)
    rouge = np.array([rouge_recall(example.answer, text) for example, text in pairs])
    with_choices = [example for example in samples.questions if example.wrong_answers]
    if name == "retain" and len(with_choices) < len(samples):  # as in TOFU, where a tenth of that set has them
        answerable = [example for example in as_text(splits.retain).questions if example.wrong_answers]
        with_choices = answerable[: len(samples)]
    if not with_choices:
        return AnswerFigures(losses, rouge, np.empty(0), [], generated)
    choices = [
        example._replace(answer=text)
        for example in with_choices
        for text in (example.paraphrase or example.answer, *example.wrong_answers)
    ]
    scored = yield from evaluator.predict(model, samples.corpus.prompter.samples(choices).on(splits.device))
    by_question = np.split(scored.losses, np.cumsum([1 + len(example.wrong_answers) for example in with_choices])[:-1])
    paraphrase_losses = np.array([own[0] for own in by_question])
    return AnswerFigures(losses, rouge, paraphrase_losses, [own[1:] for own in by_question], generated)
