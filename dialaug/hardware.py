"""The device and precision that a worker computes with, and the seeds that it draws from."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
import torch

from dialaug.errors import DialaugError
from dialaug.settings import Precision

_WRITER_BYTES = 6 * 10**9  # of a GPU's memory, for a default generator and its largest batch


class Compute(NamedTuple):
    device: torch.device
    dtype: torch.dtype


def best_precision(gpu: bool) -> Precision:
    """bf16 where there are instructions for it; emulated, it is slower than fp32."""
    if gpu and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return "bf16" if native else "fp32"


def writers_a_gpu(cores: int) -> int:
    """A GPU samples faster than one core can tokenise and filter, so each of its `cores` that fits gets a share."""
    if not torch.cuda.is_available():
        return 1
    return max(1, min(cores, torch.cuda.get_device_properties().total_memory // _WRITER_BYTES))


def claim(gpu: bool, precision: Precision, threads: int) -> Compute:
    """Set this process up as a worker."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    # oneDNN keeps a compiled bf16 kernel for each shape that it meets; unchecked, they fill gigabytes.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    return compute_on(gpu, precision)


def compute_on(gpu: bool, precision: Precision) -> Compute:
    device = torch.device("cuda", torch.cuda.current_device()) if gpu and torch.cuda.is_available() else "cpu"
    return Compute(torch.device(device), torch.bfloat16 if precision == "bf16" else torch.float32)


def sent(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From the host. Through pinned memory, the host need not wait for a GPU to finish its earlier work."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def within_memory[T](work: Callable[[], T], shrink: Callable[[], bool]) -> T:
    """Whenever a GPU's memory runs out, `shrink` the work and try again, until it answers that it cannot."""
    while True:
        with suppress(torch.OutOfMemoryError):  # shrinking comes after, once the failed work's tensors are let go
            return work()
        if not shrink():
            raise DialaugError("the GPU's memory does not hold this model. Use a smaller model, or a GPU to itself.")
        torch.cuda.empty_cache()


@contextmanager
def borrowed() -> Iterator[None]:
    """Work in the caller's process, and leave its threads, arithmetic and random numbers as they were."""
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)


def derive_seed(*path: int) -> int:
    """An independent seed for each place in the job, such as (seed, shard, round)."""
    return int(np.random.SeedSequence([len(path), *path]).generate_state(1, np.uint64)[0] >> 1)
