"""What `compare` returns, and what can be done with it afterwards."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import plotly.graph_objects as go
import torch
from torch import nn

from explorer.analysis import matched_forgetting, sample_history, series
from explorer.charts import comparison, histograms, printing, style
from explorer.charts import matched_forgetting as matched_charts
from explorer.console import run_with_progress_bar
from explorer.engine import audit, guests, precision
from explorer.engine.finetune import fine_tune
from explorer.engine.problem import Problem
from explorer.errors import UserError
from explorer.records import ByClass, Point, Run, Scores, Snapshot, Step, TrackedSamples, Visit, scores_id
from explorer.reports import Audit
from explorer.spec import catalog
from explorer.spec.identity import digest
from explorer.spec.orders import NOTEBOOK
from explorer.spec.recipes import Recipe
from explorer.store import bundles, library, tensors
from explorer.tasks import Task, progress_span
from explorer.wording import audits, latex, results_table

T = TypeVar("T")
RETRAINING = Recipe(size=0, epochs=12, lr=3e-3, flips=False)


@dataclass
class ComparisonRecords:
    """All that a comparison made. The problem holds the caller's data and functions, so it is not pickled."""

    runs: list[Run]
    events: list[object]
    scores: Scores
    problem: Problem | None
    saved_as: dict[str, Any]  # settings that tell this model and data from all others
    audits: dict[str, Audit] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"problem": None}

    def records(self, kind: type[T], run: str | None = None) -> list[T]:
        return [each for each in self.events if isinstance(each, kind) and run in (None, getattr(each, "run", None))]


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
    samples: pd.DataFrame | None = None  # a row for each run and forget sample: its fate
    _records: ComparisonRecords | None = field(default=None, repr=False, compare=False)

    def _source(self) -> ComparisonRecords:
        if self._records is None:
            raise UserError("This result was not made by this version's compare. Run it again.")
        return self._records

    @torch.enable_grad()
    def audit(self, retrained: nn.Module | None = None) -> pd.DataFrame:
        """A row for each finished run: its `conclusion`, and the keys of `audit --json` joined by dots.

        `retrained` is your model trained without the forget set. Without it, one is trained from fresh weights by a
        plain recipe, which is not like for like.
        """
        made = self._source()
        if (problem := made.problem) is None:
            raise UserError("A result that was pickled has no data to audit on. Run compare again.")
        done = [(run, self.models[key(run)]) for run in made.runs if run.final]
        with precision.configured(problem.device, problem.precision):
            made.audits = run_with_progress_bar(_audits(problem, done, retrained))
        rows = []
        for run, _ in done:
            found = made.audits[run.id]
            conclusion = " ".join([audits.conclusion(found), *audits.notes(run, found)])
            named = {"run": run.id, "order": key(run)[0], "seed": run.spec.seed, "conclusion": conclusion}
            rows.append(named | found.model_dump(exclude={"retrained_places"}))
        return pd.json_normalize(rows)

    def save(self, title: str) -> list[str]:
        """Put the runs in the app, as an experiment on the Sweeps page. Returns their ids there."""
        made = self._source()
        packed = [_packed(made, run) for run in made.runs]
        sorted_by = series.representative([each.run for each in packed]).spec.replace(proxy=made.scores.proxy)
        scores = made.scores.model_copy(update={"id": scores_id(sorted_by, made.runs[0].provenance.base)})
        return bundles.import_bundle(bundles.Bundle(title=str(title), scores=[scores], runs=packed)).ids

    def export(self, folder: str | PathLike[str]) -> None:
        """Write each figure as a PDF file of a column's width, and the table as `table.tex`."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, figure in _figures(self._source()).items():
            Path(folder, f"{name}.pdf").write_bytes(printing.pdf(figure))
        Path(folder, "table.tex").write_text(
            latex.table(self.table, results_table.TITLE, results_table.provenance_notes(self._source().runs)), "utf-8"
        )


def key(run: Run) -> tuple[str, int]:
    return run.spec.order.removeprefix(NOTEBOOK), run.spec.seed


def _audits(problem: Problem, done: Sequence[tuple[Run, nn.Module]], own: nn.Module | None) -> Task[dict[str, Audit]]:
    def taken_in(model: nn.Module) -> nn.Module:
        batch = problem.train[:2].tensors()[0]
        return guests.welcome(copy.deepcopy(model).to(problem.device), batch, len(problem.classes))

    retrained = copy.deepcopy(problem.model) if own is None else taken_in(own)
    if own is None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            for layer in retrained.cpu().modules():
                getattr(layer, "reset_parameters", getattr(layer, "_reset_parameters", tuple))()
        retrained.to(problem.device).requires_grad_()
        yield from fine_tune(retrained, problem.retained.on(problem.device), RETRAINING, 0, problem.precision)
    references = yield from progress_span(
        audit.references(problem, retrained, RETRAINING), "audit", 0, start := 2 / (2 + len(done))
    )
    found = {}
    for index, (run, model) in enumerate(done):
        span = (start + (1 - start) * place / len(done) for place in (index, index + 1))
        found[run.id] = yield from progress_span(
            audit.of(problem, run, taken_in(model), references, RETRAINING), "audit", *span
        )
        found[run.id].retrained_weights = None if own is None else tensors.digest(own.state_dict())
    return found


def _packed(made: ComparisonRecords, run: Run) -> bundles.BundledRun:
    """Under an id that covers the model, the data and what the caller's functions did."""
    changes = dict(made.saved_as)
    if run.spec.proxy == catalog.OWN_SCORES:
        changes["scores"] = digest(made.scores.values)
    if run.spec.order.startswith(NOTEBOOK):
        own = [
            visit[1:]
            for each in made.runs
            if each.spec.order == run.spec.order
            for visit in made.records(Visit, each.id)
        ]
        changes["order"] = f"{run.spec.order}-{digest(own)[:4]}"
    if run.spec.method.startswith(NOTEBOOK):
        changes["method"] = f"{run.spec.method}-{digest([step[1:] for step in made.records(Step)])[:4]}"
    spec = run.spec.replace(**changes)
    kinds = {"steps": Step, "points": Point, "by_class": ByClass, "visits": Visit, "frames": Snapshot}
    records: dict[str, Any] = {name: made.records(kind, run.id) for name, kind in kinds.items()}
    ended = run.model_copy(update={"spec": spec})
    return bundles.BundledRun(
        run=ended, **records, cast=made.records(TrackedSamples, run.id)[-1], audit=made.audits.get(run.id)
    ).named(spec.id)


