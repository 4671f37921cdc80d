"""Device and precision selection, and context managers that restore global PyTorch state."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dunnock.config.task_settings import TrainingSettings
from dunnock.core.errors import SettingsError
from dunnock.nn.threads import limit_threads as limit_threads

# oneDNN caches a kernel per batch shape. Without a limit, the cache grows to gigabytes.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "200")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


def choose_device(settings: TrainingSettings) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if settings.device == "auto":
        local_rank = int(
            os.environ.get("LOCAL_RANK", 0)
        )  # Under a launcher, each process has a GPU.
        return torch.device(gpus[local_rank % len(gpus)] if gpus else "cpu")
    if settings.device not in choices:
        raise SettingsError(
            f"PyTorch finds no device {settings.device!r}. "
            f"Set training.device to one of: {', '.join(choices)}."
        )
    return torch.device(settings.device)


def choose_precision(settings: TrainingSettings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    capabilities = torch.cpu.get_capabilities()
    has_bfloat16 = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return "bfloat16" if has_bfloat16 else "float32"


def use_mixed_precision(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, getattr(torch, precision), enabled=precision != "float32")


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(range(torch.cuda.device_count())), torch.set_grad_enabled(True):
        torch.manual_seed(seed)
        yield


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Make glibc retain freed memory. Page faults otherwise take a fifth of some steps."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, (trim_threshold, mmap_threshold, mmap_max) = ctypes.CDLL(None), (-1, -3, -4)
    libc.mallopt(trim_threshold, 2**30)
    libc.mallopt(mmap_max, 0)
    try:
        yield
    # Restore the values that glibc's dynamic thresholds reach with large arrays.
    finally:
        for setting, value in ((trim_threshold, 2**26), (mmap_threshold, 2**25), (mmap_max, 2**16)):
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
