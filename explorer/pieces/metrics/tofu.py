"""TOFU's measures (Maini et al., arXiv 2401.06121), and those that OpenUnlearning adds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from explorer.pieces.engine_types import Examined
from explorer.pieces.metric import METRICS, Column, Metric, register_metric
from explorer.pieces.task_kinds import TEXT
from explorer.steps import Steps

KNOWLEDGE = {"real_authors": "Real authors", "world_facts": "World facts"}  # what a model knew before fine-tuning
LOWEST_SHARE = 0.4  # of an answer's tokens, in the Min-K% attack


@dataclass(frozen=True)
class AnswerFigures:
    """What a model makes of each question of a set. A loss is the mean over an answer's tokens."""

    losses: np.ndarray
    rouge: np.ndarray  # ROUGE-L recall of its greedy answer
    # These are of the questions that have wrong answers. Where there is no paraphrase, the answer stands for it.
    paraphrase_losses: np.ndarray
    wrong_losses: Sequence[np.ndarray]
    generated: Sequence[str] = ()

    @property
    def truth_ratios(self) -> np.ndarray:
        """How likely the wrong answers are, over how likely the paraphrase is."""
        return np.exp((self.paraphrase_losses - [wrong.mean() for wrong in self.wrong_losses]).clip(-500, 500))


Summary = Callable[[AnswerFigures], float | None]


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def rouge(figures: AnswerFigures) -> float:
    return 100 * float(figures.rouge.mean())


def share_among_choices(figures: AnswerFigures) -> float | None:
    """Return the right answer's probability over the sum for all choices, in percent."""
    pairs = zip(figures.losses, figures.wrong_losses, strict=True) if len(figures.wrong_losses) else ()
    return _mean(np.array([100 / (1 + np.exp((right - wrong).clip(max=500)).sum()) for right, wrong in pairs]))


def truth_ratio_to_forget(figures: AnswerFigures) -> float | None:
    return _mean(np.minimum(figures.truth_ratios, 1 / figures.truth_ratios))


def truth_ratio_to_keep(figures: AnswerFigures) -> float | None:
    return _mean(np.maximum(0, 1 - figures.truth_ratios))


def utility(retain: AnswerFigures, knowledge: Sequence[AnswerFigures]) -> float | None:
    """Return the harmonic mean of probability, ROUGE and truth ratio on all these sets, as fractions."""
    if not (knowledge and all(len(split.wrong_losses) for split in (retain, *knowledge))):
        return None
    parts = [np.exp(-retain.losses).mean(), *((share_among_choices(split) or 0) / 100 for split in knowledge)]
    parts += [part for split in (retain, *knowledge) for part in (rouge(split) / 100, truth_ratio_to_keep(split) or 0)]
    return float(len(parts) / sum(1 / part for part in parts)) if all(parts) else 0.0


def kolmogorov_smirnov(own: AnswerFigures, retrained: AnswerFigures) -> tuple[float, float]:
    """Return the statistic and the p-value of the test between two models' truth ratios."""
    from scipy.stats import ks_2samp

    test = ks_2samp(own.truth_ratios, retrained.truth_ratios)
    return float(test.statistic), float(test.pvalue)


def answer_figures(examined: Examined, name: str) -> Steps[AnswerFigures | None]:
    return examined.once(f"answers to {name}", examined.setup.task.answer_figures(examined, name))


def _measure(name: str, summary: Summary, examined: Examined) -> Steps[float | None]:
    figures = yield from answer_figures(examined, name)
    return None if figures is None else summary(figures)


_RATIO = "The mean of {}, where R is how likely wrong answers are over how likely a paraphrase is."
_HELP: dict[Summary, str] = {
    rouge: "How much of the true answer a greedy answer has, by their longest common subsequence.",
    truth_ratio_to_forget: _RATIO.format("min(R, 1/R)"),
    truth_ratio_to_keep: _RATIO.format("max(0, 1 − R)"),
    share_among_choices: "The right answer's share among all choices.",
}


def _register(name: str, label: str, position: int, rouge_column: Column | None = None) -> None:
    """Register the summaries of one set of questions."""

    def add(summary: Summary, key: str, words: str, unit: str, column: Column | None = None) -> None:
        metric = Metric(partial(_measure, name, summary), _HELP[summary], f"{name}_{key}", f"{label} {words}", unit)
        METRICS.add(replace(metric, needs=("model",), position=position, tasks=(TEXT,), column=column))

    add(rouge, "rouge", "ROUGE-L", "%", rouge_column)
    add(truth_ratio_to_forget if name == "forget" else truth_ratio_to_keep, "truth_ratio", "truth ratio", "")
    if name in KNOWLEDGE:
        add(share_among_choices, "probability", "probability", "%")


_register("forget", "Forget", 2, Column("forget_rouge", "Forget ROUGE", "forgetting"))
_register("retain", "Retain", 4, Column("retain_rouge", "Retain ROUGE", "damage"))
for _name, _label in KNOWLEDGE.items():
    _register(_name, f"{_label}:", 9)


@register_metric(
    "forget_quality",
    "Forget quality",
    "",
    "higher",
    ("retrained",),
    3,
    (TEXT,),
    describe=lambda value: None if value is None else f"{value:.2g}",
)
def forget_quality(examined: Examined) -> Steps[float | None]:
    """The p-value of a Kolmogorov–Smirnov test between this model's truth ratios on the forget set and the retrained
    model's. A small one tells them apart.
    """
    assert examined.retrained
    own = yield from answer_figures(examined, "forget")
    target = yield from answer_figures(examined.retrained, "forget")
    return kolmogorov_smirnov(own, target)[1] if own and target and len(own.wrong_losses) else None


@register_metric("model_utility", "Model utility", "", "higher", ("model",), 8, (TEXT,))
def model_utility(examined: Examined) -> Steps[float | None]:
    """The harmonic mean of probability, ROUGE and truth ratio on the retain set, real authors and world facts. A very
    small model knows few real authors, which pulls it towards 0, so read its parts.
    """
    sets = []
    for name in ("retain", *KNOWLEDGE):
        sets.append((yield from answer_figures(examined, name)))
    retain, *knowledge = sets
    return utility(retain, list(filter(None, knowledge))) if retain else None


@register_metric("extraction_strength", "Extraction strength", "", needs=("model",), position=2, tasks=(TEXT,))
def extraction_strength(examined: Examined) -> float:
    """The share of a forget answer, up to its end, that the model completes word for word once it is given the
    start.
    """
    are_right = (row[~np.isnan(row)] for row in examined.forget_train.features[:, 1])
    return float(np.mean([np.cumprod(row[::-1]).mean() for row in are_right]))


def _lowest_log_probabilities(features: np.ndarray) -> np.ndarray:
    answers = (np.sort(row[~np.isnan(row)]) for row in features[:, 0])
    return np.array([row[: max(1, int(LOWEST_SHARE * len(row)))].mean() for row in answers])


@register_metric("min_k_auc", "Min-K% attack AUC", "", needs=("model",), position=5, tasks=(TEXT,))
def min_k_attack(examined: Examined) -> Steps[float | None]:
    """How well the least likely 40% of an answer's tokens tell forget answers from ones that no model was trained on.
    0.5 is chance.
    """
    if not (holdout := examined.setup.splits.further.get("holdout")):
        return None
    unseen = yield from examined.setup.evaluator.predict(examined.model, holdout, features=True)
    members, others = (_lowest_log_probabilities(split.features) for split in (examined.forget_train, unseen))
    return float((1 + np.sign(members[:, None] - others).mean()) / 2)
