"""What `compare` returns, and what can be done with it afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from torch import nn

from explorer.analysis import matched_forgetting, sample_history, series
from explorer.analysis.order_range import order_range
from explorer.api import auditing, saving, verdict
from explorer.api.entry_points import entry_point
from explorer.api.memory import InMemoryResults, TrainModel
from explorer.charts import comparison, histograms, printing, screen
from explorer.charts import matched_forgetting as matched_charts
from explorer.charts.order_range import band
from explorer.charts.record import Chart
from explorer.errors import UserError
from explorer.records.runs import Run
from explorer.records.tables import for_export, points_for_export, runs_table
from explorer.records.trajectories import ByClass, Point, Snapshot, Step, TrackedSamples, Visit
from explorer.spec import catalog
from explorer.spec.origin import Origin
from explorer.spec.per_example import NO_RECIPE, ONLY_CLASSIFIERS, model_count
from explorer.wording import latex, results_table

# Settings that say where a model and its data come from mean nothing here.
_HIDDEN_COLUMNS = [*(name for name in Origin.model_fields if name not in ("base_seed", "lora")), "scores"]


@dataclass(frozen=True)
class Result:
    table: pd.DataFrame  # the paper's table, as text
    runs: pd.DataFrame  # a row for each order and seed
    points: pd.DataFrame  # a row for each evaluation
    steps: pd.DataFrame  # a row for each step
    scores: pd.DataFrame  # a row for each forget sample
    figures: dict[str, go.Figure]
    # The unlearned copies, on the CPU, by order and seed. With several original models, the key ends in its place.
    models: dict[tuple[str | int, ...], nn.Module]
    by_class: pd.DataFrame | None = None  # where several classes are forgotten: a row for each at each evaluation
    samples: pd.DataFrame | None = None  # a row for each run and forget sample: what became of it
    _by_original: Sequence[InMemoryResults] = field(default=(), repr=False, compare=False)

    def _repr_html_(self) -> str:
        """A notebook shows the table."""
        return self.table.to_html(index=False)

    def _sources(self) -> Sequence[InMemoryResults]:
        if not self._by_original:
            raise UserError("This result was not made by this version's compare. Run it again.")
        return self._by_original

    @property
    def verdict(self) -> pd.DataFrame:
        """A row for each order but Random: its `difference` from Random, and whether that is `significant`.

        It is in retain accuracy with `match_forget`, and else in forget accuracy. `low` and `high` bound it at 95%,
        by the spread of single shuffles, which takes three seeds or more.
        """
        return verdict.table(_runs(self._sources()))

    @entry_point
    def audit(
        self,
        retrained: nn.Module | Sequence[nn.Module] | None = None,
        *,
        per_example: bool = False,
        models: int | None = None,
        train_model: TrainModel | None = None,
        metric: object = None,
    ) -> pd.DataFrame:
        """Return a row for each finished run: its `conclusion`, and the keys of `audit --json` joined by dots.

        `retrained` is your model trained without the forget set. Without it, only the tests that need no such
        reference are made. `train_model(inputs, labels, seed)` returns a new model, trained as yours was. It can take
        the place of `retrained`, and `per_example` needs it: that trains `models` of each kind, 8 by default.
        Several original models take a list of retrained ones. `metric` takes the place of the one given to `compare`.
        """
        every = self._sources()
        if every[0].setup is None:
            raise UserError("A result that was pickled has no data to audit on. Run compare again.")
        given = list(retrained) if isinstance(retrained, Sequence) else [retrained]
        references = given * len(every) if retrained is None else given
        if len(references) != len(every):
            raise UserError(f"Give a retrained model for each of the {len(every)} original models, in a list.")
        count = model_count(every[0].settings.dataset, models) if per_example or models is not None else 0
        if (count or train_model) and not every[0].settings.task.has_classes:
            raise UserError(ONLY_CLASSIFIERS)
        if count and train_model is None:
            raise UserError(NO_RECIPE)
        rows = []
        for results, reference in zip(every, references, strict=True):
            finished = [run for run in results.runs() if run.final]
            results.audit(finished, reference, train_model, count, metric)
            rows += [_labels(run, every) | auditing.as_row(run, results.audits[run.id]) for run in finished]
        return pd.DataFrame(rows)

    def save(self, title: str) -> list[str]:
        """Put the runs in the app, as an experiment on the Sweeps page. Returns their ids there."""
        return saving.save(self._sources(), str(title))

    def export(self, folder: str | PathLike[str]) -> None:
        """Write each figure as a PDF file of a column's width, and the table as `table.tex`."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, chart in _charts(self._sources()).items():
            Path(folder, f"{name}.pdf").write_bytes(printing.pdf(chart))
        notes = results_table.provenance_notes(runs := _runs(self._sources()))
        Path(folder, "table.tex").write_text(latex.table(self.table, results_table.title(runs), notes), "utf-8")


