"""CSV, TSV and the like: find the separator and the header, or tell the layout of a table without one."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from dialaug.corpus.readers.cells import Rows, split_rows, tabs_are_quoted, unmark
from dialaug.corpus.readers.dialogues import EOU, Part, Rejected
from dialaug.corpus.readers.fields import Fields, NoFields, find_fields, listed
from dialaug.corpus.readers.files import HEAD, MAX_COLUMNS, Unreadable, extension, read_lines
from dialaug.corpus.readers.names import COLUMNS, fold
from dialaug.corpus.readers.options import ReadOptions
from dialaug.corpus.readers.records import BREAK, read_records

Head = list[tuple[int, str]]

_TITLE_ROWS = 10
_LONGEST_HEADER = 50_000
_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's first line
_NUMERIC = re.compile(r"\s*[-+]?\d[\d.,:/ T-]*")
_SENTENCE = re.compile(r"[.?!,。？！，]|(\S+\s+){3}\S")
_NAMES = {name for tiers in COLUMNS.values() for tier in tiers for name in tier} | {"label", "category"}
_LABELS = {"0": "label_0", "1": None}
_EXPORTED = {"query", "response", "context", "origin", "source_id"}
_NAME_THEM = "--query-column and --response-column (names, or numbers from 1 if there is no header)"


class Header(NamedTuple):
    separator: str
    line: int
    names: list[str]


def find_header(head: Head, options: ReadOptions) -> Header | None:
    """The row near the top that names a layout's columns, and the separator under which it does."""
    if options.layout == "labelled" or any(name.isdecimal() for name in options.columns.values()):
        return None
    found: list[tuple[int, int, int, Header]] = []
    for separator in _separators(head, options):
        for number, line in islice((item for item in head if item[1].strip(f" \r\n{separator}")), _TITLE_ROWS):
            names = _peek(line[:_LONGEST_HEADER], separator)[:MAX_COLUMNS]
            with suppress(NoFields):
                # One name alone is also what a line of chat, or a title, can look like.
                fields = find_fields(names, options)
                known = sum(fold(name) in _NAMES for name in names)
                if options.columns or known > 1 or (not found and _lists_follow(head, number)):
                    found.append((len(fields.keys), -number, len(names), Header(separator, number, names)))
    return max(found)[-1] if found else None


def read_table(path: Path, head: Head, header: Header | None, options: ReadOptions) -> Part:
    separator = header.separator if header else _likeliest_separator(head, options)
    quoted = tabs_are_quoted(read_lines(path, options.encoding)) if separator == "\t" else len(separator) == 1
    rows = split_rows(read_lines(path, options.encoding), separator, quoted)
    if _HINT.fullmatch(head[0][1]):
        next(rows)
    if header:
        return read_records(_named_rows(rows, header.line, options), options, header.names)
    rows = (row for row in rows if row[1])
    if any(name.isdecimal() for name in options.columns.values()):
        return read_records(rows, options)
    top = list(islice(rows, HEAD))
    if not top:
        return Part("pairs", [])
    if options.columns or options.layout in ("utterances", "threads"):
        find_fields(max((cells for _, cells in top[:_TITLE_ROWS]), key=len), options)
        raise Unreadable(f"there is no header in the first {_TITLE_ROWS} rows.")
    layout = options.layout or _tell_layout(top, separator == "\t" or extension(path) != ".csv")
    return read_records(_bare_rows(chain(top, rows), layout, options), options)._replace(layout=layout)


def _separators(head: Head, options: ReadOptions) -> list[str]:
    if options.separator:
        return ["\t" if options.separator in ("tab", r"\t") else options.separator]
    return [hint[1]] if (hint := _HINT.fullmatch(head[0][1])) else ["\t", ",", ";", "|"]


def _peek(line: str, separator: str) -> list[str]:
    """One line's cells, or none if it is not a whole row."""
    with suppress(Unreadable):
        for _, cells in split_rows(iter([(1, line)]), separator, len(separator) == 1):
            return [cell.strip() for cell in cells]
    return []


def _lists_follow(head: Head, number: int) -> bool:
    return any("[" in line or EOU in line for at, line in head if 0 < at - number <= 3)


def mostly_tabbed(lines: list[str]) -> bool:
    return 2 * sum("\t" in line for line in lines) >= len(lines)


def _likeliest_separator(head: Head, options: ReadOptions) -> str:
    """Tabs are rare in speech, so they win if most lines have one. Otherwise the most even split does."""
    lines = [line for _, line in head if line.strip()]
    separators = _separators(head, options)
    if "\t" in separators and mostly_tabbed(lines):
        return "\t"

    def evenness(separator: str) -> tuple[int, bool]:
        widths = Counter(len(_peek(line, separator)) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0), separator != ","

    return max(separators, key=evenness)


