"""The text task, put together."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from explorer import sampling
from explorer.data import datasets, sources
from explorer.data.questions import HOLDOUT, Question, Questions
from explorer.engine.audit.examined import Examined
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions
from explorer.engine.setup import Setup
from explorer.engine.task import Original, Task, TrainingData
from explorer.engine.users_code import checks
from explorer.errors import UserError
from explorer.pieces import task_kinds
from explorer.spec.origin import OriginalSpec
from explorer.steps import Steps
from explorer.store import checkpoints, tensors, weights
from explorer.tasks.text import answering, micro_gpt, pretrained
from explorer.tasks.text.language_model import LanguageModel, as_language_model, check_against_plain_calls, with_adapter
from explorer.tasks.text.tokenizing import PROMPT, Prompter, TextSamples, as_text
from explorer.tasks.text.tracking import AnswerTracker, make_tracker

HOLDOUT_SIZE = 200
LOWEST_TARGET = 0.1  # percent; a probability never reaches 0


@dataclass(frozen=True)
class TextData(TrainingData):
    spec: OriginalSpec
    config: Any
    files: pretrained.Pretrained | None  # None for a model that is trained from scratch

    def build(self, seed: int = 0) -> LanguageModel:
        module = pretrained.load(self.files) if self.files else micro_gpt.build(self.config, seed)
        model = with_adapter(module, self.spec.lora, seed).to(self.device)
        check_against_plain_calls(model, as_text(self.train))
        return model

    def starting_model(self, spec: OriginalSpec) -> Steps[tuple[ModelAdapter, str]]:
        yield from ()
        return self.build(spec.base_seed), self.files.source if self.files else "random weights"

    def load_users_weights(self, spec: OriginalSpec) -> Steps[Original]:
        yield from ()
        model = self.build()
        stored = weights.present_user_weights(str(spec.weights))
        model.load_weights(checkpoints.read(stored, model.weights(), spec.weights_key).state)
        return Original(model, self, "the user's own weights", tensors.digest(model.weights()))

    def notes(self) -> dict[str, Any]:
        prompter = as_text(self.train).corpus.prompter
        notes = {"model_name": self.spec.model, "lora": self.spec.lora, "prompt": prompter.prompt}
        if not self.files:
            notes |= {"config": self.config.to_dict(), "tokenizer": prompter.tokenizer.backend_tokenizer.to_str()}
        return notes | {"dataset": self.info.name}


def most_tokens(config: Any) -> int | None:
    return getattr(config.get_text_config(), "max_position_embeddings", None)


def _further_sets(questions: Questions, rows: np.ndarray) -> dict[str, list[Question]]:
    """Return the sets for audits. Where there is no holdout set, the subjects that a recipe leaves out stand in."""
    left_out = [questions.train[row] for row in np.setdiff1d(np.arange(len(questions.train)), rows)[-HOLDOUT_SIZE:]]
    return {name: own for name, own in ({HOLDOUT: left_out} | questions.further).items() if own}


def load_data(spec: OriginalSpec, device: torch.device) -> Steps[TrainingData]:
    questions = yield from sources.fetch(spec.dataset, spec.revision)
    assert isinstance(questions, Questions)
    rows = sampling.subset(questions.train_labels, spec.training.classes, None)
    further, files = _further_sets(questions, rows), None
    if spec.model == task_kinds.MICRO_GPT:
        tokenizer = micro_gpt.make_tokenizer(chain((questions.train[row] for row in rows), *further.values()))
        config = micro_gpt.make_config(tokenizer)
    else:
        files = yield from pretrained.fetch(spec.model, spec.lora, device)
        tokenizer, config = files.tokenizer, files.config
    prompter = Prompter(tokenizer, None if tokenizer.chat_template else PROMPT, most_tokens(config))
    train, info = prompter.samples(questions.train, rows), datasets.describe(spec.dataset, spec.revision)
    further_sets = {name: prompter.samples(own) for name, own in further.items()}
    classes = questions.classes[: spec.training.classes]
    return TextData(info, classes, train, train[:0], device, spec, config, files, further=further_sets)


def checked_copy(module: nn.Module, samples: TextSamples, lora: int | None, device: torch.device) -> LanguageModel:
    """Return an adapter for a private copy of a caller's model, which is left as it was."""
    if not all(hasattr(module, name) for name in ("config", "get_output_embeddings", "generate")):
        raise UserError(
            f"A {type(module).__name__} is no causal model of transformers. Load it with AutoModelForCausalLM."
        )
    ours: Any = checks.private_copy(module)
    if lora and hasattr(ours, "peft_config"):
        raise UserError("The model has an adapter already, which is what gets unlearned. Leave lora out.")
    if not any(parameter.requires_grad for parameter in ours.parameters()):
        raise UserError("None of the model's parameters requires a gradient. Load an adapter with is_trainable=True.")
    model = with_adapter(ours, lora, 0).to(device)
    check_against_plain_calls(model, samples, module)
    return model


def adopt(setup: Setup, module: nn.Module) -> ModelAdapter:
    lora = as_language_model(setup.original.model).lora
    return checked_copy(module, as_text(setup.splits.forget), lora, setup.splits.device)


def margins_at(forget: Predictions, percents: np.ndarray) -> np.ndarray:
    """Return logarithms, since ascent raises the loss, and so multiplies the probability."""
    return np.log(max(forget.percent_known, 1e-30) / percents.clip(LOWEST_TARGET))


def audit_details(unlearned: Examined) -> Steps[dict[str, Any]]:
    """Ask the retrained model the questions that are on the wall."""
    if (retrained := unlearned.retrained) is None:
        return {}
    asking = AnswerTracker(unlearned.setup).generate(unlearned.setup.evaluator, retrained.model)
    return {"retrained_answers": (yield from retrained.once("tracked answers", asking))}


TEXT = Task(
    kind=task_kinds.TEXT,
    load_data=load_data,
    adopt=adopt,
    make_tracker=make_tracker,
    margins_at=margins_at,
    audit_details=audit_details,
    answer_figures=answering.answer_figures,
)
