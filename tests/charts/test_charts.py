"""Chart records, as they are drawn on screen and in print."""

import plotly.graph_objects as go
import pytest
from support import compare

from explorer.analysis import batchnorm_ablation, experiments, matched_forgetting, scores, series
from explorer.charts import comparison, histograms, outcomes, printing, screen, sweeps
from explorer.charts import matched_forgetting as matched_charts
from explorer.records import Scores
from explorer.store import library


@pytest.mark.parametrize(
    ("values", "bars"),
    [
        ([0.3, 0.1 + 0.2, 0.3], [3]),
        ([0, 0], [2]),
        ([1e17, 1e17], [2]),
        ([-1.7e308, 1.7e308, 1.7e308], [1, 2]),
        ([5e-324, 0], [2]),
        ([1.7e9, 1.7e9 + 100], [1, 1]),
    ],
)
def test_any_finite_scores_have_a_histogram(values, bars):
    scored = Scores(id="", proxy="file", samples=list(range(len(values))), values=values)
    (trace,) = screen.figure(histograms.plain(scored))["data"]
    assert [count for count in trace["y"] if count] == bars and len(set(trace["x"])) == scores.BINS


def test_every_figure_is_valid_plotly_and_orders_keep_their_look():
    runs = compare(seeds="0,1") + compare(lr=1e6)
    ids, groups = [run.id for run in runs], series.group(runs[:6])
    scored, table = library.scores(runs[1].spec, runs[1].provenance.base), library.runs_table(runs)
    along = experiments.summarize_by(table, "lr")
    figures = [
        *comparison.figures(runs, library.points(ids), library.steps(ids), "epoch", singles=True).values(),
        *(histograms.by_ordering(groups, scored, library.visits(ids), remembered) for remembered in (True, False)),
        *(draw(groups) for draw in (outcomes.damage, outcomes.destinations)),
        outcomes.ablation(groups, batchnorm_ablation.ablation_table(runs[:6])),
        outcomes.seed_cloud(table),
        matched_charts.curves(matched_forgetting.curves(runs), 50),
        sweeps.lines(along, "lr", "forget"),
        sweeps.accuracies(along, "lr", "retain"),
    ]
    lines = [
        trace for figure in figures for trace in go.Figure(screen.figure(figure)).select_traces({"type": "scatter"})
    ]
    looks = {
        (t.line.color, t.line.dash) for t in lines if (t.name or "").startswith("Low → High") and t.hoverinfo != "skip"
    }
    assert looks == {("#2B8BD0", "dash")}
    assert all(printing.draw(figure).axes[0].has_data() for figure in figures)
