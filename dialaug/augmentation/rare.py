"""Keep a corpus's rare words and phrases out of generated text.

No pattern can tell a name, an address or a passphrase. What marks them is that few conversations
have them. Shapes: B texts, N words.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dialaug.text.words import Words, contains, counted, mix, ngrams

MOST_CONVERSATIONS = 5
_PAIRS_A_CONVERSATION = 150
_EVERYDAY = {1: 1.0, 2: 1 / 5_000, 3: 1 / 1_000}
"""By a phrase's length, the share of all words from which a word is passed over. Short phrases recur by chance."""
_EVERYDAY_COUNT = 40  # at least, or in a small corpus a repeated secret would make its own words everyday ones

_APOSTROPHE = re.compile("['’](?!t\\b)")  # but not that of "don't"

Side = Callable[[], Iterable[tuple[list[str], np.ndarray]]]
"""Gives all queries, or all responses, in batches, each text with its conversation's number."""


def most_conversations(pairs: int, pretrained: bool) -> int:
    """How many may have a text that is rare. A small corpus has few words that are in more, and no others to offer."""
    return MOST_CONVERSATIONS if pretrained else min(MOST_CONVERSATIONS, round(pairs / _PAIRS_A_CONVERSATION))


class RareText(NamedTuple):
    keys: np.ndarray
    """Sorted hashes: of the rare phrases and, salted with a length, of the everyday words."""

    @classmethod
    def of(cls, sides: Sequence[Side], most: int, public: Sequence[str]) -> "RareText":
        """`public` are words that a base model knows whole, and so did not learn here. Alone they are not rare.

        Each side is counted by itself, since a turn in mid-conversation is both a response and a query.
        """
        words, counts = counted(Words.of(texts).hashes for side in sides for texts, _ in side())
        least = {length: max(_EVERYDAY_COUNT, share * counts.sum()) for length, share in _EVERYDAY.items()}
        marks = [mix(words[counts >= count], length) for length, count in least.items()]
        everyday = cls(np.sort(np.concatenate([*marks, mix(Words.of(public).hashes, 1)])))
        few, common = [], []
        for side in sides:
            phrases, counts = counted(everyday._once_a_conversation(side))
            few.append(phrases[counts <= most])
            common.append(phrases[counts > most])
        known = np.sort(np.concatenate(common))
        return cls(counted([everyday.keys, *(phrases[~contains(known, phrases)] for phrases in few)])[0])

    def found_in(self, texts: Sequence[str]) -> np.ndarray:
        """Which texts have a rare word or phrase, [B]."""
        found, (words, owners) = np.zeros(len(texts), bool), _readings(texts)
        for phrases, rows in self._phrases(words):
            found[owners[rows[contains(self.keys, phrases)]]] = True
        return found

    def _once_a_conversation(self, side: Side) -> Iterator[np.ndarray]:
        for texts, conversations in side():
            words, owners = _readings(texts)
            for phrases, rows in self._phrases(words):
                yield phrases[np.unique(mix(phrases, conversations[owners[rows]]), return_index=True)[1]]

    def _phrases(self, words: Words) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for length in _EVERYDAY:
            telling = ~contains(self.keys, mix(words.hashes, length))
            yield ngrams(words.hashes[telling], words.rows[telling], length)


def _readings(texts: Sequence[str]) -> tuple[Words, np.ndarray]:
    """Each text, and again cut at its apostrophes, since "Ann's" gives "Ann" away. Also which text each is."""
    again = [row for row, text in enumerate(texts) if _APOSTROPHE.search(text)]
    words = Words.of([*texts, *(_APOSTROPHE.sub(" ", texts[row]) for row in again)])
    return words, np.array([*range(len(texts)), *again], np.int64)
