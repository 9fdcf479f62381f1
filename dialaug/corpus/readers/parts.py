"""Pick the reader for a source."""

import re
from collections.abc import Iterator
from pathlib import Path

from dialaug.corpus.readers import lines
from dialaug.corpus.readers.arrow import arrow_batches, arrow_records, parquet_batches
from dialaug.corpus.readers.dialogues import Part
from dialaug.corpus.readers.documents import read_json
from dialaug.corpus.readers.files import HEAD, MAX_CHARACTERS, Unreadable, extension, read_chunks, read_lines
from dialaug.corpus.readers.options import LINE_LAYOUTS, ReadOptions
from dialaug.corpus.readers.records import read_records
from dialaug.corpus.readers.sources import JSON, PARQUET, TABLES, YAML, Source
from dialaug.corpus.readers.tables import Head, find_header, mostly_tabbed, read_table
from dialaug.corpus.readers.yaml_text import yaml_as_json

_UNSUPPORTED = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "Save the sheet as CSV (UTF-8) first."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar", ".zst"), "Unpack it first."),
    **dict.fromkeys((".pkl", ".arrow", ".xml", ".html", ".pdf", ".docx"), "Convert it to CSV or JSON first."),
}
_LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*)*(\{\s*"[^"\n]*"\s*:|\[\s*")')


def read_parts(source: Source, options: ReadOptions) -> Iterator[Part]:
    """Read each part to its end before asking for the next: they share one pass over the source."""
    if not source.paths:
        batches = arrow_batches(source.data)
        yield read_records(enumerate(source.data, 1) if batches is None else arrow_records(batches), options)
    elif len(source.paths) == 2:
        yield Part("parallel", lines.read_parallel(*(read_lines(p, options.encoding) for p in source.paths)))
    else:
        yield from _read_file(source.paths[0], options)


def _read_file(path: Path, options: ReadOptions) -> Iterator[Part]:
    kind = extension(path)
    if kind in _UNSUPPORTED:
        raise Unreadable(f"{kind} files are not read. {_UNSUPPORTED[kind]}")
    if kind in PARQUET:
        yield read_records(arrow_records(parquet_batches(path)), options)
    elif kind in YAML:
        yield from read_json(yaml_as_json(path, options.encoding), options)
    elif kind in JSON or (
        options.layout not in LINE_LAYOUTS
        and _LOOKS_LIKE_JSON.match(next(read_chunks(path, options.encoding), "")[:1000])
    ):
        yield from read_json(read_chunks(path, options.encoding), options, lined=kind != ".json")
    elif head := _head(path, options.encoding):
        yield _read_text(path, head, options)


def _read_text(path: Path, head: Head, options: ReadOptions) -> Part:
    layout = options.layout
    if layout not in LINE_LAYOUTS:
        texts = [text for _, text in head]
        if header := find_header(head, options):
            return read_table(path, head, header, options)
        told = layout or options.columns or options.separator
        layout = None if told else lines.marked_layout(texts)
        tabbed = mostly_tabbed([text.strip() for text in texts if text.strip()])
        if not layout and (told or tabbed or extension(path) in TABLES):
            return read_table(path, head, None, options)
        layout = layout or lines.unmarked_layout(texts)
    return Part(layout, lines.READERS[layout](read_lines(path, options.encoding), options.context_turns))


def _head(path: Path, encoding: str) -> Head:
    """The first lines from the first that holds anything."""
    head: Head = []
    size = 0
    for number, text in read_lines(path, encoding):
        if head or text.strip():
            head.append((number, text))
            if len(head) == HEAD or (size := size + len(text)) > MAX_CHARACTERS:
                break
    return head
