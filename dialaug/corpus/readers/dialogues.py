"""What every reader yields, and the one place where turns become pairs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any, NamedTuple

from dialaug.corpus.readers.files import MAX_TURNS, Unreadable
from dialaug.corpus.readers.names import ROLES

Columns = Mapping[str, Any]
NO_COLUMNS: Columns = {}
EOU = "__eou__"  # ends each turn in DailyDialog's layout

_BROKEN = re.compile("[\0\ud800-\udfff]")


class Turn(NamedTuple):
    text: str
    flaw: str | None  # why the text is unusable
    line: int
    speaker: str | None = None
    columns: Columns = NO_COLUMNS
    muted: bool = False  # a chat message with weight 0


class Pair(NamedTuple):
    query: str
    response: str
    context: list[str]
    role: str | None
    columns: Columns


class Rejected(NamedTuple):
    reason: str
    line: int
    query: str = ""
    response: str = ""


Dialogue = list[Pair | Rejected]


class Part(NamedTuple):
    """A run of dialogues in one layout. `split` is set where the data itself names one."""

    layout: str
    dialogues: Iterable[Dialogue]
    split: str | None = None


def split_at_eou(text: str) -> list[str]:
    return text.removesuffix(EOU).split(EOU)


def make_turn(value: object, line: int, speaker: str | None = None, columns: Columns = NO_COLUMNS) -> Turn:
    if isinstance(value, str):
        text = value.strip()
    elif value is None or value != value:  # NaN is how data frames spell an empty cell
        text = ""
    elif isinstance(value, int | float):
        text = str(value)
    else:
        return Turn(str(value), "not_text", line, speaker, columns)
    flaw = "empty" if not text else "broken_text" if _BROKEN.search(text) else None
    return Turn(text, flaw, line, speaker, columns)


def make_pair(query: Turn, response: Turn, context: list[str]) -> Pair | Rejected:
    if not (query.flaw or response.flaw):
        return Pair(query.text, response.text, context, ROLES.get(response.speaker), response.columns)
    side, bad = ("query", query) if query.flaw else ("response", response)
    reason = f"empty_{side}" if bad.flaw == "empty" else str(bad.flaw)
    return Rejected(reason, bad.line, query.text, response.text)


def pair_up(turns: Iterable[Turn], keep: int, line: int) -> Dialogue:
    """Pair adjacent turns. An unusable turn costs both its pairs, and no context reaches across it."""
    whole = bounded(turns, line)
    if len(whole) < 2:
        return [Rejected("one_turn", whole[0].line, whole[0].text) if whole else Rejected("no_turns", line)]
    texts = [turn.text for turn in whole]
    dialogue: Dialogue = []
    start = 0
    for at, query in enumerate(whole[:-1]):
        if query.flaw:
            start = at + 1
        dialogue.append(make_pair(query, whole[at + 1], texts[max(start, at - keep) : at]))
    return dialogue


def merge_speakers(turns: Iterable[Turn]) -> Iterator[Turn]:
    """Join what one speaker says in a row, since nobody answers themselves."""
    for (speaker, flaw), run in groupby(turns, lambda turn: (turn.speaker, turn.flaw)):
        if not speaker or flaw:
            yield from run
        else:
            said = list(run)
            yield said[0]._replace(text=" ".join(turn.text for turn in said), muted=any(turn.muted for turn in said))


def rejoined(records: Iterable[tuple[int, Dialogue]]) -> Iterator[Dialogue]:
    """Many files have a record for each response, which repeats the turns before it. Those make one dialogue.

    Left apart, a name in one conversation would seem to be in many, and so pass for a common word.
    """
    whole: Dialogue = []
    before: list[tuple[str, str]] = []
    for line, dialogue in records:
        texts = [(item.query, item.response) for item in dialogue]
        # It may add a turn or an exchange, or be another response to the same turns.
        known = (new for new in (1, 2) if (old := texts[:-new]) and old in (before[-len(old) :], before[:-new]))
        if new := next(known, 0):
            whole += dialogue[-new:]
            _check_length(len(whole), line)
        else:
            yield whole
            whole = dialogue
        before = texts
    yield whole


def bounded[T](items: Iterable[T], line: int) -> list[T]:
    """One dialogue's items: the only part of a corpus that is ever held whole."""
    held = list(islice(items, MAX_TURNS + 1))
    _check_length(len(held), line)
    return held


def _check_length(turns: int, line: int) -> None:
    if turns > MAX_TURNS:
        raise Unreadable(f"the dialogue that starts here has more than {MAX_TURNS:,} turns.", line)
