"""One base id can have had two sets of weights. Nothing that was measured on one may be served for the other."""

import io
import shutil

from support import command, compare, json_lines, perform, request

from explorer.jobs import estimate
from explorer.records.keyed import audit_id
from explorer.records.runs import ids
from explorer.store import bundles, comparisons, library, local, original_digests, queue, sweeps, tensors, weights

FLAGS = "--batchnorm", "frozen", "--batch-size", 16, "--epochs", 1, "--eval-points", 1, "--order", "random", "--json"


def train_again():
    """Stand in for a base that is lost and trained again on another processor."""
    state, notes = tensors.load(path := weights.original_path(request().settings.original.id))
    tensors.save(path, state | {"12.weight": 1.5 * state["12.weight"]}, notes)


def test_the_digest_that_is_read_without_torch_is_the_workers(setup):
    assert original_digests.current(request().settings.original) == setup.provenance.base
    weights.original_path(request().settings.original.id).unlink()
    assert original_digests.current(request().settings.original) is None


def test_new_weights_get_their_own_search_and_run_and_the_old_job_keeps_its_own(worker, tmp_path):
    (tmp_path / "s.toml").write_text(
        "batchnorm = 'frozen'\nbatch_size = 16\nepochs = 1\neval_points = 1\norder = 'random'"
    )
    (old,) = json_lines(command("sweep", tmp_path / "s.toml", "--json"))
    train_again()
    (new,) = json_lines(command("run", *FLAGS))
    assert new["base"] != old["base"] and new["lr"] != old["lr"] and abs(new["final"]["forget_train_acc"] - 50) <= 2
    assert ids(library.sweep_runs(*sweeps.listed().values())) == [old["id"]]

    (same_rate,) = json_lines(command("run", *FLAGS, "--lr", old["lr"]))
    assert same_rate["base"] == new["base"] and same_rate["id"] != old["id"] and same_rate["matched"] is None
    assert library.runs([old["id"]])[0].provenance.base == old["base"]
    assert ids(comparisons.results_of_jobs(queue.recent_launches(1)[0])) == [same_rate["id"]]
    assert "original weights that it started from" in command("audit", old["id"]).stderr
    weights.run_path(same_rate["id"]).unlink()
    assert command("export", same_rate["id"], "--output", tmp_path / "w.safetensors").returncode == 0


def test_an_import_from_other_weights_is_no_local_result(home, tmp_path, monkeypatch):
    elsewhere = shutil.copytree(home, tmp_path / "elsewhere")
    train_again()
    bundles.write(file := io.BytesIO(), theirs := compare(order="random"))
    monkeypatch.setenv("EXPLORER_HOME", str(elsewhere))
    assert bundles.import_bundle(bundles.read(file)).ids == ids(theirs)
    assert estimate.total_seconds([request(order="random")]) > 0 and not library.is_runnable(theirs[0])
    (ours,) = compare(order="random")
    assert ours.provenance.base != theirs[0].provenance.base and library.runs(ids(theirs)) == theirs
    assert library.is_runnable(ours) and estimate.total_seconds([request(order="random")]) == 0


def test_an_audit_that_ends_after_its_run_was_deleted_shows_under_no_other():
    (first,) = compare(order="random")
    audit = library.audit(library.experiment_table("digits-tour").id.iloc[0])
    late = audit.model_copy(update={"id": audit_id(first.id), "base": first.provenance.base})
    local.write([late])
    assert library.audit(first.id)
    local.delete([first.id])
    local.write([late])
    assert library.audit(first.id) is None
    train_again()
    (second,) = perform(request(order="random"))
    local.write([late])
    assert second.id == first.id and library.audit(second.id) is None
    assert estimate.total_seconds([request("audit", order="random")]) > 0
