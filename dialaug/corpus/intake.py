"""Read a corpus once: into a spool of Arrow files for a job, or into a description for `inspect`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from dialaug.corpus.mirror import Mirror
from dialaug.corpus.readers import ReadOptions
from dialaug.corpus.readers.columns import conform, public_names
from dialaug.corpus.readers.reading import Reading
from dialaug.corpus.readers.sources import find_sources
from dialaug.corpus.readers.spool import PAIRS, Spool, load, stored_name
from dialaug.corpus.run_folder import ROWS
from dialaug.corpus.storage import Place, scratch

_RESERVED = (*PAIRS.names, *ROWS.names)


@dataclass(frozen=True)
class Intake:
    """A corpus as read. It lasts as long as its spool does."""

    schema: pa.Schema
    rejected_counts: dict[str, int]
    pairs: int
    files: tuple[str, ...]
    digest: str  # of what was read, not of where it lay
    _chunks: tuple[Path, ...] = field(repr=False)
    _rejected: tuple[Path, ...] = field(repr=False)
    _stored: tuple[str, ...] = field(repr=False)  # the spool's name for each column of `schema`

    def batches(self) -> Iterator[pa.Table]:
        """The pairs in input order. No dialogue straddles two tables."""
        for table in map(load, self._chunks):
            columns = [
                conform(table[name], kind) if name in table.column_names else pa.nulls(len(table), kind)
                for name, kind in zip(self._stored, self.schema.types, strict=True)
            ]
            yield pa.table(columns, schema=self.schema)

    def rejected(self) -> Iterator[pa.Table]:
        return map(load, self._rejected)


@contextmanager
def _reading(corpus: Any, valid: Any, test: Any, options: ReadOptions, output: Place | None) -> Iterator[Reading]:
    with scratch() as folder:
        mirror = Mirror(folder, output)
        with mirror.naming_originals():
            corpus, valid, test = map(mirror.local, (corpus, valid, test))
            sources = find_sources(corpus, valid, test, options, output if isinstance(output, Path) else None)
            yield Reading(sources, options, mirror.shown)


def take_in(
    corpus: Any, options: ReadOptions, spool: Path, valid: Any = None, test: Any = None, output: Place | None = None
) -> Intake:
    """Stream the input into the folder `spool`. The schema is known only once all of it has been seen."""
    with _reading(corpus, valid, test, options, output) as reading:
        chunks = Spool(spool, reading.columns)
        for name, split, pairs, rejected in reading:
            chunks.add(name, split, pairs, rejected)
        if "train" not in reading.splits:
            raise reading.no_pairs("training pairs", [source for source in reading.sources if not source.forced])
    chunks.flush_pairs()
    chunks.flush_rejected()
    public = public_names(reading.columns, _RESERVED)
    own = [pa.field(public[name], chunks.type_of(name)) for name in reading.columns]
    return Intake(
        schema=pa.schema([*PAIRS, *own]),
        rejected_counts=dict(reading.rejected),
        pairs=sum(split["pairs"] for split in reading.splits.values()),
        files=tuple(reading.shown(str(path)) for source in reading.sources for path in source.paths),
        digest=chunks.hash.hexdigest(),
        _chunks=tuple(chunks.pair_files),
        _rejected=tuple(chunks.rejected_files),
        _stored=(*PAIRS.names, *map(stored_name, reading.columns)),
    )


def inspect(corpus: Any, options: ReadOptions) -> dict[str, Any]:
    """What a job would read, ready for JSON."""
    with _reading(corpus, None, None, options, None) as reading:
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
