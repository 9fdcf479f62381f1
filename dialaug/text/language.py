"""Whether a corpus is in English, the one language that the default base model knows."""

from collections.abc import Sequence

import numpy as np

from dialaug.text.words import Words

_COMMONEST = "the and you that it of for what have this with are not my your can was but how they"
_LEAST_SHARE = 0.1  # of all words: English talk has about twice this, and other languages next to none
_LONG, _LEAST_LONG = 10, 0.8  # of the texts with so many words, this share must have one of the commonest


def is_english(texts: Sequence[str]) -> bool:
    """False too for a corpus of which a quarter or so is in another language."""
    words = Words.of(texts)
    common = np.isin(words.hashes, Words.of([_COMMONEST]).hashes)
    has_one = np.bincount(words.rows, common)[np.bincount(words.rows) >= _LONG] > 0
    return bool(common.sum() > _LEAST_SHARE * len(common) and has_one.sum() >= _LEAST_LONG * len(has_one))
