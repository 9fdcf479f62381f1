"""Word vectors: read from a GloVe or word2vec text file, or learned from a corpus.

Shapes: W words, D dimensions, N tokens.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from dialaug.corpus.readers.files import Unreadable, naming, read_lines
from dialaug.errors import InputError

Vectors = dict[Any, np.ndarray]
LEARNED = "learned"
_WINDOW, _RAREST, _SMOOTHING = 5, 2, 0.75


def read_vectors(path: Path, wanted: Collection[str]) -> Vectors:
    """The vectors of the wanted words, each as it is written or else in lower case. The rest are never held."""
    found = dict(_entries(path, {*wanted, *(word.lower() for word in wanted)}.__contains__))
    own = {word: found[key] for word in wanted if (key := word if word in found else word.lower()) in found}
    if not own:
        raise InputError(f"{path} has a vector for none of the words.")
    return own


def check_vectors(path: Path) -> None:
    """Read the start of a file, so that a wrong one is refused before any long work."""
    if not list(islice(_entries(path, lambda _: True), 100)):
        raise InputError(f"{path} holds no word vectors.")


def _entries(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.ndarray]]:
    width = 0
    with naming(path):
        for number, line in read_lines(path, "utf-8-sig", "Save binary word vectors in the text format first."):
            head = line.split(maxsplit=1)
            if not head or (width and not is_wanted(head[0])):
                continue
            word, *cells = line.split()
            if not width and len(cells) == 1 and (word + cells[0]).isdecimal():
                width = int(cells[0])  # word2vec's header
                continue
            width = width or len(cells)
            if len(cells) > width or line[0].isspace():
                continue  # GloVe has a few words that are or hold spaces, which no tokenizer makes
            try:
                vector = np.array(cells, np.float32)
            except ValueError:
                vector = np.zeros(0, np.float32)
            if not width or len(vector) != width or not np.isfinite(vector).all():
                raise Unreadable("this is not a word and its vector, as in a GloVe or word2vec text file.", number)
            yield word, vector


def learn_vectors(rows: Sequence[Sequence[Hashable]], width: int) -> Vectors:
    """Factorise the positive PMI of words within a window, which is what word2vec approximates.

    The smoothing and the square root are those of Levy, Goldberg and Dagan (2015).
    """
    import torch  # slow to import, and vectors from a file do without it

    words = [word for word, count in Counter(chain.from_iterable(rows)).items() if count >= _RAREST]
    numbers = {word: number for number, word in enumerate(words)}
    kept = [[numbers[word] for word in row if word in numbers] for row in rows]
    ids = torch.tensor(list(chain.from_iterable(kept)), dtype=torch.long)  # [N]
    owners = torch.repeat_interleave(torch.tensor([len(row) for row in kept], dtype=torch.long))
    # Neighbours count either way round. Gap by gap, since a list of them all would be most of a job's memory.
    size, counted = (len(words), len(words)), []
    for gap in range(1, _WINDOW + 1):
        cells, counts = (ids[:-gap] * len(words) + ids[gap:])[owners[:-gap] == owners[gap:]].unique(return_counts=True)
        places = torch.stack([cells // max(1, len(words)), cells % max(1, len(words))])
        counted += [(places, counts), (places.flip(0), counts)]
    places, counts = (torch.cat(parts, -1) for parts in zip(*counted, strict=True))
    if not len(counts):
        return {}
    near = torch.sparse_coo_tensor(places, counts, size, check_invariants=True).coalesce()
    places, counts = near.indices(), near.values()
    totals = places[0].bincount(counts, len(words)).float()
    chance = totals**_SMOOTHING / (totals**_SMOOTHING).sum()
    information = (counts / totals[places[0]] / chance[places[1]]).log().clamp_min(0)
    matrix = torch.sparse_coo_tensor(places, information, size, check_invariants=True)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        left, values, _ = torch.svd_lowrank(matrix, min(width, len(words)), niter=3)
    return {word: vector for word, vector in zip(words, (left * values.sqrt()).numpy(), strict=True) if vector.any()}