def _figures(made: ComparisonRecords) -> dict[str, style.Figure]:
    points, steps = (pd.DataFrame(made.records(kind), columns=kind._fields) for kind in (Point, Step))
    figures, first = comparison.figures(made.runs, points, steps), made.runs[0]
    if first.target is not None:
        figures["equal"] = matched_charts.curves(matched_forgetting.curves(made.runs), first.target)
    remembered = first.spec.batchnorm == "update" and any(run.weights_only for run in made.runs)
    return figures | {
        "scores": histograms.by_ordering(series.group(made.runs), made.scores, made.records(Visit), remembered)
    }


def result(made: ComparisonRecords, unlearned: dict[tuple[str, int], nn.Module]) -> Result:
    hidden = ["model", "recipe", "dataset", "revision", "weights", "scores", "input_size", "mean", "std"]
    table = library.for_export(library.runs_table(made.runs)).drop(columns=hidden)
    table["order"] = table["order"].str.removeprefix(NOTEBOOK)
    labels = table[["id", "order", "seed"]].rename(columns={"id": "run"})
    points, steps, by_class = (
        labels.merge(pd.DataFrame(made.records(kind), columns=kind._fields)) for kind in (Point, Step, ByClass)
    )
    casts = {cast.run: cast for cast in made.records(TrackedSamples)}
    each = sample_history.assemble(made.runs, casts, made.records(Snapshot), made.records(Visit))
    return Result(
        table=results_table.table(made.runs),
        runs=table,
        points=points.drop(columns="sketch"),
        steps=steps,
        scores=pd.DataFrame({"sample": made.scores.samples, "score": made.scores.values}),
        figures={name: go.Figure(style.titled(figure)) for name, figure in _figures(made).items()},
        models=unlearned,
        by_class=by_class if len(by_class) else None,
        samples=pd.concat([own.table(made.scores).assign(order=key(own.run)[0]) for own in each], ignore_index=True),
        _records=made,
    )
