"""Runs that differ only in their seed form a series. Nothing else is ever averaged."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from explorer.records import Run
from explorer.spec import catalog
from explorer.spec.orders import ORDERS
from explorer.spec.settings import SCORED_ONLY, about, title


@dataclass(frozen=True)
class Series:
    label: str
    runs: list[Run]
    variant: int  # counts the series of one order, for charts to tell them apart

    @property
    def order(self) -> str:
        return self.runs[0].spec.order

    @property
    def done(self) -> list[Run]:
        return [run for run in self.runs if run.final]


def lead(runs: Sequence[Run]) -> Run:
    """The run whose settings stand for a comparison's: the first sorted one, since a random one has no proxy."""
    return next((run for run in runs if run.spec.proxy), runs[0])


def _settings(run: Run) -> dict[str, Any]:
    settings = run.spec.model_dump(exclude={"order", "seed", "revision", "weights"})
    source = "shipped" if run.shipped else "local"
    return settings | {"forget_class": run.class_name, "base": run.provenance.base[:6], "source": source}


def varying(runs: Sequence[Run]) -> list[str]:
    """The settings that differ between runs. A random order has no proxy, so that is no difference."""
    values = defaultdict(set)
    for run in runs:
        for field, value in _settings(run).items():
            if ORDERS[run.spec.order].scored or field not in SCORED_ONLY:
                values[field].add(value)
    return [field for field, seen in values.items() if len(seen) > 1]


def group(runs: Sequence[Run]) -> list[Series]:
    differing = varying(runs)
    explained = {"dataset", "model", "recipe", "base_seed", "source"} & {*differing}
    grouped = defaultdict(list)
    for run in sorted(runs, key=lambda run: (list(ORDERS).index(run.spec.order), run.spec.seed)):
        grouped[run.spec.order, tuple(_settings(run).items())].append(run)
    result: list[Series] = []
    for (order, items), members in grouped.items():
        parts = [
            _phrase(field, value)
            for field, value in items
            if field in differing and value is not None and not (field == "base" and explained)
        ]
        variant = sum(series.order == order for series in result)
        result.append(Series(" · ".join([catalog.label("order", order), *parts]), members, variant))
    return result


def _phrase(field: str, value: object) -> str:
    shown = catalog.label(field, value)
    if field in ("dataset", "model", "proxy", "optimizer", "precision", "source"):
        return shown
    return f"{ {'lr': 'rate', 'batch_size': 'batch'}.get(field, title(field)) } {shown}"


def differences(series: Sequence[Series]) -> pd.DataFrame:
    fields = varying([run for each in series for run in each.runs])
    rows = [
        {"Runs": each.label, "Seeds": ", ".join(str(run.spec.seed) for run in each.runs)}
        | {title(field): catalog.label(field, value) if value is not None else "–" for field, value in shown}
        for each in series
        for shown in [[(field, _settings(each.runs[0])[field]) for field in fields]]
    ]
    return pd.DataFrame(rows)


def warnings(runs: Sequence[Run]) -> list[str]:
    """Why these runs are not a comparison of orderings alone."""
    differing, found = varying(runs), []
    if "base" in differing or "forget_class" in differing:
        what = "start from different base models" if "base" in differing else "forget different classes"
        found.append(f"These runs {what}, so their differences are not due to the order alone.")
    if budget := [title(field).lower() for field in differing if about(field).budget]:
        found.append(f"These runs have different budgets ({', '.join(budget)}).")
    elif not found and len({run.steps for run in runs if run.final}) > 1:
        found.append("A stopping rule gave these runs different numbers of steps.")
    return found
