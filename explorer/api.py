"""Comparing orderings on your own model and data, in this process. Nothing is stored."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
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
from explorer.data import datasets, listfile
from explorer.engine import devices, layers, models, proxies, search
from explorer.engine import runs as engine
from explorer.engine.inputs import Samples
from explorer.engine.problem import Problem, Scorer
from explorer.errors import UserError, some, unknown
from explorer.records import ByClass, Point, Provenance, Scores, Step, Visit
from explorer.reports import Search, answers
from explorer.spec import catalog, forgetting, options
from explorer.spec.forget import ForgetSet
from explorer.spec.identity import ENGINE_VERSION, digest
from explorer.spec.recipes import Recipe, sample_sizes
from explorer.spec.settings import Comparison, Origin
from explorer.store import library, tensors
from explorer.tasks import finish
from explorer.wording import ends

Data = tuple[ArrayLike, ArrayLike] | Dataset[Any]
Forget = str | ArrayLike
_ELSEWHERE = (*Origin.model_fields, "forget_class", "forget", "proxy", "scores")
_SETTINGS = [name for name in options.NAMES if name not in _ELSEWHERE]


@dataclass(frozen=True)
class Result:
    table: pd.DataFrame  # the paper's table, as text
    runs: pd.DataFrame  # a row for each order and seed
    points: pd.DataFrame  # a row for each evaluation
    steps: pd.DataFrame  # a row for each step
    scores: pd.DataFrame  # a row for each forget sample
    figures: dict[str, go.Figure]
    models: dict[tuple[str, int], nn.Module]  # the unlearned copies, on the CPU, by order and seed
    by_class: pd.DataFrame | None = None  # where several classes are forgotten: a row for each at each evaluation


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


def _forget_set(wanted: Forget | None, settings: Comparison, classes: list[str], splits: list[Samples]) -> ForgetSet:
    train, test = (np.bincount(split.labels, minlength=len(classes)).tolist() for split in splits)
    if wanted is None:
        label = settings.forget_class
        if label >= len(classes) or any(counts[label] in (0, sum(counts)) for counts in (train, test)):
            raise UserError(f"Both splits need samples of class {label} and of another class.")
        return settings.forget_set
    info = datasets.Info(name="own", revision="own", source="", classes=classes, train_counts=train, test_counts=test)
    everything, usable = Recipe(0, 0, 0), range(len(splits[0]))
    if isinstance(wanted, str) and forgetting.names_a_file(info, wanted):
        rows = listfile.parse(options.read_file(Path(), wanted.strip()[1:], listfile.MAX_MB), usable)
    elif isinstance(wanted, str) or np.ndim(wanted) == 0:
        return forgetting.read(info, everything, wanted if isinstance(wanted, str) else np.asarray(wanted).item())
    elif (given := np.asarray(wanted)).ndim == 1 and (given.dtype.kind in "iu" or not len(given)):
        rows = listfile.checked(given.tolist(), usable)
    else:
        raise UserError("A list for 'forget' holds rows of the training split, as whole numbers.")
    return forgetting.checked(info, everything, ForgetSet(listed=digest(rows), rows=tuple(rows)))


def _problem(
    model: nn.Module,
    train: Data,
    test: Data,
    names: Sequence[str] | None,
    forget: Forget | None,
    settings: Comparison,
    place: torch.device,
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
        _forget_set(forget, settings, classes, splits),
        settings.precision,
        sample_sizes("own"),
        provenance,
        rehearsed=settings.alpha > 0,
    )


@torch.enable_grad()
def compare(
    model: nn.Module,
    train: Data,
    test: Data,
    *,
    forget_class: int | None = None,
    forget: Forget | None = None,
    proxy: str | Scorer = "mc-dropout",
    class_names: Sequence[str] | None = None,
    device: str = "auto",
    **settings: Any,
) -> Result:
    """Run ordered ascent on copies of `model`, which is left untouched.

    `train` and `test` are (inputs, labels) or a Dataset of such pairs, ready for the model. `proxy` is a built-in one
    or a function (model, inputs, labels) → one score for each sample. `forget` takes the place of `forget_class`: text
    as for the `run` command, or rows of `train`. `settings` are that command's ascent options, with underscores.
    """
    if (forget is None) == (forget_class is None):
        raise UserError("Give either forget_class or forget.")
    if stray := [name for name in settings if name not in _SETTINGS]:
        raise unknown("setting", some(stray), _SETTINGS)
    if isinstance(proxy, str) and proxy not in catalog.PROXIES:
        raise unknown("proxy", proxy, catalog.PROXIES)
    given = options.cleaned(settings)
    # No one rate suits the other methods, so theirs is searched for.
    searched = given.get("method", catalog.ASCENT) != catalog.ASCENT and given.get("retain_weight") != 0
    searched &= not given.keys() & {"lr", "match_forget"}
    given = {"lr": 1e-5, "batch_size": 32, "epochs": 1, "eval_points": 16, "auto_lr": searched} | given
    given |= {
        "dataset": "own",
        "forget_class": 0 if forget_class is None else forget_class,
        "proxy": proxy if isinstance(proxy, str) else catalog.OWN_SCORES,
    }
    if method := catalog.METHODS.get(str(given.get("method"))):
        given.setdefault("ascent_dropout", method.dropout)
    try:
        wanted = Comparison.model_validate(given)
    except ValidationError as error:
        raise options.explained(error) from None
    place = devices.resolve(device)
    with devices.exact(place):
        problem = _problem(model, train, test, class_names, forget, wanted, place)
        return _compare(problem, wanted.but(**problem.forget_set.fields()), proxy)


def _compare(problem: Problem, wanted: Comparison, proxy: str | Scorer) -> Result:
    options.check_steps(wanted, problem.request_sizes)
    problem.footprint.check(wanted, problem.request_sizes)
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
    points, steps, by_class = (
        pd.DataFrame([e for e in events if isinstance(e, kind)], columns=kind._fields)
        for kind in (Point, Step, ByClass)
    )
    figures = comparison.figures(runs, points, steps)
    if wanted.match_forget is not None:
        figures["equal"] = equal_charts.curves(equal.curves(runs), wanted.match_forget)
    remembered = problem.footprint.updates_statistics(wanted)
    figures["scores"] = histograms.by_ordering(
        series.group(runs), scores, [e for e in events if isinstance(e, Visit)], remembered
    )
    table = library.outward(library.frame(runs)).drop(
        columns=["model", "recipe", "dataset", "revision", "weights", "scores"]
    )
    labels = table[["id", "order", "seed"]].rename(columns={"id": "run"})
    return Result(
        table=ends.table(runs),
        runs=table,
        points=labels.merge(points.drop(columns="sketch")),
        steps=labels.merge(steps),
        scores=pd.DataFrame({"sample": scores.samples, "score": scores.values}),
        figures={name: go.Figure(style.titled(figure)) for name, figure in figures.items()},
        models={(each.run.spec.order, each.run.spec.seed): each.model for each in finished},
        by_class=labels.merge(by_class) if len(by_class) else None,
    )
