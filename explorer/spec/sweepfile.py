"""Sweep files: TOML whose keys are the options of `run`, where a list is an axis of the grid."""

import itertools
import math
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from explorer.errors import UserError, unknown
from explorer.spec import options
from explorer.spec.orders import PAPER
from explorer.spec.request import Request
from explorer.spec.settings import Comparison, RunSpec

FORMAT = 1
MAX_RUNS = 20_000
MAX_KB = 1000
_OWN_KEYS = ("format", "title", "grid", "audit")


@dataclass(frozen=True)
class Sweep:
    title: str
    requests: list[Request]

    def runs(self) -> list[RunSpec]:
        return list({run.id: run for request in self.requests for run in request.settings.runs()}.values())


def _axes(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes = {}
    for name, value in grid.items():
        if name not in (*options.NAMES, "audit"):
            raise unknown("key", name, [*options.NAMES, *_OWN_KEYS])
        if value == []:
            raise UserError(f"The list for '{name}' is empty. Give it a value, or leave it out.")
        axes[name] = value if isinstance(value, list) and name not in options.LISTS else [value]
    return axes


def _size(axes: dict[str, list[Any]]) -> int:
    """Runs in a grid, counted without expanding it."""
    lists = axes.get("order", [list(PAPER)])[0], axes.get("seeds", [[0]])[0]
    each = math.prod(len(value) if isinstance(value, list) else str(value).count(",") + 1 for value in lists)
    return each * math.prod(map(len, axes.values()))


def expand(title: str, grids: list[dict[str, Any]], resolve: Callable[[dict[str, Any]], Comparison]) -> Sweep:
    every = [_axes(grid) for grid in grids]
    if (size := sum(map(_size, every))) > MAX_RUNS:
        raise UserError(f"This sweep has {size:,} runs; the limit is {MAX_RUNS:,}. Split it, or shorten its lists.")
    requests = []
    for axes in every:
        for values in itertools.product(*axes.values()):
            cell = dict(zip(axes, values, strict=True))
            if not isinstance(audit := cell.pop("audit", False), bool):
                raise UserError("'audit' is true or false, without quotes.")
            settings = resolve(cell)
            # One job for each seed, so that several GPUs can share a cell.
            for one_seed in (settings.but(seeds=[seed]) for seed in settings.seeds):
                requests.append(Request(settings=one_seed))
                requests += [Request(kind="audit", settings=run.comparison()) for run in one_seed.runs() if audit]
    return Sweep(title, list(dict.fromkeys(requests)))


def read(path: Path) -> Sweep:
    """Top-level keys hold for every `[[grid]]` table; with no such table they are the grid."""
    if path.stat().st_size > MAX_KB * 1000:
        raise UserError(f"{path.name} is larger than the limit of {MAX_KB} kB.")
    try:
        shared = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path.name} is not TOML in UTF-8: {error}") from error
    if not shared:
        raise UserError(f"{path.name} is empty. Give it at least one option of `run`, such as: lr = [0, 1e-5]")
    if (version := shared.pop("format", FORMAT)) != FORMAT:
        raise UserError(f"{path.name} has format {version!r}; this version reads format {FORMAT}. Upgrade to run it.")
    title, grids = str(shared.pop("title", path.stem)), shared.pop("grid", [{}])
    grids = grids if isinstance(grids, list) else [grids]
    if not grids or not all(isinstance(grid, dict) for grid in grids):
        raise UserError("Write each grid as a table that starts with [[grid]].")
    return expand(title, [shared | grid for grid in grids], partial(options.resolve_with_files, folder=path.parent))
