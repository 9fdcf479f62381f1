"""A list of turns, each a string or a message with a speaker, as a dialogue."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from typing import Any

from dialaug.corpus.readers.dialogues import (
    Columns,
    Dialogue,
    Rejected,
    Turn,
    make_turn,
    merge_speakers,
    pair_up,
)
from dialaug.corpus.readers.fields import find_key
from dialaug.corpus.readers.names import ROLES, fold

_PROMPTS = ("system", "developer")
_TOOLS = ("tool", "function", "functioncall", "observation", "ipython")


def as_list(value: object) -> list[Any] | None:
    """A list, or one that was written into a cell as JSON or by pandas."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str) and (text := value.strip()).startswith("["):
        with suppress(ValueError):
            return json.loads(text)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            # NumPy prints lists without commas, which Python would read as one long string.
            if isinstance(parsed := ast.literal_eval(text), list) and repr(parsed) == text:
                return parsed
    return None


def speaker_of(value: object) -> str | None:
    return None if value is None else fold(str(value)) or str(value).strip()


def read_messages(messages: list[Any], line: int, columns: Columns, keep: int) -> Dialogue:
    if all(isinstance(message, str) for message in messages):
        return pair_up([make_turn(text, line, None, columns) for text in messages], keep, line)
    return read_speakers(list(message_turns(messages, line, columns)), line, keep)


def read_speakers(turns: list[Turn], line: int, keep: int) -> Dialogue:
    """Pair turns that have speakers, of which system prompts and tool traffic are none."""
    roles = [ROLES.get(turn.speaker) for turn in turns]
    unanswered = turns[roles.index("user") :] if "user" in roles and "assistant" not in roles else []
    if any(turn.speaker == "system" for turn in unanswered):
        # In task-oriented corpora it is the "system" that answers the user.
        turns = [turn._replace(speaker="bot") if turn.speaker == "system" else turn for turn in turns]
    spoken = [turn for turn in turns if turn.speaker not in _PROMPTS and turn.speaker not in _TOOLS]
    if system := "\n\n".join(turn.text for turn in turns if turn.speaker in _PROMPTS and turn.text):
        spoken = [turn._replace(columns={**turn.columns, "system": system}) for turn in spoken]
    tools = [Rejected("tool_message", turn.line, turn.text) for turn in turns if turn.speaker in _TOOLS]
    spoken = list(merge_speakers(spoken))
    dialogue = pair_up(spoken, keep, line)
    if len(spoken) > 1 and any(turn.muted for turn in spoken):
        # The author chose which answers to learn from; the other turns are their context.
        answers = [not turn.muted and ROLES.get(turn.speaker) != "user" for turn in spoken[1:]]
        dialogue = list(compress(dialogue, answers)) or [Rejected("zero_weight", line, spoken[0].text)]
    return [*dialogue, *tools]


def message_turns(messages: list[Any], line: int, columns: Columns) -> Iterator[Turn]:
    for message in messages:
        if isinstance(message, list) and message and all(isinstance(item, Mapping) for item in message):
            yield from message_turns(message, line, columns)
        elif not isinstance(message, Mapping):
            yield make_turn(message, line, None, columns)
        else:
            text, speaker, query, response = _message_keys(tuple(message))
            if query and response:
                yield make_turn(message[query], line, "user", columns)
                yield make_turn(message[response], line, "assistant", columns)
                continue
            turn = make_turn(_content(message.get(text)), line, speaker_of(message.get(speaker)), columns)
            if turn.flaw == "empty" and (message.get("tool_calls") or message.get("function_call")):
                turn = turn._replace(speaker="tool")
            yield turn._replace(muted=True) if message.get("weight") == 0 else turn


@lru_cache(maxsize=256)
def _message_keys(keys: tuple[object, ...]) -> tuple[str | None, ...]:
    names = [key for key in keys if isinstance(key, str)]
    text, speaker, response = (find_key(meaning, names) for meaning in ("text", "speaker", "response"))
    return text, speaker, response and find_key("query", names), response


def _content(content: object) -> object:
    """Content may come in parts. With a picture among them the text alone would mislead, so it is left."""
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, Mapping) else part for part in content]
        if all(isinstance(text, str) for text in texts):
            return "\n".join(map(str, texts))
    return content
