"""Other people's machines. There is no GPU, network file system or Windows here, so each is stood in for by what its
own tools print: nvidia-smi's CSV, the lines of /proc/mounts, torch's messages and the flags of `subprocess`.
"""

import json
import os
import sqlite3
import subprocess
import sys
import timeit
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from support import CPU, command_in_a_process, compare, request

import explorer
from explorer import machine
from explorer.engine.runtime import devices, precision
from explorer.engine.runtime.handover import RandomStreams
from explorer.engine.samples import Samples
from explorer.errors import UserError, explain
from explorer.jobs import client, doctor, estimate, speeds, supervision
from explorer.jobs.supervision import _spawn_worker
from explorer.parsing.command_line import command_line
from explorer.spec.catalog import STRICT
from explorer.spec.recipes import SampleSizes
from explorer.store import database, library, queue
from explorer.tasks.images import selftest

PAPER = {"dataset": "cifar10", "model": "resnet18", "recipe": "paper"}


@pytest.fixture(autouse=True)
def fresh_facts():
    yield
    machine.nvidia_cards.cache_clear()
    machine.file_system.cache_clear()


@pytest.fixture
def card(tmp_path, monkeypatch):
    if sys.platform == "win32" or devices.available() != [CPU]:
        pytest.skip("this needs a shell, and no real GPU")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100-SXM2-32GB, 470.256.02'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    machine.nvidia_cards.cache_clear()


def gpu_check():
    return next(check for check in doctor.checks("auto") if check.check == "GPU")


