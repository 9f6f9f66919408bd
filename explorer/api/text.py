"""Comparing orders, and auditing, on your own language model and questions, in this process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import pandas as pd
from torch import nn

from explorer.api import own_pieces, preparation
from explorer.api.auditing import audit_prepared
from explorer.api.comparison import checked_names, compare_each
from explorer.api.entry_points import entry_point
from explorer.api.preparation import Prepared
from explorer.api.result import Result
from explorer.data.question_files import to_question
from explorer.data.questions import HOLDOUT, Question
from explorer.engine.runtime import devices, precision
from explorer.engine.setup import make_setup
from explorer.engine.splits import make_splits
from explorer.errors import UserError
from explorer.identity import digest
from explorer.pieces.registry import NOTEBOOK
from explorer.pieces.task_kinds import HUGGING_FACE
from explorer.spec import catalog, defaults
from explorer.spec.forget import ForgetSet
from explorer.tasks.text.task import TEXT, checked_copy, most_tokens
from explorer.tasks.text.tokenizing import PROMPT, Prompter
from explorer.tasks.text.tracking import make_tracker

QuestionSet: TypeAlias = Iterable[Mapping[str, Any]] | pd.DataFrame
SETS = ["the forget set", "the retain set"]  # they take the place of subjects


def _questions(given: QuestionSet, name: str, subject: int = 0) -> list[Question]:
    records = given.to_dict("records") if isinstance(given, pd.DataFrame) else list(given)
    if not records or not all(isinstance(record, Mapping) for record in records):
        raise UserError(f"'{name}' should be a list of dicts, each with a question and an answer.")
    questions = (to_question(f"Item {place} of '{name}'", record)[0] for place, record in enumerate(records))
    return [question._replace(subject=subject) for question in questions]


def _prompter(tokenizer: Any, prompt: str | None, model: Any) -> Prompter:
    if not hasattr(tokenizer, "eos_token_id"):
        raise UserError("Give a tokenizer of transformers after the model, and then the forget and the retain set.")
    if prompt is None and not tokenizer.chat_template:
        raise UserError("This tokenizer has no chat template. Give a prompt.")
    if prompt is not None and "{question}" not in prompt:
        raise UserError("The prompt must have {question} where the question goes.")
    most = most_tokens(model.config) if hasattr(model, "config") else None
    return Prompter(tokenizer, prompt and prompt.removesuffix(" "), most)


@contextmanager
def _prepared(
    model: nn.Module,
    tokenizer: Any,
    sets: tuple[list[Question], list[Question], list[Question]],
    prompt: str | None,
    device: str,
    settings: dict[str, Any],
) -> Iterator[Prepared]:
    (forget, retain, holdout), prompter = sets, _prompter(tokenizer, prompt, model)
    if both := {example[:2] for example in forget} & {example[:2] for example in retain}:
        raise UserError(f"'{min(both)[0][:60]}' is in both the forget and the retain set. Put it in one.")
    name = own_pieces.notebook_name(type(model)).replace(NOTEBOOK, NOTEBOOK + HUGGING_FACE)
    origin = {"model": name, "recipe": catalog.AS_IT_IS, "forget_class": 0}
    given, draft, pieces, fingerprints = preparation.drafted(settings | origin, TEXT.kind)
    with precision.configured(place := devices.resolve(device), draft.precision):
        samples, forget_set = prompter.samples([*forget, *retain]), ForgetSet.parse(None, 0)
        original = checked_copy(model, samples, draft.lora, place)
        wanted = defaults.with_defaults(given, [len(forget), len(retain)], False, forget_set)
        # The whole retain set is reported on, unless some of it must be kept apart.
        holds_out = wanted.trains_on_retain and wanted.hold_out_retain
        keeps_apart = wanted.tuned or bool(wanted.computed_orders) or holds_out
        further = {HOLDOUT: prompter.samples(holdout)} if holdout else {}
        splits = make_splits(
            samples, samples[:0], SETS, forget_set, wanted.sample_sizes, place, keeps_apart, TEXT.kind, further
        )
        provenance = preparation.provenance_of(original, digest(forget, retain, prompt), wanted.precision)
        task = replace(TEXT, make_tracker=partial(make_tracker, generates=False))
        setup = make_setup(task, original, splits, wanted.precision, provenance, pieces)
        yield Prepared(setup, wanted, provenance.fingerprint, fingerprints)


def _sets(
    forget: QuestionSet, retain: QuestionSet, holdout: QuestionSet | None
) -> tuple[list[Question], list[Question], list[Question]]:
    unseen = [] if holdout is None else _questions(holdout, HOLDOUT)
    return _questions(forget, "forget"), _questions(retain, "retain", 1), unseen


@entry_point
def compare_text(
    model: nn.Module | Sequence[nn.Module],
    tokenizer: Any,
    forget: QuestionSet,
    retain: QuestionSet,
    prompt: str | None = PROMPT,
    *,
    holdout: QuestionSet | None = None,
    proxy: str | own_pieces.UserScorer = "loss",
    lora: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> Result:
    """Unlearn copies of a causal language model in several orders, as `compare` does a classifier.

    The sets are lists of dicts with a `question` and an `answer`. For an audit they may also have a `paraphrase` and
    `wrong_answers`, and `holdout` has questions that the model never saw. The answer follows the prompt after a space,
    and ends with the end-of-text token. With `prompt=None` the tokenizer's chat template is used. With `lora`, an
    adapter of that rank is unlearned, and merged in the end.
    """
    sets, given = _sets(forget, retain, holdout), checked_names(settings) | {"proxy": proxy, "lora": lora}

    def prepare(original: nn.Module, index: int) -> AbstractContextManager[Prepared]:
        return _prepared(original, tokenizer, sets, prompt, device, given | {"base_seed": index})

    return compare_each(model, prepare, settings.get("lr") is not None)


@entry_point
def audit_text(
    original: nn.Module,
    unlearned: nn.Module,
    tokenizer: Any,
    forget: QuestionSet,
    retain: QuestionSet,
    retrained: nn.Module | None = None,
    prompt: str | None = PROMPT,
    *,
    holdout: QuestionSet | None = None,
    metric: object = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Audit a language model that was unlearned elsewhere, and return one row like those of `Result.audit`."""
    settings = {"order": "random", "proxy": "loss", "lr": 0}
    with _prepared(original, tokenizer, _sets(forget, retain, holdout), prompt, device, settings) as ready:
        return audit_prepared(ready, unlearned, retrained, metric)
