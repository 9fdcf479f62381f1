"""Parquet files and Arrow streams as records."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dialaug.corpus.readers.files import Unreadable

_ROWS = 4096


def parquet_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
        yield from file.iter_batches(_ROWS, use_threads=False)


def arrow_batches(data: Any) -> Iterable[pa.RecordBatch | pa.Table] | None:
    """The batches of a Ray Dataset or of anything that exports an Arrow stream; else None."""
    if hasattr(data, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data)
    if hasattr(data, "iter_batches"):
        return data.iter_batches(batch_format="pyarrow")
    return None


def arrow_records(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Rows, numbered from 1. Values other than text stay Arrow scalars, which remember their types."""
    numbers = count(1)
    for batch in batches:
        names = batch.schema.names
        if len(set(names)) < len(names):
            raise Unreadable(f"two columns have the same name: {names}.")
        for start in range(0, batch.num_rows, _ROWS):
            for row in zip(*map(_values, batch.slice(start, _ROWS).columns), strict=True):
                yield next(numbers), dict(zip(names, row, strict=True))


def _values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return column.to_pylist()
    return list(column)
