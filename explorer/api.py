"""Comparing orderings on your own model and data, in this process. Nothing is stored."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
from numpy.typing import ArrayLike
from pydantic import ValidationError
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from explorer.analysis import equal, series
from explorer.charts import comparison, histograms, style
from explorer.charts import equal as equal_charts
from explorer.engine import devices, layers, models, proxies, search
from explorer.engine import runs as engine
from explorer.engine.inputs import Samples
from explorer.engine.problem import Problem, Scorer
from explorer.errors import UserError, some, unknown
from explorer.records import Point, Provenance, Scores, Step, Visit
from explorer.reports import Search, answers
from explorer.spec import catalog, options
from explorer.spec.identity import ENGINE_VERSION
from explorer.spec.recipes import sample_sizes
from explorer.spec.settings import Comparison, Origin
from explorer.store import library, tensors
from explorer.tasks import finish
from explorer.wording import ends

Data = tuple[ArrayLike, ArrayLike] | Dataset[Any]
_SETTINGS = [name for name in options.NAMES if name not in (*Origin.model_fields, "forget_class", "proxy", "scores")]


@dataclass(frozen=True)
class Result:
    table: pd.DataFrame  # the paper's table, as text
    runs: pd.DataFrame  # a row for each order and seed
    points: pd.DataFrame  # a row for each evaluation
    steps: pd.DataFrame  # a row for each step
    scores: pd.DataFrame  # a row for each forget sample
    figures: dict[str, go.Figure]
    models: dict[tuple[str, int], nn.Module]  # the unlearned copies, on the CPU, by order and seed


def _laid_out(batch: Tensor) -> Tensor:
    """The caller's layout, but for MPS: see `devices.layout`."""
    return batch.contiguous() if batch.is_mps else batch


def _samples(data: Data, name: str, dtype: torch.dtype) -> Samples:
    if isinstance(data, Dataset):
        batches = list(DataLoader(data, 512, generator=torch.Generator()))
        data = torch.cat([batch[0] for batch in batches]), torch.cat([batch[1] for batch in batches])
    x, y = (torch.as_tensor(part).detach() for part in data)
    if y.ndim != 1 or len(x) != len(y) or y.is_floating_point() or not len(y) or y.min() < 0:
        raise UserError(f"'{name}' needs inputs and as many labels, which are whole numbers from 0.")
    x = x.to(dtype) if x.is_floating_point() else x
    return Samples(x, y.long().cpu().numpy(), np.arange(len(y)), _laid_out)


def _problem(
    model: nn.Module, train: Data, test: Data, names: Sequence[str] | None, settings: Comparison, place: torch.device
) -> Problem:
    base = models.place(copy.deepcopy(model), place)
    base.zero_grad()
    if not layers.trainable(base):
        raise UserError("None of the model's parameters requires a gradient, so there is nothing to ascend.")
    dtype = layers.trainable(base)[0].dtype
    splits = [_samples(data, name, dtype) for name, data in (("train", train), ("test", test))]
    with torch.no_grad():
        count = base(splits[0][:2].on(place).tensors()[0]).shape[1]
    classes = list(map(str, range(count) if names is None else names))
    if len(classes) != count or max(split.labels.max() for split in splits) >= count:
        raise UserError(f"The model has {count} outputs, which does not fit the labels or class names.")
    forget_set = settings.forget_set
    if any(np.mean(rows) in (0, 1) for rows in (forget_set.train(splits[0].labels), forget_set.test(splits[1].labels))):
        raise UserError(f"Both splits need samples of class {forget_set.label} and of another class.")
    provenance = Provenance(
        data_source="your own data",
        fingerprint=tensors.digest({"x": splits[0].inputs, "y": torch.from_numpy(splits[0].targets)}),
        subset=None,
        weights_source="your own model",
        base=tensors.digest(base.state_dict()),
        backend="local",
        device=devices.describe(place),
        engine=ENGINE_VERSION,
        versions=devices.VERSIONS,
    )
    return Problem(
        base,
        splits[0],
        splits[1],
        classes,
        settings.forget_set,
        settings.precision,
        sample_sizes("own"),
        provenance,
    )


