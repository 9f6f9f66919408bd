"""Choosing a device, and what it can do."""

import os
import platform
from importlib.metadata import version

import numpy as np
import psutil
import torch

from explorer.errors import UserError

VERSIONS = ", ".join(f"{name} {version(name)}" for name in ("torch", "timm", "numpy", "scikit-learn"))


def available() -> list[torch.device]:
    """The devices that get a worker each: every CUDA card, else Apple's GPU, else the CPU."""
    if torch.cuda.is_available():
        return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [torch.device("mps" if torch.backends.mps.is_available() else "cpu")]


def resolve(name: str) -> torch.device:
    present = {str(device): device for device in (*available(), torch.device("cpu"))}
    device = available()[0] if name == "auto" else present.get(name, present.get(f"{name}:0"))
    if device is None:
        raise UserError(f"There is no device '{name}' on this machine. Use auto or one of: {', '.join(present)}.")
    return device


def layout(device: torch.device) -> torch.memory_format:
    """Channels-last is fastest, but on MPS it makes BatchNorm's backward pass crash or go wrong (pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    if device.type == "mps":
        return "Apple GPU (mps)"
    if device.type != "cpu":
        return str(device)
    return f"CPU ({platform.machine()}, {torch.get_num_threads()} of {os.cpu_count()} cores)"


def upload(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy an array to the device without waiting for its queue to drain, except on MPS, where that is unsafe."""
    return torch.from_numpy(values.copy()).to(device, non_blocking=device.type != "mps")


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    return int(psutil.virtual_memory().available)


def activation_budget(device: torch.device) -> int:
    """Bytes of activations in one pass. It is fixed for a device, so a batch is always split the same way."""
    return torch.cuda.get_device_properties(device).total_memory // 4 if device.type == "cuda" else 2**30
