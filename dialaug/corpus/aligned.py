"""Two lists of texts that match line for line, such as replies and their references."""

import os
from collections.abc import Sequence

from dialaug.corpus.readers import ReadOptions
from dialaug.corpus.readers.files import read_lines
from dialaug.errors import InputError, PathLike, local_path

Texts = PathLike | Sequence[str]


def aligned_lines(first: Texts, second: Texts, encoding: str) -> tuple[list[str], list[str]]:
    """An empty line is an empty text, unless it comes after the last text of both sides."""
    encoding = ReadOptions(encoding=encoding).encoding  # refuses an unknown one
    (one_name, one), (other_name, other) = (_lines(source, encoding) for source in (first, second))
    end = max((number for side in (one, other) for number, line in enumerate(side, 1) if line), default=0)
    one, other = one[:end], other[:end]
    if not end:
        raise InputError(f"{one_name} and {other_name} hold no text.")
    if len(one) != len(other):
        raise InputError(
            f"{one_name} has {len(one):,} lines and {other_name} has {len(other):,}. They must match line for line."
        )
    return one, other


def _lines(source: Texts, encoding: str) -> tuple[str, list[str]]:
    if isinstance(source, str | os.PathLike):
        return str(source), [line.strip() for _, line in read_lines(local_path(source, "a file"), encoding)]
    texts = list(source)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"item {number} of a list is a {type(text).__name__}. Give one text for each line.")
    return "a list", texts
