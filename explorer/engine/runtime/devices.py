"""Choosing a device, and what it can do."""

import gc
import os
import platform
from contextlib import suppress
from importlib.metadata import version

import numpy as np
import psutil
import torch

from explorer.errors import UserError

CPU = torch.device("cpu")
MIN_FREE_BYTES = 2**28
VERSIONS = ", ".join(f"{name} {version(name)}" for name in ("torch", "timm", "numpy", "scikit-learn"))


def available() -> list[torch.device]:
    """Return the devices that get a worker each: every CUDA card, else Apple's GPU, else the CPU."""
    if torch.cuda.is_available():
        return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [torch.device("mps" if torch.backends.mps.is_available() else "cpu")]


def resolve(name: str) -> torch.device:
    """Return the device with this name. `auto` is the first one that can be used now."""
    devices = available()
    if name == "auto":
        return next((device for device in devices if find_fault(device) is None), devices[0])
    present = {str(device): device for device in (*devices, torch.device("cpu"))}
    device = present.get(name, present.get(f"{name}:0"))
    if device is None:
        raise UserError(f"There is no device '{name}' on this machine. Use auto or one of: {', '.join(present)}.")
    return device


def find_fault(device: torch.device) -> str | None:
    """Return why a device cannot take work now, if it is broken, full or held exclusively by another process."""
    if device.type == "cpu":
        return None
    try:
        torch.ones(2, device=device).sum().item()
        free = free_memory(device)
    except RuntimeError as error:
        return str(error).partition("\n")[0][:200].rstrip(".")
    return f"only {free / 1e9:.1f} GB of its memory is free" if free < MIN_FREE_BYTES else None


def share_held_by_others(device: torch.device) -> float:
    """Return the share of a card's memory that other processes hold."""
    if device.type != "cuda":
        return 0.0
    return 1 - free_memory(device) / torch.cuda.mem_get_info(device)[1]


def release_memory() -> None:
    """Give unused memory back to the card."""
    gc.collect()
    torch.cuda.empty_cache()


def in_best_layout(images: torch.Tensor) -> torch.Tensor:
    """Channels-last is fastest, but on MPS it makes BatchNorm's backward pass crash or go wrong (pytorch#175189)."""
    return images.contiguous(memory_format=torch.contiguous_format if images.is_mps else torch.channels_last)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        with suppress(RuntimeError):  # a broken card may not even tell its name
            return f"{torch.cuda.get_device_name(device)} ({device})"
    if device.type == "mps":
        return "Apple GPU (mps)"
    if device.type != "cpu":
        return str(device)
    return f"CPU ({platform.machine()}, {torch.get_num_threads()} of {os.cpu_count()} cores)"


def move(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to a device. To a card that is done without waiting, except on MPS, where that is unsafe."""
    return tensor.to(device, non_blocking=device.type not in ("cpu", "mps"))


def upload(values: np.ndarray, device: torch.device) -> torch.Tensor:
    return move(torch.from_numpy(values.copy()), device)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    return int(psutil.virtual_memory().available)


def activation_budget(device: torch.device) -> int:
    """Return the bytes of activations allowed in one pass. It is fixed, so a batch is always split the same way."""
    return torch.cuda.get_device_properties(device).total_memory // 4 if device.type == "cuda" else 2**30
