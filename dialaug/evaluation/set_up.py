"""Build a bench from finished runs."""

import hashlib
import math
import random
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import read_json, write_json
from dialaug.errors import InputError
from dialaug.evaluation.bench import Bench, student_recipe
from dialaug.evaluation.held_out import unseen
from dialaug.evaluation.noise import noisy_copies
from dialaug.models.stored import TRAINED_ON
from dialaug.recipe import Facts, Recipe
from dialaug.stages.prepare import VALIDATION_PAIRS, VOCABULARY_PAIRS
from dialaug.text.pairs import PAIR, keys_of, sides
from dialaug.text.vocabulary import Vocabulary

_TEST_PAIRS = 5_000


def pairs(run: RunFolder, origin: str) -> Iterator[pa.Table]:
    return filter(len, run.tables("augmented", origin, PAIR))


def sample_of_real(run: RunFolder, most: int) -> list[list[str]]:
    """The queries and responses of at most `most` real pairs, evenly spread."""
    stride = math.ceil(sum(map(len, pairs(run, "real"))) / most)
    return sides(pa.concat_tables(table.take(np.arange(0, len(table), stride)) for table in pairs(run, "real")))


def noise_pairs(run: RunFolder, count: int) -> Iterator[pa.Table]:
    """`count` noisy copies, going round the real pairs as often as it takes."""
    rng = random.Random(0)
    while count:
        for table in pairs(run, "real"):
            copies = [list(islice(noisy_copies(side, rng), count)) for side in sides(table)]
            yield pa.table(copies, PAIR)
            if not (count := count - len(copies[0])):
                break


def digest(runs: Sequence[RunFolder]) -> str:
    """Of every row that a bench on these runs depends on."""
    total = hashlib.sha256()
    for file in (
        file
        for run in runs
        for part in ("augmented", "valid", "test")
        for file in sorted((run.path / part).glob("*.parquet"))
    ):
        total.update(file.read_bytes())
    return total.hexdigest()


def open_bench(folder: Path, runs: Sequence[RunFolder], machine: Facts) -> tuple[Bench, dict[str, Any]]:
    """Set up, or resume, a bench on the real pairs of the first run. Also returns the held-out counts.

    It scores on the held-out pairs that none of the runs has seen.
    """
    run, record, rows = runs[0], folder / "bench.json", digest(runs)
    if record.exists() and read_json(record)["digest"] != rows:
        shutil.rmtree(folder)  # scores of other rows

    real = (table for one in runs for table in pairs(one, "real"))
    known = chain(
        (np.load(one.generator / TRAINED_ON) for one in runs),
        (keys_of(table) for one in runs for table in pairs(one, "generated")),
    )
    valid, test = (_held_out(run, split) for split in ("valid", "test"))
    (valid, valid_seen), (test, test_seen) = unseen(valid, test, real, known, (VALIDATION_PAIRS, _TEST_PAIRS))
    counts = {
        "valid": len(valid),
        "test": len(test),
        "valid_left_out": valid_seen,
        "test_left_out": test_seen,
    }

    size = read_json(run.manifest)["recipe"]["size"]
    facts = replace(machine, pairs=sum(map(len, pairs(run, "real"))), gpus=min(1, machine.gpus))
    sample = sample_of_real(run, VOCABULARY_PAIRS)
    vocabulary = Vocabulary.learn(sample, student_recipe(size, facts).text)
    if not record.exists():
        recipe = student_recipe(size, replace(facts, long_turn=vocabulary.long_turn(sample)))
        write_json(record, {"digest": rows, "student": recipe.flat()})
    bench = Bench(folder, Recipe.of(read_json(record)["student"]), machine.gpus > 0)
    if len(valid) and len(test):
        bench.set_up(vocabulary, pairs(run, "real"), valid, test)
    return bench, counts


def _held_out(run: RunFolder, split: str) -> pa.Table:
    if not run.files(split):
        raise InputError(f"{run.path / split} has lost its real-*.parquet files.")
    return pa.concat_tables(run.tables(split, "real", [*PAIR, "dialogue_id"]))
