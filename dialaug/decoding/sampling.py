"""Ancestral sampling. Shapes: B rows, T tokens, V vocabulary, K steps in a stretch."""

from typing import Any

import torch
from torch import Tensor

from dialaug.decoding.blocks import draw
from dialaug.decoding.replay import STRETCH, Replays
from dialaug.models.network import Prompt
from dialaug.settings import DecodeSettings
from dialaug.text.vocabulary import END, PAD, START


def sample(
    prompt: Prompt, max_tokens: int, settings: DecodeSettings, rng: torch.Generator, replays: Replays | None = None
) -> Tensor:
    """Write [B, max_tokens + 1] ids, PAD after END. A row with no END was cut off."""
    step, state, fixed = prompt
    device, changing = state[0].device, len(state)

    def advance(chances: Tensor, said: Tensor, *parts: Any) -> tuple[Any, ...]:
        """K steps, from `chances` [B, K, 2]. `said` [B, T] has each row's tokens, the newest first."""
        state = parts[:changing]
        for chance in chances.unbind(1):
            logits, state = step(said[:, 0], state, parts[changing:])
            tokens = draw(_weights(logits, said, settings), chance).masked_fill_(is_over(said[:, 0]), PAD)
            said = torch.cat([tokens[:, None], said[:, :-1]], 1)
        return said, *state

    written = torch.full((len(state[0]), max_tokens + 1), PAD, device=device)
    rows, said = torch.arange(len(written), device=device), torch.full_like(written, START)
    if not all(map(torch.is_tensor, state)):  # a base model's cache grows, and so cannot be recorded
        replays = None
    for columns in written.split(STRETCH[device.type], 1):
        chances = torch.rand(columns.shape[1], 2, len(rows), generator=rng, device=device).permute(2, 0, 1)
        given = chances, said, *state, *fixed
        found = replays((step, settings), advance, *given) if replays else advance(*given)
        said, state = found[0], found[1:]
        columns[rows] = said[:, : columns.shape[1]].flip(1)
        going = (~is_over(said[:, 0])).nonzero()[:, 0]
        if not len(going):
            break
        if len(going) <= 0.85 * len(rows):  # dropping rows copies their memory, so wait for several
            rows, said = rows[going], said[going]
            state, fixed = (tuple(part.index_select(0, going) for part in parts) for parts in (state, fixed))
    return written


def is_over(last: Tensor) -> Tensor:
    """Whether rows with these last tokens have ended."""
    return (last == END) | (last == PAD)


def _weights(logits: Tensor, said: Tensor, settings: DecodeSettings) -> Tensor:
    """Each token's share of the draw, in the place of its logit."""
    logits[:, :END].fill_(-torch.inf)  # PAD and START
    if settings.repetition:  # a low temperature feeds repetition, most of all in a model that has read little
        logits.scatter_(1, said, logits.gather(1, said) - settings.repetition)
    if settings.temperature == 1 and not settings.min_p:
        return torch.softmax(logits, 1, out=logits)
    # Relative to the likeliest token, which has 1, so that `min_p` cuts the tail without a sort.
    weights = logits.sub_(logits.amax(1, keepdim=True)).div_(settings.temperature).exp_()
    return torch.threshold_(weights, min(settings.min_p, 0.99), 0)
