"""Removing a dataset leaves nothing of it, and takes nothing else."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from support import command, compare, image_folder, json_lines, workers

from explorer.data import datasets
from explorer.jobs import data_removal
from explorer.records.keyed import Scores
from explorer.records.searches import Search
from explorer.store import library, local, sweeps, tensors, weights

SECRET = "patient-4711"


def contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and path.parent.name != "locks"}


def test_nothing_derived_from_a_removed_dataset_is_left_in_any_file(home, tmp_path, worker):
    kept = compare(batchnorm="frozen", lr="auto", order="random,high-low")
    before, searches = contents(home), len(local.matching(Search))
    flags = "--dataset", "clinic", "--input-size", 8, "--order", "high-low", "--batchnorm", "frozen", "--json"
    for train in (9, 10):  # two revisions
        command("data", "add", "clinic", image_folder(tmp_path / str(train), (SECRET, "other", "third"), train))
        (run,) = json_lines(command("run", *flags, "--match-forget", 50))
    command("audit", run["id"])
    torch.save(tensors.load(weights.run_path(run["id"]))[0], tmp_path / "own.pt")
    (tmp_path / "rows.csv").write_text("2\n5\n")
    (tmp_path / "s.toml").write_text(
        f"title = '{SECRET}'\ndataset = 'clinic'\ninput_size = 8\nlr = 1e-4\nweights = 'own.pt'\nforget = '@rows.csv'"
        "\nmean = 0.5\nstd = 0.5"
    )
    assert command("sweep", tmp_path / "s.toml").returncode == 0
    scores = library.scores_for_display(library.runs([run["id"]])[0])
    command("delete", run["id"], "--yes")  # which leaves its models, scores and search

    listed = json_lines(command("storage", "--json"))
    kinds = {row["kind"]: row["files"] for row in listed if row["dataset"] == "clinic"}
    # The list of samples has a note of its file's name beside it.
    assert (kinds["trained models"], kinds["your weights, scores and lists"]) == (3, 3) and kinds["images"] > 12
    assert sum(row["bytes"] for row in listed) >= sum(map(len, before.values()))

    refused = command("data", "remove", "clinic", input="n\n")
    assert refused.returncode and "Stored trained models" in refused.stderr and "Runs that use it: 4" in refused.stderr
    assert local.get(Scores, scores.id)
    assert command("data", "remove", "clinic", "--yes").returncode == 0

    after = contents(home)
    assert {path for path in after.keys() - before.keys() if "store.sqlite" not in path.name} == set()
    assert before.keys() <= after.keys()
    for trace in (SECRET, "clinic", run["id"], run["base"], json.dumps(scores.values[0])):
        assert not [path for path, content in after.items() if trace.encode() in content], trace
    assert compare(batchnorm="frozen", lr="auto", order="random,high-low") == kept and not sweeps.listed()
    assert library.scores_for_display(kept[1]) and len(local.matching(Search)) == searches


KILLED_WHILE_READING = """
import os, sys
from explorer.cli import cli
from explorer.data import sources
sources._read = lambda *_: os._exit(9)
cli(["data", "add", "clinic", sys.argv[1]])
"""


@pytest.mark.parametrize("added_again", [True, False])
def test_what_killed_processes_left_of_a_dataset_goes_with_it(home, tmp_path, added_again):
    before = contents(home).keys()
    archive = shutil.make_archive(tmp_path / "images", "zip", image_folder(tmp_path / "images"))
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_READING, archive]).returncode == 9
    assert len([*home.rglob("*.png")]) == 45
    if added_again:
        command("data", "add", "clinic", archive)
        (run,) = compare(dataset="clinic", input_size=8, order="random")
        shutil.copytree(tmp_path / "images", home / "data" / ".unpacked-by-an-older-version")
        (half_written := home / "weights" / ".partial-x").mkdir()
        weights.run_path(run.id).rename(half_written / weights.run_path(run.id).name)
    assert command("data", "remove", "clinic", "--yes").returncode == 0
    assert {path for path in contents(home).keys() - before if "store.sqlite" not in path.name} == set()


def test_an_idle_worker_lets_go_of_arrays_that_windows_could_not_delete(home, tmp_path, monkeypatch):
    def refuse_mapped_files(folder, **keywords):
        if any(each.path.startswith(str(folder)) for each in process.memory_maps()):
            raise PermissionError(13, "The process cannot access the file", str(folder))
        shutil.rmtree(folder, **keywords)

    command("data", "add", "clinic", image_folder(tmp_path / "images"))
    json_lines(command("run", "--dataset", "clinic", "--input-size", 8, "--lr", 0, "--order", "random", "--json"))
    (process,) = workers(home)
    assert any("train_images" in each.path for each in process.memory_maps())
    monkeypatch.setattr(data_removal, "shutil", SimpleNamespace(rmtree=refuse_mapped_files))
    assert command("data", "remove", "clinic", "--yes").returncode == 0
    assert not datasets.paths("clinic") and workers(home) == [process]
