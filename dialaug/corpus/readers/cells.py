"""Delimited text as rows of cells, and the mark that keeps a cell from being a spreadsheet's formula."""

import csv
import re
from collections.abc import Iterator

from dialaug.corpus.readers.files import MAX_CHARACTERS, Lines, Unreadable

Rows = Iterator[tuple[int, list[str]]]

# Text that already starts with apostrophes gets one more, or taking the mark off would be ambiguous.
# A plain negative number is harmless. The pattern suits both `re` and Arrow.
FORMULA = r"^'*[\t\r\n ]*[=+\-@＝＋－＠]|^'*[\t\r]"
NUMBER = r"^-[0-9]+(\.[0-9]+)?$"
_FORMULA = re.compile(FORMULA)


def unmark(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def split_rows(lines: Lines, separator: str, quoted: bool) -> Rows:
    """Each row with the line on which it starts. A row that holds nothing has no cells."""
    rows = _quoted_rows(lines, separator) if quoted else _bare_rows(lines, separator)
    return ((line, cells if any(map(str.strip, cells)) else []) for line, cells in rows)


def tabs_are_quoted(lines: Lines) -> bool:
    """Spreadsheets quote tab-separated cells as in CSV; scripts just join them, and a quote is then text.

    A file is of the first kind if every quote in it is where a spreadsheet would have put it.
    """
    raw: list[str] = []

    def recorded() -> Lines:
        for number, line in lines:
            raw.append(line)
            yield number, line

    try:
        for _, cells in _quoted_rows(recorded(), "\t"):
            text = "".join(raw)
            raw.clear()
            at = 0
            for cell in cells if '"' in text else ():
                if '"' in cell and (at := text.find('"' + cell.replace('"', '""') + '"', at)) < 0:
                    return False
    except Unreadable:
        return False
    return True


def _bare_rows(lines: Lines, separator: str) -> Rows:
    return ((number, line.rstrip("\r\n").split(separator)) for number, line in lines)


def _quoted_rows(lines: Lines, separator: str) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    texts = (line for _, line in lines)
    reader = csv.reader(texts, delimiter=separator, strict=True, skipinitialspace=separator not in "\t ")
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(f"a quote in this row is stray or never closed ({error}).", start) from None
