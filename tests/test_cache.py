import numpy as np
import pandas as pd
import pytest
from support import perform

from explorer.paths import CACHE
from explorer.records import FINAL, Run
from explorer.spec import options, sweepfile
from explorer.spec.request import Request
from explorer.store import library, shipped

FILES = sorted((CACHE / "sweeps").glob("*.toml"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_cache_holds_all_that_its_sweep_files_ask_for(file):
    def settings(spec):
        return spec.model_dump_json(exclude={"revision"})

    sweep, runs = sweepfile.read(file), library.runs(shipped.experiments()[file.stem][1])
    held = {settings(run.spec): run for run in runs}
    assert held.keys() == {settings(spec) for spec in sweep.runs()}
    ids = [run.id for run in runs]
    steps, points = (rows.run.value_counts() for rows in (library.steps(ids), library.points(ids)))
    for run in runs:
        assert run.status in FINAL and steps.get(run.id, 0) == run.steps and points[run.id] > 0
    for spec, base in {(run.spec.but(seed=0, lr=0), run.provenance.base) for run in runs if run.spec.proxy}:
        assert library.scores(spec, base)
    assert all(library.audit(held[settings(each.run)].id) for each in sweep.requests if each.kind == "audit")


def test_the_cache_is_small_and_holds_nothing_else():
    files = [path for path in CACHE.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 25e6
    assert {path.suffix for path in files} == {".parquet", ".toml", ".csv"}
    assert set(shipped.experiments()) == {file.stem for file in FILES}


def test_the_runs_of_one_base_start_from_the_same_weights():
    runs = pd.concat(map(library.experiment_table, shipped.experiments()))
    assert runs.groupby(["dataset", "model", "recipe", "base_seed"]).base.nunique().max() == 1


def test_the_sweep_files_that_were_not_run_are_valid():
    others = set(CACHE.glob("*/*.toml")) - set(FILES)
    assert others and all(sweepfile.read(file).runs() for file in others)


def test_shipped_and_local_tables_have_one_schema():
    runs = library.runs(shipped.experiments()["digits-epochs"][1])
    by_row, by_column = library.frame(runs), library.experiment_table("digits-epochs")
    assert set(runs[0].row()) == set(Run.columns())
    pd.testing.assert_frame_equal(
        by_row.where(by_row.notna(), None).astype(object), by_column.where(by_column.notna(), None).astype(object)
    )


@pytest.mark.parametrize(("model", "batchnorm"), [("cnn", "update"), ("cnn", "frozen"), ("vit-micro", "frozen")])
def test_shipped_digits_runs_can_be_recomputed(model, batchnorm):
    """Where the base comes out bit for bit, so must the run. Another processor rounds otherwise and trains a slightly
    different base, and then Low → High, which stays clear of collapse, must end within 15 points (7 test images).
    """
    rows = library.experiment_table("digits-shuffles").query("order == 'low-high' and seed == 0")
    (old,) = library.runs(rows.id[(rows.model == model) & (rows.batchnorm == batchnorm)].tolist())
    (new,) = perform(Request(settings=options.resolve(old.spec.comparison().model_dump())))
    same_base = new.provenance.base == old.provenance.base
    assert new.final.four() == pytest.approx(old.final.four(), abs=0 if same_base else 15)
    if same_base:
        np.testing.assert_allclose(library.steps([new.id]).drift, library.steps([old.id]).drift, rtol=1e-6)
