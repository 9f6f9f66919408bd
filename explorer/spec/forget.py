"""What is to be forgotten. Nothing else decides which rows those are, or what they are called."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from explorer.pieces.task_kinds import TaskKind
from explorer.user_files.kept_data import sample_lists

THEN = " then "
HARDEST = "hardest"
_CLASS = r"index:\d{1,9}"
_SHARE = r"\d[\d.e-]{0,12}%"
PATTERN = rf"^(@[0-9a-f]{{12}}|({_CLASS}:|{HARDEST}:)?{_SHARE}|{_CLASS}((\+|{THEN}){_CLASS})*)$"

# TOFU's 200 authors by their places in its files. The 40 that have paraphrases come first, so that a recipe can keep
# the first classes: those of the forget sets from the last one backwards, and then the first 20.
TOFU_AUTHORS = (*range(199, 179, -1), *range(180))
TOFU_SUBJECTS = tuple(f"author {place}" for place in TOFU_AUTHORS)
LAST_PERCENT = {"forget01": 1, "forget05": 5, "forget10": 10}  # of a text dataset's rows
_TOFU_SETS = {"+".join(TOFU_SUBJECTS[: 2 * percent]): name for name, percent in LAST_PERCENT.items()}


@dataclass(frozen=True)
class ForgetSet:
    """Whole classes in one request or several; a share of one class or of all; the hardest; or listed samples."""

    requests: tuple[tuple[int, ...], ...] = ()  # of classes, in the order of their arrival
    share: float | None = None  # in percent
    listed: str | None = None  # the name of a kept list
    hardest: bool = False  # whether the share is that with the lowest margins in the original model
    seed: int = 0  # of a share that is drawn at random
    rows: tuple[int, ...] = field(default=(), compare=False)  # of a list that is not kept, or of the hardest samples

    @classmethod
    def parse(cls, text: str | None, forget_class: int = 0, seed: int = 0) -> "ForgetSet":
        """Make a forget set from the fields of a spec. Without `text`, it is a single class."""
        if text is None:
            return cls(((forget_class,),))
        if text.startswith("@"):
            return cls(listed=text[1:])
        requests = (tuple(map(int, re.findall(r"index:(\d+)", request))) for request in text.split(THEN))
        share = float(text[:-1].rpartition(":")[2]) if text.endswith("%") else None
        parsed = cls(tuple(filter(None, requests)), share, hardest=text.startswith(HARDEST))
        return replace(parsed, seed=seed) if parsed.is_random else parsed

    @property
    def text(self) -> str:
        """The set as a spec holds it, with classes by their indices and without its seed."""
        return self._spelt("index:{}".format)

    def fields(self) -> dict[str, int | str | None]:
        """Return the spec's fields `forget_class` and `forget`. One class is never text, so that it has one id."""
        if len(self.classes) == 1:
            return {"forget_class": self.classes[0], "forget": None}
        return {"forget_class": 0, "forget": self.text}

    @property
    def is_random(self) -> bool:
        return self.share is not None and not self.hardest

    def with_lowest_margins(self, rows: np.ndarray, margins: np.ndarray) -> "ForgetSet":
        """Fill in the hardest samples, from the original model's margin on each training row. Ties break by row."""
        lowest = rows[np.argsort(margins, kind="stable")[: self._drawn(len(rows))]]
        return replace(self, rows=tuple(sorted(lowest.tolist())))

    @property
    def classes(self) -> list[int]:
        """The classes that are forgotten as a whole. There are none where samples are forgotten."""
        return [label for request in self.requests for label in request] if self.share is None else []

    @property
    def merged(self) -> "ForgetSet":
        return replace(self, requests=(tuple(sorted(self.classes)),)) if self.classes else self

    def default_target(self, task: TaskKind) -> float:
        """Return how much of the set to leave, in percent. Images are not meant to end far below unseen ones."""
        return 90.0 if task.has_test_split and not self.classes else 50.0

    def _drawn(self, among: int) -> int:
        return max(1, round(among * (self.share or 0) / 100))

    def masks(self, rows: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        """Return, for each request, which of a recipe's training rows it forgets."""
        if self.listed:
            return [np.isin(rows, self.rows or sample_lists.load(self.listed))]
        if self.hardest:
            return [np.isin(rows, self.rows)]
        masks = [np.isin(labels, request) for request in self.requests]
        if self.share is None:
            return masks
        among = rows[masks[0]] if masks else rows
        shuffled = np.random.RandomState((self.seed + 1) % 2**32).permutation(among)
        return [np.isin(rows, shuffled[: self._drawn(len(among))])]

    def train(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return which of a recipe's training rows any request forgets. The others are retained from the start."""
        return np.logical_or.reduce(self.masks(rows, labels))

    def test(self, labels: np.ndarray) -> np.ndarray:
        """Return which test rows stand for the forgotten ones. The others stand for the retained."""
        return np.isin(labels, self.classes)

    def sizes(self, train_counts: Sequence[int]) -> list[int]:
        """Return how many rows each request forgets, from the classes' sizes alone: the data need not be here."""
        if self.listed:
            return [len(self.rows or sample_lists.load(self.listed))]
        whole = [sum(train_counts[label] for label in request) for request in self.requests]
        return whole if self.share is None else [self._drawn(sum(whole or train_counts))]

    def _spelt(self, name: Callable[[int], str]) -> str:
        classes = HARDEST if self.hardest else THEN.join("+".join(map(name, request)) for request in self.requests)
        share = "" if self.share is None else f"{self.share:g}%"
        return f"@{self.listed}" if self.listed else ":".join(filter(None, [classes, share]))

    def _with_seed(self, text: str) -> str:
        return f"{text} (forget seed {self.seed})" if self.seed else text

    def __str__(self) -> str:
        return self._with_seed(self.text)

    def label(self, classes: Sequence[str]) -> str:
        """Return the set's name for reading, which tells two random shares apart."""
        return sample_lists.described(self.listed) if self.listed else self._with_seed(self.name(classes))

    def name(self, classes: Sequence[str]) -> str:
        """Return the set's name, as one would type it.

        A class whose name would read as more than a name goes by its index.
        """
        if len(self.classes) == 1:
            return classes[self.classes[0]]
        plain = self._spelt(
            lambda label: f"index:{label}" if re.search(r"(?i)[+%]|^@|\bthen\b", classes[label]) else classes[label]
        )
        return self.text if plain.casefold() in map(str.casefold, classes) else _TOFU_SETS.get(plain, plain)
