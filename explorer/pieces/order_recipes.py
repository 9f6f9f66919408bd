"""Orders in words, such as "hardest:5 then easy then hard".

A sample goes to the first part that names it, and what no part names comes last, or where `rest` stands. Inside a part,
samples go from easy to hard. A sample that is named by itself leaves every other part.
"""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from explorer.errors import UserError, unknown

THEN = " then "
THIRDS = ("easy", "medium", "hard")
REST = "rest"
MAX_PARTS = 100
_NUMBER = r"\d{1,9}(?:\.\d{1,6})?"
_AT_AN_END = re.compile(rf"(easiest|hardest):(?:(\d{{1,9}})|({_NUMBER})%)")
_RANGE = re.compile(rf"({_NUMBER})%?-({_NUMBER})%")
_SAMPLE = re.compile(r"sample:(\d{1,9})")
_FORMS = (*THIRDS, "easiest:N", "hardest:N", "hardest:N%", "20-60%", "sample:ROW", REST)


def names_a_part(text: str) -> bool:
    return bool(re.fullmatch(r"(?i)easy|medium|hard|rest|(easiest|hardest|sample)(\s*:.*)?", text.strip()))


def is_meant_as_one(text: str) -> bool:
    """Return whether text is a recipe, or a recipe with a mistake in it."""
    return names_a_part(text) or bool(re.search(r"(?i)\bthen\b|%", text))


def _spelt_part(typed: str) -> str:
    part = re.sub(r"\s*([:%-])\s*", r"\1", typed.lower().replace("–", "-"))
    if part in (*THIRDS, REST):
        return part
    if sample := _SAMPLE.fullmatch(part):
        return f"sample:{int(sample[1])}"
    if end := _AT_AN_END.fullmatch(part):
        if not (int(end[2]) if end[2] else 0 < float(end[3]) <= 100):
            raise UserError(f"'{typed}' should take one sample or more, and at most 100%.")
        return f"{end[1]}:{int(end[2])}" if end[2] else f"{end[1]}:{_percent(end[3])}%"
    if between := _RANGE.fullmatch(part):
        if not float(between[1]) < float(between[2]) <= 100:
            raise UserError(f"The range '{typed}' should run upwards, from 0% for the easiest to 100% at most.")
        return f"{_percent(between[1])}-{_percent(between[2])}%"
    raise unknown("part of an order", typed, _FORMS)


def _percent(text: str) -> str:
    return np.format_float_positional(float(text), trim="-")


def spelt(text: str) -> str:
    """Check a recipe as it was typed, and return its one spelling."""
    if len(typed := re.split(r"(?i)\bthen\b", text, maxsplit=MAX_PARTS)) > MAX_PARTS:
        raise UserError(f"An order in words can have at most {MAX_PARTS} parts. Use a list: @FILE.csv")
    parts = [_spelt_part(part.strip().removesuffix(",").strip()[:100]) for part in typed]
    if repeated := [part for part in parts if parts.count(part) > 1]:
        raise UserError(f"The order names '{repeated[0]}' twice, but a sample is visited once in an epoch.")
    return THEN.join(parts)


def single_samples(recipe: str) -> list[int]:
    return [int(row) for row in _SAMPLE.findall(recipe)]


def without_single_samples(recipe: str) -> str:
    return THEN.join(part for part in recipe.split(THEN) if not _SAMPLE.fullmatch(part)) or REST


def _ranks(part: str, count: int) -> Sequence[int]:
    """Return the ranks that a part names, where 0 is the easiest sample's."""
    if part in THIRDS:
        return np.array_split(np.arange(count), 3)[THIRDS.index(part)].tolist()
    if between := _RANGE.fullmatch(part):
        return range(*(int(count * float(percent) / 100 + 0.5) for percent in between.groups()))
    if end := _AT_AN_END.fullmatch(part):
        size = min(count, int(end[2]) if end[2] else max(1, int(count * float(end[3]) / 100 + 0.5)))
        return range(size) if end[1] == "easiest" else range(count - size, count)
    return ()


def part_of_each_sample(recipe: str, rows: np.ndarray, easy_first: np.ndarray) -> np.ndarray:
    """Return the number of each sample's part. `easy_first` has the samples' positions by their scores."""
    parts = recipe.split(THEN)
    numbers = np.full(len(rows), parts.index(REST) if REST in parts else len(parts))
    for number, part in reversed(list(enumerate(parts))):
        numbers[easy_first[list(_ranks(part, len(rows)))]] = number
    for number, part in enumerate(parts):
        numbers[np.isin(rows, single_samples(part))] = number
    return numbers


class Blocks(NamedTuple):
    """A recipe as the page's builder has it."""

    ranges: list[tuple[int, int]]  # of ranks, first visited first. Together they hold every rank once
    front: list[int]  # rows
    back: list[int]


def to_blocks(recipe: str, count: int) -> Blocks:
    """Return a recipe's blocks for so many samples. A single sample that is not at the front counts as at the back."""
    ranks = np.arange(count)
    numbers = part_of_each_sample(without_single_samples(recipe), ranks, ranks)
    ranges = pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), count])
    front = single_samples(THEN.join(takewhile(_SAMPLE.fullmatch, recipe.split(THEN))))
    return Blocks(sorted(ranges, key=lambda span: numbers[span[0]]), front, single_samples(recipe)[len(front) :])


def _part_for(start: int, stop: int, count: int) -> str:
    """Return the plainest part that names exactly these ranks."""
    ends = [f"easiest:{stop}", f"hardest:{count - start}"]
    percents = (
        "-".join(_percent(f"{100 * rank / count:.{digits}f}") for rank in (start, stop)) + "%" for digits in range(7)
    )
    return next(part for part in (*THIRDS, *ends, *percents) if list(_ranks(part, count)) == list(range(start, stop)))


def from_blocks(blocks: Blocks, count: int) -> str:
    front, back = ([f"sample:{row}" for row in rows] for rows in (blocks.front, blocks.back))
    return THEN.join([*front, *(_part_for(start, stop, count) for start, stop in blocks.ranges), *back])
