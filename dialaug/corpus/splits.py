"""Give each pair its split. Shapes: P pairs, D dialogues."""

import numpy as np

from dialaug.errors import InputError
from dialaug.settings import SplitSettings

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST, UNSAMPLED = range(4)
_FEWEST_DIALOGUES = 3
_LONG_LOG = 50  # pairs
_STRETCHES = 100


def conversations(dialogues: np.ndarray, queries: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Number the pairs [P] by dialogue, joining those where a query is the response before it.

    Many files of pairs were cut from conversations. Split row by row, nearly every held-out response
    would be a training query, which a generator learns to write.
    """
    opens = (dialogues[1:] != dialogues[:-1]) & (queries[1:] != responses[:-1])
    return np.concatenate([[0], opens.cumsum()])


def hold_out(given: np.ndarray, dialogues: np.ndarray, keys: np.ndarray, settings: SplitSettings) -> np.ndarray:
    """Take whichever of validation and test the user did not give from the training dialogues.

    All three arrays are [P]: the split as read, the dialogue's number, and a hash of the pair.
    The choice rests on the dialogues' text and on no seed, so all runs on a corpus hold out the
    same pairs, and copies of a dialogue stay together.
    """
    splits = given.copy()
    rows = np.flatnonzero(given == TRAIN)
    missing = [split for split in (VALID, TEST) if not (given == split).any()]
    if not len(rows):
        raise InputError("the corpus has only held-out parts (valid, test) and no training pairs.")
    if not missing:
        return splits
    groups, sizes = _groups(dialogues[rows], keys[rows])
    target = max(1, min(settings.most_pairs, round(settings.share * len(rows))))
    if len(sizes) < _FEWEST_DIALOGUES or np.sort(sizes)[len(missing) - 1] > max(2 * target, _LONG_LOG):
        # Whole logs would be far more than the share to hold out, so they are split by stretch.
        groups, sizes = _groups(np.arange(len(rows)) * _STRETCHES // len(rows), keys[rows])
    if len(sizes) <= len(missing):
        raise InputError(
            f"the corpus has too few different pairs ({len(sizes)}) to hold any out for validation and test."
        )
    fate = np.full(len(sizes), TRAIN)
    for index, split in enumerate(missing):
        free = np.flatnonzero(fate == TRAIN)
        # A dialogue far over the target would take the training set with it.
        fitting = free[sizes[free] <= max(2 * target, sizes[free].min())]
        enough = sizes[fitting].cumsum().searchsorted(target) + 1
        fate[fitting[: min(enough, len(free) - len(missing) + index)]] = split
    splits[rows] = fate[groups]
    return splits


def sample(splits: np.ndarray, ranks: np.ndarray, most: int | None) -> np.ndarray:
    """Keep the `most` training pairs of lowest rank [P], where a dialogue's pairs share a rank.

    So a larger sample holds every smaller one, and only the last dialogue taken is cut short.
    """
    splits = splits.copy()
    if most is not None:
        rows = np.flatnonzero(splits == TRAIN)
        splits[rows[ranks[rows].argsort(kind="stable")[most:]]] = UNSAMPLED
    return splits


def without_copies(chosen: np.ndarray, keys: np.ndarray, conversations: np.ndarray) -> np.ndarray:
    """Cut a choice of pairs [P] down to one of each: that of the longest conversation, which the others quote."""
    rows = np.flatnonzero(chosen)
    rows = rows[np.argsort(-np.bincount(conversations[rows])[conversations[rows]], kind="stable")]
    fewer = np.zeros_like(chosen)
    fewer[rows[np.unique(keys[rows], return_index=True)[1]]] = True
    return fewer


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` places, from the first to the last."""
    return np.linspace(0, count - 1, min(most, count)).astype(int)


def thinned(chosen: np.ndarray, most: int) -> np.ndarray:
    """Cut a choice of pairs [P] down to at most `most`, evenly spread."""
    rows = np.flatnonzero(chosen)
    fewer = np.zeros_like(chosen)
    fewer[rows[evenly(len(rows), most)]] = True
    return fewer


def _groups(dialogues: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct dialogues in the order of their hashes: each pair's number, and their sizes."""
    starts = np.flatnonzero(np.diff(dialogues, prepend=-1))
    _, numbers = np.unique(np.add.reduceat(keys, starts), return_inverse=True)
    groups = np.repeat(numbers, np.diff(starts, append=len(dialogues)))
    return groups, np.bincount(groups)
