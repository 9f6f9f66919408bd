"""Proving a machine, with no network and no data. Each failure says what to do."""

import platform
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from typing import Literal

import numpy as np
import torch
from packaging.requirements import Requirement

from explorer import machine
from explorer.engine.runtime import devices, precision
from explorer.errors import UserError, explain
from explorer.jobs import speeds
from explorer.paths import home
from explorer.spec.catalog import STRICT
from explorer.store import database
from explorer.tasks.images import selftest

MIN_FREE_GB = 1
OLDEST_SQLITE = (3, 15)
# Of the relative error. Float32 leaves about 1e-6 of a forward pass and TF32 1e-3, but rounding can flip a ReLU,
# and that changes a gradient by up to 1e-2.
FORWARD_TOLERANCE, GRADIENT_TOLERANCE = 2e-4, 1e-1
_OTHER_BUILD = "Install the build of torch and torchvision that PyTorch's installation page gives for"
_WAY_OUT = "Try another version of torch; until then use --device cpu, or another machine if this was the CPU."


@dataclass(frozen=True)
class Check:
    check: str
    status: Literal["pass", "fail", "skip"]
    detail: str


class Skipped(Exception):
    """There is nothing to check, for the reason given."""


def _run_check(name: str, check: Callable[[], str], remedy: str = "") -> Check:
    try:
        return Check(name, "pass", check())
    except Skipped as reason:
        return Check(name, "skip", str(reason))
    except Exception as error:
        return Check(name, "fail", explain(error) or f"{type(error).__name__}: {str(error)[:200]} {remedy}".strip())


def _versions() -> str:
    needs = [Requirement(line) for line in metadata.requires("unlearning-explorer") or [] if "extra ==" not in line]
    installed = {need: metadata.version(need.name) for need in needs}
    if unmet := [f"{need} (found {had})" for need, had in installed.items() if not need.specifier.contains(had, True)]:
        raise UserError(f"This program needs {', '.join(unmet)}. In the checkout, run: pip install -e .")
    return f"Python {platform.python_version()}, {devices.VERSIONS}"


def _sqlite() -> str:
    with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.OperationalError):
        db.execute("SELECT * FROM json_each('[]')")
        if sqlite3.sqlite_version_info >= OLDEST_SQLITE:
            return f"{sqlite3.sqlite_version}, with JSON"
    raise UserError(
        f"SQLite {sqlite3.sqlite_version} is older than {'.'.join(map(str, OLDEST_SQLITE))} or lacks JSON. "
        "Use a Python that brings its own, such as conda's or uv's."
    )


def _file_system() -> str:
    with database.connect(write=True) as db:
        journal = db.execute("PRAGMA journal_mode").fetchone()[0]
    system = machine.file_system(home())
    note = ". A local disk would be quicker" if system.networked else ""
    return f"{home()} is on {system.kind}, and the store can be written (journal mode {journal}){note}"


def _free_space() -> str:
    if (free := shutil.disk_usage(home()).free / 1e9) < MIN_FREE_GB:
        raise UserError(f"Only {free:.2f} GB is free under {home()}. Free {MIN_FREE_GB} GB, or move EXPLORER_HOME.")
    return f"{free:.0f} GB"


def _card_fault(device: torch.device) -> str | None:
    fault = devices.find_fault(device)
    if fault and "no kernel image" in fault:
        (major, minor), built = torch.cuda.get_device_capability(device), torch.cuda.get_arch_list()
        return (
            f"torch {torch.__version__} has no code for {torch.cuda.get_device_name(device)} (sm_{major}{minor}), only "
            f"for {', '.join(built)}. {_OTHER_BUILD} a CUDA version that supports this card: 12.6 for older ones."
        )
    return fault and f"{devices.describe(device)} cannot be used: {fault}. Check it with nvidia-smi."


