"""Pick columns from rows as wide as a vocabulary: first a block of columns, then a column in it.

That reads the weights once. `torch.multinomial` and `torch.topk` each cost more than the model does.
Shapes: B rows, V vocabulary, K columns wanted.
"""

import torch
from torch import Tensor

_BLOCK = 64


def draw(weights: Tensor, chances: Tensor) -> Tensor:
    """A column of each row, in proportion to `weights` [B, V] of any sum. `chances` [B, 2] are uniform draws."""
    blocks = _blocks(weights, 0)
    block = _invert(blocks.sum(2), chances[:, :1])
    return (block * _BLOCK + _invert(_inside(blocks, block), chances[:, 1:]))[:, 0]


def heaviest(weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` largest of each row's weights, none negative, and their columns; [B, K] each."""
    blocks = _blocks(weights, -1)
    # Such floats are in the same order as their bits, and a CPU finds the largest integer five times as fast.
    bits = blocks.view(torch.int16 if weights.element_size() == 2 else torch.int32)
    chosen = bits.amax(2).topk(min(count, blocks.shape[1])).indices
    largest, places = _inside(blocks, chosen).topk(count)
    return largest, chosen.gather(1, places // _BLOCK) * _BLOCK + places % _BLOCK


def _blocks(weights: Tensor, filler: float) -> Tensor:
    if spare := -weights.shape[1] % _BLOCK:
        weights = torch.nn.functional.pad(weights, (0, spare), value=filler)
    return weights.unflatten(1, (-1, _BLOCK))


def _inside(blocks: Tensor, chosen: Tensor) -> Tensor:
    """The weights of the blocks `chosen` [B, K], end to end."""
    return blocks.gather(1, chosen[:, :, None].expand(-1, -1, _BLOCK)).flatten(1)


def _invert(weights: Tensor, chance: Tensor) -> Tensor:
    totals = weights.cumsum(1, dtype=torch.float32)
    # A point in (0, total] never lands on a column of weight zero.
    return torch.searchsorted(totals, (1 - chance) * totals[:, -1:])
