"""An answer as plain data. Its text is plain text: the app and the report each escape it in their own way."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from explorer.analysis.sample_history import SampleHistory
from explorer.charts.record import Chart
from explorer.records.audits import PerExample
from explorer.records.runs import Run


@dataclass(frozen=True)
class Table:
    """A column named Definition appears only on hovering over its row's first cell."""

    rows: pd.DataFrame
    title: str  # names its downloads and, with the notes, is its caption in LaTeX. No two tables of a page share one
    notes: Sequence[str] = ()
    prose: bool = False  # whether its cells are text that may wrap
    links: Sequence[Sequence[str | None]] = ()  # for each cell
    best: Collection[tuple[int, int]] | None = None  # the cells in bold. With these, its LaTeX is one plain tabular


class Strip(NamedTuple):
    """Training samples in a row, each above its label."""

    run: Run
    labelled: Sequence[tuple[int, str]]
    heading: str = ""


@dataclass(frozen=True)
class Walls:
    histories: Mapping[str, SampleHistory]  # by the runs' labels
    play: bool | None = False  # as for charts
    maps: bool = False
    exposure: Mapping[str, PerExample] = field(default_factory=dict)  # if they are shaded by that
    left_out: int = 0  # the series that there was no room for


@dataclass(frozen=True)
class Answer:
    claim: str
    details: Sequence[str] = ()  # the figures behind the claim
    picture: Sequence[Chart] = ()  # beside the claim. Without a chart, the first table stands there
    play: bool | None = None  # None for charts without a player; if true, it starts itself
    notes: Sequence[str] = ()  # how the picture was measured
    # These follow.
    walls: Walls | None = None
    strips: Sequence[Strip] = ()
    tables: Sequence[Table] = ()
