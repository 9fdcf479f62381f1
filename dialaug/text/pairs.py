"""Tables of pairs, as text and as keys."""

import numpy as np
import pyarrow as pa

from dialaug.text.words import Words, pair_keys

PAIR = ["query", "response"]


def sides(table: pa.Table) -> list[list[str]]:
    """[queries, responses]"""
    return [table[name].to_pylist() for name in PAIR]


def keys_of(table: pa.Table) -> np.ndarray:
    return pair_keys(*map(Words.of, sides(table)))
