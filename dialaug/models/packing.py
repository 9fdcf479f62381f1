"""Which of a padded batch's tokens the layers work on. Shapes: B rows, T tokens, N tokens worked on."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

WHOLE_ON = ("cuda",)


class Packing(ABC):
    shape: torch.Size  # [B, T]
    lengths: Tensor  # [B]
    rows: Tensor  # [N], each token's row
    steps: Tensor  # [N], its place in that row
    last: Tensor  # [B], into N
    mirror: Tensor  # [N], into N: reads each row from its end; applying it twice restores the order
    real: Tensor | None = None  # [N], false at padding, if there is any

    @staticmethod
    def of(mask: Tensor) -> "Packing":
        """`mask` [B, T] is true at real tokens, which come first in each row."""
        return Whole(mask) if mask.device.type in WHOLE_ON else Tight(mask)

    @abstractmethod
    def pack(self, padded: Tensor) -> Tensor:
        """[B, T, ...] -> [N, ...]"""

    @abstractmethod
    def unpack(self, packed: Tensor) -> Tensor:
        """[N, ...] -> [B, T, ...], zero at padding."""


class Tight(Packing):
    """The real tokens alone, listed by time step, longest row first."""

    def __init__(self, mask: Tensor) -> None:
        self.shape = mask.shape
        self.lengths = mask.sum(1)
        self.order = self.lengths.argsort(descending=True, stable=True)
        by_step = mask[self.order].T
        self.sizes: list[int] = [size for size in by_step.sum(1).tolist() if size]
        self.steps, ranks = by_step.nonzero(as_tuple=True)
        self.rows = self.order[ranks]
        self._places = self.rows * mask.shape[1] + self.steps
        slots = torch.zeros_like(mask, dtype=torch.long)
        slots[self.rows, self.steps] = torch.arange(len(ranks), device=mask.device)
        self.last = slots.gather(1, self.lengths[:, None] - 1)[:, 0]
        self.mirror = slots[self.rows, self.lengths[self.rows] - 1 - self.steps]

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._places)

    def unpack(self, packed: Tensor) -> Tensor:
        flat = packed.new_zeros(self.shape.numel(), *packed.shape[1:])
        return flat.index_copy_(0, self._places, packed).unflatten(0, self.shape)


class Whole(Packing):
    """Padding too, row by row. No shape then depends on a value, so a GPU never waits for the host to learn one."""

    real: Tensor

    def __init__(self, mask: Tensor) -> None:
        self.shape, self.lengths, self.real = mask.shape, mask.sum(1), mask.flatten()
        places = torch.arange(mask.numel(), device=mask.device)
        self.rows, self.steps = places // mask.shape[1], places % mask.shape[1]
        self.last = places[:: mask.shape[1]] + self.lengths - 1
        self.mirror = (self.last[self.rows] - self.steps).where(self.real, places)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)

    def unpack(self, packed: Tensor) -> Tensor:
        return (packed * self.real.view(-1, *[1] * (packed.ndim - 1))).unflatten(0, self.shape)
