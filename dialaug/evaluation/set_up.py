"""Build a bench from finished runs."""

import hashlib
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import Place, read_array, read_json, remove, write_json
from dialaug.errors import InputError
from dialaug.evaluation import finished
from dialaug.evaluation.bench import SCHEDULE, Bench, student_recipe
from dialaug.evaluation.held_out import unseen
from dialaug.evaluation.noise import noisy_copies
from dialaug.models.stored import TRAINED_ON
from dialaug.recipe import Facts, Recipe
from dialaug.stages.prepare import VALIDATION_PAIRS
from dialaug.stages.split_corpus import VOCABULARY_PAIRS
from dialaug.text.pairs import IN_CONTEXT, keys_of, sides
from dialaug.text.vocabulary import Vocabulary

_TEST_PAIRS = 5_000
ALL_SEEN = "every test or validation pair also occurs in training."


def noise_pairs(run: RunFolder, count: int) -> Iterator[pa.Table]:
    """`count` noisy copies, going round the real pairs as often as it takes."""
    rng = random.Random(0)
    while count:
        for table in finished.pairs(run, "real"):
            copies = [list(islice(noisy_copies(side, rng), count)) for side in sides(table)]
            yield pa.table([*copies, table["context"].slice(0, count)], IN_CONTEXT)
            if not (count := count - len(copies[0])):
                break


def digest(runs: Sequence[RunFolder]) -> str:
    """Of every row that a bench on these runs depends on."""
    total = hashlib.sha256()
    for file in (
        file
        for run in runs
        for part in ("augmented", "valid", "test")
        for file in run.files(part, "generated") + run.files(part, "real")
    ):
        total.update(file.read_bytes())
    return total.hexdigest()


def open_bench(
    folder: Place, runs: Sequence[RunFolder], machine: Facts, rows: str | None = None, history: int | None = None
) -> tuple[Bench, dict[str, Any]]:
    """Set up, or resume, a bench on the real pairs of the first run. Also returns the held-out counts.

    `rows` is the runs' `digest`, if it is at hand. Unless a `history` is given, the students read as
    many earlier turns as the first run's generator.
    """
    run, record, rows = runs[0], folder / "bench.json", rows or digest(runs)
    basis = {"digest": rows, "schedule": SCHEDULE}
    if record.exists() and not basis.items() <= read_json(record).items():
        remove(folder)  # scores of other rows, or of students trained another way
    valid, test, counts = unseen_pairs(runs)
    made, real = finished.recipe_of(run), finished.count(run, "real")
    history = made.network.history if history is None else history
    vocabulary, recipe = fitted_student(
        finished.sample_of_real(run, VOCABULARY_PAIRS), real, made.size, history, machine
    )
    if not record.exists():
        write_json(record, basis | {"student": recipe.flat()})
    bench = Bench(folder, Recipe.of(read_json(record)["student"]), machine.gpus > 0)
    if can_score(counts):
        bench.set_up(vocabulary, finished.pairs(run, "real"), valid, test)
    return bench, counts


def can_score(counts: dict[str, int]) -> bool:
    """From the held-out counts. If not, the reason is ALL_SEEN."""
    return bool(counts["valid"] and counts["test"])


def fitted_student(
    sample: tuple[list[str], list[str]], count: int, size: str, history: int, machine: Facts
) -> tuple[Vocabulary, Recipe]:
    """For `count` real pairs, from a sample of their queries and responses."""
    facts = replace(machine, pairs=count, gpus=min(1, machine.gpus))
    vocabulary = Vocabulary.learn(sample, student_recipe(size, facts).text)
    facts = replace(facts, long_turn=int(np.quantile(vocabulary.lengths(sample), 0.95)))
    return vocabulary, student_recipe(size, facts, history)


def unseen_pairs(runs: Sequence[RunFolder]) -> tuple[pa.Table, pa.Table, dict[str, int]]:
    """The first run's validation and test pairs that none of the runs has seen, and their counts."""
    real = (table for one in runs for table in finished.pairs(one, "real"))
    known = chain(
        (read_array(one.generator / TRAINED_ON) for one in runs),
        (keys_of(table) for one in runs for table in finished.pairs(one, "generated")),
    )
    valid, test = (_held_out(runs[0], split) for split in ("valid", "test"))
    (valid, valid_seen), (test, test_seen) = unseen(valid, test, real, known, (VALIDATION_PAIRS, _TEST_PAIRS))
    counts = {
        "valid": len(valid),
        "test": len(test),
        "valid_left_out": valid_seen,
        "test_left_out": test_seen,
    }
    return valid, test, counts


def _held_out(run: RunFolder, split: str) -> pa.Table:
    if not run.files(split):
        raise InputError(f"{run.path / split} has lost its real-*.parquet files.")
    return pa.concat_tables(run.tables(split, "real", [*IN_CONTEXT, "dialogue_id"]))
