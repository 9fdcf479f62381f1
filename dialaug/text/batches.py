"""Tokenised pairs on disk, and the batches drawn from them. Shapes: B pairs, T tokens."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dialaug.text.vocabulary import END, PAD

_WIDTH_STEP = 8  # few distinct widths, because the CPU's bf16 kernels are compiled for each shape
_BUCKET_BATCHES = 16


class Batch(NamedTuple):
    queries: Tensor  # [B, T]
    responses: Tensor  # [B, T]

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.queries.to(device), self.responses.to(device))


def _rectangle(tokens: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Tensor:
    columns = np.arange(-(-lengths.max() // _WIDTH_STEP) * _WIDTH_STEP)
    inside = columns < lengths[:, None]
    ids = np.full(inside.shape, PAD, np.int64)
    ids[inside] = tokens[(starts[:, None] + columns)[inside]]
    return torch.from_numpy(ids)


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    """Stack rows of ids into [B, T]."""
    lengths = np.array([len(row) for row in rows])
    return _rectangle(np.fromiter(chain.from_iterable(rows), np.int64), lengths.cumsum() - lengths, lengths)


class TokenPairs:
    """Pairs as ids, mapped from two flat files so that workers share them and none loads them."""

    def __init__(self, folder: Path) -> None:
        self._tokens = np.memmap(folder / "tokens.int32", np.int32, "r")
        self.lengths = np.fromfile(folder / "lengths.int32", np.int32).reshape(-1, 2)
        self._starts = self.lengths.cumsum(dtype=np.int64).reshape(-1, 2) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def write(cls, folder: Path, chunks: Iterable[Sequence[list[list[int]]]]) -> "TokenPairs":
        """Store chunks of (queries, responses)."""
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "tokens.int32").open("wb") as tokens, (folder / "lengths.int32").open("wb") as lengths:
            for queries, responses in chunks:
                rows = list(chain.from_iterable(zip(queries, responses, strict=True)))
                np.fromiter(chain.from_iterable(rows), np.int32).tofile(tokens)
                np.fromiter(map(len, rows), np.int32).tofile(lengths)
        return cls(folder)

    def cut(self) -> int:
        """Count the pairs with a side that was longer than the limit."""
        return int((self._tokens[self._starts + self.lengths - 1] != END).any(1).sum())

    def batch(self, rows: np.ndarray) -> Batch:
        both = _rectangle(self._tokens, self._starts[rows].T.ravel(), self.lengths[rows].T.ravel())
        return Batch(*both.chunk(2))

    def epoch(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Shuffle the pairs into [steps, size] rows, with like lengths together.

        The last batch is filled up with pairs met earlier, so every worker has work at every step.
        """
        steps = -(-len(self) // size)
        rows = np.resize(rng.permutation(len(self)), steps * size)
        bucket = np.arange(len(rows)) // (size * _BUCKET_BATCHES)
        rows = rows[np.lexsort((self.lengths[rows].max(1), bucket))]
        return rng.permutation(rows.reshape(steps, size))

    def in_length_order(self, size: int) -> list[np.ndarray]:
        """Every pair once, in batches of at most `size`."""
        return np.array_split(np.argsort(self.lengths.max(1), kind="stable"), -(-len(self) // size))
