"""Keep a GPU busy: the host looks at a search only between stretches of steps, and a stretch is one CUDA graph."""

from collections.abc import Callable, Hashable
from functools import partial

import torch
from torch import Tensor

from dialaug.recording import RECORDERS, Recordings
from dialaug.text.batches import rounded_up

STRETCH = {"cpu": 1, "cuda": 4}
_FEWEST_ROWS = 512  # fewer take a GPU no less time
_MOST_ROWS = 4_096  # more keep it busy unrecorded, and a recording holds a copy of them

Work = Callable[..., tuple[Tensor, ...]]
"""From tensors to tensors, row by row, with no random draw, no change to its inputs and no look at a value."""


class Replays:
    """A recording serves one set of shapes, so rows are filled up to one of a few numbers."""

    def __init__(self, device: torch.device) -> None:
        self._recordings = Recordings(device)
        self._held: dict[Hashable, list[Tensor]] = {}

    @classmethod
    def on(cls, device: torch.device) -> "Replays | None":
        return cls(device) if device.type in RECORDERS else None

    def __call__(self, name: Hashable, work: Work, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Works of one `name` must be the same, and the weights that they read must stay where they are."""
        if (rows := len(inputs[0])) > _MOST_ROWS:
            return work(*inputs)
        room = rounded_up(rows, _FEWEST_ROWS)
        shapes = room, *(part.shape[1:] for part in inputs)
        if shapes not in self._held:
            self._held[shapes] = [part[torch.arange(room, device=part.device) % rows] for part in inputs]
        for place, part in zip(self._held[shapes], inputs, strict=True):
            place[:rows] = part
        found = self._recordings((name, shapes), partial(work, *self._held[shapes]))
        return tuple(part[:rows].clone() for part in found)  # the next replay may write over them
