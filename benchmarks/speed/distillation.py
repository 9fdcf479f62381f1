"""The Jaccard rule on a million candidates. Both sides get them already cut into words, and use one core."""

import random

import numpy as np
import pyarrow as pa
from nltk.metrics import jaccard_distance

from benchmarks.speed.material import Material, seconds
from dialaug.augmentation.jaccard import Siblings
from dialaug.evaluation import finished
from dialaug.evaluation.noise import noisy_copies
from dialaug.text.pairs import sides
from dialaug.text.words import Words

_SHARDS, _SOURCES, _ATTEMPTS, _LIMIT = 25, 4_000, 10, 0.8
_NEAR_COPIES = 0.1


def jaccard_rule(material: Material) -> tuple[float, float]:
    """Candidates are generated responses, with some near copies of their source's own among them."""
    rng, real = random.Random(0), sides(material.train)[1]
    written = sides(pa.concat_tables(finished.pairs(material.run, "generated")))[1]
    ours = peer = 0.0
    for _ in range(_SHARDS):
        own = rng.choices(real, k=_SOURCES)
        attempts = [
            [copy if rng.random() < _NEAR_COPIES else rng.choice(written) for copy in noisy_copies(own, rng)]
            for _ in range(_ATTEMPTS)
        ]
        words, decisions = [Words.of(texts) for texts in (own, *attempts)], []
        lists = [_lists(one) for one in words]
        ours += seconds(lambda words=words, found=decisions: found.append(_ours(*words)))
        peer += seconds(lambda lists=lists, found=decisions: found.append(_nltks(*lists)))
        assert np.array_equal(*decisions), "the two decide differently"
    return tuple(_SHARDS * _SOURCES * _ATTEMPTS / took for took in (ours, peer))


def _lists(words: Words) -> list[list[int]]:
    return [own.tolist() for own in np.split(words.hashes >> 4, words.rows.searchsorted(np.arange(1, len(words.keys))))]


def _ours(own: Words, *attempts: Words) -> list[np.ndarray]:
    siblings, sources, found = Siblings(own), np.arange(_SOURCES), []
    for words in attempts:
        found.append(kept := ~siblings.too_alike(words, sources, _LIMIT))
        siblings.add(words.select(kept), sources[kept])
    return found


def _nltks(own: list[list[int]], *attempts: list[list[int]]) -> list[list[bool]]:
    families, found = [[set(words)] for words in own], []
    for candidates in attempts:
        found.append([])
        for family, words in zip(families, map(set, candidates), strict=True):
            kept = not any(jaccard_distance(words, sibling) < 1 - _LIMIT - 1e-9 for sibling in family)
            found[-1].append(kept)
            if kept:
                family.append(words)
    return found
