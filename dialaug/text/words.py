"""Texts as words, for comparing them: whole batches at a time, with no loop over words.

A word is a case-folded run of letters and digits, an emoji, or one character of a script that is
written without spaces. Punctuation counts only in a text that has nothing else, such as ":)".
Words and texts are represented by 64-bit hashes. Shapes: B texts, N words in all.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

_UNKNOWN, _SPACE, _PUNCTUATION, _SILENT, _LETTER, _ALONE = range(6)
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
HAN = "\u3400-\u9fff"
OTHER_UNSPACED = "\u3040-\u30ff\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"
"""The same scripts, as ranges for a regular expression."""
_kinds = np.full(0x110000, _UNKNOWN, np.uint8)  # by code point, filled in as they are met


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return _SPACE
    if character in "'’\ufe0f" or category == "Cf":
        return _SILENT
    if category[0] in "LMN":
        return _ALONE if unicodedata.name(character, "").startswith(_UNSPACED) else _LETTER
    # Emoji newer than Python's tables are unassigned there.
    return _ALONE if category in ("So", "Cn") else _PUNCTUATION


def mix(values: np.ndarray, salt: np.ndarray | int = 0) -> np.ndarray:
    """Hash each value together with its salt (the SplitMix64 finaliser)."""
    values = values.astype(np.uint64) + (np.atleast_1d(salt).astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)


def contains(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Which keys are in a sorted array. Unlike `np.isin`, it reads only a few of its entries."""
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return ordered[ordered.searchsorted(keys).clip(max=len(ordered) - 1)] == keys


def among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As `np.isin`, which builds a hash table. For millions of keys, a sort is dozens of times quicker."""
    return contains(np.sort(others), keys)


def counted(batches: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, sorted, and how often each occurs. `np.unique` would build that table, or three copies."""
    held = bytearray()  # which grows in place, where joining the batches would hold each twice
    for batch in batches:
        held += batch.astype(np.uint64, casting="equiv", copy=False).tobytes()
    keys = np.frombuffer(held, np.uint64)
    keys.sort()
    starts = np.flatnonzero(np.append([True], keys[1:] != keys[:-1])[: len(keys)])
    return keys[starts], np.diff(starts, append=len(keys)).astype(np.int32)


def _spans(characters: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """One hash for each span of characters, given the spans' first places."""
    if not len(starts):
        return np.zeros(0, np.uint64)
    places = np.arange(len(characters)) - np.repeat(starts, np.diff(starts, append=len(characters)))
    return np.add.reduceat(mix(characters, places), starts)


class Words(NamedTuple):
    hashes: np.ndarray  # [N], in reading order
    rows: np.ndarray  # [N], the text that each word is in
    keys: np.ndarray  # [B], equal for texts that differ only in case, spacing or punctuation

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Words":
        folded = [unicodedata.normalize("NFKC", text).casefold() + " " for text in texts]
        characters = np.frombuffer("".join(folded).encode("utf-32-le"), np.uint32)
        rows = np.repeat(np.arange(len(folded)), np.fromiter(map(len, folded), np.int64))
        for code in np.unique(characters[_kinds[characters] == _UNKNOWN]).tolist():
            _kinds[code] = _kind(chr(code))
        kinds = _kinds[characters]
        wordless = np.bincount(rows[kinds >= _LETTER], minlength=len(folded)) == 0
        kinds[wordless[rows] & (kinds != _SPACE)] = _ALONE
        heard = kinds != _SILENT
        characters, rows, kinds = characters[heard], rows[heard], kinds[heard]
        opens = (kinds == _ALONE) | (np.roll(kinds, 1) != _LETTER)
        inside = kinds >= _LETTER
        characters, rows, starts = characters[inside], rows[inside], np.flatnonzero(opens[inside])
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        keys = np.zeros(len(folded), np.uint64)
        keys[rows[firsts]] = _spans(characters, firsts)
        return cls(_spans(characters, starts), rows[starts], keys)

    def select(self, chosen: np.ndarray) -> "Words":
        """Keep the texts where `chosen` [B] is true."""
        inside = chosen[self.rows]
        return Words(self.hashes[inside], (chosen.cumsum() - 1)[self.rows[inside]], self.keys[chosen])


def pair_keys(queries: Words, responses: Words) -> np.ndarray:
    """[B], equal for pairs that are copies of each other, even if respaced or recased."""
    return mix(mix(queries.keys), responses.keys)


def ngrams(hashes: np.ndarray, rows: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """A hash for each run of n words [N] within a text, and its text."""
    starts = np.flatnonzero(rows[n - 1 :] == rows[: max(0, len(rows) - n + 1)])
    runs = np.zeros(len(starts), np.uint64)
    for offset in range(n):
        runs = mix(runs, hashes[starts + offset])
    return runs, rows[starts]