def _gpu(asked: str) -> str:
    if asked == "cpu":
        raise Skipped("the CPU was asked for")
    present = [device for device in devices.available() if device.type != "cpu"]
    if faults := {device: fault for device in present if (fault := _card_fault(device))}:
        others = ", ".join(devices.describe(device) for device in devices.available() if device not in faults)
        way_on = f"Its worker steps aside, and jobs go to {others}." if others else "Until then use --device cpu."
        raise UserError(" ".join([*faults.values(), way_on]))
    if present:
        return ", ".join(map(devices.describe, present))
    if not machine.has_gpu():
        raise Skipped("none was found, so runs use the CPU")
    if not (cards := machine.nvidia_cards()):
        raise UserError("torch cannot use this Mac's GPU. Update macOS, and install torch in a Python built for Arm.")
    build, card = f"torch {torch.__version__} is built", cards[0]
    if torch.version.cuda is None:
        raise UserError(f"{build} without CUDA, so {card.name} is idle. {_OTHER_BUILD} CUDA.")
    raise UserError(
        f"{build} for CUDA {torch.version.cuda} and cannot start {card.name} with driver {card.driver}, so runs would "
        f"use the CPU. CUDA 13 needs driver 580, and CUDA 12 needs 525. {_OTHER_BUILD} an older CUDA, or update the "
        "driver. If it is new enough, check CUDA_VISIBLE_DEVICES."
    )


def network_checks(name: str, device: torch.device) -> Iterator[Check]:
    """Check one of `selftest.NETWORKS` on a device."""
    blueprint = selftest.NETWORKS[name]
    model = selftest.random_network(blueprint)
    reference = selftest.make_test_setup(model, blueprint, torch.device("cpu"), torch.float64)
    setup_on_device = cache(partial(selftest.make_test_setup, model, blueprint, device, torch.float32))
    computations = selftest.computations(model)
    ascents = [computation for computation in computations if computation.startswith("ascent")]

    def on_device(computation: str) -> np.ndarray:
        with precision.configured(device, STRICT):
            return computations[computation](setup_on_device())

    first = cache(on_device)

    def agrees(computation: str) -> str:
        most = GRADIENT_TOLERANCE if computation.startswith(("ascent", "grad")) else FORWARD_TOLERANCE
        exact = computations[computation](reference)
        error = np.linalg.norm(first(computation) - exact) / np.linalg.norm(exact)
        if not error <= most:
            raise UserError(f"Off by {error:.1e} of the float64 result, where {most:g} is allowed. {_WAY_OUT}")
        return f"within {error:.1e} of float64 on the CPU"

    def repeats() -> str:
        if not all(np.array_equal(first(computation), on_device(computation)) for computation in ascents):
            raise UserError(f"The same steps gave other bits, so runs cannot be repeated exactly. {_WAY_OUT}")
        return "the same steps gave the same bits"

    def speed() -> str:
        with precision.configured(device, "float32"):
            images, gflops = selftest.measure_speed(model, blueprint, device)
        speeds.record_gflops(device.type != "cpu", bool(model.batchnorm_layers), gflops)
        size = blueprint.preprocessing.size
        return f"{images:,.0f} images a second at {size} px ({gflops:,.0f} GFLOP/s); forecasts now use this"

    for computation in computations:
        yield _run_check(f"{name}: {computation}", partial(agrees, computation), _WAY_OUT)
    yield _run_check(f"{name}: repeat", repeats, _WAY_OUT)
    yield _run_check(f"{name}: speed", speed, _WAY_OUT)


def checks(asked: str) -> Iterator[Check]:
    yield _run_check("versions", _versions, "Install the app again.")
    yield _run_check("SQLite", _sqlite)
    yield _run_check("file system", _file_system, "Set EXPLORER_HOME to a folder that you can write to.")
    yield _run_check("free space", _free_space)
    yield _run_check("GPU", partial(_gpu, asked), "Check the card with nvidia-smi; until then use --device cpu.")
    yield (chosen := _run_check("device", lambda: devices.describe(devices.resolve(asked))))
    for name in selftest.NETWORKS:
        if chosen.status == "pass":
            yield from network_checks(name, devices.resolve(asked))
        else:
            yield Check(name, "skip", "there is no device to run it on")
