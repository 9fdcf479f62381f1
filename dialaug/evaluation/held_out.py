"""The held-out pairs that students are stopped and scored on. Shapes: P pairs."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from dialaug.corpus.splits import thinned
from dialaug.stages.prepare import keys_of
from dialaug.text.words import Words

RIVALS = 9


def unseen(
    valid: pa.Table, test: pa.Table, known: Iterable[np.ndarray], most_valid: int, most_test: int
) -> list[tuple[pa.Table, int]]:
    """Each split without the pairs whose keys are `known`, thinned evenly; and how many were known.

    A test pair that is also a validation pair has had a say in stopping, so it counts as known too.
    """
    keys = np.concatenate([keys_of(valid), keys_of(test)])
    seen = np.zeros(len(keys), bool)
    for chunk in known:
        seen |= np.isin(keys, chunk)
    seen[len(valid) :] |= np.isin(keys[len(valid) :], keys[: len(valid)])
    splits = zip((valid, test), np.split(seen, [len(valid)]), (most_valid, most_test), strict=True)
    return [(table.filter(thinned(~own, most)), int(own.sum())) for table, own, most in splits]


def rival_queries(queries: list[str]) -> np.ndarray | None:
    """For each pair, the rows of nine other queries, [P, 9]; None if there are not that many.

    They are the same for every student, and none is a copy of the pair's own query or of another rival.
    """
    _, firsts, own = np.unique(Words.of(queries).keys, return_index=True, return_inverse=True)
    if len(firsts) <= RIVALS:
        return None
    rng = np.random.default_rng(0)
    offsets = np.array([1 + rng.choice(len(firsts) - 1, RIVALS, replace=False) for _ in queries])
    return firsts[(own[:, None] + offsets) % len(firsts)]
