"""Read a corpus once: into a spool of Arrow files for a job, or into a description for `inspect`."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from dialaug.corpus.readers import ReadOptions
from dialaug.corpus.readers.columns import (
    common_type,
    conform,
    encodable,
    is_filled,
    public_names,
    to_array,
)
from dialaug.corpus.readers.dialogues import Pair, Rejected
from dialaug.corpus.readers.files import MAX_COLUMNS, Unreadable, naming
from dialaug.corpus.readers.parts import read_parts
from dialaug.corpus.readers.sources import Source, find_sources
from dialaug.errors import InputError

PAIRS = pa.schema(
    {
        "query": pa.string(),
        "response": pa.string(),
        "context": pa.list_(pa.string()),
        "dialogue_id": pa.int64(),
        "split": pa.string(),
        "response_role": pa.string(),
    }
)
REJECTED = pa.schema(
    {
        "reason": pa.string(),
        "file": pa.string(),
        "line": pa.int64(),
        "query": pa.string(),
        "response": pa.string(),
    }
)
_RESERVED = (*PAIRS.names, "origin", "source_id", "step", "relevance")
_CHUNK_ROWS = 8192
_CHUNK_CHARACTERS = 2_000_000
_ROWS_SHOWN = 20


@dataclass(frozen=True)
class Intake:
    """A corpus as read. It lasts as long as its spool does."""

    schema: pa.Schema
    rejected_counts: dict[str, int]
    dialogues: int
    pairs: int
    files: tuple[str, ...]
    digest: str  # of what was read, not of where it lay
    _chunks: tuple[Path, ...] = field(repr=False)
    _rejected: tuple[Path, ...] = field(repr=False)
    _stored: tuple[str, ...] = field(repr=False)  # the spool's name for each column of `schema`

    def batches(self) -> Iterator[pa.Table]:
        """The pairs in input order. No dialogue straddles two tables."""
        for table in map(_load, self._chunks):
            columns = [
                conform(table[name], kind) if name in table.column_names else pa.nulls(len(table), kind)
                for name, kind in zip(self._stored, self.schema.types, strict=True)
            ]
            yield pa.table(columns, schema=self.schema)

    def rejected(self) -> Iterator[pa.Table]:
        return map(_load, self._rejected)


def take_in(corpus: Any, options: ReadOptions, spool: Path, valid: Any = None, test: Any = None) -> Intake:
    """Stream the input into the folder `spool`. The schema is known only once all of it has been seen."""
    reading = _Reading(find_sources(corpus, valid, test, options, spool), options)
    chunks = _Spool(spool, reading.columns)
    for name, split, pairs, rejected in reading:
        chunks.add(name, split, pairs, rejected)
    chunks.flush_pairs()
    chunks.flush_rejected()
    public = public_names(reading.columns, _RESERVED)
    own = [pa.field(public[name], chunks.type_of(name)) for name in reading.columns]
    return Intake(
        schema=pa.schema([*PAIRS, *own]),
        rejected_counts=dict(reading.rejected),
        dialogues=chunks.dialogues,
        pairs=sum(split["pairs"] for split in reading.splits.values()),
        files=tuple(str(path) for source in reading.sources for path in source.paths),
        digest=chunks.hash.hexdigest(),
        _chunks=tuple(chunks.pair_files),
        _rejected=tuple(chunks.rejected_files),
        _stored=(*PAIRS.names, *map(_stored_name, reading.columns)),
    )


def inspect(corpus: Any, options: ReadOptions) -> dict[str, Any]:
    """What a job would read, ready for JSON."""
    reading = _Reading(find_sources(corpus, None, None, options), options)
    for _ in reading:
        pass
    splits = reading.splits.values()
    return {
        "layout": ", ".join(dict.fromkeys(file["layout"] for file in reading.files if file["pairs"])),
        "dialogues": sum(split["dialogues"] for split in splits),
        "pairs": sum(split["pairs"] for split in splits),
        "first_pair": next(iter(splits))["first_pair"],
        "rejected": dict(reading.rejected),
        "rejected_rows": reading.rejected_rows,
        "splits": reading.splits,
        "columns": list(public_names(reading.columns, _RESERVED).values()),
        "files": reading.files,
    }


class _Reading:
    """One pass over the sources, and the counts of what it met."""

    def __init__(self, sources: list[Source], options: ReadOptions) -> None:
        self.sources, self.options = sources, options
        self.splits: dict[str, dict[str, Any]] = {}
        self.files: list[dict[str, Any]] = []
        self.rejected = Counter[str]()
        self.rejected_rows: list[dict[str, Any]] = []
        self.columns: dict[str, None] = {}  # those with a value, in order of appearance

    def __iter__(self) -> Iterator[tuple[str, str, list[Pair], list[Rejected]]]:
        """Each dialogue's file, split, pairs and rejected rows."""
        forced = {source.split for source in self.sources if source.forced}
        for source in self.sources:
            name = encodable(source.name)
            entries: dict[tuple[str, str], dict[str, Any]] = {}
            with naming(" and ".join(map(str, source.paths)) or name):
                for layout, dialogues, named in read_parts(source, self.options):
                    split = source.split if source.forced else named or source.split
                    if split in forced and not source.forced:
                        raise Unreadable(f"the corpus has this {split} part of its own. Leave out --{split}.")
                    blank = {"path": name, "layout": layout, "split": split, "pairs": 0}
                    entry = entries.setdefault((layout, split), blank)
                    for dialogue in dialogues:
                        pairs = [item for item in dialogue if type(item) is Pair]
                        rejected = [item for item in dialogue if type(item) is Rejected]
                        entry["pairs"] += len(pairs)
                        self._count(name, split, pairs, rejected)
                        yield name, split, pairs, rejected
            self.files += entries.values() or [
                {"path": name, "layout": "empty", "split": source.split, "pairs": 0}
            ]
        for split in sorted(forced - self.splits.keys()):
            raise self._no_pairs(
                [source for source in self.sources if source.forced and source.split == split]
            )
        if not self.splits:
            raise self._no_pairs(self.sources)

    def _count(self, name: str, split: str, pairs: list[Pair], rejected: list[Rejected]) -> None:
        for row in rejected:
            self.rejected[row.reason] += 1
            if len(self.rejected_rows) < _ROWS_SHOWN:
                self.rejected_rows.append({"file": name, "line": row.line, "reason": row.reason})
        if not pairs:
            return
        if split not in self.splits:
            self.splits[split] = {"dialogues": 0, "pairs": 0, "first_pair": list(pairs[0][:2])}
        self.splits[split]["dialogues"] += 1
        self.splits[split]["pairs"] += len(pairs)
        for pair in pairs:
            if pair.columns and not pair.columns.keys() <= self.columns.keys():
                new = (item for item in pair.columns.items() if item[0] not in self.columns)
                self.columns.update((key, None) for key, value in new if is_filled(key, value))
                if len(self.columns) > MAX_COLUMNS:
                    raise Unreadable(f"there are more than {MAX_COLUMNS:,} columns or keys.")

    def _no_pairs(self, sources: list[Source]) -> InputError:
        names = ", ".join(source.name for source in sources[:3]) + (", ..." if len(sources) > 3 else "")
        message = f"No pairs were found in {names}."
        if self.rejected and not self.splits:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in self.rejected.most_common())
            message += f" Skipped: {counts}; the first at line {self.rejected_rows[0]['line']}."
        return InputError(message)


