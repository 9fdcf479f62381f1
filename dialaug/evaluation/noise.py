"""Word-noise copies of real pairs: the augmentation that anyone can have for free."""

import random
import re
from collections.abc import Iterator

from dialaug.text.words import HAN, OTHER_UNSPACED

RATE = 0.1
_UNSPACED = HAN + OTHER_UNSPACED
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)")  # with the space before it
_is_unspaced = re.compile(rf"[{_UNSPACED}]\S").match  # a first word needs a space only where the others have one


def noisy_copies(texts: list[str], rng: random.Random) -> Iterator[str]:
    """One word in ten is dropped, swapped with the next, or replaced by a word drawn from the texts."""
    rows = [_WORD.findall(text if _is_unspaced(text) else f" {text}") for text in texts]
    pool = [word for row in rows for word in row]
    for row in rows:
        for place in [place for place in range(len(row)) if rng.random() < RATE]:
            change = rng.choice(("drop", "swap", "replace"))
            if change == "replace":
                row[place] = rng.choice(pool)
            elif change == "swap":
                row[place : place + 2] = reversed(row[place : place + 2])
            elif sum(map(bool, row)) > 1:
                row[place] = ""
        yield "".join(row).strip()
