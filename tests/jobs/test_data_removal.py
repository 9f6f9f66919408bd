"""Removing a dataset leaves nothing of it, and takes nothing else."""

import json

import torch
from support import command, compare, image_folder, json_lines

from explorer.store import library, local, sweeps, tensors, weights

SECRET = "patient-4711"


def contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and path.parent.name != "locks"}


def test_nothing_derived_from_a_removed_dataset_is_left_in_any_file(home, tmp_path, worker):
    kept = compare(batchnorm="frozen", lr="auto", order="random,high-low")
    before, searches = contents(home), len(local.reports_like("search-*"))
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
    assert (kinds["trained models"], kinds["your weights, scores and lists"]) == (3, 2) and kinds["images"] > 12
    assert sum(row["bytes"] for row in listed) >= sum(map(len, before.values()))

    refused = command("data", "remove", "clinic", input="n\n")
    assert refused.returncode and "Stored trained models" in refused.stderr and "Runs that use it: 4" in refused.stderr
    assert local.scores(scores.id)
    assert command("data", "remove", "clinic", "--yes").returncode == 0

    after = contents(home)
    assert {path for path in after.keys() - before.keys() if "store.sqlite" not in path.name} == set()
    assert before.keys() <= after.keys()
    for trace in (SECRET, "clinic", run["id"], run["base"], json.dumps(scores.values[0])):
        assert not [path for path, content in after.items() if trace.encode() in content], trace
    assert compare(batchnorm="frozen", lr="auto", order="random,high-low") == kept and not sweeps.listed()
    assert library.scores_for_display(kept[1]) and len(local.reports_like("search-*")) == searches
