"""Pairs and rejected rows as numbered Arrow files in a scratch folder."""

import hashlib
from collections import defaultdict
from pathlib import Path

import pyarrow as pa

from dialaug.corpus.readers.columns import (
    common_type,
    encodable,
    to_array,
)
from dialaug.corpus.readers.dialogues import Pair, Rejected
from dialaug.corpus.readers.files import naming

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
_CHUNK_ROWS = 8192
_CHUNK_CHARACTERS = 2_000_000


class Spool:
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
            if self.columns:
                self._size += len(pairs) * sum([len(v) for v in pairs[0].columns.values() if type(v) is str])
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
            table = table.append_column(stored_name(name), array)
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
        stored = stored_name(name)
        tables = map(load, self.pair_files)
        return common_type(self._types[name], (t[stored] for t in tables if stored in t.column_names))

    def _save(self, table: pa.Table, kind: str, files: list[Path]) -> None:
        files.append(self.folder / f"{kind}-{len(files):06}.arrow")
        settings = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with files[-1].open("wb") as file, pa.ipc.new_stream(file, table.schema, options=settings) as writer:
            writer.write_table(table)


def stored_name(name: str) -> str:
    """Quoted, so that no user's column can be taken for one of dialaug's."""
    return ascii(name)


def load(path: Path) -> pa.Table:
    with path.open("rb") as file:
        return pa.ipc.open_stream(file).read_all()
