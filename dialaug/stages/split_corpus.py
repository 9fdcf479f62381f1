"""A corpus as read, with each pair's split, and what is learned from its training pairs.

The text is only ever streamed. What is held is a few numbers for each pair. Shapes: P pairs read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dialaug.augmentation.rare import RareText, most_conversations
from dialaug.corpus import splits
from dialaug.corpus.intake import Intake
from dialaug.corpus.splits import SPLITS, TRAIN, thinned
from dialaug.corpus.storage import Place
from dialaug.hardware import derive_seed
from dialaug.recipe import Recipe
from dialaug.settings import TextSettings
from dialaug.text.pairs import PAIR, sides
from dialaug.text.tokens import TokenPairs, open_tokens, write_tokens
from dialaug.text.vocabulary import Vocabulary
from dialaug.text.words import Words, mix, pair_keys

VOCABULARY_PAIRS = 200_000  # more would cost memory and change few pieces
# A very long conversation counts as several, or all of one long log would be rare.
_SHORTEST_STRETCH, _MOST_STRETCHES = 20, 50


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
        ranks = mix(dialogues[conversations.searchsorted(conversations)], derive_seed(recipe.seed))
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
        stretch = max(_SHORTEST_STRETCH, self.count(TRAIN) // _MOST_STRETCHES)
        originals = splits.without_copies(self.splits == TRAIN, self.keys, self.conversations)

        def texts(side: str) -> Iterator[tuple[list[str], np.ndarray]]:
            for table in self.tables(originals):
                rows = table["source_id"].to_numpy()
                first = self.conversations.searchsorted(self.conversations[rows])
                stretches = rows - (rows - first) % stretch
                yield table[side].to_pylist(), stretches

        most = most_conversations(self.count(TRAIN), pretrained=bool(public))
        return RareText.of([partial(texts, side) for side in PAIR], most, public)

    def write_tokens(self, chosen: np.ndarray, vocabulary: Vocabulary, recipe: Recipe, folder: Place) -> TokenPairs:
        write_tokens(folder, self.tables(chosen), vocabulary, recipe.text.max_tokens, recipe.network.history)
        return open_tokens(folder)
