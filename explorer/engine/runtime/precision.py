"""The arithmetic that a device uses: strict float32, the faster kernels of plain PyTorch, or bfloat16."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from explorer.records.runs import Arithmetic
from explorer.spec.catalog import STRICT


def _has_fast_kernels(device: torch.device) -> bool:
    return device.type not in ("cpu", "mps")


def arithmetic(device: torch.device, precision: str) -> Arithmetic:
    """Return which kernels a run with this precision uses on this device."""
    return "fast" if _has_fast_kernels(device) and precision != STRICT else "strict"


def is_strict_float32(device: torch.device, precision: str) -> bool:
    return precision != "bfloat16" and arithmetic(device, precision) == "strict"


@contextmanager
def _temporarily(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def _deterministic_algorithms() -> Iterator[None]:
    if torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        # This mode would also fill every new tensor, which triples the kernels of a step.
        with _temporarily(torch.utils.deterministic, "fill_uninitialized_memory", False):
            yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def configured(device: torch.device, precision: str) -> Iterator[None]:
    """Set torch's global flags for work on `device`, and restore the caller's afterwards.

    By default they are those of plain PyTorch, TF32 convolutions and fused attention, with cuDNN deterministic.
    In strict float32 nothing is rounded to TF32, and the same steps give the same bits.
    """
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))  # or stray allocations open a context on the first card
        if _has_fast_kernels(device):
            cudnn, strict = torch.backends.cudnn, precision == STRICT
            stack.enter_context(_temporarily(cudnn, "deterministic", True))
            stack.enter_context(_temporarily(cudnn, "benchmark", False))
            stack.enter_context(_temporarily(torch.backends.cuda.matmul, "fp32_precision", "ieee"))
            for operation in (cudnn.conv, cudnn.rnn):  # type: ignore[attr-defined]
                stack.enter_context(_temporarily(operation, "fp32_precision", "ieee" if strict else "tf32"))
            if strict:
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))  # fused kernels add gradients in no fixed order
                stack.enter_context(_deterministic_algorithms())
        yield


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


def supports_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware has bfloat16 instructions. On a CPU that does not make them faster than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
