"""Ancestral sampling. Shapes: B rows, T tokens, V vocabulary."""

import torch
from torch import Tensor

from dialaug.models.network import Prompt
from dialaug.settings import DecodeSettings
from dialaug.text.vocabulary import END, PAD, START

_BLOCK = 64


def draw(weights: Tensor, rng: torch.Generator) -> Tensor:
    """Pick a column of each row in proportion to `weights` [B, V], which need not sum to 1.

    First a block of columns is picked, then a column in it. That reads the weights once, where
    `torch.multinomial` draws a random number for each and costs more than the model does.
    """
    if spare := -weights.shape[1] % _BLOCK:
        weights = torch.nn.functional.pad(weights, (0, spare))
    blocks = weights.unflatten(1, (-1, _BLOCK))
    block = _invert(blocks.sum(2), rng)
    return block * _BLOCK + _invert(blocks[torch.arange(len(block), device=block.device), block], rng)


def _invert(weights: Tensor, rng: torch.Generator) -> Tensor:
    totals = weights.cumsum(1, dtype=torch.float32)
    # A point in (0, total] never lands on a column of weight zero.
    point = (1 - torch.rand(len(totals), 1, generator=rng, device=totals.device)) * totals[:, -1:]
    return torch.searchsorted(totals, point)[:, 0]


def sample(prompt: Prompt, max_tokens: int, settings: DecodeSettings, rng: torch.Generator) -> Tensor:
    """Write [B, max_tokens + 1] ids, PAD after END. A row with no END was cut off."""
    step, state, fixed = prompt
    written = torch.full((len(state[0]), max_tokens + 1), PAD, device=state[0].device)
    rows = torch.arange(len(written), device=written.device)
    tokens = torch.full_like(rows, START)
    going = torch.ones_like(rows, dtype=torch.bool)
    for place in range(max_tokens + 1):
        logits, state = step(tokens, state, fixed)
        logits[:, :END] = -torch.inf  # PAD and START
        # A low temperature feeds repetition, most of all in a model that has read little.
        logits[torch.arange(len(rows), device=rows.device)[:, None], written[rows, :place]] -= settings.repetition
        # Weights relative to the likeliest token, which has 1; `min_p` cuts the tail without a sort.
        weights = logits.sub_(logits.amax(1, keepdim=True)).div_(settings.temperature).exp_()
        tokens = draw(torch.threshold_(weights, min(settings.min_p, 0.99), 0), rng)
        written[rows, place] = torch.where(going, tokens, PAD)
        going &= tokens != END
        left = int(going.sum())
        if not left:
            break
        if left <= 0.85 * len(rows):  # dropping rows copies their memory, so wait for several
            kept = going.nonzero()[:, 0]
            rows, tokens, going = rows[kept], tokens[kept], going[kept]
            state, fixed = (tuple(part.index_select(0, kept) for part in parts) for parts in (state, fixed))
    return written
