"""Lay the corpus and its vocabulary out for the workers."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import pyarrow as pa

from dialaug.corpus.run_folder import REJECTED, ROWS, RunFolder, arranged
from dialaug.corpus.splits import SPLITS, TEST, TRAIN, UNSAMPLED, VALID, thinned
from dialaug.corpus.storage import remove, replacing, write_array, write_json, write_table
from dialaug.models.generator import Generator
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Recipe
from dialaug.stages.split_corpus import SplitCorpus
from dialaug.stages.work import Work
from dialaug.text.pairs import IN_CONTEXT
from dialaug.text.vocabulary import Vocabulary
from dialaug.text.words import among, counted

VALIDATION_PAIRS = 2_000
_HELD_OUT_FILE_PAIRS = 50_000


class Prepared(TypedDict):
    files: list[str]
    pairs_read: int
    rejected: dict[str, int]
    real: int
    valid: int
    test: int
    unsampled: int
    held_out_in_training: dict[str, int]
    truncated: int
    shards: int


def prepare(
    corpus: SplitCorpus,
    vocabulary: Vocabulary,
    recipe: Recipe,
    run: RunFolder,
    trained_on: np.ndarray | None = None,
    start: Generator | None = None,
) -> None:
    """Write the real rows and all that later stages read. `trained_on` are a reused generator's keys."""
    work = Work(run)
    training = corpus.splits == TRAIN
    shards = 0
    for shards, table in enumerate(_real_rows(corpus, TRAIN, recipe.generate.shard_pairs), 1):
        write_table(run.shard("real", shards - 1), table)
    for split in (VALID, TEST):
        for number, table in enumerate(_real_rows(corpus, split, _HELD_OUT_FILE_PAIRS)):
            write_table(run.held_out(SPLITS[split], number), table)
    for number, table in enumerate(corpus.intake.rejected()):
        write_table(run.rejected("input", number), arranged(REJECTED, table))

    real_keys = counted([corpus.keys[training]])[0]
    write_array(work.real_keys, real_keys)
    write_array(work.held_out_keys, counted([corpus.keys[np.isin(corpus.splits, (VALID, TEST))]])[0])
    seen = among(corpus.keys, real_keys if trained_on is None else np.concatenate([real_keys, trained_on]))
    unseen = (corpus.splits == VALID) & ~seen
    # With nothing unseen, training must still stop somewhere. The summary warns of it.
    validation = thinned(unseen if unseen.any() else corpus.splits == VALID, VALIDATION_PAIRS)
    write_table(work.validation, pa.concat_tables(corpus.tables(validation)).select(IN_CONTEXT))

    write_array(work.rare, corpus.rare_text(vocabulary.pieces() if recipe.base_model else []).keys)
    vocabulary.save(work.vocabulary)
    if start:
        remove(work.start)
        with replacing(work.start) as draft:
            StoredGenerator(start, vocabulary, recipe.of_generator()).save(draft)
    corpus.write_tokens(validation, vocabulary, recipe, work.tokens("valid"))
    tokens = corpus.write_tokens(training, vocabulary, recipe, work.tokens("train"))
    prepared = Prepared(
        files=list(corpus.intake.files),
        pairs_read=corpus.intake.pairs,
        rejected=corpus.intake.rejected_counts,
        real=corpus.count(TRAIN),
        valid=corpus.count(VALID),
        test=corpus.count(TEST),
        unsampled=corpus.count(UNSAMPLED),
        held_out_in_training={SPLITS[s]: int(seen[corpus.splits == s].sum()) for s in (VALID, TEST)},
        truncated=tokens.cut(),
        shards=shards,
    )
    write_json(work.prepared, prepared)


def _real_rows(corpus: SplitCorpus, split: int, size: int) -> Iterator[pa.Table]:
    """A split's rows with the run's columns, in tables of `size` rows and one of the rest."""
    own = [field for field in corpus.intake.schema if field.name not in (*ROWS.names, "split")]
    schema = pa.schema([*ROWS, *own])
    waiting = schema.empty_table()
    for table in corpus.tables(corpus.splits == split):
        waiting = pa.concat_tables([waiting, arranged(schema, table, origin="real", step=0)])
        while len(waiting) >= size:
            yield waiting.slice(0, size)
            waiting = waiting.slice(size)
    if len(waiting):
        yield waiting
