"""Keep a GPU busy: the host looks at a search only between stretches of steps, and a stretch is one CUDA graph."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

STRETCH = {"cpu": 1, "cuda": 8}
_FEWEST_ROWS = 1_024  # fewer take a GPU no less time

Work = Callable[..., tuple[Tensor, ...]]
"""From tensors to tensors, row by row, with no random draw, no change to its inputs and no look at a value."""
Recorder = Callable[[Work, Sequence[Tensor]], Callable[[], tuple[Tensor, ...]]]
"""Returns a function that does the work again on whatever those same tensors then hold."""


class Replays:
    """A recording serves one set of shapes, so rows are filled up to a power of two."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._recordings: dict[Hashable, tuple[list[Tensor], Callable[[], tuple[Tensor, ...]]]] = {}

    def __call__(self, name: Hashable, work: Work, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Works of one `name` must be the same, and the weights that they read must stay where they are."""
        rows = len(inputs[0])
        room = max(_FEWEST_ROWS, 1 << (rows - 1).bit_length())
        key = name, room, *(part.shape[1:] for part in inputs)
        if key not in self._recordings:
            filled = [part[torch.arange(room, device=part.device) % rows] for part in inputs]
            self._recordings[key] = filled, self._recorder(work, filled)
        held, replay = self._recordings[key]
        for place, part in zip(held, inputs, strict=True):
            place[:rows] = part
        return tuple(part[:rows].clone() for part in replay())  # the next replay may write over them


def cuda_graphs() -> Recorder:
    """Its graphs share their working memory, and a stream, since cuBLAS keeps a workspace for each."""
    pool, aside = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def record(work: Work, inputs: Sequence[Tensor]) -> Callable[[], tuple[Tensor, ...]]:
        graph = torch.cuda.CUDAGraph()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            work(*inputs)  # libraries set themselves up on a first call, which cannot be recorded
        torch.cuda.current_stream().wait_stream(aside)
        with torch.cuda.graph(graph, pool=pool, stream=aside, capture_error_mode="thread_local"):
            outputs = work(*inputs)

        def replay() -> tuple[Tensor, ...]:
            graph.replay()
            return outputs

        return replay

    return record
