"""Read what a finished run holds."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import read_json
from dialaug.recipe import Recipe
from dialaug.text.pairs import IN_CONTEXT, sides

_VECTOR_PAIRS = 100_000


def recipe_of(run: RunFolder) -> Recipe:
    return Recipe.of(read_json(run.manifest)["recipe"])


def pairs(run: RunFolder, origin: str) -> Iterator[pa.Table]:
    return filter(len, run.tables("augmented", origin, IN_CONTEXT))


def count(run: RunFolder, origin: str) -> int:
    return sum(map(len, run.tables("augmented", origin, ["step"])))


def sample_of_real(run: RunFolder, most: int) -> tuple[list[str], list[str]]:
    """The queries and responses of at most `most` real pairs, evenly spread."""
    stride = math.ceil(count(run, "real") / most)
    return sides(pa.concat_tables(table.take(np.arange(0, len(table), stride)) for table in pairs(run, "real")))


def sample_of_generated(run: RunFolder, columns: list[str], share: float) -> pa.Table:
    """Seeded and at random, since a stride could fall in step with the chains."""
    rng = np.random.default_rng(0)
    chunks = [table.filter(rng.random(len(table)) < share) for table in run.tables("augmented", "generated", columns)]
    return pa.concat_tables(chunks) if chunks else pa.table({name: [] for name in columns})


def utterances(run: RunFolder) -> list[str]:
    """Real training text to learn word vectors from."""
    return list(dict.fromkeys(chain(*sample_of_real(run, _VECTOR_PAIRS))))


def responses(run: RunFolder) -> list[str]:
    """Real ones, for the rows of random and stock replies to draw on."""
    return sample_of_real(run, 20_000)[1]
