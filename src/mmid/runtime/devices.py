"""Device and precision selection. torch is imported only when a GPU may be used."""

import re
import shutil
from pathlib import Path

from mmid.errors import MmidError, UsageError


def resolve_device(name: str, *, is_small_network: bool = False) -> str:
    """Validate `--device`, and resolve `auto`.

    `auto` is CUDA where available, except for a small network, whose run time is dominated by decoding.
    """
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise UsageError(f"--device must be auto, cpu, cuda, cuda:N or mps, not {name!r}")
    if name == "cpu" or (name == "auto" and (is_small_network or not shutil.which("nvidia-smi"))):
        return "cpu"
    import torch

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if name == "mps":
        is_available = torch.backends.mps.is_available()
    else:
        is_available = (torch.device(name).index or 0) < torch.cuda.device_count()
    if not is_available:
        raise MmidError(f"torch finds no {name} device on this computer; use --device cpu")
    return name


def supports_cpu_bfloat16() -> bool:
    """Whether the CPU has bfloat16 instructions. Without them bfloat16 is slower than float32."""
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and bool(re.search(r"\b(avx512_bf16|amx_bf16)\b", cpu_info.read_text()))
