import shutil

import pytest
from click.testing import CliRunner
from support import request, stop_workers

from explorer import ship
from explorer.store import bundles, library, shipped, tensors, weights

SHORT = "batch_size = 64\nepochs = 1\norder = 'high-low'\n"


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Ships a sweep file into a cache of the test's own."""

    def forget_the_cache():
        for reader in (shipped._table, shipped.experiments, shipped._experiment_by_run, shipped._places):
            reader.cache_clear()
        library.experiment_table.cache_clear()
        library.shipped_table.cache_clear()

    def run(name, text, *flags):
        (tmp_path / "sweeps" / f"{name}.toml").write_text(SHORT + text)
        result = CliRunner().invoke(ship.main, [*flags, name], catch_exceptions=False)
        forget_the_cache()
        return result

    (tmp_path / "sweeps").mkdir()
    monkeypatch.setattr(ship, "CACHE", tmp_path)
    monkeypatch.setattr(shipped, "RESULTS", tmp_path / "results")
    forget_the_cache()
    yield run
    forget_the_cache()


def test_adding_an_experiment_keeps_the_shipped_runs_and_needs_their_base(build, home):
    assert build("first", "lr = 1e-4").exit_code == 0
    first = [bundles.bundled_run(run) for run in library.runs(shipped.experiments()["first"][1])]
    stop_workers(home)
    for file in home.glob("store.sqlite*"):
        file.unlink()

    assert build("second", "lr = [1e-4, 0]", "--add").exit_code == 0
    shutil.rmtree(shipped.RESULTS / "first", ignore_errors=True)
    assert build("second", "lr = [1e-4, 0]").exit_code == 0
    second = [bundles.bundled_run(run) for run in library.runs(shipped.experiments()["second"][1])]
    assert all(record in second for record in first)  # a repeated run would differ in its duration
    assert sorted(library.experiment_table("second").lr) == [0, 1e-4]

    state, notes = tensors.load(path := weights.original_path(request().settings.original.id))
    tensors.save(path, state | {"12.bias": state["12.bias"] + 1e-3}, notes)
    refused = build("third", "lr = 1e-3", "--add")
    assert refused.exit_code == 2 and "without --add" in refused.stderr
    assert set(shipped.experiments()) == {"second"}
    assert build("third", "lr = 1e-3\nbase_seed = 1", "--add").exit_code == 0
    assert library.shipped_table().groupby("base_seed").base.nunique().to_dict() == {0: 1, 1: 1}
