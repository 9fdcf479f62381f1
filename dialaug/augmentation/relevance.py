"""Set the relevance filter's threshold from real pairs, since scores differ from corpus to corpus."""

from typing import TypedDict

import numpy as np
import pyarrow as pa

from dialaug.augmentation.author import Author
from dialaug.text.pairs import earlier_turns, sides

_LEAST_PAIRS, _MOST_PAIRS = 200, 4_000


class Calibration(TypedDict):
    threshold: float
    real_rejected: float
    mismatched_rejected: float
    validation_pairs: int


def calibrate(
    author: Author, valid: pa.Table, spare: pa.Table, share: float, seed: int, history: int = 0
) -> Calibration:
    """Find the score below which `share` of mismatched pairs fall, and what it costs in true ones.

    A mismatched pair is a real query with another pair's real response. A validation set too
    small to mismatch is filled up from `spare`; true pairs are counted on validation alone.
    """
    rng = np.random.default_rng(seed)
    valid = valid.take(rng.permutation(len(valid))[:_MOST_PAIRS])
    pool = pa.concat_tables([valid, spare.slice(0, max(0, _LEAST_PAIRS - len(valid))).select(valid.column_names)])
    pool = pool.take(rng.permutation(len(pool)))
    queries, responses = sides(pool)
    mismatched = author.relevance(queries, responses[1:] + responses[:1], earlier_turns(pool, history))
    real = author.relevance(*sides(valid), earlier_turns(valid, history))
    threshold = float(np.quantile(mismatched, share))
    return Calibration(
        threshold=threshold,
        real_rejected=float((real < threshold).mean()),
        mismatched_rejected=float((mismatched < threshold).mean()),
        validation_pairs=len(valid),
    )