class _Spool:
    """Chunks on disk. They are cut by content alone, so the digest ignores how the input was filed."""

    def __init__(self, folder: Path, columns: dict[str, None]) -> None:
        self.folder, self.columns = folder, columns
        self.hash = hashlib.sha256()
        self.dialogues = 0
        self.pair_files: list[Path] = []
        self.rejected_files: list[Path] = []
        self._types: dict[str, set[pa.DataType]] = defaultdict(set)
        self._pairs: list[Pair] = []
        self._ids: list[int] = []
        self._splits: list[str] = []
        self._rejected: list[tuple[str, str, int, str, str]] = []
        self._size = self._rejected_size = 0

    def add(self, file: str, split: str, pairs: list[Pair], rejected: list[Rejected]) -> None:
        for reason, line, query, response in rejected:
            self._rejected.append((reason, file, line, encodable(query), encodable(response)))
            self._rejected_size += len(query) + len(response)
            if len(self._rejected) >= _CHUNK_ROWS or self._rejected_size >= _CHUNK_CHARACTERS:
                self.flush_rejected()
        if pairs:
            self._pairs += pairs
            self._ids += [self.dialogues] * len(pairs)
            self._splits += [split] * len(pairs)
            self.dialogues += 1
            self._size += sum([len(pair.query) + len(pair.response) for pair in pairs])
            if len(self._pairs) >= _CHUNK_ROWS or self._size >= _CHUNK_CHARACTERS:
                self.flush_pairs()

    def flush_pairs(self) -> None:
        if not self._pairs:
            return
        queries, responses, contexts, roles, rows = zip(*self._pairs, strict=True)
        table = pa.table([queries, responses, contexts, self._ids, self._splits, roles], schema=PAIRS)
        for name in self.columns:
            with naming(f"The column {encodable(name)}"):
                array = to_array(rows, name)
            self._types[name].add(array.type)
            table = table.append_column(_stored_name(name), array)
        self.hash.update(repr([(column.name, str(column.type)) for column in table.schema]).encode())
        for batch in table.to_batches():
            self.hash.update(batch.serialize())
        self._save(table, "pairs", self.pair_files)
        self._pairs, self._ids, self._splits, self._size = [], [], [], 0

    def flush_rejected(self) -> None:
        if self._rejected:
            table = pa.table(list(zip(*self._rejected, strict=True)), schema=REJECTED)
            self._save(table, "rejected", self.rejected_files)
            self._rejected, self._rejected_size = [], 0

    def type_of(self, name: str) -> pa.DataType:
        stored = _stored_name(name)
        tables = map(_load, self.pair_files)
        return common_type(self._types[name], (t[stored] for t in tables if stored in t.column_names))

    def _save(self, table: pa.Table, kind: str, files: list[Path]) -> None:
        files.append(self.folder / f"{kind}-{len(files):06}.arrow")
        settings = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with files[-1].open("wb") as file, pa.ipc.new_stream(file, table.schema, options=settings) as writer:
            writer.write_table(table)


def _stored_name(name: str) -> str:
    """Quoted, so that no user's column can be taken for one of dialaug's."""
    return ascii(name)


def _load(path: Path) -> pa.Table:
    with path.open("rb") as file:
        return pa.ipc.open_stream(file).read_all()
