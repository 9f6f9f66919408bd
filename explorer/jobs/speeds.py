"""How fast this machine is: a guess, until `doctor` measures it, and then corrected by each finished comparison."""

import math

from explorer import machine
from explorer.spec.catalog import ModelChoice
from explorer.spec.origin import Origin
from explorer.spec.settings import Settings
from explorer.store import database

CPU_GFLOPS, GPU_GFLOPS, GPU_STEP_MS = 200, 8000, 5


def devices() -> str | None:
    """Return the devices that a worker has found on this machine, as text."""
    return database.note(f"devices-{machine.host_id()}")


def record_devices(description: str) -> None:
    database.set_note(f"devices-{machine.host_id()}", description)


def on_gpu() -> bool:
    return machine.has_gpu() if (found := devices()) is None else not found.startswith("CPU")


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


def seconds_of_parts(settings: Settings, model: ModelChoice) -> tuple[float, float]:
    """Return the seconds of one sample's forward pass, and of a training step whatever its batch size."""
    gpu = on_gpu()
    pace = float(database.note(_pace_note(gpu, settings)) or 1)
    gflops = float(database.note(_gflops_note(gpu, model.batchnorm)) or (GPU_GFLOPS if gpu else CPU_GFLOPS))
    image = model.mflop_per_pixel * settings.training.size**2 / 1e3 / gflops
    return pace * image, pace * (GPU_STEP_MS if gpu else model.step_ms) / 1e3
