import numpy as np
import pandas as pd
import pytest
from support import compare, image_folder, request

from explorer.analysis import experiments, lookup, scores, series, trajectories
from explorer.data import sources
from explorer.parsing import options
from explorer.records.keyed import Scores
from explorer.records.runs import Run, Sizes
from explorer.records.trajectories import Point, Visit
from explorer.steps import finish
from explorer.store import library
from explorer.wording import differences


def path(forget, retain):
    return pd.DataFrame({"forget_acc": forget, "retain_acc": retain}, index=range(0, 10 * len(forget), 10))


def test_the_pareto_front_keeps_what_nothing_beats():
    front = trajectories.pareto(path([10, 10, 20, 30, 40], [70, 80, 75, 90, 90]))
    assert front.to_numpy().tolist() == [[10, 80], [30, 90]]


def test_weight_paths_recover_a_plane_and_its_variance():
    flat = np.array([[0, 0], [4, 1], [4, -1], [8, 0]])
    basis = np.linalg.qr(np.random.RandomState(0).randn(64, 2))[0].T
    points = pd.DataFrame({"run": "a", "step": range(4), "sketch": (flat @ basis).tolist()})
    paths, explained = trajectories.weight_paths(points)
    np.testing.assert_allclose(paths[["first", "second"]].abs(), abs(flat), atol=1e-9)
    assert explained == pytest.approx([32 / 34, 2 / 34])
    assert trajectories.weight_paths(points.assign(sketch=[[0.0] * 64] * 4)) is None


def test_consumption_and_shares_follow_the_batches():
    scored = Scores(id="", proxy="loss", samples=[0, 1, 2, 3, 4], values=[5, 1, 4, 2, 3])
    spec = request(order="high-low", batch_size=2, epochs=2, bn_momentum=0.5).run

    def after(steps):
        sizes = Sizes.model_construct(forget_train=5, retain_train=9, retain_train_total=9)
        return Run.model_construct(id="run", spec=spec, steps=steps, sizes=sizes)

    assert [scores.consumed(after(n), scored, []).sum() for n in range(7)] == [0, 2, 4, 5, 2, 4, 5]
    assert scores.consumed(after(1), scored, []).tolist() == [True, False, True, False, False]
    # Batches {0, 2}, {4, 3}, {1}, {0, 2} have shares 1/16, 1/8, 1/4, 1/2.
    assert scores.statistics_share(after(4), scored, []).tolist() == [9 / 32, 1 / 4, 9 / 32, 1 / 16, 1 / 16]
    visits = [Visit("run", 0, [[0, 2], [4, 3], [1]]), Visit("run", 1, [[1], [0, 2], [4, 3]]), Visit("other", 1, [])]
    assert scores.consumed(after(4), scored, visits).tolist() == [False, True, False, False, False]
    assert scores.statistics_share(after(4), scored, visits).tolist() == [1 / 32, 3 / 4, 1 / 32, 1 / 16, 1 / 16]


def test_a_setting_that_some_runs_lack_reads_as_off_and_sorts_last():
    table = pd.DataFrame({"stop_forget": [50.0, np.nan, 7.5, 50.0]})
    ticks = [experiments.tick_label(table, "stop_forget", value) for value in experiments.values(table, "stop_forget")]
    assert ticks == ["7.5", "50", "off"]


def test_only_seeds_are_averaged_and_unfair_comparisons_are_flagged():
    seeds = compare(seeds="0,1", order="random,high-low")
    assert [(group.label, len(group.runs)) for group in series.group(seeds)] == [("Random", 2), ("High → Low", 2)]
    assert differences.warnings(seeds) == []
    faster = compare(order="random", lr=1e-3)
    assert series.group(seeds + faster)[1].label == "Random · learning rate 1e-3"
    assert differences.warnings(seeds + faster) == ["These runs have different budgets (learning rate)."]
    assert list(differences.table(series.group(seeds + faster))) == ["Runs", "Seeds", "Learning rate"]
    other = seeds[0].model_copy(update={"provenance": seeds[0].provenance.model_copy(update={"base": "ffffff"})})
    assert len(series.group([other, seeds[2]])) == 2
    assert "different original models" in differences.warnings([other, seeds[2]])[0]


def test_a_run_that_is_cut_short_stays_out_of_the_mean():
    runs = compare(seeds="0,1,2", order="random")
    points = library.table(Point, [run.id for run in runs])
    (curve,) = trajectories.curves(series.group(runs), points[(points.run != runs[2].id) | (points.step < 5)])
    both = points[points.run != runs[2].id].groupby("step").forget_loss
    assert curve.mean.forget_loss.tolist() == pytest.approx(both.mean().tolist())
    assert curve.high.forget_loss.tolist() == both.max().tolist() and [len(rows) for rows in curve.apart] == [2]


def test_shipped_runs_are_found_by_their_settings_or_else_the_nearest():
    table, asked = (
        library.shipped_table(),
        {"batch_size": 4, "epochs": 1, "lr": 1e-4, "forget_class": 7, "proxy": "loss"},
    )
    rows, apart = lookup.nearest(table, options.resolve(asked))
    assert apart == {} and len(rows) == 9 and set(rows.forget_class) == {7} and set(rows.proxy.dropna()) == {"loss"}
    near, apart = lookup.nearest(table, options.resolve(asked | {"lr": 1.1e-4}))
    assert apart == {"lr": 1e-4} and near.id.tolist() == rows.id.tolist()


@pytest.mark.parametrize(
    ("classes", "wanted", "apart", "asked_as"),
    [
        (None, 0, {}, "0"),
        (("ant", "goldfish"), "goldfish", {}, "goldfish"),
        (("ant", "goldfish"), "ant", {"forget_class": "goldfish"}, "goldfish"),
        (("ant", "bee"), "ant", {"forget_class": "goldfish"}, "0"),
    ],
)
def test_a_shipped_class_is_matched_by_name_in_another_copy_of_the_data(tmp_path, classes, wanted, apart, asked_as):
    if classes:
        finish(sources.add("tiny-imagenet", image_folder(tmp_path / "copy", classes)))
    given = {"dataset": "tiny-imagenet", "model": "resnet18", "recipe": "standard", "lr": 5e-6, "forget_class": wanted}
    settings = options.resolve(given)
    rows, found = lookup.nearest(lookup.renumbered(library.shipped_table(), settings), settings)
    assert found == apart and set(rows.id) == set(library.experiment_table("tiny-imagenet-table5").id)
    assert lookup.local_forget_name(library.runs(rows.id.tolist())[0]) == asked_as


def test_a_sweeps_lines_are_the_means_of_their_seeds():
    table = lookup.where(library.experiment_table("digits-batches"), model="vit-micro")
    point = experiments.summarize_by(table, "batch_size").set_index(["tick", "order"]).loc["8 (18 steps)", "low-high"]
    runs = table[(table.batch_size == 8) & (table["order"] == "low-high")]
    assert (point.forget, point.seeds) == (pytest.approx(runs.forget_test_acc.mean()), 3)
