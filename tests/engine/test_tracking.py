"""Each sample's outcome, the map and CKA, against plain PyTorch and dense float64."""

import copy
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch
from support import CPU, command, compare, perform, request

from explorer.analysis import sample_history
from explorer.engine.callbacks import MAX_SNAPSHOTS, LiveEvaluation, thin_out
from explorer.engine.runtime import background
from explorer.engine.unlearning import Unlearning
from explorer.jobs.execute import execute
from explorer.records.trajectories import Point, Snapshot, TrackedSamples
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import database, library, local, tensors, weights
from explorer.tasks.images.alignment import place_on_map
from explorer.tasks.images.tracking import make_tracker


def final_model(original, run):
    model = copy.deepcopy(original)
    model.load_state_dict(tensors.load(weights.run_path(run.id))[0])
    return model.eval()


@torch.no_grad()
def test_the_last_frame_and_the_export_are_what_the_final_weights_say(cnn, setup, tmp_path):
    with torch.enable_grad():
        (run,) = compare(order="high-low", batch_size=4, eval_points=7)
    x = setup.splits.forget.tensors()[0]
    model, (own,) = final_model(cnn, run), sample_history.load(library, [run])
    assert own.steps == library.table(Point, [run.id]).step.tolist()
    assert own.snapshots[-1].predicted == own.tracked.last == model(x).argmax(1).tolist()
    np.testing.assert_allclose(own.snapshots[-1].true_class_probability, 100 * model(x).softmax(1)[:, 3], atol=0.51)
    change = np.subtract(run.final.per_class, run.original.per_class)
    np.testing.assert_allclose(own.damage().iloc[-1], np.delete(change, 3), atol=2.3)  # the live sample lacks 1 in 401
    assert own.destinations().iloc[-1].sum() == pytest.approx(100 - run.final.forget_train_acc)

    assert command("export", run.id, "--samples", "--output", tmp_path / "fates.csv").returncode == 0
    table = pd.read_csv(tmp_path / "fates.csv")
    assert table.position.tolist() == list(range(138)) and table.score.is_monotonic_decreasing
    assert table["sample"].tolist() == [row for batch in own.visits[0].batches for row in batch]
    assert table.visited_at.tolist() == [1 + place // 4 for place in range(138)]
    assert table.forgotten_at.isna().equals(table.final_prediction == table.label)
    assert 100 * table.forgotten_at.isna().mean() == pytest.approx(run.final.forget_train_acc)


def test_a_sample_is_forgotten_from_the_step_after_which_it_never_returns():
    (run,) = compare(order="random")
    called = {0: [0, 0, 0, 1], 3: [1, 1, 0, 1], 6: [0, 1, 1, 1], 9: [1, 1, 0, 1]}
    nobody = {"mapped": [], "retain_samples": [], "retain_labels": [], "live_counts": []}
    ends = {"first": [*called[0], 0], "last": [*called[9], 1]}
    cast = TrackedSamples(run=run.id, samples=range(5), labels=[0] * 5, followed=range(4), **ends, **nobody)
    frames = [Snapshot(run.id, step, predicted, [], [], [], 0, 0) for step, predicted in called.items()]
    np.testing.assert_array_equal(
        sample_history.SampleHistory(run, cast, frames, []).forgotten_at, [9, 3, np.nan, 0, 9]
    )


def test_watching_changes_no_weight(setup):
    spec, ends = request(order="random").run, []
    for callbacks in ([], [LiveEvaluation(setup, spec, finish(make_tracker(setup)))]):
        finish((unlearning := Unlearning(setup, spec, np.zeros(138), callbacks)).fit())
        ends.append(tensors.digest(unlearning.model.module.state_dict()))
    assert ends[0] == ends[1]


@torch.no_grad()
def test_the_map_is_one_linear_projection_and_says_what_it_keeps(cnn, setup):
    with torch.enable_grad():
        runs, tracker = compare(eval_points=1, lr=1e-3), finish(make_tracker(setup))
    x = torch.cat([setup.splits.forget[tracker.mapped].tensors()[0], tracker.mapped_retain.tensors()[0]])
    start = cnn[:-1](x).double().numpy()
    dense = np.concatenate([each for run in runs for each in (start, final_model(cnn, run)[:-1](x).numpy())])
    dense -= start.mean(0)
    followed = sample_history.load(library, runs)
    axes, kept = sample_history.shared_map(followed)
    drawn = np.concatenate(
        [sample_history.projection(frame, each.tracked) @ axes for each in followed for frame in each.snapshots]
    )
    np.testing.assert_allclose(drawn, dense @ tracker.axes.T @ axes, atol=abs(drawn).max() / 60)
    assert kept == pytest.approx(np.square(drawn).sum() / np.square(dense).sum(), rel=1e-3)

    # A model with the same features in another order and scale lands on the same places.
    other, turn = setup.original.model.copy(), torch.randperm(128, generator=torch.Generator().manual_seed(0))
    other.module[-2].register_forward_hook(lambda _, __, features: 3 * features[:, turn])
    np.testing.assert_allclose(finish(place_on_map(setup, other)), tracker.project(start), atol=0.01)


def test_cka_against_a_dense_float64_version(cnn, setup, workspaces):
    (run,) = perform(request(order="random", lr=1e-3), workspaces)
    perform(Request(kind="audit", settings=run.spec.comparison()), workspaces)
    found = library.audit(run.id).cka
    assert list(found) == ["0", "1", "3", "4", "7", "8", "12"]
    models = [copy.deepcopy(model).double() for model in (cnn, final_model(cnn, run))]
    for block in ("7", "8", "12"):
        for on, samples in (("forget", setup.splits.forget), ("retain", setup.splits.retain_sample.stratified(140))):
            x, y = (m[: int(block) + 1](samples.tensors()[0].double()).flatten(1).detach() for m in models)
            x, y = x - x.mean(0), y - y.mean(0)
            dense = (y.T @ x).norm() ** 2 / (x.T @ x).norm() / (y.T @ y).norm()
            assert getattr(found[block].original, on) == pytest.approx(dense.item(), abs=1e-5)
    assert found["12"].retrained.forget < found["12"].original.forget < 0.999


def test_an_older_run_is_repeated_for_its_pictures_and_a_large_set_is_sampled_until_asked(workspaces):
    (run,) = perform(request(order="reshuffled", forget="3+5", epochs=2), workspaces)
    before = sample_history.load(library, [run])
    assert (len(before[0].tracked.samples), len(before[0].tracked.followed)) == (275, 140)
    with database.connect(write=True) as db:
        for table in ("frames", "casts", "visits"):
            db.execute(f"DELETE FROM {table}")
    assert not sample_history.load(library, [run])
    perform(Request(kind="pictures", settings=run.spec.comparison()), workspaces)
    assert sample_history.load(library, [run]) == before and local.runs([run.id])[run.id] == run
    perform(Request(kind="pictures", settings=run.spec.comparison(), followed=5000), workspaces)
    (whole,) = sample_history.load(library, [run])
    assert whole.snapshots[-1].predicted == before[0].tracked.last and whole.tracked.mapped == before[0].tracked.mapped


def test_a_long_runs_recording_stays_under_100_kb(home):
    assert thin_out({1, 2, 3}, 8) == {1, 2, 3} and thin_out(set(range(1, 101)), 4) == {25, 50, 75, 100}
    (run,) = compare(order="random", batch_size=1, epochs=1, eval_points=138, lr=1e-5)
    assert len(local.rows(Snapshot, [run.id])) == 1 + MAX_SNAPSHOTS
    with closing(sqlite3.connect(home / "store.sqlite", isolation_level=None)) as db:
        pages = []
        for statement in ("VACUUM", "DELETE FROM frames; DELETE FROM casts; VACUUM"):
            db.executescript(statement)
            pages.append(
                db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
            )
    assert 20_000 < pages[0] - pages[1] < 100_000


def test_sharing_evaluations_among_cores_changes_no_bit(workspaces):
    stored = []
    for cores in (1, 2):
        with background.using_cores(cores):
            (run,) = perform(request(order="random", forget="10%"), workspaces)
        stored.append([run.final, local.rows(Point, [run.id]), local.rows(Snapshot, [run.id])])
        local.delete([run.id])
    assert stored[0] == stored[1]


@pytest.mark.parametrize("evaluations", [2, 3, 4])
def test_a_cancelled_runs_wall_ends_at_the_step_of_its_chart(workspaces, evaluations):
    """The run is so long that it keeps a snapshot of only one evaluation in three."""
    asked = request(order="random", epochs=200, eval_points=9, lr=0)
    events, seen = execute(asked, workspaces, CPU), 0
    while seen < evaluations:
        seen += isinstance(next(events), Point)
    next(events)
    events.close()
    (history,) = sample_history.load(library, list(local.runs().values()))
    points = local.rows(Point, [history.run.id])
    assert len(points) == evaluations and history.steps[-1] == points[-1].step
