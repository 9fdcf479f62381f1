"""Li et al.'s distillation rule: how alike is a candidate to what its source pair already has?

The paper filters at "Jaccard distance larger than 0.8" but says that the highly similar
utterances go, so the measure is similarity: shared words over all words.
Shapes: B candidates, U utterances kept, N words, P pairs of a candidate and a sibling.
"""

from typing import NamedTuple

import numpy as np

from dialaug.text.words import Words


class _Texts(NamedTuple):
    hashes: np.ndarray  # [N]
    counts: np.ndarray  # [U], of each text's words
    marks: np.ndarray  # [U], 64 bits, of which each word sets one

    @classmethod
    def of(cls, words: Words) -> "_Texts":
        starts = words.rows.searchsorted(np.arange(len(words.keys) + 1))
        counts, bits = np.diff(starts), np.append(np.uint64(1) << (words.hashes & np.uint64(63)), np.uint64(0))
        return cls(words.hashes, counts, np.bitwise_or.reduceat(bits, starts[:-1]) * (counts > 0))

    def sets(self, rows: np.ndarray) -> np.ndarray:
        """The distinct words of some texts, sorted. The top bits of each give its text's place in `rows`."""
        counts = self.counts[rows]
        places = np.arange(counts.sum()) + np.repeat(self.counts.cumsum()[rows] - counts.cumsum(), counts)
        owners = np.repeat(np.arange(len(rows), dtype=np.uint64), counts)
        keys = np.sort(owners << _shift(rows) | self.hashes[places] >> (64 - _shift(rows)))
        return keys[np.append(keys[:-1] != keys[1:], True)[: len(keys)]]


def _shift(rows: np.ndarray) -> int:
    return 63 - len(rows).bit_length()


def _similarities(one: _Texts, rows: np.ndarray, other: _Texts, other_rows: np.ndarray) -> np.ndarray:
    both = np.sort(np.concatenate([one.sets(rows), other.sets(other_rows)]))
    pairs = (both >> _shift(rows)).astype(np.intp)
    shared = np.bincount(pairs[1:][both[1:] == both[:-1]], minlength=len(rows))
    union = np.bincount(pairs, minlength=len(rows)) - shared
    return np.where(union > 0, shared / np.maximum(union, 1), 1.0)


def similarities(one: Words, other: Words) -> np.ndarray:
    """Of each text to the one in the same place, [B]."""
    rows = np.arange(len(one.keys))
    return _similarities(_Texts.of(one), rows, _Texts.of(other), rows)


class Siblings:
    """The utterances on one side of each source pair: its own, and those kept so far."""

    def __init__(self, own: Words) -> None:
        self._count = len(own.keys)
        self._texts, self._sources = _Texts.of(own), np.arange(self._count)

    def add(self, words: Words, sources: np.ndarray) -> None:
        self._texts = _Texts(*map(np.concatenate, zip(self._texts, _Texts.of(words), strict=True)))
        self._sources = np.concatenate([self._sources, sources])

    def too_alike(self, words: Words, sources: np.ndarray, limit: float) -> np.ndarray:
        """Which candidates have a similarity above `limit` to a sibling, [B]. No source may have two candidates."""
        new, old, row_of = _Texts.of(words), self._texts, np.full(self._count, -1)
        row_of[sources] = np.arange(len(sources))
        rows = row_of[self._sources]
        siblings = np.flatnonzero(rows >= 0)
        rows = rows[siblings]  # [P]
        # A bit that only one text has proves a word that the other lacks. That clears most pairs.
        own, other, count = new.marks[rows], old.marks[siblings], new.counts[rows]
        near = np.flatnonzero(
            count - np.bitwise_count(own & ~other) >= limit * (count + np.bitwise_count(other & ~own))
        )
        rows, siblings = rows[near], siblings[near]
        alike = np.zeros(len(sources), bool)
        alike[rows[_similarities(new, rows, old, siblings) > limit]] = True
        return alike
