"""Files that a kill cannot leave half written."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dialaug.errors import InputError

FORMAT_VERSION = 1
"""Of run folders and generators. Raising it needs a migration from every earlier version."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write to, as a file or a folder; it becomes `path` only if the block ends well.

    A file that exists is therefore whole, which is how resuming knows what is done. The
    draft's name starts with a dot so that Parquet readers pass over one left by a kill.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        _remove(draft)


def remove_drafts(folder: Path) -> None:
    """Clear away what killed writers left. No writer may be at work."""
    for draft in list(folder.rglob(".*.draft")):
        _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_versioned(path: Path) -> dict[str, Any]:
    """Read a JSON file of ours that the user has pointed at, and so may be anything."""
    try:
        value = read_json(path)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    version = value.get("format_version") if isinstance(value, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by dialaug: it has no format_version.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version}, from a newer dialaug. Upgrade to open it.")
    return value


def write_array(path: Path, array: np.ndarray) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.save(file, array)


def write_table(path: Path, table: pa.Table) -> None:
    with replacing(path) as draft:
        pq.write_table(table, draft, compression="zstd")


def read_table(path: Path, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(columns, use_threads=False)
