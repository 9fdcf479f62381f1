"""CUDA graphs. A small model's kernels are done sooner than Python can launch them, so they are launched as one."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

Recorder = Callable[[Callable[[], Any]], Callable[[], Any]]
"""Takes work that never looks at a tensor's value. Returns a function that does it on what its tensors then hold."""


@contextmanager
def _uncollected() -> Iterator[None]:
    """An old graph that is destroyed in the middle of a recording spoils it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def cuda_graphs() -> Recorder:
    """Its graphs share their working memory, so what one returns lasts only until another runs."""
    pool, aside = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def record[T](work: Callable[[], T]) -> Callable[[], T]:
        graph, inferring, learning = torch.cuda.CUDAGraph(), torch.is_inference_mode_enabled(), torch.is_grad_enabled()
        # All graphs share the tensors of the random state, which training could not write to if inference made them.
        with (
            _uncollected(),
            torch.inference_mode(False),
            torch.cuda.graph(graph, pool=pool, stream=aside, capture_error_mode="thread_local"),
            torch.inference_mode(inferring),
            torch.set_grad_enabled(learning),
        ):
            outputs = work()

        def replay() -> T:
            graph.replay()
            return outputs

        return replay

    return record


RECORDERS: dict[str, Callable[[], Recorder]] = {"cuda": cuda_graphs}


class Recordings:
    """Does work plainly the first time, when libraries set themselves up; after that, from a recording."""

    def __init__(self, device: torch.device) -> None:
        self._record = RECORDERS[device.type]() if device.type in RECORDERS else None
        self._replays: dict[Hashable, Callable[[], Any] | None] = {}

    def __call__[T](self, name: Hashable, work: Callable[[], T]) -> T:
        """Works of one `name` must be the same, and the tensors that they read must stay where they are."""
        if self._record is None or name not in self._replays:
            self._replays[name] = None
            return work()
        replay = self._replays[name] = self._replays[name] or self._record(work)
        return replay()
