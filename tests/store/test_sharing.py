"""Results leaving and arriving: bundles and deletion."""

import io
import json
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from support import command, compare, image_folder, json_lines, perform, request
from without_browser import shown

from explorer.analysis import sample_history, series, tour
from explorer.data import datasets, sources
from explorer.errors import UserError
from explorer.jobs import client
from explorer.records.keyed import audit_id
from explorer.records.runs import ids
from explorer.records.tables import runs_table
from explorer.records.trajectories import Point, Snapshot, Step
from explorer.steps import finish
from explorer.store import bundles, library, local, queue, sweeps, weights

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from explorer.cli import main; main()"


def everything(runs):
    return [bundles.bundled_run(run) for run in library.with_matches(library.runs(ids(runs)))]


def test_a_sweep_travels_whole_to_a_machine_without_its_data_or_torch(tmp_path, monkeypatch):
    finish(sources.add("mine", image_folder(tmp_path / "images")))
    asked = [
        request(dataset="mine", batchnorm="frozen", match_forget=50, input_size=8),
        request(dataset="mine", input_size=8),
    ]
    runs = [run for each in asked for run in perform(each)]
    perform(request("audit", dataset="mine", input_size=8))
    queue.add(jobs := client.jobs_for(asked, "auto", True), client.OWNER)
    sweeps.add("From the cluster", ids(jobs))
    before, table = everything(runs[:3]) + everything(runs[3:]), runs_table(runs)
    assert command("export", "--sweep", "From the cluster", "--output", tmp_path / "s.zip").returncode == 0

    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "laptop"))
    for said in ("Imported 6 runs.", "Imported 0 runs; 6 already here."):
        done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, "import", tmp_path / "s.zip"], capture_output=True)
        assert said in done.stdout.decode()
        (sweep,) = sweeps.listed().values()
        assert everything(runs[:3]) + everything(runs[3:]) == before
    pd.testing.assert_frame_equal(runs_table(library.sweep_runs(sweep)), table)
    assert "Accuracy in percent" in shown("sweeps", experiment=sweep.id)
    for view in ("paths", "pictures", "equal", "cause", "audit", "proxies", "download"):
        assert "Accuracy in percent" in shown("compare", runs=",".join(ids(runs[3:])), view=view)


def rezipped(content, change):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            change(name, body := json.loads(old.read(name)))
            new.writestr(f"unpacked/{name}", json.dumps(body))
    return file


def test_an_import_never_overwrites_and_refuses_what_is_not_valid(monkeypatch):
    (run,) = compare(order="random")
    bundles.write(file := io.BytesIO(), [run])

    def other_base(name, body):
        if "run" in body:
            body["run"]["provenance"]["base"] = "0" * 12

    first, second = (bundles.import_bundle(bundles.read(rezipped(file.getvalue(), other_base))) for _ in range(2))
    assert (first.added, first.renamed, second.added, second.ids) == (1, 1, 0, first.ids)
    (theirs,) = library.runs(first.ids)
    assert library.runs([run.id]) == [run] and theirs.id != run.id and not library.is_runnable(theirs)
    assert len(library.table(Point, first.ids)) == 4 and sample_history.load(library, [theirs])

    perform(request("audit", order="random"))
    bundles.write(audited := io.BytesIO(), [run, shipped := tour.pictured(library)[0]])
    assert bundles.import_bundle(bundles.read(rezipped(audited.getvalue(), other_base))).ids[0] == theirs.id
    assert library.audit(theirs.id) == library.audit(run.id).model_copy(
        update={"base": "0" * 12, "id": audit_id(theirs.id)}
    )
    assert bundles.import_bundle(bundles.read(audited))[:2] == ([run.id, shipped.id], 0)

    for change, message in (
        (lambda name, body: body.update(format=3), "format 3.*Upgrade"),
        (lambda name, body: body.get("steps", [0]).pop(), "steps are not all there"),
        (lambda name, body: body.get("run", {}).update(classes=["a"]), "classes do not fit"),
        (lambda name, body: body.get("cast", {}).update(followed=[999]), "pictures do not fit"),
        (lambda name, body: body.get("run", {}).pop("spec", 0), "not valid at run.spec"),
    ):
        with pytest.raises(UserError, match=message):
            bundles.read(rezipped(file.getvalue(), change))
    with pytest.raises(UserError, match="not a zip file, or is damaged"):
        bundles.read(io.BytesIO(file.getvalue()[:-50]))
    monkeypatch.setattr(bundles, "MAX_RUN_MB", 0.001)
    with pytest.raises(UserError, match="A bundle may hold"):
        bundles.read(file)


def test_list_and_delete_say_first_what_is_lost(tmp_path):
    finish(sources.add("mine", image_folder(tmp_path / "images")))
    gone, kept = perform(asked := request(dataset="mine", order="random,high-low", input_size=8))
    queue.add(jobs := client.jobs_for([asked], "auto", True), client.OWNER)
    sweeps.add("Mine", ids(jobs))
    (sweep,) = sweeps.listed().values()
    assert len(library.sweep_table(sweep)) == len(library.sweep_table(sweep)) == 2
    refused = command("delete", gone.id, input="n\n")
    assert refused.returncode and "'Mine' loses 1 of its 2 runs" in refused.stderr and len(local.runs()) == 2
    assert command("delete", gone.id, "--yes").returncode == 0
    assert json_lines(command("list", "--json")) == [kept.summary()] and len(library.sweep_table(sweep)) == 1
    assert not (weights.run_path(gone.id).exists() or local.rows(Step, [gone.id]) or local.rows(Snapshot, [gone.id]))
    perform(asked)
    assert len(library.sweep_table(sweep)) == 2

    assert "Runs that use it: 2" in command("data", "remove", "mine", input="y\n").stderr
    assert "mine" not in datasets.names() and not datasets.paths("mine")
    assert not local.runs()


def test_a_csv_names_order_seed_and_what_differs():
    runs = library.runs(library.experiment_table("digits-batches").query("model == 'vit-micro'").id.tolist())
    rows = series.with_settings(library.table(Point, ids(runs)), runs)
    assert {"order", "seed", "batch_size"} <= set(rows) and "model" not in rows
    assert rows.set_index("run").batch_size.to_dict() == {run.id: run.spec.batch_size for run in runs}
