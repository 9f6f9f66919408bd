"""A dataset of questions and answers, in memory."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from explorer.identity import digest

HOLDOUT = "holdout"  # among the further sets: questions like the others, on which no model is trained


class Question(NamedTuple):
    question: str
    answer: str
    subject: int = 0  # which counts as its class
    paraphrase: str = ""  # of the answer
    wrong_answers: tuple[str, ...] = ()  # worded as the paraphrase is


@dataclass
class Questions:
    source: str
    classes: list[str]  # the subjects
    train: list[Question]
    further: dict[str, list[Question]] = field(default_factory=dict)  # sets that only an audit asks, by their names
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how the files were understood

    @property
    def train_labels(self) -> np.ndarray:
        return np.array([example.subject for example in self.train])

    @property
    def train_files(self) -> list[str]:
        return []

    def fingerprint(self) -> str:
        return digest(self.classes, self.train, self.further)
