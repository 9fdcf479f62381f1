"""JSON in its three forms: a value a line, one long list, or an object whose members hold the dialogues."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from dialaug.corpus.readers.dialogues import Part
from dialaug.corpus.readers.fields import NoFields, find_fields
from dialaug.corpus.readers.files import MAX_CHARACTERS, MAX_COLUMNS, Unreadable
from dialaug.corpus.readers.names import fold, splits_named
from dialaug.corpus.readers.options import ReadOptions
from dialaug.corpus.readers.records import read_records

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_DECODE = json.JSONDecoder().raw_decode
_MARGIN = 32  # the longest token that can be cut by the buffer's end and look like something else
_METADATA = ("categories", "tags", "info", "meta", "metadata")


class _TooLong(Unreadable):
    pass


class _Scanner:
    """Steps through the outer brackets itself and leaves each record to `json`, to stream and count lines."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self.chunks, self.text, self.at, self.line = chunks, "", 0, 1

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._move(_SPACE.match(self.text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._extend():
                return self.text[self.at : self.at + 1]

    def look(self) -> tuple[Any, int]:
        """The next value and where it ends, without moving past it."""
        self.peek()
        while True:
            try:
                value, end = _DECODE(self.text, self.at)
                if end + _MARGIN < len(self.text) or isinstance(value, dict | list) or not self._extend():
                    return value, end
            except json.JSONDecodeError as error:
                cut = error.pos + _MARGIN > len(self.text) or error.msg.startswith("Unterminated")
                if not (cut and self._extend()):
                    raise self._invalid(error.msg, error.pos) from None
            except ValueError:
                raise Unreadable("a number has too many digits.", self.line) from None

    def take(self) -> tuple[int, Any]:
        value, end = self.look()
        line = self.line
        self._move(end)
        return line, value

    def expect(self, marks: str) -> str:
        mark = self.peek()
        if not mark or mark not in marks:
            raise self._invalid(f"Expecting {' or '.join(marks)}", self.at)
        self.at += 1
        return mark

    def each(self, brackets: str) -> Iterator[None]:
        """Stop before each member of a list or object, which the caller must then consume."""
        self.expect(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if self.expect("," + brackets[1]) != ",":
                return
        self.at += 1

    def is_followed(self, end: int) -> bool:
        """Whether anything but white space comes after the value that ends here."""
        length = end - self.at
        while _SPACE.fullmatch(self.text, self.at + length):
            if not self._extend():
                return False
        return True

    def _invalid(self, problem: str, at: int) -> Unreadable:
        at = min(at, len(self.text.rstrip()))
        near = " ".join(self.text[max(0, at - 20) : at + 20].split())
        line = self.line + self.text.count("\n", self.at, at)
        return Unreadable(f"this is not valid JSON near {near!r}. {problem.removesuffix(' at')}.", line)

    def _move(self, end: int) -> None:
        self.line += self.text.count("\n", self.at, end)
        self.at = end

    def _extend(self) -> bool:
        """Double the unread text, so that retrying a long record stays linear."""
        unread = len(self.text) - self.at
        if unread > MAX_CHARACTERS:
            raise _TooLong(f"the record is longer than {MAX_CHARACTERS:,} characters.", self.line)
        pieces, size = [], 0
        for chunk in self.chunks:
            pieces.append(chunk)
            if (size := size + len(chunk)) > min(max(unread, 1 << 16), MAX_CHARACTERS - unread):
                break
        if size:
            self.text, self.at = "".join([self.text[self.at :], *pieces]), 0
        return size > 0


def read_json(chunks: Iterator[str], options: ReadOptions, lined: bool = False) -> Iterator[Part]:
    """`lined` says that the name promises a value a line, which matters only if there is just one."""
    scanner = _Scanner(chunks)
    if not scanner.peek():
        return
    if _starts_with_record(scanner, options, lined):
        yield read_records((scanner.take() for _ in iter(scanner.peek, "")), options)
        return
    for (_, split), members in groupby(_members(scanner, 0, None, options), itemgetter(0, 1)):
        yield read_records(map(itemgetter(2), members), options)._replace(split=split)
    if scanner.peek():
        raise Unreadable("more text follows the end of the JSON.", scanner.line)


def _starts_with_record(scanner: _Scanner, options: ReadOptions, lined: bool) -> bool:
    """Whether the first value is one dialogue or row, rather than something that holds them all."""
    try:
        first, end = scanner.look()
        if scanner.is_followed(end):
            return True
    except _TooLong:
        return False
    if isinstance(first, list):
        return lined and all(isinstance(item, str) for item in first)
    if not isinstance(first, dict) or len(first) > MAX_COLUMNS:
        return not isinstance(first, dict)
    try:
        keys = find_fields(list(first), options).keys
    except NoFields:
        return not any(isinstance(value, list | dict) for value in first.values())
    # Under "conversations", ShareGPT has one dialogue's messages and ChatterBot has many dialogues.
    return not _holds_dialogues(first.get(keys.get("turns")), options)


def _is_dialogue(item: object, options: ReadOptions) -> bool:
    if not isinstance(item, dict):
        return isinstance(item, list)
    try:
        fields = find_fields(list(item), options)
    except NoFields:
        return False
    return fields.layout in ("pairs", "turns") and not fields.doubtful(item)


def _holds_dialogues(value: object, options: ReadOptions) -> bool:
    return isinstance(value, list) and any(_is_dialogue(item, options) for item in value)


def _members(
    scanner: _Scanner, part: object, split: str | None, options: ReadOptions
) -> Iterator[tuple[object, str | None, Any]]:
    """The records in a list, or in an object's members, each with the part and split that it lies in."""
    if scanner.peek() == "[":
        for _ in scanner.each("[]"):
            yield part, split, scanner.take()
        return
    for _ in scanner.each("{}"):
        key = str(scanner.take()[1])
        scanner.expect(":")
        named = splits_named(key)
        about = fold(key) in _METADATA and not _holds_dialogues(scanner.look()[0], options)
        if about or scanner.peek() not in ("[", "{"):
            scanner.take()
        elif scanner.peek() == "[" or (len(named) == 1 and fold(key).isalpha()) or fold(key) == "data":
            yield from _members(scanner, (part, key), named.pop() if len(named) == 1 else split, options)
        else:
            yield part, split, scanner.take()
