import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import perform

from explorer.parsing import sweepfile
from explorer.paths import CACHE
from explorer.records.runs import FINAL, Run
from explorer.records.tables import runs_table
from explorer.records.trajectories import Point, Step
from explorer.spec.request import Request
from explorer.store import library, shipped, weights

FILES = sorted((CACHE / "sweeps").glob("*.toml"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_cache_holds_all_that_its_sweep_files_ask_for(file):
    def settings(spec, target=None, searched=False):
        found = {"lr", "found_order", *(["param"] if spec.method_class.tuned_parameters else [])}
        return spec.model_dump_json(exclude={"revision", *(found if searched else ())}), target

    sweep, runs = sweepfile.read(file), library.runs_from_table(library.experiment_table(file.stem))
    held = {settings(run.spec, run.target, run.match): run for run in runs}
    asked = [request.settings for request in sweep.requests]
    assert held.keys() == {settings(run, each.match_forget, each.searches()) for each in asked for run in each.runs()}
    aiming = [run for run in runs if run.target is not None and run.final]
    for run in aiming:
        tolerance = max(2, 100 / run.sizes.forget_train) if run.spec.task.has_classes else 1
        is_near = abs(run.final.forget_train - run.target) <= tolerance + 1e-6
        assert is_near == run.match.matched
    assert any(run.match.matched for run in aiming) == any(each.match_forget is not None for each in asked)
    ids = [run.id for run in runs]
    steps, points = (rows.run.value_counts() for rows in (library.table(Step, ids), library.table(Point, ids)))
    for run in runs:
        assert run.status in FINAL and steps.get(run.id, 0) == run.steps and points[run.id] > 0
    for spec, base in {(run.spec.replace(seed=0, lr=0), run.provenance.base) for run in runs if run.spec.proxy}:
        assert library.scores(spec, base)
    for run in (run for run in runs if run.spec.found_order):
        rounding = 0 if run.spec.task.has_classes else 1e-5  # a probability's last bits depend on its batch
        assert abs(library.found_order(run).rounds[-1].retain - run.final.retain) <= rounding
    for each in (request.settings for request in sweep.requests if request.kind == "audit"):
        assert library.audit(held[settings(each.runs()[0], each.match_forget, each.searches())].id)


def test_the_cache_is_small_and_holds_nothing_else():
    files = [path for path in CACHE.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 25e6
    assert {path.suffix for path in files} == {".parquet", ".toml", ".csv"}
    assert set(shipped.experiments()) == {file.stem for file in FILES}


def test_the_runs_of_one_base_start_from_the_same_weights():
    runs = pd.concat(map(library.experiment_table, shipped.experiments()))
    base = ["dataset", "model", "recipe", "base_seed", "input_size"]
    assert runs.groupby(base, dropna=False).base.nunique().max() == 1


def test_the_sweep_files_that_were_not_run_are_valid():
    others = set(CACHE.glob("*/*.toml")) - set(FILES)
    assert others and all(sweepfile.read(file).runs() for file in others)


def test_shipped_and_local_tables_have_one_schema():
    runs = library.runs(shipped.experiments()["digits-epochs"][1])
    by_row, by_column = runs_table(runs), library.experiment_table("digits-epochs")
    assert set(runs[0].row()) == set(Run.columns())
    pd.testing.assert_frame_equal(*(table.astype(object).where(table.notna(), None) for table in (by_row, by_column)))


@pytest.mark.parametrize("model", ["cnn", "vit-micro"])
def test_shipped_digits_runs_can_be_recomputed(model):
    """From the very base that they started from, since another processor would train a slightly different one."""
    rows = library.experiment_table("digits-equal").query("seed == 0 and match_forget == 90")
    for old in library.runs(rows.id[rows.model == model].tolist()):
        shutil.copy(
            Path(__file__).parents[1] / f"released/{model}-seed-1.safetensors",
            weights.original_path(old.spec.original.id),
        )
        (new,) = perform(Request(settings=old.spec.comparison()))
        assert (new.provenance.base, "s" + new.id) == (old.provenance.base, old.id)
        assert new.final.as_dict() == pytest.approx(old.final.as_dict(), abs=100 / 44)  # one image
        np.testing.assert_allclose(library.table(Step, [new.id]).drift, library.table(Step, [old.id]).drift, rtol=1e-2)