def test_the_doctor_passes_here_on_an_empty_home_and_feeds_the_forecasts(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "empty"))
    guess = estimate.total_seconds([request(**PAPER)])
    result = command_in_a_process("doctor", "--json", env=os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"})
    checks = {check["check"]: check for check in map(json.loads, result.stdout.splitlines())}
    assert result.returncode == 0 and {check["status"] for check in checks.values()} <= {"pass", "skip"}
    assert {"ResNet-18: ascent, BatchNorm update", "ViT: grad-norm scores", "ViT: repeat", "SQLite"} <= checks.keys()
    images = float(checks["ResNet-18: speed"]["detail"].split()[0].replace(",", ""))
    cost = speeds.seconds_of_parts(
        request(dataset="cifar10", model="resnet18").settings, explorer.spec.catalog.MODELS["resnet18"]
    )
    assert cost[0] == pytest.approx(1 / images, rel=0.05) and estimate.total_seconds([request(**PAPER)]) != guess
    assert not list((tmp_path / "empty").glob("data/*"))


def test_the_doctor_fails_a_device_that_computes_wrongly_or_not_alike_twice(setup, monkeypatch):
    exact, stream = selftest._ascent, np.random.RandomState(0)

    def faulty(mode, setup):
        moved = exact(mode, setup)
        return moved if moved.dtype == np.float64 else moved * stream.uniform(1.2, 2)

    monkeypatch.setattr(selftest, "_ascent", faulty)
    failed = [check for check in doctor.network_checks("ViT", CPU) if check.status == "fail"]
    assert [check.check for check in failed] == ["ViT: ascent", "ViT: repeat"] and "--device cpu" in failed[0].detail


def test_the_doctor_names_an_absent_device_an_old_sqlite_and_a_full_disk(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    monkeypatch.setattr(doctor, "MIN_FREE_GB", 10**9)
    assert [c.check for c in doctor.checks("cuda:99") if c.status == "fail"] == ["SQLite", "free space", "device"]


@pytest.mark.parametrize(("cuda", "said"), [("13.0", "CUDA 13.0 and cannot start Tesla V100"), (None, "without CUDA")])
def test_a_gpu_that_torch_cannot_start_is_named_with_the_way_out(card, monkeypatch, cuda, said):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert gpu_check().status == "fail" and said in gpu_check().detail and "Install the build" in gpu_check().detail
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    machine.nvidia_cards.cache_clear()
    assert gpu_check().status == "skip"


def test_a_card_too_old_for_the_wheel_is_named(monkeypatch):
    error = RuntimeError("CUDA error: no kernel image is available for execution on the device")

    def fail(*_, **__):
        raise error

    monkeypatch.setattr(devices, "available", lambda: [torch.device("cuda", 0)])
    monkeypatch.setattr(torch, "ones", fail)
    for name, value in {"device_capability": (7, 0), "device_name": "Tesla V100", "arch_list": ["sm_75"]}.items():
        monkeypatch.setattr(torch.cuda, f"get_{name}", lambda *_, value=value: value)
    assert "no code for Tesla V100 (sm_70), only for sm_75" in gpu_check().detail and "doctor" in explain(error)


def test_the_first_forecast_on_a_gpu_machine_is_for_the_gpu_until_a_worker_finds_it_idle(card):
    assert estimate.total_seconds([request(**PAPER)]) < 1800 and estimate.warning(request(**PAPER)) is None
    speeds.record_devices(devices.describe(CPU))
    assert estimate.total_seconds([request(**PAPER)]) > 8 * 3600 and "doctor" in estimate.warning(request())


@pytest.mark.parametrize(
    ("asked", "expected"),
    [("float32", ("tf32", "ieee", True, False, True, False)), (STRICT, ("ieee", "ieee", True, False, False, True))],
)
def test_on_cuda_the_flags_are_those_asked_for_inside_and_the_callers_outside(monkeypatch, asked, expected):
    def flags():
        cudnn, cuda = torch.backends.cudnn, torch.backends.cuda
        fused = cuda.flash_sdp_enabled() or cuda.mem_efficient_sdp_enabled() or cuda.cudnn_sdp_enabled()
        precisions = cudnn.conv.fp32_precision, cuda.matmul.fp32_precision
        return *precisions, cudnn.deterministic, cudnn.benchmark, fused, torch.are_deterministic_algorithms_enabled()

    current = []
    monkeypatch.setattr(torch.cuda, "_exchange_device", lambda index: current.append(index) or 0)
    monkeypatch.setattr(torch.cuda, "_maybe_exchange_device", lambda index: current.append(index) or 0)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    before = flags()
    with precision.configured(torch.device("cuda", 1), asked):
        assert flags() == expected and current == [1]
    assert flags() == before and current == [1, 0]


def test_mps_is_never_given_channels_last(monkeypatch):
    images = torch.zeros(2, 3, 4, 4)
    assert not devices.in_best_layout(images).is_contiguous()
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    assert devices.in_best_layout(images).is_contiguous()


def test_only_the_samples_in_use_go_to_the_device(monkeypatch):
    uploaded, on = [], Samples.on

    def to_another_device(samples, device):
        if not any(samples.data is data for data in uploaded):
            samples = on(samples, torch.device("cpu", 0))  # not equal to "cpu", so it copies
            uploaded.append(samples.data)
        return samples

    (usual,) = compare(order="random", seeds="1", ascent_dropout=False, batch_size=138)
    monkeypatch.setattr(Samples, "on", to_another_device)
    monkeypatch.setattr("explorer.spec.tasks.images.sample_sizes", lambda _: SampleSizes(100, 9, 50, 9))
    (run,) = compare(order="random", seeds="2", ascent_dropout=False, batch_size=138)
    assert list(map(len, uploaded)) == [138 + 100, 445] and run.final.per_class == usual.final.per_class


@pytest.mark.parametrize("variable", ["CUDA_VISIBLE_DEVICES", "host"])
def test_a_job_is_left_to_the_workers_of_its_own_host_and_cards(monkeypatch, variable):
    monkeypatch.setattr(supervision, "start_worker", lambda: None)
    (job,), mine = client.submit([request()]), supervision.pool_id()
    if variable == "host":
        monkeypatch.setattr(machine.platform, "node", lambda: "another")
    else:
        monkeypatch.setenv(variable, "3")
    assert supervision.worker_name(supervision.pool_id(), 0) != supervision.worker_name(mine, 0)
    assert queue.waiting(supervision.pool_id(), 0, 1) == []
    assert [each.id for each in queue.waiting(mine, 0, 1)] == [job]


def mount(monkeypatch, folder, kind, flags):
    lines = [("/", "ext4", "rw"), (folder, "autofs", "rw"), (folder, kind, flags), (f"{folder}2", "ext4", "rw")]
    mounts = [SimpleNamespace(mountpoint=str(point), fstype=fstype, opts=opts) for point, fstype, opts in lines]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    machine.file_system.cache_clear()


def journal(home):
    with closing(sqlite3.connect(home / "store.sqlite")) as db:
        return db.execute("PRAGMA journal_mode").fetchone()[0]


@pytest.mark.parametrize(("kind", "flags"), [("nfs4", "rw,vers=4.2,hard,local_lock=none"), ("lustre", "rw,flock")])
def test_on_a_network_file_system_the_store_leaves_the_write_ahead_log(home, monkeypatch, kind, flags):
    before = compare(order="random")
    assert journal(home) == "wal"
    mount(monkeypatch, home.parent, kind, flags)
    assert compare(order="random,high-low")[0] == before[0] and journal(home) == "delete"


@pytest.mark.parametrize(("kind", "flags"), [("nfs", "rw,vers=3,nolock,local_lock=all"), ("lustre", "rw,localflock")])
def test_a_network_file_system_without_shared_locks_is_refused_with_the_way_out(home, monkeypatch, kind, flags):
    mount(monkeypatch, home.parent, kind, flags)
    with pytest.raises(UserError, match="Set EXPLORER_HOME to a folder on a local disk"):
        library.local_table()


def test_claiming_a_job_needs_nothing_of_sqlite_3_35(monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*given, **named):
        (db := connect(*given, **named)).set_trace_callback(statements.append)
        return db

    monkeypatch.setattr(database.sqlite3, "connect", traced)
    monkeypatch.setattr(supervision, "start_worker", lambda: None)
    client.submit([request()])
    assert queue.claim(queue.waiting(supervision.pool_id(), 0, 1)[0].id, "worker").status == "running"
    assert statements and not [each for each in statements if "RETURNING" in each.upper()]


def test_a_redirected_stdout_on_windows_gets_every_name():
    compare(eval_points=1)
    words = "run", "--batch-size", 16, "--epochs", 1, "--eval-points", 1, "--lr", 1e-4
    result = command_in_a_process(*words, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert result.returncode == 0 and "Low → High" in result.stdout


def test_on_windows_the_worker_opens_no_console_and_outlives_ctrl_c(monkeypatch):
    started = []
    for name, flag in {
        "DETACHED_PROCESS": 0x8,
        "CREATE_NEW_PROCESS_GROUP": 0x200,
        "CREATE_NO_WINDOW": 0x8000000,
    }.items():
        monkeypatch.setattr(subprocess, name, flag, raising=False)
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **given: started.append(given["creationflags"]))
    _spawn_worker(0)
    assert started == [0x8000200]


@pytest.mark.parametrize(
    ("name", "quoted"), [("cat", "cat"), ("it's a cat & dog", '"it\'s a cat & dog"'), ("$(x) it's", "'$(x) it''s'")]
)
def test_on_windows_the_command_line_is_quoted_for_its_shell(monkeypatch, name, quoted):
    monkeypatch.setattr("explorer.parsing.command_line.SHELL", "powershell")
    line = command_line(request(seeds="0,1").settings, name)
    assert f"--forget-class {quoted} " in line and '--seeds "0,1"' in line


def test_a_worker_takes_its_servers_jobs_after_the_host_was_renamed(monkeypatch):
    """Python reads the name once, so the server keeps the old one, while a new process would get the new one."""
    started = []
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **given: started.append(given["env"]))
    _spawn_worker(0)
    of_the_server = supervision.pool_id()
    monkeypatch.setattr(machine.platform, "node", lambda: "dhcp-17.campus")
    assert supervision.pool_id() != of_the_server
    monkeypatch.setattr(os, "environ", started[0])
    assert supervision.pool_id() == of_the_server


def test_a_users_method_has_seeded_random_numbers_of_its_own_on_apples_gpu(monkeypatch):
    """A generator on the CPU stands behind the three functions that `torch.mps` has for its own."""
    generator = torch.Generator().manual_seed(1)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: generator.get_state())
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, device: generator.set_state(state))
    outside = generator.get_state()
    with RandomStreams(5, torch.device("mps")).active():
        drawn = torch.rand(3, generator=generator)
    assert torch.equal(drawn, torch.rand(3, generator=torch.Generator().manual_seed(5)))
    assert torch.equal(generator.get_state(), outside)


def test_an_untimed_machine_is_forecast_by_how_fast_it_multiplies(monkeypatch):
    def forecast(seconds_of_the_product):
        database.drop_notes("speed-")
        monkeypatch.setattr(timeit, "repeat", lambda *_, **__: [seconds_of_the_product])
        return estimate.total_seconds([request("audit", base_seed=7)])

    assert forecast(0.1) == pytest.approx(5 * forecast(0.02))
