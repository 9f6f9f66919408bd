"""Sweep files: TOML whose keys are the options of `run`, where a list is an axis of the grid."""

import itertools
import math
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from explorer.errors import UserError, unknown
from explorer.parsing import options
from explorer.parsing.files import resolve_with_files
from explorer.pieces.order import PAPER
from explorer.spec import catalog, per_example
from explorer.spec.comparison import TUNED, Comparison, RunSpec
from explorer.spec.image_settings import PER_CHANNEL
from explorer.spec.request import Request, for_each_run

FORMAT = 1
MAX_RUNS = 20_000
MAX_JOBS = 2 * MAX_RUNS
MAX_KB = 1000
_OWN_KEYS = ("format", "title", "grid", "audit", "per_example", "models")
# tomllib's time grows with the square of a key's parts.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


@dataclass(frozen=True)
class Sweep:
    title: str
    requests: list[Request]

    def runs(self) -> list[RunSpec]:
        """Return each run once. Where the rate is searched for, a run has a placeholder, and counts once a search."""
        asked = (request.settings for request in self.requests)
        return list({comparison.key_of(run): run for comparison in asked for run in comparison.runs()}.values())


def _parameter_grid(table: dict[str, Any]) -> list[dict[str, Any]]:
    """Expand a table of a method's parameters, in which each list is an axis."""
    axes = [value if isinstance(value, list) else [value] for value in table.values()]
    if not 0 < math.prod(map(len, axes)) <= MAX_RUNS:
        raise UserError(f"The lists of 'param' must give 1 to {MAX_RUNS:,} combinations.")
    return [dict(zip(table, values, strict=True)) for values in itertools.product(*axes)]


def _axes(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes = {}
    for name, value in grid.items():
        if name in ("format", "title", "grid"):
            raise UserError(f"'{name}' is about the whole file. Move it to the top, above the first [[grid]].")
        if name not in (*options.NAMES, *_OWN_KEYS):
            raise unknown("key", name, [*options.NAMES, *_OWN_KEYS])
        if value == []:
            raise UserError(f"The list for '{name}' is empty. Give it a value, or leave it out.")
        if name == "param" and isinstance(value, dict):
            value = _parameter_grid(value)
        channels = name in PER_CHANNEL and isinstance(value, list) and isinstance(value[0], int | float)
        axes[name] = value if isinstance(value, list) and name not in options.LISTS and not channels else [value]
    return axes


def _size(axes: dict[str, list[Any]]) -> int:
    """Count the runs in a grid without expanding it."""
    lists = {"order": PAPER, "seeds": [0]} | options.parse_values(
        {name: axes[name][0] for name in ("order", "seeds") if name in axes}
    )
    base_seeds = axes.get("base_seed", [0])[: MAX_RUNS + 1]
    bases = [len(options.values("base_seed", str(base_seed))) or 1 for base_seed in base_seeds]
    others = [values for name, values in axes.items() if name != "base_seed"]
    return sum(bases) * math.prod(map(len, [*lists.values(), *others]))


def _with_floors(requests: list[Request]) -> list[Request]:
    """Have one audit of each forget set retrain with a second seed, for the table's floor.

    Several original models have their retrained ones already, but no further metric is measured between those.
    """
    audits = defaultdict(list)
    for request in requests:
        if request.kind == "audit" and not (settings := request.settings).weights:
            audits[settings.replace(base_seed=0).retrained].append(request)
    chosen = {
        own[0]
        for own in audits.values()
        if own[0].settings.metric or len({request.settings.base_seed for request in own}) == 1
    }
    return [request.model_copy(update={"floor": True}) if request in chosen else request for request in requests]


def expand(title: str, grids: list[dict[str, Any]], resolve: Callable[[dict[str, Any]], Comparison]) -> Sweep:
    if len(grids) > MAX_RUNS:
        raise UserError(f"This sweep has {len(grids):,} grids; the limit is {MAX_RUNS:,} runs. Split it.")
    every = [_axes(grid) for grid in grids]
    if (size := sum(map(_size, every))) > MAX_RUNS:
        raise UserError(f"This sweep has {size:,} runs; the limit is {MAX_RUNS:,}. Split it, or shorten its lists.")
    # Methods are held against each other, so none may stop at half of the forget set as a study of order does.
    methods = {str(method).strip() for axes in every for method in axes.get("method", [catalog.ASCENT])}
    usual_rate = TUNED if len(methods) > 1 else None
    requests = []
    for axes in every:
        for values in itertools.product(*axes.values()):
            cell = dict(zip(axes, values, strict=True))
            audit = cell.pop("audit", False)
            each_example = cell.pop("per_example", False)
            models = cell.pop("models", None)
            if not (isinstance(audit, bool) and isinstance(each_example, bool)):
                raise UserError("'audit' and 'per_example' are true or false, without quotes.")
            if models is not None and not each_example:
                raise UserError("'models' counts the reference models of a per-example audit. Add: per_example = true")
            settings = resolve(cell | {"lr": usual_rate} if cell.get("lr") is None else cell)
            # One job for each original and seed, so that several GPUs can share a cell.
            each_seed = (base.replace(seeds=[seed]) for base in settings.per_base_seed() for seed in settings.seeds)
            for one_seed in each_seed:
                requests.append(Request(settings=one_seed))
                for alone in for_each_run(one_seed) if audit or each_example or settings.metric else ():
                    plain = [Request(kind="audit", settings=alone)]
                    requests += per_example.requests(alone, models) if each_example else plain
            if len(requests) > MAX_JOBS:
                raise UserError(f"This sweep has over {MAX_JOBS:,} jobs, with one for each pair of reference models.")
    requests = list(dict.fromkeys(requests))
    return Sweep(title, _with_floors(requests) if len(methods) > 1 else requests)


def _toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_KB * 1000:
        raise UserError(f"{path.name} is larger than the limit of {MAX_KB} kB.")
    try:
        text = path.read_text("utf-8-sig")
        repr(parsed := None if _LONG_KEY.search(text) else tomllib.loads(text))  # a message may have to quote it
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path.name} is not TOML in UTF-8: {error}") from error
    except RecursionError as error:
        raise UserError(f"{path.name} has lists or tables nested too deeply. An axis is one plain list.") from error
    except ValueError as error:
        raise UserError(f"{path.name} has a number of thousands of digits, which no setting takes.") from error
    if parsed is None:
        raise UserError(f"{path.name} has a key of many dotted parts. Its keys are plain names, such as: lr = 1e-5")
    return parsed


def read(path: Path) -> Sweep:
    """Read a sweep file. Top-level keys hold for every `[[grid]]` table; with no such table they are the grid."""
    shared = _toml(path)
    if not shared:
        raise UserError(f"{path.name} is empty. Give it at least one option of `run`, such as: lr = [0, 1e-5]")
    if (version := shared.pop("format", FORMAT)) != FORMAT:
        raise UserError(f"{path.name} has format {version!r}; this version reads format {FORMAT}. Upgrade to run it.")
    title, grids = str(shared.pop("title", path.stem)), shared.pop("grid", [{}])
    grids = grids if isinstance(grids, list) else [grids]
    if not grids or not all(isinstance(grid, dict) for grid in grids):
        raise UserError("Write each grid as a table that starts with [[grid]].")
    return expand(title, [shared | grid for grid in grids], partial(resolve_with_files, folder=path.parent))
