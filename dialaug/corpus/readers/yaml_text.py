"""YAML rewritten as JSON, line for line, so that one reader serves both and line numbers stay true.

Scalars stay text: loading would turn the replies `no`, `007` and `9:30` into False, 7 and 570.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from dialaug.corpus.readers.files import MAX_CHARACTERS, MAX_DEPTH, Unreadable, decoding

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class _Open:
    """A list or mapping whose end has not come yet."""

    closer: str
    anchor: str | None
    start: int  # its first token among those kept for anchors
    members: int = 0

    def next_mark(self) -> str:
        self.members += 1
        return "" if self.members == 1 else ":" if self.closer == "}" and self.members % 2 == 0 else ","


def yaml_as_json(path: Path, encoding: str) -> Iterator[str]:
    with decoding(path, encoding) as file:
        try:
            yield from _tokens(yaml.parse(file, _LOADER))
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or getattr(error, "reason", "")
            raise Unreadable(f"this is not valid YAML ({problem}).", mark and mark.line + 1) from None


def _tokens(events: Iterator[yaml.Event]) -> Iterator[str]:
    stack: list[_Open] = []
    anchors: dict[str | None, slice] = {}
    kept: list[str] = []
    line = expanded = 0
    for event in events:
        mark, anchor = "", getattr(event, "anchor", None)
        if isinstance(event, yaml.NodeEvent):
            start = event.start_mark.line if event.start_mark else line
            mark = stack[-1].next_mark() if stack else " "
            yield mark + "\n" * (start - line)
            line = max(line, start)
        keeping = any(item.anchor for item in stack)
        if keeping:
            kept.append(mark)
        first = len(kept)
        if isinstance(event, yaml.AliasEvent):
            if anchor not in anchors:
                raise Unreadable(f"*{anchor} is undefined. Put quotes round text that starts with *.", line + 1)
            token, anchor = "".join(kept[anchors[anchor]]), None
            if (expanded := expanded + len(token)) > MAX_CHARACTERS:
                raise Unreadable(f"aliases expand to more than {MAX_CHARACTERS:,} characters.", line + 1)
        elif isinstance(event, yaml.ScalarEvent):
            null = not event.style and event.value in ("", "~", "null")
            token = "null" if null else json.dumps(event.value, ensure_ascii=False)
        elif isinstance(event, yaml.CollectionStartEvent):
            token, closer = ("{", "}") if isinstance(event, yaml.MappingStartEvent) else ("[", "]")
            stack.append(_Open(closer, anchor, first))
            keeping, anchor = keeping or bool(anchor), None
            if len(stack) > MAX_DEPTH:
                raise Unreadable(f"values are nested more than {MAX_DEPTH} deep.", line + 1)
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            token, anchor, first = ended.closer, ended.anchor, ended.start
        else:
            continue
        if keeping or anchor:
            kept.append(token)
        if anchor:
            anchors[anchor] = slice(first, len(kept))
        yield token
