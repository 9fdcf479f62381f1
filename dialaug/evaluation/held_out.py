"""The held-out pairs that students are stopped and scored on. Shapes: P pairs."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from dialaug.corpus.splits import conversations, thinned
from dialaug.text.pairs import sides
from dialaug.text.words import Words, among, pair_keys

RIVALS = 9
_TELLING_WORDS = 5  # a shorter utterance may well recur by chance
_FEWEST_GROUPS = 20


def unseen(
    valid: pa.Table, test: pa.Table, real: Iterable[pa.Table], known: Iterable[np.ndarray], most: tuple[int, int]
) -> list[tuple[pa.Table, int]]:
    """Each split without the pairs seen before, thinned evenly to its `most`; and how many were seen.

    A pair was seen if it is among the `real` training pairs or the `known` keys, or if its response
    is a training query: a generator learns to write those, and the raw student does not. A test pair
    that is also a validation pair has had a say in stopping, so it was seen too.
    """
    queries, responses = map(Words.of, sides(pa.concat_tables([valid, test])))
    keys = pair_keys(queries, responses)
    telling = np.bincount(responses.rows, minlength=len(keys)) >= _TELLING_WORDS
    seen = np.zeros(len(keys), bool)
    for table in real:
        asked, answered = map(Words.of, sides(table))
        seen |= among(keys, pair_keys(asked, answered)) | (telling & among(responses.keys, asked.keys))
    for chunk in known:
        seen |= among(keys, chunk)
    seen[len(valid) :] |= among(keys[len(valid) :], keys[: len(valid)])
    splits = zip((valid, test), np.split(seen, [len(valid)]), most, strict=True)
    return [(table.filter(thinned(~own, limit)), int(own.sum())) for table, own, limit in splits]


def groupings(test: pa.Table) -> list[np.ndarray]:
    """Two ways to number the pairs [P] so that those which are not independent share a number.

    One is by conversation: a few long logs are too few to tell a spread from, and are cut into stretches.
    The other is by query, since a post may have many replies.
    """
    queries, responses = (Words.of(side).keys for side in sides(test))
    found = conversations(test["dialogue_id"].to_numpy(), queries, responses)
    return [found if found[-1] + 1 >= _FEWEST_GROUPS else np.arange(len(test)) * _FEWEST_GROUPS // len(test), queries]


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
