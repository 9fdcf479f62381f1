"""Batches of token ids. Shapes: B pairs, T tokens, U utterances, C conversations, L turns."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dialaug.hardware import sent
from dialaug.text.vocabulary import PAD

_WIDTH_STEP = 8  # few distinct widths, because the CPU's bf16 kernels are compiled for each shape


class Turns(NamedTuple):
    """Conversations in which each utterance is held, and so encoded, once, however many pairs read it."""

    ids: Tensor  # [U, T]
    paths: Tensor  # [C, L], each conversation's rows of `ids` in order, then -1
    asked: Tensor  # [B], the place of each pair's query in the flattened paths

    def to(self, device: torch.device) -> "Turns":
        return Turns(*(sent(part, device) for part in self))

    def rows(self, after: int = 0) -> Tensor:
        """The row of `ids` that is each pair's query, or the turn so many `after` it."""
        return self.paths.flatten()[self.asked + after]

    def rounded(self) -> "Turns":
        """The same conversations in one of a few shapes, filled up with copies that nothing asks for."""
        (conversations, turns), utterances = self.paths.shape, len(self.ids)
        paths = torch.nn.functional.pad(self.paths, (0, rounded_up(turns) - turns), value=-1)
        return Turns(
            self.ids[torch.arange(rounded_up(utterances)) % utterances],
            paths[torch.arange(rounded_up(conversations)) % conversations],
            self.asked // turns * paths.shape[1] + self.asked % turns,
        )


class Batch(NamedTuple):
    queries: Tensor  # [B, T]
    responses: Tensor  # [B, T]
    turns: Turns | None = None  # with the responses, for a model that reads earlier turns

    def to(self, device: torch.device) -> "Batch":
        return Batch(sent(self.queries, device), sent(self.responses, device), self.turns and self.turns.to(device))

    def tensors(self) -> list[Tensor]:
        return [self.queries, self.responses, *(self.turns or ())]


def rounded_up(count: int, least: int = 8) -> int:
    """To two or three times a power of two."""
    return max(least, count + -count % (1 << max(0, count.bit_length() - 2)))


def rectangle(tokens: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Tensor:
    """Cut rows out of a flat array, and pad them."""
    columns = np.arange(-(-lengths.max() // _WIDTH_STEP) * _WIDTH_STEP)
    inside = columns < lengths[:, None]
    ids = np.full(inside.shape, PAD, np.int64)
    ids[inside] = tokens[(starts[:, None] + columns)[inside]]
    return torch.from_numpy(ids)


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    """Stack rows of ids into [B, T]."""
    lengths = np.array([len(row) for row in rows])
    return rectangle(np.fromiter(chain.from_iterable(rows), np.int64), lengths.cumsum() - lengths, lengths)


def paths_of(rows: np.ndarray, lengths: np.ndarray) -> Tensor:
    """[C, L] from all conversations' rows end to end, and their lengths [C]."""
    paths = np.full((len(lengths), lengths.max()), -1)
    paths[np.arange(lengths.max()) < lengths[:, None]] = rows
    return torch.from_numpy(paths)


def turns_of(conversations: Sequence[Sequence[Sequence[int]]]) -> Turns:
    """From B conversations, each a list of utterances that ends with the query."""
    distinct: dict[tuple[int, ...], int] = {}
    rows = [distinct.setdefault(tuple(ids), len(distinct)) for turns in conversations for ids in turns]
    lengths = np.array([len(turns) for turns in conversations])
    asked = np.arange(len(lengths)) * lengths.max() + lengths - 1
    return Turns(padded(list(distinct)), paths_of(np.array(rows), lengths), torch.from_numpy(asked))
