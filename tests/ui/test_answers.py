"""A claim, its chart and its wall say the same."""

import base64
import html
import re
import shlex

import numpy as np
import pytest
from support import command, compare, json_lines

from explorer.analysis import sample_history, series, tour
from explorer.answers import outcome
from explorer.charts.record import Line
from explorer.parsing import options
from explorer.parsing.examples import EXAMPLE
from explorer.store import library
from explorer.ui import live
from explorer.web import document, payloads, reports


def pictured(**wanted):
    table = library.experiment_table("digits-pictures").query("match_forget.isna()")
    return library.runs(table.query(" and ".join(f"{name} == {value!r}" for name, value in wanted.items())).id.tolist())


@pytest.mark.parametrize("settings", [{"lr": 1e-4}, {"lr": 0}, {"method": "neggrad+"}])
def test_the_claim_the_chart_and_the_wall_end_in_the_same_place(settings):
    runs = pictured(**settings)
    answer, walls = (
        outcome.what_happened(library, runs),
        payloads.walls(outcome.walls(library, runs)).states["runs"],
    )
    lines = {mark.name: mark for mark in answer.picture[0].marks if isinstance(mark, Line) and mark.in_legend}
    (lowest, least), (highest, most) = re.findall(r"(?:^|and )(.+?) leaves (\d+)%", answer.claim)
    ends = {name: line.y[-1] for name, line in lines.items()}
    assert (int(least), int(most)) == (round(min(ends.values())), round(max(ends.values())))
    assert (ends[lowest], ends[highest]) == (min(ends.values()), max(ends.values()))
    for wall in walls:
        (run,) = library.runs([wall["id"]])
        called = np.frombuffer(base64.b64decode(wall["predicted"]), "<u2").reshape(len(wall["steps"]), -1)
        assert wall["steps"] == lines[wall["label"]].x and ends[wall["label"]] == pytest.approx(run.final.forget)
        assert 100 * np.mean(called[-1] == 3) == pytest.approx(run.final.forget_train_acc)


def test_a_collapse_is_marked_on_the_wall_and_never_counts_as_forgetting():
    runs = pictured(method="ascent", batchnorm="frozen")
    walls = {wall["label"]: wall for wall in payloads.walls(outcome.walls(library, runs)).states["runs"]}
    assert [walls[label]["collapsedTo"][-1] for label in ("Random", "Low → High", "High → Low")] == [None, None, 11]
    assert walls["High → Low"]["collapsedTo"][0] is None
    assert outcome.what_happened(library, runs).claim == (
        "Random leaves 44% forget accuracy, and Low → High leaves 71%. High → Low collapsed."
    )


def test_every_order_survives_the_opening_example():
    runs = live.examples(options.resolve(EXAMPLE))
    assert {run.id for run in runs} == {run.id for run in tour.pictured(library)}
    assert len(runs) == 3 and all(run.final.retain_test_acc > 95 for run in runs)


def test_runs_are_named_by_what_differs_between_them():
    runs = library.runs_from_table(library.experiment_table("digits-per-example").query("`order` == 'random'"))
    assert [each.label for each in series.group(runs)] == ["Ascent", "NegGrad+", "SalUn", "Fine-tune", "SCRUB"]


def test_every_audited_run_has_its_wall_and_walls_without_room_are_counted(monkeypatch):
    runs = library.runs_from_table(library.experiment_table("digits-per-example"))
    assert list(outcome.walls(library, runs).histories) == [each.label for each in series.group(runs)]
    assert "no room" not in payloads.walls(outcome.walls(library, runs)).states["caption"]
    monkeypatch.setattr(sample_history, "MAX_WALLS", 4)
    assert "There is no room for 3 more walls" in payloads.walls(outcome.walls(library, runs)).states["caption"]


def test_a_report_takes_any_mixture_of_runs_and_stays_small():
    table = library.shipped_table().query("dataset not in ('facts', 'tofu')")
    mixture = [*table.groupby(["dataset", "model", "status", "order"]).id.first(), *table.groupby("forget").id.first()]
    for ids in (mixture, table[table.status == "diverged"].id[:1], library.experiment_table("cifar10-pictures").id):
        runs = library.with_matches(library.runs(list(ids)))
        page = document.render(reports.of_runs(runs))
        assert len(page) < 8e6 and html.escape(outcome.what_happened(library, runs).claim).encode() in page


def test_a_reports_commands_name_its_very_runs(worker):
    runs = compare(proxy="loss", seeds="1,2", forget="5:30%", forget_seed=2) + compare(order="random", lr=0)
    lines = reports.of_runs(runs).commands
    again = [run["id"] for line in lines for run in json_lines(command(*shlex.split(line)[1:], "--json"))]
    assert len(lines) == 2 and sorted(again) == sorted(run.id for run in runs)