@torch.enable_grad()
def compare(
    model: nn.Module,
    train: Data,
    test: Data,
    *,
    forget_class: int,
    proxy: str | Scorer = "mc-dropout",
    class_names: Sequence[str] | None = None,
    device: str = "auto",
    **settings: Any,
) -> Result:
    """Run ordered ascent on copies of `model`, which is left untouched.

    `train` and `test` are (inputs, labels) or a Dataset of such pairs, ready for the model. `proxy` is a built-in one
    or a function (model, inputs, labels) → one score for each sample. `settings` are the ascent options of the
    `run` command, with underscores.
    """
    if stray := [name for name in settings if name not in _SETTINGS]:
        raise unknown("setting", some(stray), _SETTINGS)
    if isinstance(proxy, str) and proxy not in catalog.PROXIES:
        raise unknown("proxy", proxy, catalog.PROXIES)
    given = {"lr": 1e-5, "batch_size": 32, "epochs": 1, "eval_points": 16} | options.cleaned(settings)
    given |= {
        "dataset": "own",
        "forget_class": forget_class,
        "proxy": proxy if isinstance(proxy, str) else catalog.OWN_SCORES,
    }
    try:
        wanted = Comparison.model_validate(given)
    except ValidationError as error:
        raise options.explained(error) from None
    place = devices.resolve(device)
    with devices.exact(place):
        return _compare(_problem(model, train, test, class_names, wanted, place), wanted, proxy)


def _compare(problem: Problem, wanted: Comparison, proxy: str | Scorer) -> Result:
    options.check_steps(wanted, len(problem.forget))
    problem.footprint.check(wanted, len(problem.forget))
    problem.scorer = None if isinstance(proxy, str) else proxy
    values = finish(proxies.score(problem, wanted))
    searches: dict[str, Search] = {}
    for each in wanted.searches():
        finish(search.find(problem, each, values, searches))
    found = answers(wanted, searches)
    scores = Scores(id="", proxy=str(wanted.proxy), samples=problem.forget.ids.tolist(), values=values.tolist())

    events: list[object] = []
    for event in engine.compare(problem, [answer.spec for answer in found], values):
        events.append(event)
        if isinstance(event, engine.Finished):
            event.model.cpu().eval()
    by_id = {event.run.id: event for event in events if isinstance(event, engine.Finished)}
    finished = [by_id[answer.spec.id] for answer in found]
    runs = [by_id[spec.id].run.model_copy(update={"match": match}) for spec, match in found]
    points, steps = (
        pd.DataFrame([e for e in events if isinstance(e, kind)], columns=kind._fields) for kind in (Point, Step)
    )
    figures = comparison.figures(runs, points, steps)
    if wanted.match_forget is not None:
        figures["equal"] = equal_charts.curves(equal.curves(runs), wanted.match_forget)
    remembered = problem.footprint.updates_statistics(wanted)
    figures["scores"] = histograms.by_ordering(
        series.group(runs), scores, [e for e in events if isinstance(e, Visit)], remembered
    )
    table = library.frame(runs).drop(columns=["model", "recipe", "dataset", "revision", "weights", "scores"])
    labels = table[["id", "order", "seed"]].rename(columns={"id": "run"})
    return Result(
        table=ends.table(runs),
        runs=table,
        points=labels.merge(points.drop(columns="sketch")),
        steps=labels.merge(steps),
        scores=pd.DataFrame({"sample": scores.samples, "score": scores.values}),
        figures={name: go.Figure(style.titled(figure)) for name, figure in figures.items()},
        models={(each.run.spec.order, each.run.spec.seed): each.model for each in finished},
    )
