"""What `compare` returns, and what can be done with it afterwards."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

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
from explorer.pieces.registry import NOTEBOOK
from explorer.records.runs import Run
from explorer.records.tables import for_export, runs_table
from explorer.records.trajectories import ByClass, Point, Snapshot, Step, TrackedSamples, Visit
from explorer.spec.origin import Origin
from explorer.spec.per_example import NO_RECIPE, model_count
from explorer.wording import latex, results_table

# Settings that say where a model and its data come from mean nothing here.
_HIDDEN_COLUMNS = [*(name for name in Origin.model_fields if name != "base_seed"), "scores"]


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
    samples: pd.DataFrame | None = None  # a row for each run and forget sample: what became of it
    _results: InMemoryResults | None = field(default=None, repr=False, compare=False)

    def _repr_html_(self) -> str:
        """A notebook shows the table."""
        return self.table.to_html(index=False)

    def _source(self) -> InMemoryResults:
        if self._results is None:
            raise UserError("This result was not made by this version's compare. Run it again.")
        return self._results

    @property
    def verdict(self) -> pd.DataFrame:
        """A row for each order but Random: its `difference` from Random, and whether that is `significant`.

        It is in retain accuracy with `match_forget`, and else in forget accuracy. `low` and `high` bound it at 95%,
        by the spread of single shuffles, which takes three seeds or more.
        """
        return verdict.table(self._source().runs())

    @entry_point
    def audit(
        self,
        retrained: nn.Module | None = None,
        *,
        per_example: bool = False,
        models: int | None = None,
        train_model: TrainModel | None = None,
    ) -> pd.DataFrame:
        """Return a row for each finished run: its `conclusion`, and the keys of `audit --json` joined by dots.

        `retrained` is your model trained without the forget set. Without it, only the tests that need no such
        reference are made. `train_model(inputs, labels, seed)` returns a new model, trained as yours was. It can take
        the place of `retrained`, and `per_example` needs it: that trains `models` of each kind, 8 by default.
        """
        results = self._source()
        if results.setup is None:
            raise UserError("A result that was pickled has no data to audit on. Run compare again.")
        finished = [run for run in results.runs() if run.final]
        count = model_count(results.settings.dataset, models) if per_example or models is not None else 0
        if count and train_model is None:
            raise UserError(NO_RECIPE)
        results.audit(finished, retrained, train_model, count)
        return pd.DataFrame(
            {"run": run.id, "order": _order_name(run), "seed": run.spec.seed}
            | auditing.as_row(run, results.audits[run.id])
            for run in finished
        )

    def save(self, title: str) -> list[str]:
        """Put the runs in the app, as an experiment on the Sweeps page. Returns their ids there."""
        return saving.save(self._source(), str(title))

    def export(self, folder: str | PathLike[str]) -> None:
        """Write each figure as a PDF file of a column's width, and the table as `table.tex`."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, chart in _charts(self._source()).items():
            Path(folder, f"{name}.pdf").write_bytes(printing.pdf(chart))
        notes = results_table.provenance_notes(self._source().runs())
        Path(folder, "table.tex").write_text(latex.table(self.table, results_table.TITLE, notes), "utf-8")


def _order_name(run: Run) -> str:
    return run.spec.order.removeprefix(NOTEBOOK)


def _table(results: InMemoryResults, kind: type[Point | Step | ByClass]) -> pd.DataFrame:
    return pd.DataFrame(results.records(kind), columns=kind._fields)


def _charts(results: InMemoryResults) -> dict[str, Chart]:
    runs, scores = results.runs(), results.proxy_scores
    charts = comparison.figures(runs, _table(results, Point), _table(results, Step))
    if runs[0].target is not None:
        charts["equal"] = matched_charts.curves(matched_forgetting.curves(runs), runs[0].target)
    if computed := [(run.spec.order, found) for run in runs if (found := results.found_order(run))]:
        charts["range"] = band(order_range(runs, computed, runs[0].target or 0))
    statistics_moved = runs[0].spec.batchnorm == "update" and any(run.weights_only for run in runs)
    charts["scores"] = histograms.by_ordering(series.group(runs), scores, results.records(Visit), statistics_moved)
    return charts


def make_result(results: InMemoryResults) -> Result:
    runs, scores = results.runs(), results.proxy_scores
    table = for_export(runs_table(runs)).drop(columns=_HIDDEN_COLUMNS)
    table["order"] = table["order"].str.removeprefix(NOTEBOOK)
    labels = table[["id", "order", "seed"]].rename(columns={"id": "run"})
    by_class = labels.merge(_table(results, ByClass))
    tracked = {each.run: each for each in results.records(TrackedSamples)}
    histories = sample_history.assemble(runs, tracked, results.records(Snapshot), results.records(Visit))
    samples = [history.table(scores).assign(order=_order_name(history.run)) for history in histories]
    return Result(
        table=results_table.table(runs),
        runs=table,
        points=labels.merge(_table(results, Point)).drop(columns="sketch"),
        steps=labels.merge(_table(results, Step)),
        scores=pd.DataFrame({"sample": scores.samples, "score": scores.values}),
        figures={name: go.Figure(screen.titled_figure(chart)) for name, chart in _charts(results).items()},
        models={(_order_name(run), run.spec.seed): results.models[run.id].module for run in runs},
        by_class=by_class if len(by_class) else None,
        samples=pd.concat(samples, ignore_index=True),
        _results=results,
    )