def _runs(every: Sequence[InMemoryResults]) -> list[Run]:
    return [run for results in every for run in results.runs()]


def _labels(run: Run, every: Sequence[InMemoryResults]) -> dict[str, Any]:
    """Return the columns that tell whose a row is. `base_seed` is the place of its model among several."""
    labels = {"run": run.id, "order": catalog.order_name(run.spec.order), "seed": run.spec.seed}
    return labels | ({"base_seed": run.spec.base_seed} if len(every) > 1 else {})


def _table(every: Sequence[InMemoryResults], kind: type[Point | Step | ByClass]) -> pd.DataFrame:
    return pd.DataFrame([record for results in every for record in results.records(kind)], columns=kind._fields)


def _charts(every: Sequence[InMemoryResults]) -> dict[str, Chart]:
    """Those of scores and of computed orders are of the first original model."""
    runs, first = _runs(every), every[0]
    charts = comparison.figures(runs, _table(every, Point), _table(every, Step))
    if runs[0].target is not None:
        charts["equal"] = matched_charts.curves(matched_forgetting.curves(runs), runs[0].target)
    if computed := [(run.spec.order, found_order) for run in first.runs() if (found_order := first.found_order(run))]:
        charts["range"] = band(order_range(first.runs(), computed, runs[0].target or 0))
    statistics_moved = runs[0].spec.batchnorm == "update" and any(run.weights_only for run in runs)
    visited = series.group(first.runs()), first.proxy_scores, first.records(Visit)
    return charts | {
        "scores": histograms.by_ordering(*visited, statistics_moved),
        "visits": histograms.by_step(*visited),
    }


def make_result(every: Sequence[InMemoryResults]) -> Result:
    runs, samples, scores = _runs(every), [], []
    models: dict[tuple[str | int, ...], nn.Module] = {}
    for results in every:
        own, tracked = results.proxy_scores, {tracked.run: tracked for tracked in results.records(TrackedSamples)}
        histories = sample_history.assemble(results.runs(), tracked, results.records(Snapshot), results.records(Visit))
        samples += [history.table(own).assign(**_labels(history.run, every)) for history in histories]
        which = {"base_seed": results.settings.base_seed} if len(every) > 1 else {}
        scores.append(pd.DataFrame({"sample": own.samples, "score": own.values} | which))
        for run in results.runs():
            _, *key = _labels(run, every).values()
            models[tuple(key)] = results.models[run.id].as_it_was_given()
    table, labels = for_export(runs_table(runs)), pd.DataFrame(_labels(run, every) for run in runs)
    by_class = labels.merge(_table(every, ByClass))
    return Result(
        table=results_table.table(runs),
        runs=table.drop(columns=_HIDDEN_COLUMNS).assign(order=labels["order"]),
        points=points_for_export(labels.merge(_table(every, Point)), runs[0].spec.task),
        steps=labels.merge(_table(every, Step)),
        scores=pd.concat(scores, ignore_index=True),
        figures={name: go.Figure(screen.titled_figure(chart)) for name, chart in _charts(every).items()},
        models=models,
        by_class=by_class if len(by_class) else None,
        samples=pd.concat(samples, ignore_index=True),
        _by_original=every,
    )
