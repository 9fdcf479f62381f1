"""Decide which of a shard's candidates are kept, and name the reason for each that is not."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dialaug.augmentation.author import Author
from dialaug.augmentation.filters import faults
from dialaug.augmentation.jaccard import Siblings, similarities
from dialaug.augmentation.rare import RareText
from dialaug.augmentation.schemes import Candidates
from dialaug.settings import DistilSettings
from dialaug.text.words import Words, contains, pair_keys

JUDGED = pa.schema(
    {
        "source": pa.int64(),
        "query": pa.string(),
        "response": pa.string(),
        "step": pa.int32(),
        "relevance": pa.float32(),
        "reason": pa.string(),  # null if kept
        "key": pa.uint64(),
        "added": pa.list_(pa.string()),
    }
)


class Screens(NamedTuple):
    """What a shard must know of the rest of the corpus."""

    corpus_keys: np.ndarray  # sorted keys of the rows that the corpus already has
    held_out_keys: np.ndarray  # sorted
    least_relevance: float | None  # None: do not score
    rare: Sequence[RareText] = ()  # of this corpus, and of the one that a reused generator learned from


class Distiller:
    def __init__(self, sides: Sequence[list[str]], screens: Screens, author: Author, settings: DistilSettings) -> None:
        self._screens, self._author, self._settings = screens, author, settings
        self._siblings = [Siblings(Words.of(texts)) for texts in sides]
        self._kept_keys = np.zeros(0, np.uint64)

    def remember(self, kept: pa.Table) -> None:
        """Count as siblings the rows that an earlier round kept."""
        for siblings, side in zip(self._siblings, ("query", "response"), strict=True):
            siblings.add(Words.of(kept[side].to_pylist()), kept["source"].to_numpy())

    def judge(self, candidates: Candidates) -> pa.Table:
        """One row of JUDGED for each candidate. The first filter to object gives the reason."""
        sources, sides, written, steps, earlier, added = candidates
        words = [Words.of(texts) for texts in sides]
        keys = pair_keys(*words)
        reasons = np.full(len(sources), None)
        kept = np.ones(len(sources), bool)

        def reject(reason: str, which: np.ndarray) -> None:
            reasons[kept & which] = reason
            kept[which] = False

        each = (faults(written[side], words[side], self._settings, self._screens.rare) for side in written)
        for found in zip(*each, strict=True):
            for reason, which in found:
                reject(reason, which)
        reject("held_out_copy", contains(self._screens.held_out_keys, keys))
        reject("repeat", contains(self._screens.corpus_keys, keys) | contains(self._kept_keys, keys))
        for side in written:
            reject("similar", self._siblings[side].too_alike(words[side], sources, self._settings.jaccard))
        # The relevance score is highest of all for a response that only says its query again.
        reject("echo", similarities(*words) > self._settings.echo)
        scores = np.full(len(sources), np.nan, np.float32)
        if self._screens.least_relevance is not None:  # last, as it is the only costly filter
            queries, responses = np.array(sides, object)[:, kept].tolist()
            scores[kept] = self._author.relevance(queries, responses, list(compress(earlier, kept)))
            reject("unrelated", scores < self._screens.least_relevance)
        first = np.zeros(len(sources), bool)
        first[np.flatnonzero(kept)[np.unique(keys[kept], return_index=True)[1]]] = True
        reject("repeat", ~first)

        self._kept_keys = np.sort(np.concatenate([self._kept_keys, keys[kept]]), kind="stable")
        for side in written:
            self._siblings[side].add(words[side].select(kept), sources[kept])
        relevance = pa.array(scores, mask=np.isnan(scores))
        return pa.table([sources, *sides, steps, relevance, reasons, keys, added], schema=JUDGED)
