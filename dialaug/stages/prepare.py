"""Stage 1: split the corpus, learn its vocabulary, and lay both out for the workers.

The text is only ever streamed. What is held is a few numbers for each pair. Shapes: P pairs read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dialaug.augmentation.rare import RareText
from dialaug.corpus import splits
from dialaug.corpus.intake import Intake
from dialaug.corpus.run_folder import REJECTED, ROWS, RunFolder, arranged
from dialaug.corpus.splits import SPLITS, TEST, TRAIN, UNSAMPLED, VALID, thinned
from dialaug.corpus.storage import Place, remove, replacing, write_array, write_json, write_table
from dialaug.hardware import derive_seed
from dialaug.models.generator import Generator
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Recipe
from dialaug.settings import TextSettings
from dialaug.stages.work import Work
from dialaug.text.pairs import IN_CONTEXT, PAIR, sides
from dialaug.text.tokens import TokenPairs, open_tokens, write_tokens
from dialaug.text.vocabulary import Vocabulary
from dialaug.text.words import Words, mix, pair_keys

VOCABULARY_PAIRS = 200_000  # more would cost memory and change few pieces
VALIDATION_PAIRS = 2_000
_HELD_OUT_FILE_PAIRS = 50_000
_LONGEST_CONVERSATION = 20  # pairs; or all of one long log would be rare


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


@dataclass(frozen=True)
class SplitCorpus:
    intake: Intake
    splits: np.ndarray  # [P]
    keys: np.ndarray  # [P], of `pair_keys`
    conversations: np.ndarray  # [P]

    @classmethod
    def of(cls, intake: Intake, recipe: Recipe) -> "SplitCorpus":
        columns = []
        for table in intake.batches():
            asked, answered = map(Words.of, sides(table))
            given = pc.index_in(table["split"], pa.array(SPLITS)).to_numpy().astype(np.int8)
            numbers = table["dialogue_id"].to_numpy()
            columns.append((given, numbers, asked.keys, answered.keys, pair_keys(asked, answered)))
        given, dialogues, queries, responses, keys = (np.concatenate(column) for column in zip(*columns, strict=True))
        conversations = splits.conversations(dialogues, queries, responses)
        assigned = splits.hold_out(given, conversations, keys, recipe.split)
        ranks = mix(dialogues, derive_seed(recipe.seed))
        return cls(intake, splits.sample(assigned, ranks, recipe.max_pairs), keys, conversations)

    def count(self, split: int) -> int:
        return int((self.splits == split).sum())

    def tables(self, chosen: np.ndarray) -> Iterator[pa.Table]:
        """The pairs where `chosen` [P] is true, each with its `source_id`: its place in the input."""
        start = 0
        for table in self.intake.batches():
            rows = np.flatnonzero(chosen[start : start + len(table)])
            if len(rows):
                yield table.take(rows).append_column("source_id", pa.array(rows + start))
            start += len(table)

    def training_sample(self, most: int) -> Iterator[list[str]]:
        """Batches of training utterances, from at most `most` pairs."""
        return (side for table in self.tables(thinned(self.splits == TRAIN, most)) for side in sides(table))

    def learn_vocabulary(self, settings: TextSettings) -> Vocabulary:
        return Vocabulary.learn(self.training_sample(VOCABULARY_PAIRS), settings)

    def rare_text(self, public: list[str]) -> RareText:
        def texts(side: str) -> Iterator[tuple[Words, np.ndarray]]:
            for table in self.tables(self.splits == TRAIN):
                rows = table["source_id"].to_numpy()
                first = self.conversations.searchsorted(self.conversations[rows])
                stretches = rows - (rows - first) % _LONGEST_CONVERSATION
                yield Words.of(table[side].to_pylist()), stretches

        return RareText.of([partial(texts, side) for side in PAIR], self.count(TRAIN), public)

    def write_tokens(self, chosen: np.ndarray, vocabulary: Vocabulary, recipe: Recipe, folder: Place) -> TokenPairs:
        write_tokens(folder, self.tables(chosen), vocabulary, recipe.text.max_tokens, recipe.network.history)
        return open_tokens(folder)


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
        write_table(run.rejected("input", number), arranged(_columns(table), REJECTED))

    real_keys = np.unique(corpus.keys[training])
    write_array(work.real_keys, real_keys)
    write_array(work.held_out_keys, np.unique(corpus.keys[np.isin(corpus.splits, (VALID, TEST))]))
    seen = np.isin(corpus.keys, real_keys if trained_on is None else np.concatenate([real_keys, trained_on]))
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


def _columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _real_rows(corpus: SplitCorpus, split: int, size: int) -> Iterator[pa.Table]:
    """A split's rows with the run's columns, in tables of `size` rows and one of the rest."""
    own = [field for field in corpus.intake.schema if field.name not in (*ROWS.names, "split")]
    schema = pa.schema([*ROWS, *own])
    waiting = schema.empty_table()
    for table in corpus.tables(corpus.splits == split):
        waiting = pa.concat_tables([waiting, arranged(_columns(table) | {"origin": "real", "step": 0}, schema)])
        while len(waiting) >= size:
            yield waiting.slice(0, size)
            waiting = waiting.slice(size)
    if len(waiting):
        yield waiting
