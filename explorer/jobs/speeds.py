"""How fast this machine is: a quick guess, until `doctor` measures it. Each finished comparison corrects that."""

import math
import timeit

import numpy as np

from explorer import machine
from explorer.spec.catalog import ModelChoice
from explorer.spec.origin import Origin
from explorer.spec.settings import Settings
from explorer.store import database

CPU_GFLOPS, GPU_GFLOPS, GPU_STEP_MS = 200, 8000, 5
USUAL_PRODUCT_GFLOPS = 120  # of a matrix product, on the core that the CPU's figures are for


def devices() -> str | None:
    """Return the devices that a worker has found on this machine, as text."""
    return database.note(f"devices-{machine.host_id()}")


def record_devices(description: str) -> None:
    database.set_note(f"devices-{machine.host_id()}", description)


def on_gpu() -> bool:
    return machine.has_gpu() if (description := devices()) is None else not description.startswith("CPU")


def gpu_idle() -> bool:
    return machine.has_gpu() and not on_gpu()


def _prefix(gpu: bool) -> str:
    """Return the start of the names of this host's notes. Several hosts may share a home."""
    return f"speed-{machine.host_name()}-{'gpu' if gpu else 'cpu'}"


def _gflops_note(gpu: bool, convolutional: bool) -> str:
    return f"{_prefix(gpu)}-{'convolutions' if convolutional else 'attention'}"


def _pace_note(gpu: bool, settings: Settings) -> str:
    return f"{_prefix(gpu)}-pace-{settings.model}-{settings.training.size}-{settings.precision}"


def _precision_note(origin: Origin) -> str:
    return f"{_prefix(gpu=False)}-precision-{origin.model}-{origin.training.size}"


def faster_precision(origin: Origin) -> str | None:
    """Return the precision in which this host's CPU trains a model faster, if that has been timed."""
    return database.note(_precision_note(origin))


def record_faster_precision(origin: Origin, precision: str) -> None:
    database.set_note(_precision_note(origin), precision)


def record_gflops(gpu: bool, convolutional: bool, gflops: float) -> None:
    """Record a measured speed. Earlier calibrations go, since they corrected the figure that this replaces."""
    database.drop_notes(f"{_prefix(gpu)}-pace-")
    database.set_note(_gflops_note(gpu, convolutional), gflops)


def calibrate(settings: Settings, ratio: float) -> None:
    """Move the pace half-way, on a log scale, towards a comparison that took `ratio` times its forecast."""
    name = _pace_note(on_gpu(), settings)
    database.set_note(name, float(database.note(name) or 1) * math.sqrt(ratio))


def _cpu_speed() -> float:
    """Return this processor's speed as a multiple of the usual, by a matrix product that is timed once."""
    name, side = f"{_prefix(gpu=False)}-product", 256
    if (gflops := database.note(name)) is None:
        matrix = np.ones((side, side), np.float32)
        # Each is so short that, however busy the machine is just now, some will not be interrupted.
        gflops = str(2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=100)) / 1e9)
        database.set_note(name, gflops)
    speed = float(gflops) / USUAL_PRODUCT_GFLOPS
    return min(speed, math.sqrt(speed))  # a network gains less from many cores than one large product does


def seconds_of_parts(settings: Settings, model: ModelChoice) -> tuple[float, float]:
    """Return the seconds of one sample's forward pass, and of a training step whatever its batch size."""
    gpu = on_gpu()
    pace = float(database.note(_pace_note(gpu, settings)) or 1)
    speed = 1 if gpu else _cpu_speed()
    guess, step_ms = (GPU_GFLOPS, GPU_STEP_MS) if gpu else (CPU_GFLOPS * speed, model.step_ms / min(1, speed))
    gflops = float(database.note(_gflops_note(gpu, model.batchnorm)) or guess)
    image = model.mflop_per_pixel * settings.training.size**settings.task.input_dimensions / 1e3 / gflops
    return pace * image, pace * step_ms / 1e3
