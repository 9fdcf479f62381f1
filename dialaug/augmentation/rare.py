"""Keep a corpus's rare words and phrases out of generated text.

No pattern can tell a name, an address or a passphrase. What marks them is that few conversations
have them. Shapes: B texts, N words.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dialaug.text.words import Words, contains, mix, ngrams

MOST_CONVERSATIONS = 5
_PAIRS_A_CONVERSATION = 200  # in a smaller corpus, nearly every word is in few conversations
_EVERYDAY = {1: 1.0, 2: 1 / 5_000, 3: 1 / 1_000}
"""By a phrase's length, the share of all words from which a word is passed over. Short phrases recur by chance."""
_EVERYDAY_COUNT = 40  # at least, or in a small corpus a repeated secret would make its own words everyday ones

Side = Callable[[], Iterable[tuple[Words, np.ndarray]]]
"""Gives all queries, or all responses, in batches, each text with its conversation's number."""


class RareText(NamedTuple):
    keys: np.ndarray
    """Sorted hashes: of the rare phrases and, salted with a length, of the everyday words."""

    @classmethod
    def of(cls, sides: Sequence[Side], pairs: int, public: Sequence[str]) -> "RareText":
        """`public` are words that a base model knows whole, and so did not learn here. Alone they are not rare.

        Each side is counted by itself, since a turn in mid-conversation is both a response and a query.
        """
        words, counts = np.unique(
            np.concatenate([own.hashes for side in sides for own, _ in side()]), return_counts=True
        )
        least = {length: max(_EVERYDAY_COUNT, share * counts.sum()) for length, share in _EVERYDAY.items()}
        marks = [mix(words[counts >= count], length) for length, count in least.items()]
        everyday = cls(np.sort(np.concatenate([*marks, mix(Words.of(public).hashes, 1)])))
        most, counted = min(MOST_CONVERSATIONS, pairs // _PAIRS_A_CONVERSATION), [everyday._count(s) for s in sides]
        common = np.concatenate([phrases[counts > most] for phrases, counts in counted])
        rare = np.setdiff1d(np.concatenate([phrases for phrases, _ in counted]), common)
        return cls(np.sort(np.concatenate([everyday.keys, rare])))

    def found_in(self, words: Words) -> np.ndarray:
        """Which texts have a rare word or phrase, [B]."""
        found = np.zeros(len(words.keys), bool)
        for phrases, rows in self._phrases(words):
            found[rows[contains(self.keys, phrases)]] = True
        return found

    def _count(self, side: Side) -> tuple[np.ndarray, np.ndarray]:
        """Each phrase, and how many conversations have it."""
        found = [
            phrases[np.unique(mix(phrases, conversations[rows]), return_index=True)[1]]
            for own, conversations in side()
            for phrases, rows in self._phrases(own)
        ]
        return np.unique(np.concatenate(found), return_counts=True)

    def _phrases(self, words: Words) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for length in _EVERYDAY:
            telling = ~contains(self.keys, mix(words.hashes, length))
            yield ngrams(words.hashes[telling], words.rows[telling], length)
