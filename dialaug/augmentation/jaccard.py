"""Li et al.'s distillation rule: how alike is a candidate to what its source pair already has?

The paper filters at "Jaccard distance larger than 0.8" but says that the highly similar
utterances go, so the measure is similarity: shared words over all words.
Shapes: B candidates, U utterances kept, N distinct words of all those.
"""

import numpy as np

from dialaug.text.words import Words, contains, mix


def _word_sets(words: Words, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each text's distinct words, salted with its source so that only siblings can match; and their rows."""
    _, distinct = np.unique(mix(words.hashes, words.rows), return_index=True)
    rows = words.rows[distinct]
    return mix(words.hashes[distinct], sources[rows]), rows


class Siblings:
    """The utterances on one side of each source pair: its own, and those kept so far."""

    def __init__(self, own: Words) -> None:
        self._count = len(own.keys)
        self._words = np.zeros(0, np.uint64)  # [N]
        self._owners = np.zeros(0, np.int64)  # [N], into U
        self._sources = np.zeros(0, np.int64)  # [U]
        self._sizes = np.zeros(0, np.int64)  # [U]
        self.add(own, np.arange(self._count))

    def add(self, words: Words, sources: np.ndarray) -> None:
        salted, rows = _word_sets(words, sources)
        self._words = np.concatenate([self._words, salted])
        self._owners = np.concatenate([self._owners, rows + len(self._sources)])
        self._sources = np.concatenate([self._sources, sources])
        self._sizes = np.concatenate([self._sizes, np.bincount(rows, minlength=len(sources))])

    def similarity(self, words: Words, sources: np.ndarray) -> np.ndarray:
        """Each candidate's highest similarity to a sibling, [B]. No source may have two candidates."""
        salted, rows = _word_sets(words, sources)
        sizes = np.bincount(sources[rows], minlength=self._count)[self._sources]  # [U], of each one's candidate
        asked = np.flatnonzero((sizes > 0)[self._owners])
        matches = asked[contains(np.sort(salted), self._words[asked])]
        shared = np.bincount(self._owners[matches], minlength=len(self._sources))
        union = sizes + self._sizes - shared
        highest = np.zeros(self._count)
        np.maximum.at(highest, self._sources, np.where(union > 0, shared / np.maximum(union, 1), 1.0))
        return highest[sources]
