"""Tokenised pairs in flat files, which workers map and so share; and the order in which they are read.

Shapes: P pairs, U utterances.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from dialaug.corpus.splits import evenly
from dialaug.corpus.storage import Place, fetched, remove, replacing
from dialaug.text.batches import Batch, Turns, paths_of, rectangle
from dialaug.text.pairs import earlier_turns, sides
from dialaug.text.vocabulary import END, Vocabulary

_TOKENS, _LENGTHS, _LINKS = "tokens.int32", "lengths.int32", "links.int32"
_BUCKET_BATCHES = 16
_STRETCH = 16  # pairs; a longer conversation is cut up, which truncates back-propagation


class TokenPairs:
    """Each pair by itself."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._tokens = _numbers(folders, _TOKENS)
        self._lengths = _numbers(folders, _LENGTHS)  # [U]
        self._starts = self._lengths.cumsum(dtype=np.int64) - self._lengths
        self._queries = self._find_queries(folders)  # [P], into U; the response is the next
        self.lengths = self._lengths[self._queries[:, None] + (0, 1)]

    def _find_queries(self, folders: Sequence[Path]) -> np.ndarray:
        return np.arange(0, len(self._lengths), 2)

    def __len__(self) -> int:
        return len(self._queries)

    def cut(self) -> int:
        """Count the pairs with a side that was longer than the limit."""
        unended = self._tokens[self._starts + self._lengths - 1] != END
        return int((unended[self._queries] | unended[self._queries + 1]).sum())

    def batch(self, rows: np.ndarray) -> Batch:
        both = self._utterances(np.concatenate([self._queries[rows], self._queries[rows] + 1]))
        return Batch(both[: len(rows)], both[len(rows) :])

    def part(self, rows: np.ndarray, part: int, parts: int) -> np.ndarray:
        """One of a batch's shares, which all take about as long."""
        return rows[part::parts]

    def epoch(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Shuffle the pairs into [steps, size] rows, with like lengths together.

        The last batch is filled up with pairs met earlier, so every worker has work at every step.
        """
        steps = -(-len(self) // size)
        rows = np.resize(rng.permutation(len(self)), steps * size)
        bucket = np.arange(len(rows)) // (size * _BUCKET_BATCHES)
        rows = rows[np.lexsort((self.lengths[rows].max(1), bucket))]
        return rng.permutation(rows.reshape(steps, size))

    def in_batches(self, size: int, most: int) -> list[np.ndarray]:
        """At most `most` pairs, evenly spread, once each."""
        rows = evenly(len(self), most)
        return np.array_split(rows[np.argsort(self.lengths[rows].max(1), kind="stable")], -(-len(rows) // size))

    def _utterances(self, which: np.ndarray) -> torch.Tensor:
        return rectangle(self._tokens, self._starts[which], self._lengths[which])


class TokenDialogues(TokenPairs):
    """Pairs with their earlier turns. Those that follow each other share their utterances, and stay together."""

    def _find_queries(self, folders: Sequence[Path]) -> np.ndarray:
        added, self._history = _numbers(folders, _LINKS).reshape(-1, 2).T
        rows = np.arange(len(added))
        opening = np.maximum.accumulate(np.where(added > 1, rows, 0))
        self._stretches = ((rows - opening) % _STRETCH == 0).cumsum() - 1  # [P]
        return added.cumsum(dtype=np.int64) - 2

    def batch(self, rows: np.ndarray) -> Batch:
        opens = np.concatenate([[True], (np.diff(rows) != 1) | (np.diff(self._stretches[rows]) != 0)])
        queries, conversation = self._queries[rows], opens.cumsum() - 1
        firsts = (queries - self._history[rows])[opens]
        lengths = queries[np.roll(opens, -1)] + 2 - firsts
        numbers = np.arange(lengths.sum())
        ids = self._utterances(numbers + np.repeat(firsts - (lengths.cumsum() - lengths), lengths))
        asked = conversation * lengths.max() + queries - firsts[conversation]
        turns = Turns(ids, paths_of(numbers, lengths), torch.from_numpy(asked))
        return Batch(ids[turns.rows()], ids[turns.rows(1)], turns)

    def part(self, rows: np.ndarray, part: int, parts: int) -> np.ndarray:
        return np.array_split(rows, parts)[part]

    def epoch(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return np.resize(self._shuffled(rng), (-(-len(self) // size), size))

    def in_batches(self, size: int, most: int) -> list[np.ndarray]:
        rows = self._shuffled(np.random.default_rng(0))[:most]
        return np.array_split(rows, -(-len(rows) // size))

    def _shuffled(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self._stretches[-1] + 1)[self._stretches].argsort(kind="stable")


def open_tokens(*folders: Place) -> TokenPairs:
    """The pairs of each folder in turn."""
    with ExitStack() as stack:
        local = [stack.enter_context(fetched(folder)) for folder in folders]
        return (TokenDialogues if (local[0] / _LINKS).exists() else TokenPairs)(local)


def _numbers(folders: Sequence[Path], name: str) -> np.ndarray:
    mapped = [np.asarray(np.memmap(folder / name, np.int32, "r")) for folder in folders]
    return np.concatenate(mapped) if mapped[1:] else mapped[0]


def write_tokens(folder: Place, tables: Iterable[pa.Table], vocabulary: Vocabulary, limit: int, history: int) -> None:
    """Store tables of pairs, with up to `history` earlier turns of each."""
    remove(folder)
    with replacing(folder) as draft, ExitStack() as stack:
        draft.mkdir()
        names = (_TOKENS, _LENGTHS, _LINKS) if history else (_TOKENS, _LENGTHS)
        files = [stack.enter_context((draft / name).open("wb")) for name in names]
        for table in filter(len, tables):
            turns, reads = zip(*_new_turns(table, history), strict=True)
            rows = vocabulary.encode(list(chain.from_iterable(turns)), limit)
            links = chain.from_iterable(zip(map(len, turns), reads, strict=True))
            for file, numbers in zip(files, (chain.from_iterable(rows), map(len, rows), links), strict=False):
                file.write(np.fromiter(numbers, np.int32).data)


def _new_turns(table: pa.Table, history: int) -> Iterator[tuple[list[str], int]]:
    """For each pair: its turns that the pair before it has not stored, and how many earlier turns it reads."""
    before: list[str] = []
    for earlier, query, response in zip(earlier_turns(table, history), *sides(table), strict=True):
        known = [*earlier, query]
        yield [response] if earlier and before[-len(known) :] == known else [*known, response], len(earlier)
        before = [*known, response]
