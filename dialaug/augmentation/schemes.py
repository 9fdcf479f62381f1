"""Li et al.'s three ways to draw a new pair from a source pair (their Figure 1)."""

from typing import NamedTuple

import numpy as np

from dialaug.augmentation.author import Author
from dialaug.augmentation.filters import Written
from dialaug.hardware import derive_seed
from dialaug.models.generator import BACKWARD, FORWARD
from dialaug.settings import Scheme

QUERY, RESPONSE = range(2)
NEW_SIDES: dict[Scheme, tuple[int, ...]] = {"1-n": (RESPONSE,), "n-1": (QUERY,), "n-n": (RESPONSE, QUERY)}
"""The sides that each scheme writes, in order. Each is written from the other side as it then stands."""


class Candidates(NamedTuple):
    """At most one new pair for each source."""

    sources: np.ndarray  # rows of the shard
    sides: list[list[str]]  # [queries, responses]
    written: dict[int, Written]  # the sides that are new
    step: int  # how far along the chain; always 1 outside n-n


class Proposer:
    """Draws candidates for one shard.

    n-n is a chain: a response to the last query, then a query for that response. As in the paper,
    it goes on whether or not a pair is kept. After `chain` steps it starts again from the source.
    """

    def __init__(self, author: Author, scheme: Scheme, chain: int, queries: list[str], responses: list[str]) -> None:
        self._author, self._new_sides = author, NEW_SIDES[scheme]
        self._chain = chain if scheme == "n-n" else 1
        self._real = np.array([queries, responses], object)
        self._current = self._real.copy()

    def draw(self, sources: np.ndarray, attempt: int, seed: int, bold: bool) -> Candidates:
        step = attempt % self._chain + 1
        if step == 1:
            self._current[:] = self._real
        written = {}
        for side in self._new_sides:
            direction = FORWARD if side == RESPONSE else BACKWARD
            contexts, examples = self._current[1 - side, sources].tolist(), self._real[side, sources].tolist()
            written[side] = self._author.write(direction, contexts, examples, derive_seed(seed, attempt, side), bold)
            self._current[side, sources] = written[side].texts
        return Candidates(sources, self._current[:, sources].tolist(), written, step)
