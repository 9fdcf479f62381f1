"""A list of turns, each a string or a message with a speaker, as a dialogue."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import dropwhile, pairwise
from typing import Any

from dialaug.corpus.readers.dialogues import (
    Columns,
    Dialogue,
    Rejected,
    Turn,
    bounded,
    make_turn,
    merge_speakers,
    pair_up,
)
from dialaug.corpus.readers.fields import find_key, may_be_one_turn
from dialaug.corpus.readers.names import ROLES, fold
from dialaug.corpus.readers.options import ReadOptions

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


def read_messages(messages: list[Any], line: int, columns: Columns, options: ReadOptions) -> Dialogue:
    if set(map(type, messages)) == {str}:
        return pair_up((make_turn(text, line, None, columns) for text in messages), options.context_turns, line)
    return read_speakers(bounded(message_turns(messages, line, columns, options), line), line, options.context_turns)


def read_speakers(turns: list[Turn], line: int, keep: int) -> Dialogue:
    """Pair turns that have speakers, of which system prompts and tool traffic are none."""
    aside = _TOOLS if _system_answers(turns) else _TOOLS + _PROMPTS
    spoken = list(merge_speakers(turn for turn in turns if turn.speaker not in aside))
    prompts = [turn.text for turn in turns if turn.speaker in aside and turn.speaker in _PROMPTS]
    if system := "\n\n".join(filter(None, prompts)):
        spoken = [turn._replace(columns={**turn.columns, "system": system}) for turn in spoken]
    dialogue = pair_up(spoken, keep, line)
    if len(spoken) > 1 and any(turn.muted for turn in spoken):
        # The author chose which answers to learn from; the other turns are only their context.
        dialogue = [
            Rejected("zero_weight", response.line, query.text, response.text) if response.muted else item
            for item, (query, response) in zip(dialogue, pairwise(spoken), strict=True)
            if response.muted or ROLES.get(response.speaker) != "user"
        ]
    return dialogue + [Rejected("tool_message", t.line, t.text) for t in turns if t.speaker in _TOOLS]


def _system_answers(turns: list[Turn]) -> bool:
    """In task-oriented corpora the "system" gives no prompt: it is who the only other speaker talks to."""
    later = [turn.speaker for turn in dropwhile(lambda turn: turn.speaker in _PROMPTS, turns)]
    others = set(later).difference(_PROMPTS, _TOOLS)
    return len(others) == 1 and ROLES.get(others.pop()) != "assistant" and any(s in _PROMPTS for s in later)


def message_turns(messages: list[Any], line: int, columns: Columns, options: ReadOptions) -> Iterator[Turn]:
    for message in messages:
        if isinstance(message, str):
            yield make_turn(message, line, None, columns)
        elif isinstance(message, list) and message and all(isinstance(item, Mapping) for item in message):
            yield from message_turns(message, line, columns, options)
        elif not isinstance(message, Mapping):
            yield make_turn(message, line, None, columns)
        else:
            text, speaker, query, response = _message_keys(tuple(message), options.text_column, options.speaker_column)
            if query and response:
                yield make_turn(message[query], line, "user", columns)
                yield make_turn(message[response], line, "assistant", columns)
                continue
            content = _content(message.get(text)) if text or speaker else message
            turn = make_turn(content, line, speaker_of(message.get(speaker)), columns)
            if turn.flaw == "empty" and (message.get("tool_calls") or message.get("function_call")):
                turn = turn._replace(speaker="tool")
            yield turn._replace(muted=True) if message.get("weight") == 0 else turn


@lru_cache(maxsize=256)
def _message_keys(keys: tuple[object, ...], text: str | None, speaker: str | None) -> tuple[str | None, ...]:
    """The keys of a message's text and speaker, or of a query and response if it is a whole exchange."""
    names = [key for key in keys if isinstance(key, str)]
    response = None if text else find_key("response", names)
    query = response and find_key("query", names)
    if query and response and may_be_one_turn(query, response, names):
        return query, speaker or find_key("speaker", names) or response, None, None
    return text or find_key("text", names), speaker or find_key("speaker", names), query, response


def _content(content: object) -> object:
    """Content may come in parts. With a picture among them the text alone would mislead, so it is left."""
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, Mapping) else part for part in content]
        if all(isinstance(text, str) for text in texts):
            return "\n".join(map(str, texts))
    return content
