"""Chart records, as they are drawn on screen and in print."""

from itertools import pairwise

import matplotlib
import numpy as np
import plotly.graph_objects as go
import pytest
from support import compare

from explorer.analysis import batchnorm_ablation, experiments, matched_forgetting, method_table, scores, series
from explorer.charts import comparison, histograms, outcomes, printing, screen, sweeps
from explorer.charts import matched_forgetting as matched_charts
from explorer.charts.method_table import average_gaps
from explorer.records.keyed import Scores
from explorer.records.tables import runs_table
from explorer.records.trajectories import Point, Step, Visit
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
    scored, table = library.scores(runs[1].spec, runs[1].provenance.base), runs_table(runs)
    along = experiments.summarize_by(table, "lr")
    figures = [
        *comparison.figures(runs, library.table(Point, ids), library.table(Step, ids), "epoch", singles=True).values(),
        *(histograms.by_ordering(groups, scored, library.rows(Visit, ids), remembered) for remembered in (True, False)),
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
    for figure in figures:
        assert_printed_as_on_screen(figure)


def assert_printed_as_on_screen(figure):
    """Every line, bar and cell that plotly is given is among those that matplotlib draws, with its very values."""
    axes = printing.draw(figure).axes[0]
    printed = [np.asarray(line.get_ydata(), float) for line in axes.lines]
    printed += [np.array([bar.get_height() for bar in bars]) for bars in axes.containers if hasattr(bars, "patches")]
    printed += [np.array([bar.get_width() for bar in bars]) for bars in axes.containers if hasattr(bars, "patches")]
    printed += [each.get_offsets()[:, 1] for each in axes.collections]
    printed += [each.get_array() for each in (*axes.images, *axes.collections) if each.get_array() is not None]
    values = np.concatenate([np.ma.filled(each, np.nan).ravel() for each in printed])
    shown = [
        trace for trace in screen.figure(figure)["data"] if not trace.get("fill") and trace.get("hoverinfo") != "skip"
    ]
    assert shown, figure.title
    for trace in shown:
        own = np.array(trace.get("z", trace["x"] if trace.get("orientation") == "h" else trace["y"]), float).ravel()
        assert all(np.isclose(values, value, 1e-3, 1e-2).any() for value in own[np.isfinite(own)]), figure.title


def test_the_names_of_a_printed_ranking_do_not_overprint():
    entries = method_table.entries_of_table(library, library.experiment_table("cifar10-table"))
    chart = average_gaps(method_table.tables(entries)[0])
    with matplotlib.rc_context({"font.size": 8}):
        (page := printing.draw(chart)).draw_without_rendering()
        boxes = [label.get_window_extent() for label in page.axes[0].get_yticklabels()]
    assert len(boxes) == 11 and not any(one.overlaps(other) for one, other in pairwise(boxes))
