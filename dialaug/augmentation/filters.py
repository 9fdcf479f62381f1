"""Faults that show in a generated utterance by itself. Each test gives one boolean a text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dialaug.augmentation.rare import RareText
from dialaug.settings import DistilSettings
from dialaug.text.words import Words, mix, ngrams

# Tokenised corpora put spaces inside addresses and numbers, and a model copies the habit.
_DIGIT_AFTER = r"(?:[\s().\-‐‑‒–—/]{0,3}\p{Nd})"
_SPACED_NAME = r"(?:[a-z0-9\-] ?)+"
_ENDINGS = "|".join(" ?".join(ending) for ending in ("com", "net", "org", "edu", "gov", "co", "cn", "uk", "de", "jp"))
_PLAIN_ADDRESS = r"@[\pL\pN\-]+ ?\. ?\pL{2}"
# "@ home. Then" is no address, so where there are spaces the ending must be a known one.
_LOOSE_ADDRESS = rf" ?(?:@|[\[(]at[\])]) ?{_SPACED_NAME}(?:\. ?{_SPACED_NAME})*\. ?(?:{_ENDINGS})\b"
PRIVATE = {
    "email": rf"(?i)[\pL\pN_](?:{_PLAIN_ADDRESS}|{_LOOSE_ADDRESS})",
    "card_number": rf"\p{{Nd}}{_DIGIT_AFTER}{{13}}",
    "phone_number": rf"\p{{Nd}}{_DIGIT_AFTER}{{6}}",
}
RARE_TEXT = "rare_text"
# These have the digits of a phone number, and are not one.
_DATES_AND_HOURS = (
    r"(^|[^\d\-./])(?:(?:19|20)\d\d[\-./][01]?\d[\-./][0-3]?\d|[0-3]?\d[\-./][0-3]?\d[\-./](?:19|20)\d\d"
    r"|[0-2]?\d\.[0-5]\d ?- ?[0-2]?\d\.[0-5]\d)($|[^\d\-./ ]|[ .](?:$|\D))"
)
_GARBLED = r"[\x{FFFD}\x00-\x08\x0B\x0C\x0E-\x1F\x7F]"


class Written(NamedTuple):
    """Utterances from the generator."""

    texts: list[str]
    ended: np.ndarray  # false where the length limit stopped one


def faults(
    written: Written, words: Words, settings: DistilSettings, rare: Sequence[RareText] = ()
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (reason, which texts have it). Private text comes first, so that it is always named as such."""
    texts = pc.utf8_normalize(pa.array(written.texts, pa.string()), "NFKC")
    texts = pc.replace_substring_regex(pc.replace_substring(texts, "。", "."), _DATES_AND_HOURS, r"\1date\2")

    def matching(pattern: str) -> np.ndarray:
        return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)

    if settings.private:
        yield from ((reason, matching(pattern)) for reason, pattern in PRIVATE.items())
    yield from ((RARE_TEXT, known.found_in(written.texts)) for known in rare if settings.rare)
    yield "empty", ~matching(r"[^\s\pZ\p{Cf}]")
    if settings.looping:
        yield "looping", looping(words)
    yield "cut_off", ~written.ended
    yield "garbled", matching(_GARBLED)


def faultless(written: Written, words: Words, settings: DistilSettings, rare: Sequence[RareText] = ()) -> np.ndarray:
    """Which texts have none of the `faults`."""
    return ~np.any([which for _, which in faults(written, words, settings, rare)], 0)


def looping(words: Words) -> np.ndarray:
    """Two or more word pairs, and a quarter of all, repeat an earlier one; or three words recur three times."""
    texts = len(words.keys)
    pair_rows, pair_counts = _ngrams(words, 2)
    repeats = np.bincount(pair_rows, pair_counts - 1, texts)
    triple_rows, triple_counts = _ngrams(words, 3)
    stuck = np.bincount(triple_rows[triple_counts >= 3], minlength=texts) > 0
    return stuck | ((repeats >= 2) & (4 * repeats >= np.bincount(pair_rows, pair_counts, texts)))


def _ngrams(words: Words, n: int) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct n-gram of each text: its text, and how often it occurs there."""
    runs, rows = ngrams(words.hashes, words.rows, n)
    _, first, counts = np.unique(mix(runs, rows), return_index=True, return_counts=True)
    return rows[first], counts
