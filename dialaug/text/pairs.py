"""Tables of pairs, as text and as keys."""

import numpy as np
import pyarrow as pa

from dialaug.text.words import Words, pair_keys

PAIR = ["query", "response"]
IN_CONTEXT = [*PAIR, "context"]


def sides(table: pa.Table) -> tuple[list[str], list[str]]:
    """The queries and the responses."""
    return table["query"].to_pylist(), table["response"].to_pylist()


def keys_of(table: pa.Table) -> np.ndarray:
    return pair_keys(*map(Words.of, sides(table)))


def earlier_turns(table: pa.Table, most: int) -> list[list[str]]:
    """The last `most` turns before each query."""
    if not most or "context" not in table.column_names:
        return [[] for _ in range(len(table))]
    return [(turns or [])[-most:] for turns in table["context"].to_pylist()]
