"""Comparing orderings on your own model and data, in this process."""

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import ValidationError
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from explorer.api import plugins
from explorer.api.result import ComparisonRecords, Result, key, result
from explorer.console import run_with_progress_bar
from explorer.data import datasets, listfile
from explorer.engine import devices, guests, layers, precision, proxies, search
from explorer.engine import runs as engine
from explorer.engine.inputs import Samples
from explorer.engine.problem import Problem, Scorer
from explorer.errors import UserError, first_few, unknown
from explorer.records import Provenance, Scores
from explorer.reports import Search, answers
from explorer.spec import catalog, forget_parser, options
from explorer.spec.forget import ForgetSet
from explorer.spec.identity import ENGINE_VERSION, digest
from explorer.spec.orders import NOTEBOOK
from explorer.spec.recipes import Recipe, sample_sizes
from explorer.spec.settings import Comparison, Origin
from explorer.store import tensors
from explorer.tasks import Progress, Task, in_sequence, progress_span

Data = tuple[ArrayLike, ArrayLike] | Dataset[Any]
Forget = str | ArrayLike
_ELSEWHERE = (*Origin.model_fields, "forget_class", "forget", "proxy", "scores")
_SETTINGS = [name for name in options.NAMES if name not in _ELSEWHERE]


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
    if isinstance(wanted, str) and forget_parser.names_a_file(info, wanted):
        rows = listfile.parse(options.read_file(Path(), wanted.strip()[1:], listfile.MAX_MB), usable)
    elif isinstance(wanted, str) or np.ndim(wanted) == 0:
        return forget_parser.read(info, everything, wanted if isinstance(wanted, str) else np.asarray(wanted).item())
    elif (given := np.asarray(wanted)).ndim == 1 and (given.dtype.kind in "iu" or not len(given)):
        rows = listfile.checked(given.tolist(), usable)
    else:
        raise UserError("A list for 'forget' holds rows of the training split, as whole numbers.")
    return forget_parser.checked(info, everything, ForgetSet(listed=digest(rows), rows=tuple(rows)))


def _problem(
    model: nn.Module,
    train: Data,
    test: Data,
    names: Sequence[str] | None,
    forget: Forget | None,
    settings: Comparison,
    place: torch.device,
) -> Problem:
    base = copy.deepcopy(model).to(place)
    base.zero_grad()
    if not layers.trainable(base):
        raise UserError("None of the model's parameters requires a gradient, so there is nothing to ascend.")
    dtype = layers.trainable(base)[0].dtype
    splits = [_samples(data, name, dtype) for name, data in (("train", train), ("test", test))]
    batch = splits[0][:2].on(place).tensors()[0]
    with torch.no_grad():
        count = guests.welcome(base, batch, None)(batch).shape[1]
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
        arithmetic=precision.arithmetic(place, settings.precision),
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
    Among them, `method` may be a function (logits, labels) → the loss to lower on a forget batch, and an `order` a
    function from the scores to their positions, first visited first. It is given `seed` and `epoch` if it takes them.
    """
    if (forget is None) == (forget_class is None):
        raise UserError("Give either forget_class or forget.")
    if stray := [name for name in settings if name not in _SETTINGS]:
        raise unknown("setting", first_few(stray), _SETTINGS)
    if isinstance(proxy, str) and proxy not in catalog.PROXIES:
        raise unknown("proxy", proxy, catalog.PROXIES)
    order, own_orders = plugins.orders(settings.get("order"))
    own_methods = {plugins.name(loss): plugins.method(loss)} if callable(loss := settings.get("method")) else {}
    own = {"method": next(iter(own_methods)), "retain_weight": settings.get("retain_weight", 0)} if own_methods else {}
    given = options.parse_values(settings | own | {"order": order})
    # No one rate suits the other methods, so theirs is searched for.
    searched = given.get("method", catalog.ASCENT) != catalog.ASCENT and given.get("retain_weight") != 0
    searched |= bool(own_methods)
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
        raise options.to_user_error(error) from None
    if stray := [
        n for n in (wanted.method, *wanted.order) if n.startswith(NOTEBOOK) and n not in own_orders | own_methods
    ]:
        raise UserError(f"Give {stray[0]} as the function itself.")
    place = devices.resolve(device)
    with precision.configured(place, wanted.precision):
        problem = _problem(model, train, test, class_names, forget, wanted, place)
        problem.scorer = None if isinstance(proxy, str) else proxy
        problem.own_orders, problem.own_methods = own_orders, own_methods
        return run_with_progress_bar(_compare(problem, wanted.replace(**problem.forget_set.fields())))


def _compare(problem: Problem, wanted: Comparison) -> Task[Result]:
    options.check_steps(wanted, problem.request_sizes)
    problem.footprint.check(wanted, problem.request_sizes)
    values = yield from progress_span(proxies.score(problem, wanted), "score", 0, 0.4)
    if notice := (yield from progress_span(problem.original(), "score", 0.4, 1)).evaluation.near_chance_notice():
        warnings.warn(notice, stacklevel=1)
    searches: dict[str, Search] = {}
    yield from in_sequence([search.find(problem, each, values, searches) for each in wanted.searches()], "search")
    found = answers(wanted, searches)
    scores = Scores(id="", proxy=str(wanted.proxy), samples=problem.forget.ids.tolist(), values=values.tolist())

    events: list[object] = []
    finished = {}
    for event in engine.compare(problem, [answer.spec for answer in found], values):
        if isinstance(event, engine.Finished):
            finished[event.run.id] = event.run, guests.farewell(event.model.cpu().eval())
        elif isinstance(event, Progress):
            yield event
        else:
            events.append(event)
    runs = [finished[spec.id][0].model_copy(update={"match": match}) for spec, match in found]
    test = tensors.digest({"x": problem.test.inputs, "y": torch.from_numpy(problem.test.targets)})
    saved_as = {
        "dataset": "Your own data",
        "revision": digest(problem.provenance.fingerprint, test, problem.classes),
        "model": plugins.name(type(problem.model)),
        "weights": problem.provenance.base,
    }
    return result(
        ComparisonRecords(runs, events, scores, problem, saved_as), {key(run): finished[run.id][1] for run in runs}
    )
