"""Choosing a device, and what it can do."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

import numpy as np
import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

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


@contextmanager
def _setting(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def exact(device: torch.device) -> Iterator[None]:
    """Work on `device` such that float32 means float32, not TF32, and the same steps give the same bits."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))  # or stray allocations open a context on the first card
            cudnn = torch.backends.cudnn
            for operation in (cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul):  # type: ignore[attr-defined]
                stack.enter_context(_setting(operation, "fp32_precision", "ieee"))
            stack.enter_context(_setting(cudnn, "deterministic", True))
            stack.enter_context(_setting(cudnn, "benchmark", False))
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))  # the fused kernels add up gradients in no fixed order
            if not torch.are_deterministic_algorithms_enabled():
                os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
                torch.use_deterministic_algorithms(True, warn_only=True)
                stack.callback(torch.use_deterministic_algorithms, False)
        yield


def layout(device: torch.device) -> torch.memory_format:
    """Channels-last is fastest, but on MPS it makes BatchNorm's backward pass crash or go wrong (pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    if device.type == "mps":
        return "Apple GPU (mps)"
    return f"CPU ({platform.machine()}, {torch.get_num_threads()} of {os.cpu_count()} cores)"


def fastest_precision(device: torch.device) -> str:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


def upload(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """Without waiting for a CUDA card's queue to drain. On MPS that would be unsafe."""
    return torch.from_numpy(values.copy()).to(device, non_blocking=device.type == "cuda")


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    return int(psutil.virtual_memory().available)


def activation_budget(device: torch.device) -> int:
    """Bytes of activations in one pass. It is fixed for a device, so a batch is always split the same way."""
    return torch.cuda.get_device_properties(device).total_memory // 4 if device.type == "cuda" else 2**30