def _named_rows(rows: Rows, header_line: int, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    above = []
    for line, header in rows:
        if line >= header_line:
            break
        above.append((line, header))
    names = [name.strip() for name in header]
    # A title is not data, but a row as full as the header may be.
    full = sum(map(bool, names))
    for line, cells in above:
        if sum(bool(cell.strip()) for cell in cells) >= max(full, 2):
            yield line, _rejected("above_header", line, cells)
    fields, seen = find_fields(names, options), Counter[str]()
    for at, name in enumerate(names):
        seen[name] += 1
        if name and seen[name] > 1:
            if name in fields.consumed:
                raise Unreadable(f"two columns are called {name!r}. Rename one.", header_line)
            names[at] = f"{name}_{seen[name]}"
    exported = _EXPORTED.issubset(names)
    for line, cells in rows:
        if not cells:
            if fields.layout == "utterances" and "dialogue" not in fields.keys:
                yield line, BREAK
        elif cells == header:
            yield line, _rejected("repeated_header", line, cells)
        elif len(cells) > len(names) and any(map(str.strip, cells[len(names) :])):
            yield line, _overfull(line, _trimmed(cells), names, fields)
        else:
            cells += [""] * (len(names) - len(cells))
            yield line, dict(zip(names, map(unmark, cells) if exported else cells, strict=False))


def _overfull(line: int, cells: list[str], names: list[str], fields: Fields) -> Rejected | dict[str, Any]:
    """An utterance keeps the cells around its text, which say whose neighbours it stands between."""
    rejected = _rejected("extra_cells", line, cells)
    if "text" not in fields.keys:
        return rejected
    at = names.index(fields.keys["text"])
    return dict(zip(names, [*cells[:at], rejected, *cells[at + 1 + len(cells) - len(names) :]], strict=True))


def _tell_layout(top: list[tuple[int, list[str]]], header_is_rare: bool) -> str:
    """Without a header, only two columns of text, or rows of text of many lengths, speak for themselves."""
    rows = [(line, cells) for line, row in top if len(cells := _trimmed(row)) > 1]
    if not rows:
        raise Unreadable("no row has two cells. Name the separator with --separator, or give --layout.")
    line, first = rows[0]
    prose = any(_SENTENCE.search(cell[:200]) for cell in first)
    if not prose and (not header_is_rare or any(map(_is_name, first))):
        raise Unreadable(
            f"{listed(first)} may be a header, but not of a known layout. Give {_NAME_THEM}.",
            line,
        )
    if len(first) > 2 and all(cells[0].strip() in _LABELS for _, cells in rows):
        raise Unreadable(
            "every row starts with 0 or 1. If 0 marks a false last turn, give --layout labelled; "
            f"otherwise give {_NAME_THEM}."
        )
    width, count = Counter(len(cells) for _, cells in rows).most_common(1)[0]
    even = count >= 0.9 * len(rows)
    numeric = any(sum(bool(_NUMERIC.fullmatch(c[at])) for _, c in rows) >= 0.9 * len(rows) for at in (0, -1))
    if numeric or (even and width > 2) or not (even or header_is_rare):
        raise Unreadable(
            "there is no known header, and not every cell need be a turn. If each row is a dialogue, "
            f"give --layout turns; otherwise give {_NAME_THEM}."
        )
    return "pairs" if even else "turns"


def _is_name(cell: str) -> bool:
    text = cell.strip()[:200]
    return len(text) > 1 and (fold(text) in _NAMES or ("_" in text and text.isidentifier()))


def _bare_rows(rows: Rows, layout: str, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    for line, row in rows:
        cells = _trimmed(row)
        if layout == "labelled":
            label, *turns = cells
            reason = _LABELS.get(label.strip().removesuffix(".0"), "bad_label")
            yield line, _rejected(reason, line, turns[-2:] or cells) if reason else turns
        elif layout == "turns":
            yield line, cells
        elif len(cells) <= 2:
            yield line, row[:2]
        elif options.layout:
            yield line, _rejected("extra_cells", line, cells)
        else:
            raise Unreadable(
                f"this row has {len(cells)} cells and most have 2. Give --layout turns to read such rows "
                "as longer dialogues, or --layout pairs to skip them.",
                line,
            )


def _trimmed(cells: list[str]) -> list[str]:
    """Spreadsheets pad every row to the width of the longest."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _rejected(reason: str, line: int, cells: list[str]) -> Rejected:
    return Rejected(reason, line, "".join(cells[:1]), "\t".join(cells[1:]))
