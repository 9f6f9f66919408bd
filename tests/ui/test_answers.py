"""A claim, its chart and its wall say the same."""

import base64
import json
import re

import numpy as np
import pytest

from explorer.analysis import series, tour
from explorer.answers import outcome
from explorer.charts.record import Line
from explorer.spec import options
from explorer.spec.examples import EXAMPLE
from explorer.store import library
from explorer.ui import live
from explorer.web import payloads


def pictured(**wanted):
    table = library.experiment_table("digits-pictures").query("match_forget.isna()")
    return library.runs(table.query(" and ".join(f"{name} == {value!r}" for name, value in wanted.items())).id.tolist())


@pytest.mark.parametrize("settings", [{"lr": 1e-4}, {"lr": 0}, {"method": "neggrad+"}])
def test_the_claim_the_chart_and_the_wall_end_in_the_same_place(settings):
    runs = pictured(**settings)
    answer, walls = outcome.what_happened(runs), json.loads(payloads.walls(outcome.walls(runs)).states)["runs"]
    lines = {mark.name: mark for mark in answer.picture[0].marks if isinstance(mark, Line) and mark.in_legend}
    (lowest, least), (highest, most) = re.findall(r"(?:^|and )(.+?) leaves (\d+)%", answer.claim)
    ends = {name: line.y[-1] for name, line in lines.items()}
    assert (int(least), int(most)) == (round(min(ends.values())), round(max(ends.values())))
    assert (ends[lowest], ends[highest]) == (min(ends.values()), max(ends.values()))
    for wall in walls:
        (run,) = library.runs([wall["id"]])
        called = np.frombuffer(base64.b64decode(wall["predicted"]), "<u2").reshape(len(wall["steps"]), -1)
        assert wall["steps"] == lines[wall["label"]].x and ends[wall["label"]] == pytest.approx(run.final.forget_acc)
        assert 100 * np.mean(called[-1] == 3) == pytest.approx(run.final.forget_train_acc)


def test_a_collapse_is_marked_on_the_wall_and_never_counts_as_forgetting():
    runs = pictured(method="ascent", batchnorm="frozen")
    walls = {wall["label"]: wall for wall in json.loads(payloads.walls(outcome.walls(runs)).states)["runs"]}
    assert [walls[label]["collapsedTo"][-1] for label in ("Random", "Low → High", "High → Low")] == [None, None, 11]
    assert walls["High → Low"]["collapsedTo"][0] is None
    assert outcome.what_happened(runs).claim == (
        "Random leaves 44% forget accuracy, and Low → High leaves 71%. High → Low collapsed."
    )


def test_every_order_survives_the_opening_example():
    runs = live.examples(options.resolve(EXAMPLE))
    assert {run.id for run in runs} == {run.id for run in tour.pictured()}
    assert len(runs) == 3 and all(run.final.retain_test_acc > 95 for run in runs)


def test_runs_are_named_by_what_differs_between_them():
    runs = library.runs_from_table(library.experiment_table("digits-per-example").query("`order` == 'random'"))
    assert [each.label for each in series.group(runs)] == ["Ascent", "NegGrad+", "SalUn", "Fine-tune", "SCRUB"]
