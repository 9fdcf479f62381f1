"""Beam search. Shapes: B rows, K beams, T tokens, V vocabulary."""

import torch
from torch import Tensor

from dialaug.decoding.blocks import heaviest
from dialaug.decoding.replay import STRETCH
from dialaug.decoding.sampling import is_over
from dialaug.models.network import Prompt, Rows
from dialaug.text.vocabulary import END, PAD, START


def _select(parts: Rows, rows: Tensor) -> Rows:
    return tuple(part.index_select(0, rows) for part in parts)


def beam_search(prompt: Prompt, max_tokens: int, width: int) -> Tensor:
    """Write each row's likeliest utterance as [B, max_tokens + 1] ids; width 1 is greedy decoding.

    A finished hypothesis stays in the beam with its score. Scores only fall, so a row is done,
    and leaves the batch, once its best hypothesis is a finished one. A row with no END was cut off.
    """
    step, state, fixed = prompt
    device = state[0].device
    written = torch.full((len(state[0]), max_tokens + 1), PAD, device=device)
    rows = torch.arange(len(written), device=device)
    paths = torch.full((len(rows), 1, 1), START, device=device)  # [B, K, T], though K is 1 until the first step
    scores = torch.zeros(len(rows), 1, device=device)
    first_only = torch.where(torch.arange(width, device=device) == 0, 0.0, -torch.inf)
    for place in range(max_tokens + 1):
        last = paths[:, :, -1].flatten()
        logits, state = step(last, state, fixed)
        logits[:, :END].fill_(-torch.inf)  # PAD and START
        chances, tokens = heaviest(torch.softmax(logits, 1, out=logits), width)  # [B x K, K]
        del logits  # so that the next step's can have its memory
        finished = is_over(last)[:, None]
        gains, tokens = torch.where(finished, first_only, chances.float().log()), tokens.masked_fill_(finished, PAD)
        scores, best = (scores.view(-1, 1) + gains).view(len(rows), -1).topk(width)
        parents = best // width + paths.shape[1] * torch.arange(len(rows), device=device)[:, None]  # into B x K
        tokens = tokens.view(len(rows), -1).gather(1, best)
        paths = torch.cat([paths.flatten(0, 1)[parents], tokens[:, :, None]], 2)
        done = (tokens[:, 0] <= END) | (place == max_tokens)
        leaving = (place == max_tokens or (place + 1) % STRETCH[device.type] == 0) and bool(done.any())
        if leaving:
            written[rows[done], : place + 1] = paths[done, 0, 1:]
            rows, paths, scores, parents = rows[~done], paths[~done], scores[~done], parents[~done]
            if not len(rows):
                break
        if leaving or not place:
            fixed = _select(fixed, parents.flatten())
        state = _select(state, parents.flatten())
    return written
