"""Whether a corpus is in English, the one language that the default base model knows."""

from collections.abc import Sequence

import numpy as np

from dialaug.text.words import Words

_COMMONEST = "the and you that it of for what have this with are not my your can was but how they"
_LEAST_SHARE = 0.1  # English talk has about twice this, and other languages next to none


def is_english(texts: Sequence[str]) -> bool:
    words = Words.of(texts).hashes
    return bool(np.isin(words, Words.of([_COMMONEST]).hashes).sum() > _LEAST_SHARE * len(words))
