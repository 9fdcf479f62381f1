"""One utterance a record: scripts and chat logs, in order, and forums, where each names its parent."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

from dialaug.corpus.readers.dialogues import Dialogue, Rejected, Turn, bounded, make_pair
from dialaug.corpus.readers.files import Unreadable
from dialaug.corpus.readers.messages import read_speakers


class Utterance(NamedTuple):
    turn: Turn
    position: str
    id: str
    parent: str


def gather[T](items: Iterable[tuple[str, int, T]]) -> Iterator[list[T]]:
    """Group (dialogue, line, item) by dialogue, in order of first appearance.

    Logs interleave their dialogues, so no group is whole before the file ends. SQLite's nameless
    database holds the items meanwhile: it spills to disk and deletes itself.
    """
    with closing(sqlite3.connect("", check_same_thread=False)) as store:
        store.execute("CREATE TABLE items (dialogue, line, item)")
        rows = ((ascii(dialogue), line, pickle.dumps(item)) for dialogue, line, item in items)
        store.executemany("INSERT INTO items VALUES (?, ?, ?)", rows)
        ordered = store.execute(
            "SELECT min(rowid) OVER (PARTITION BY dialogue) AS first, line, item FROM items ORDER BY first, rowid"
        )
        for _, group in groupby(ordered, itemgetter(0)):
            first = next(group)
            yield [pickle.loads(row[2]) for row in bounded(chain([first], group), first[1])]


def read_script(utterances: list[Utterance], keep: int) -> Iterator[Dialogue]:
    """Turn numbers, where there are any, outrank the order of the rows."""
    turns, numbers, starts = [utterance.turn for utterance in utterances], [-1], [0]
    given = [int(u.position) if u.position.isdecimal() and len(u.position) < 20 else None for u in utterances]
    for number in given:  # a row that could not be read stays behind the one before it
        numbers.append(numbers[-1] if number is None else number)
    if all(number is not None or turn.flaw for number, turn in zip(given, turns, strict=True)):
        if len(set(given) - {None}) == len(given) - given.count(None):
            turns = [turn for _, turn in sorted(zip(numbers[1:], turns, strict=True), key=itemgetter(0))]
        else:  # numbers that start again belong to another dialogue with the same id, as in joined files
            starts += [at for at in range(1, len(turns)) if numbers[at + 1] < numbers[at]]
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        yield read_speakers(turns[start:end], turns[start].line, keep)


def read_thread(utterances: list[Utterance], keep: int) -> Iterator[Dialogue]:
    """Pair each reply with its parent; the parent's ancestors are the context."""
    by_id: dict[str, Utterance] = {}
    for utterance in utterances:
        if utterance.id and by_id.setdefault(utterance.id, utterance).turn.text != utterance.turn.text:
            raise Unreadable(f"the id {utterance.id!r} is used twice in a thread.", utterance.turn.line)
    answered = {utterance.parent for utterance in utterances if utterance.parent != utterance.id}
    dialogue: Dialogue = []
    for turn, _, own, parent in utterances:
        if parent in ("", own):
            if not own or own not in answered:
                dialogue.append(
                    Rejected("one_turn" if turn.flaw in (None, "empty") else turn.flaw, turn.line, turn.text)
                )
        elif parent not in by_id:
            dialogue.append(Rejected("missing_parent", turn.line, "", turn.text))
        else:
            dialogue.append(make_pair(by_id[parent].turn, turn, _ancestors(by_id[parent], by_id, keep)))
    yield dialogue


def _ancestors(utterance: Utterance, by_id: dict[str, Utterance], keep: int) -> list[str]:
    texts: list[str] = []
    seen = {utterance.id}
    while len(texts) < keep and utterance.parent in by_id and utterance.parent not in seen:
        utterance = by_id[utterance.parent]
        if utterance.turn.flaw:
            break
        seen.add(utterance.id)
        texts.append(utterance.turn.text)
    return texts[::-1]
