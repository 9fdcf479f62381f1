"""An author that remembers its draws, so that the trials of a sweep that differ only in filtering share them."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dialaug.augmentation.author import Author, Earlier
from dialaug.augmentation.filters import Written
from dialaug.corpus.storage import Place, read_json, write_text


class Remembering:
    """A draw's seed says which attempt of which shard it is, so the same request is the same candidate."""

    def __init__(self, author: Author, folder: Place) -> None:
        """`folder` must be for one generator, one way of decoding and one shard."""
        self._author, self._folder = author, folder
        self._known = {key: value for file in folder.glob("[!.]*") for key, value in read_json(file).items()}
        self._new: dict[str, Any] = {}

    def write(
        self,
        direction: int,
        contexts: Sequence[str],
        examples: Sequence[str],
        seed: int,
        bold: bool = False,
        earlier: Earlier = None,
    ) -> Written:
        def draw(rows: list[int]) -> Iterable[Any]:
            given, shown, before = (_some(texts, rows) for texts in (contexts, examples, earlier))
            written = self._author.write(direction, given, shown, seed, bold, before)
            return zip(written.texts, written.ended.tolist(), strict=True)

        found = self._recalled(_keys([direction, seed, bold], contexts, examples, earlier), draw)
        return Written([text for text, _ in found], np.array([ended for _, ended in found], bool))

    def relevance(self, queries: Sequence[str], responses: Sequence[str], earlier: Earlier = None) -> np.ndarray:
        def score(rows: list[int]) -> Iterable[Any]:
            return self._author.relevance(*(_some(texts, rows) for texts in (queries, responses, earlier))).tolist()

        return np.array(self._recalled(_keys([], queries, responses, earlier), score), np.float32)

    def save(self) -> None:
        """To a file of its own, since other trials are at work."""
        if self._new:
            write_text(self._folder / f"{uuid.uuid4().hex}.json", json.dumps(self._new))

    def _recalled(self, keys: list[str], work: Callable[[list[int]], Iterable[Any]]) -> list[Any]:
        if missing := [row for row, key in enumerate(keys) if key not in self._known]:
            new = dict(zip(_some(keys, missing), work(missing), strict=True))
            self._known |= new
            self._new |= new
        return [self._known[key] for key in keys]


def _some(items: Sequence[Any] | None, rows: list[int]) -> Any:
    return items and [items[row] for row in rows]


def _keys(call: list[int], first: Sequence[str], second: Sequence[str], earlier: Earlier) -> list[str]:
    """Two sources with the same text are numbered apart, or they would get the same draws."""
    met, keys = Counter[str](), []
    for row in zip(first, second, earlier or [[]] * len(first), strict=True):
        text = json.dumps([call, row])
        met[text] += 1
        keys.append(hashlib.blake2b(f"{met[text]}{text}".encode(), digest_size=8).hexdigest())
    return keys
