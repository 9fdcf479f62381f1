"""Greedy, Average and Extrema (Liu et al. 2016): cosines between a reply's word vectors and its reference's.

Shapes: T and S words that have a vector, D dimensions.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dialaug.evaluation.text_metrics import choose_tokenizer, text_scores, tokenized
from dialaug.text.vectors import LEARNED, Vectors, check_vectors, learn_vectors, read_vectors

METRICS = ("greedy", "average", "extrema")
_LEARNED_WIDTH = 100
_LONGEST = 2_000  # words of a text; Greedy compares each with each


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _extremes(vectors: np.ndarray) -> np.ndarray:
    """In each dimension, the value that is farthest from zero."""
    highest, lowest = vectors.max(0), vectors.min(0)
    return np.where(highest >= -lowest, highest, lowest)


def _scores(reply: np.ndarray, reference: np.ndarray) -> tuple[float, float, float]:
    """From vectors [T, D] and [S, D]."""
    cosines = _unit(reply) @ _unit(reference).T
    return (
        (cosines.max(1).mean() + cosines.max(0).mean()) / 2,
        _unit(reply.sum(0)) @ _unit(reference.sum(0)),
        _unit(_extremes(reply)) @ _unit(_extremes(reference)),
    )


def embedding_scores(replies: list[list[str]], references: list[list[str]], vectors: Vectors) -> dict[str, float]:
    """Means over the lines. A word with no vector is passed over, and a line with a side that has none scores 0."""
    total = np.zeros(len(METRICS))
    for line in zip(replies, references, strict=True):
        sides = [np.array([vectors[word] for word in words[:_LONGEST] if word in vectors]) for words in line]
        if all(map(len, sides)):
            total += _scores(*sides)
    return dict(zip(METRICS, (total / len(replies)).tolist(), strict=True))


class TextScorer:
    """`text_scores` and the embedding metrics, with vectors from a file or learned from some texts."""

    def __init__(self, source: Path | Sequence[str], tokenizer: str | None = None) -> None:
        self._source, self._tokenizer = source, tokenizer
        self._vectors: Vectors = {}
        self._sought: set[str] = set()
        if isinstance(source, Path):
            check_vectors(source)

    def expect(self, hypotheses: Sequence[str], references: Sequence[str]) -> None:
        """Given all that will be scored, a large file is read once and not for each call."""
        if isinstance(self._source, Path):
            self._seek(self._source, tokenized([*hypotheses, *references], self._cut(references)))

    def _cut(self, references: Sequence[str]) -> str:
        return self._tokenizer or choose_tokenizer(references)

    def _seek(self, file: Path, rows: list[list[str]]) -> None:
        if not (words := {word for row in rows for word in row}) <= self._sought:
            self._sought |= words
            self._vectors = read_vectors(file, self._sought)

    def __call__(self, hypotheses: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
        tokenizer = self._cut(references)
        scores = text_scores(hypotheses, references, tokenizer)
        if isinstance(self._source, Path):
            name, sides = self._source.name, [tokenized(texts, tokenizer) for texts in (hypotheses, references)]
            self._seek(self._source, sides[0] + sides[1])
        else:
            name, sides = LEARNED, [_folded(texts, tokenizer) for texts in (hypotheses, references)]
            self._vectors = self._vectors or learn_vectors(_folded(self._source, tokenizer), _LEARNED_WIDTH)
        signature = f"{scores.pop('signature')}|vectors:{name}"
        return scores | embedding_scores(sides[0], sides[1], self._vectors) | {"signature": signature}


def _folded(texts: Sequence[str], tokenizer: str) -> list[list[str]]:
    return tokenized([text.lower() for text in texts], tokenizer)
