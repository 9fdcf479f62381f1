"""Li et al.'s three ways to draw a new pair from a source pair (their Figure 1), and going on with a conversation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dialaug.augmentation.author import Author
from dialaug.augmentation.filters import Written
from dialaug.hardware import derive_seed
from dialaug.models.network import BACKWARD, FORWARD
from dialaug.settings import GenerateSettings, Scheme

QUERY, RESPONSE = range(2)
NEW_SIDES: dict[Scheme, tuple[int, ...]] = {"1-n": (RESPONSE,), "n-1": (QUERY,), "n-n": (RESPONSE, QUERY)}
"""The sides that each scheme writes. Each is written from the other side as it then stands."""
_PATIENCE = 3  # rejections in a row before a conversation counts as over


class Candidates(NamedTuple):
    """At most one new pair for each source."""

    sources: np.ndarray  # rows of the shard
    sides: list[list[str]]  # [queries, responses]
    written: dict[int, Written]  # the sides that are new
    steps: np.ndarray  # how far along its chain or conversation each is, from 1
    earlier: list[list[str]]  # the turns before each query, as far as the generator reads them
    added: list[list[str]]  # all the turns between the source's context and each query


class Proposer:
    """Draws candidates for one shard.

    n-n is a chain: a response to the last query, then a query for that response. As in the paper,
    it goes on whether or not a pair is kept. After `chain` steps it starts again from the source.
    Under 1-n a kept response becomes the next query, until the conversation has `turns` new turns.
    """

    def __init__(
        self,
        author: Author,
        scheme: Scheme,
        settings: GenerateSettings,
        sides: Sequence[list[str]],
        earlier: list[list[str]],
    ) -> None:
        self._author, self._turns, self._earlier = author, settings.turns, earlier
        self._new_sides = NEW_SIDES[scheme][:: 1 if settings.first == "response" else -1]
        self._chain = settings.chain if scheme == "n-n" else 1
        self._real = np.array(sides, object)
        self._current = self._real.copy()
        self._spoken = [[query] for query in sides[QUERY]]
        self._misses = np.zeros(len(self._spoken), int)

    def draw(self, sources: np.ndarray, attempt: int, seed: int, bold: bool) -> Candidates:
        spoken = [self._spoken[source] for source in sources.tolist()]
        if attempt % self._chain == 0:
            self._current[:] = self._real
            self._current[QUERY, sources] = [turns[-1] for turns in spoken]
        added = [turns[:-1] for turns in spoken]
        earlier = [self._earlier[source] + turns for source, turns in zip(sources.tolist(), added, strict=True)]
        written = {}
        for side in self._new_sides:
            direction = FORWARD if side == RESPONSE else BACKWARD
            contexts, examples = self._current[1 - side, sources].tolist(), self._real[side, sources].tolist()
            own_seed = derive_seed(seed, attempt, side)
            written[side] = self._author.write(direction, contexts, examples, own_seed, bold, earlier)
            self._current[side, sources] = written[side].texts
        steps = attempt % self._chain + np.array([len(turns) for turns in spoken], np.int32)
        return Candidates(sources, self._current[:, sources].tolist(), written, steps, earlier, added)

    def hear(self, sources: np.ndarray, kept: np.ndarray) -> None:
        """Learn which of the last candidates were kept. No conversation goes on from a rejected turn."""
        if self._turns == 1:
            return
        self._misses[sources] = np.where(kept, 0, self._misses[sources] + 1)
        for source in sources[kept].tolist():
            self._spoken[source].append(self._current[RESPONSE, source])
        for source in sources.tolist():
            if len(self._spoken[source]) > self._turns or self._misses[source] >= _PATIENCE:
                del self._spoken[source][1:]
