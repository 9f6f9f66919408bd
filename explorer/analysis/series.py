"""Runs that differ only in their seed, or in their original's, form a series. Nothing else is ever averaged."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from explorer.errors import UserError
from explorer.pieces.order import ORDERS, RANDOM
from explorer.records.runs import Run
from explorer.spec import catalog
from explorer.spec.comparison import title
from explorer.spec.settings import SCORED_ONLY

MAX_COMPARED = 300  # runs on one page
_NAMING = ("dataset", "model", "method")  # each brings defaults of its own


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


def of_one_task(runs: Sequence[Run]) -> Sequence[Run]:
    if len({run.spec.task for run in runs}) > 1:
        raise UserError("Runs on images and runs on text have different measures, so they cannot be shown together.")
    return runs


def representative(runs: Sequence[Run]) -> Run:
    """Return the run whose settings stand for a comparison's: the first sorted one, since a random one has no proxy."""
    return next((run for run in runs if run.spec.proxy), runs[0])


def across_originals(runs: Sequence[Run]) -> bool:
    """Return whether the runs repeat a comparison on bases that differ in their seed alone."""
    bases = {(run.spec.base_seed, run.provenance.base) for run in runs}
    origins = {(run.spec.dataset, run.spec.revision, run.spec.model, run.spec.recipe, run.shipped) for run in runs}
    repeated = len({(run.spec.order, run.spec.base_seed) for run in runs}) > len({run.spec.order for run in runs})
    return repeated and len(origins) == 1 and len(bases) == len(dict(bases))


def settings_of(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Return what tells series apart. Where every run was matched, the target takes the place of the rate."""
    matched, result = all(run.target is not None for run in runs), []
    pooled, named = across_originals(runs), "forget" if any(run.spec.forget for run in runs) else "forget_class"
    for run in runs:
        left_out = {"order", "seed", "revision", "weights", "forget", "forget_seed", "found_order"}
        settings = run.spec.model_dump(exclude=left_out)
        settings["order_rounds"] = run.match.order_rounds if run.match else None
        settings |= {"lr": None if matched else run.spec.lr, "match_forget": run.target if matched else None}
        settings |= {"method": run.spec.method_name, "schedule": None}
        settings |= dict.fromkeys(run.spec.unused_budget)
        source = "shipped" if run.shipped else "local"
        settings |= {"forget_class": None} | {named: run.forget_name, "base": run.provenance.base[:6], "source": source}
        result.append(settings | ({"base": None, "base_seed": None} if pooled else {}))
    return result


def varying(runs: Sequence[Run]) -> list[str]:
    """Return the settings that differ between runs. A random order has no proxy, so that is no difference."""
    values = defaultdict(set)
    for run, settings in zip(runs, settings_of(runs), strict=True):
        order = ORDERS[run.spec.order]
        for field, value in settings.items():
            if (order.scored or field not in SCORED_ONLY) and (order.computed or field != "order_rounds"):
                values[field].add(value)
    return [field for field, seen in values.items() if len(seen) > 1]


def _telling(runs: Sequence[Run]) -> list[str]:
    """Return the settings that a run's name needs: none that follows from its order with its method, model or data."""
    differing, every = varying(runs), settings_of(runs)

    def follows(field: str, leader: str) -> bool:
        names = [(run.spec.order, settings[leader]) for run, settings in zip(runs, every, strict=True)]
        with_field = {(name, settings[field]) for name, settings in zip(names, every, strict=True)}
        return leader in differing and len(with_field) == len(set(names))

    kept = [field for field in differing if field in _NAMING or not any(follows(field, leader) for leader in _NAMING)]
    explained = {"dataset", "model", "recipe", "base_seed", "source"} & {*differing}
    return [field for field in kept if field != "base" or not explained]


def set_ups(runs: Sequence[Run], free: Collection[str] = ()) -> list[list[Run]]:
    """Divide runs into comparisons of orders, whose runs differ only in order, seed and the `free` settings.

    An order that takes no scores is in every comparison that has its other settings.
    """
    ignored = {*free, "order_rounds", "eval_points"}
    keys = [
        (
            tuple(value for name, value in settings.items() if name not in {*ignored, *SCORED_ONLY}),
            tuple(settings[name] for name in SCORED_ONLY) if ORDERS[run.spec.order].scored else None,
        )
        for run, settings in zip(runs, settings_of(runs), strict=True)
    ]
    scored = {shared for shared, scores in keys if scores}
    return [
        [run for run, key in zip(runs, keys, strict=True) if key in ((shared, scores), (shared, None))]
        for shared, scores in dict.fromkeys(keys)
        if scores or shared not in scored
    ]


def group(runs: Sequence[Run]) -> list[Series]:
    """Return the series, each named by what tells it from the others."""
    differing, telling, has_one_order = varying(runs), _telling(runs), len({run.spec.order for run in runs}) == 1
    grouped = defaultdict(list)
    ordered = sorted(runs, key=lambda run: run.seeds)
    for run, settings in zip(ordered, settings_of(ordered), strict=True):
        grouped[run.spec.order, tuple(settings.items())].append(run)
    methods = catalog.method_labels(run.spec.method_name for run in runs)
    result: list[Series] = []
    for (order, items), members in sorted(grouped.items(), key=lambda item: _place(item[0][0], item[0][1], differing)):
        named = [(field, value) for field, value in items if field in telling and value is not None]
        parts = [methods[value] if field == "method" else _phrase(field, value) for field, value in named]
        spec = members[0].spec
        if spec.ignores_order or (has_one_order and order == RANDOM and spec.method != catalog.ASCENT):
            parts = parts if "method" in telling else [methods[spec.method_name], *parts]
        elif not (parts and has_one_order):
            parts = [catalog.label("order", order), *parts]
        # Users' own orders may happen to draw the same colour.
        variant = sum(series.order == order or not {series.order, order} & ORDERS.keys() for series in result)
        result.append(Series(" · ".join(parts), members, variant))
    labels = catalog.make_distinct(series.label for series in result)
    return [replace(series, label=label) for series, label in zip(result, labels, strict=True)]


def _place(order: str, settings: Sequence[tuple[str, Any]], differing: Sequence[str]) -> list[object]:
    """Return a key that sorts series by order, and then by each setting that varies."""
    varied = [("order", order), *((field, value) for field, value in settings if field in differing)]
    return [(value is not None, catalog.position(field, value), value) for field, value in varied]


def _phrase(field: str, value: Any) -> str:
    if field == "match_forget":
        return f"at {value:g}%"
    shown = catalog.format_exact(value) if field == "lr" else catalog.label(field, value)
    if field in ("dataset", "model", "proxy", "optimizer", "precision", "source", "forget", "param"):
        return shown
    return f"{ {'lr': 'learning rate', 'batch_size': 'batch'}.get(field, title(field)) } {shown}"


def with_settings(rows: pd.DataFrame, runs: Sequence[Run]) -> pd.DataFrame:
    """Return rows that have a `run` column, with each one's order, seed and the settings in which the runs differ."""
    specs = pd.DataFrame({"run": run.id} | run.spec.model_dump() | {"forget": run.forget_text} for run in runs)
    differing = [name for name in specs if name in ("order", "seed") or specs[name].nunique(dropna=False) > 1]
    added = ["run", *(name for name in differing if name not in rows)]
    return rows.merge(specs[added].drop_duplicates("run"), "left", "run")
