import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND, NETS, command_in_a_process, image_folder, json_lines, perform, until

from explorer.data import sources
from explorer.jobs import ray_startup
from explorer.parsing import sweepfile
from explorer.records.audits import ReferenceMargins, RetrainedMargins
from explorer.records.trajectories import Point, Step
from explorer.steps import finish
from explorer.store import library, local

SWEEP = """
batch_size = 8
epochs = 1
eval_points = 2
lr = 1e-5  # a sweep of two methods would otherwise tune both

[[grid]]
proxy = ["loss", "grad-norm"]
seeds = [0, 1, 2]

[[grid]]
model = "nets.py:Viewing"
forget = "@rows.csv"
order = "random"
lr = 1e-3
recipe = "paper"

[[grid]]
proxy = "pieces.py:brightness"
order = "hard then easy, pieces.py:every_other"

[[grid]]
dataset = "facts"
method = "npo"
order = "low-high"
lr = 1e-3

[[grid]]
order = "high-low"
audit = true
"""
PIECES = """
def brightness(model, inputs, labels):
    return inputs.flatten(1).mean(1)

def every_other(scores):
    ranked = scores.argsort(kind="stable").tolist()
    return ranked[::2] + ranked[1::2]
"""
PER_EXAMPLE = """
dataset = "tiny"
recipe = "quick"
input_size = 8
forget = "hardest:25%"
batchnorm = "frozen"
batch_size = 3
lr = 0.01
order = "low-high,high-low"
per_example = true
models = 4
"""


def test_two_nodes_with_one_killed_give_the_local_results(with_micro_gpt, home, tmp_path, monkeypatch):
    (path := tmp_path / "sweep.toml").write_text(SWEEP)
    for name, text in {"nets.py": NETS, "parts.py": "WIDTH = 2", "pieces.py": PIECES, "rows.csv": "5\n9\n12\n"}.items():
        (tmp_path / name).write_text(text)
    sweep = sweepfile.read(path)
    ids = [run.id for run in sweep.runs()]
    for name, value in ray_startup.private_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    cluster_utils = pytest.importorskip("ray.cluster_utils", reason="Ray is an optional extra")
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "not-for-nodes"))
    node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    # By default a dead node goes unnoticed for most of a minute.
    health_checks = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 500,
        "health_check_failure_threshold": 4,
    }
    head = node | {"include_dashboard": False, "_system_config": health_checks}
    cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
    try:
        doomed = cluster.add_node(**node)
        monkeypatch.setenv("EXPLORER_HOME", str(shutil.copytree(home, tmp_path / "driver")))
        with subprocess.Popen(
            [*COMMAND, "sweep", path, "--ray", cluster.address, "--json"], stdout=subprocess.PIPE
        ) as driver:
            until(lambda: len(local.finished(ids)) >= 6 or driver.poll() is not None, 300)
            cluster.remove_node(doomed, allow_graceful=False)
            assert len(local.finished(ids)) < len(ids)
            printed = [json.loads(line) for line in driver.communicate(timeout=400)[0].splitlines()]
    finally:
        cluster.shutdown()
    assert [(run["status"], run["backend"]) for run in printed] == [("done", "ray")] * len(ids)
    assert not (tmp_path / "not-for-nodes").exists()

    def results():
        ends = [(run.final, run.drift, run.provenance.base) for run in library.runs(ids)]
        return ends, local.rows(Step, ids), local.rows(Point, ids), library.audit(ids[-1])

    on_ray = results()
    monkeypatch.setenv("EXPLORER_HOME", str(home))
    for request in sweep.requests:
        perform(request)
    assert on_ray[:3] == results()[:3] and on_ray[3].retrained == results()[3].retrained


def test_a_per_example_audit_on_ray_gives_the_local_result_and_brings_its_references_back(home, tmp_path, monkeypatch):
    pytest.importorskip("ray", reason="Ray is an optional extra")
    finish(sources.add("tiny", image_folder(tmp_path / "images", train=12)))
    (path := tmp_path / "sweep.toml").write_text(PER_EXAMPLE)
    monkeypatch.setenv("EXPLORER_HOME", str(shutil.copytree(home, tmp_path / "driver")))
    ids = [run["id"] for run in json_lines(command_in_a_process("sweep", path, "--ray", "local", "--json"))]
    on_ray = [library.audit(run).per_example for run in ids]
    assert [len(local.matching(kind)) for kind in (RetrainedMargins, ReferenceMargins)] == [4, 8]

    monkeypatch.setenv("EXPLORER_HOME", str(home))
    for request in sweepfile.read(path).requests:
        perform(request)
    assert on_ray == [library.audit(run).per_example for run in ids] and on_ray[0].models == 4


def test_a_killed_node_leaves_no_copy_of_the_data(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    program = (
        "from explorer.jobs import ray_tasks; from explorer.paths import home; ray_tasks._workspaces(); "
        "(home('data') / 'private').touch(); print(home(), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], env=os.environ | {"TMPDIR": str(scratch)}, **pipes) as node:
        node_home = Path(node.stdout.readline().strip())
        assert node_home.parent == scratch and (node_home / "data/private").exists()
        node.kill()
    until(lambda: not node_home.exists())
