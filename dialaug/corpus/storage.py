"""Files, on a disk or on S3, that a kill cannot leave half written."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dialaug.corpus.s3 import DRAFT, S3Path
from dialaug.errors import InputError, PathLike, blame, is_url

FORMAT_VERSION = 3
"""Of run folders and generators. Every earlier version must still open."""

Place = Path | S3Path


def on_s3(given: object) -> bool:
    return isinstance(given, S3Path) or (isinstance(given, str) and given[:5].lower() == "s3://")


def place(given: PathLike | S3Path, flag: str) -> Place:
    """Where the user has pointed: a path, or s3://BUCKET/KEY."""
    if isinstance(given, S3Path):
        return given
    if not on_s3(given):
        if is_url(given):
            raise InputError(f"{flag} must be a path, or an s3:// address given as text. No other URL is supported.")
        return Path(given).expanduser()
    bucket, _, key = str(given)[5:].partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket) or {".", ".."} & set(key.split("/")):
        # Not shown, as it may be KEY:SECRET@BUCKET.
        raise InputError(f"{flag} must be s3://BUCKET/PATH. Credentials belong in the environment or a profile.")
    return S3Path(bucket, key.strip("/"))


def reachable(given: PathLike | S3Path, flag: str) -> Place:
    """As `place`, made absolute. A bucket that cannot be listed is an error now, not a long wait later."""
    found = place(given, flag).resolve()
    try:
        if isinstance(found, S3Path):
            found.check()
    except OSError as error:
        raise InputError(f"{found} cannot be used: {error.strerror}.") from None
    return found


def is_inside(path: Place, folder: Place) -> bool:
    return f"{path}/".startswith(f"{folder}/")


@contextmanager
def replacing(path: Place) -> Iterator[Path]:
    """Yield a local draft to write to, as a file or a folder; it becomes `path` only if the block ends well.

    A file that exists is therefore whole, which is how resuming knows what is done. The
    draft's name starts with a dot so that Parquet readers pass over one left by a kill.
    """
    if isinstance(path, S3Path):
        with scratch() as folder:
            yield folder / path.name
            path.upload(folder / path.name)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        remove(draft)


@contextmanager
def fetched(path: Place) -> Iterator[Path]:
    """A file or folder on this machine, for as long as the block runs. A mapping of it outlasts the block."""
    if isinstance(path, Path):
        yield path
        return
    with scratch() as folder:
        inside = path.objects()
        for one in inside:
            one.download(folder / path.name / one.within(path))
        if not inside:
            path.download(folder / path.name)
        yield folder / path.name


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="dialaug-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def remove_drafts(folder: Place) -> None:
    """Clear away what killed writers left. No writer may be at work."""
    if isinstance(folder, S3Path):
        drafts: list[Place] = [mark.parent for mark in folder.objects() if mark.name == DRAFT]
    else:
        drafts = list(folder.rglob(".*.draft"))
    for draft in drafts:
        remove(draft)


def remove(path: Place) -> None:
    """A file or a folder, if it is there."""
    if isinstance(path, S3Path):
        path.remove()
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def copy(source: Place, target: Place) -> None:
    with fetched(source) as local, replacing(target) as draft:
        shutil.copytree(local, draft) if local.is_dir() else shutil.copyfile(local, draft)


def write_text(path: Place, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def write_json(path: Place, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Place) -> Any:
    return json.loads(path.read_bytes())


def read_versioned(path: Place) -> dict[str, Any]:
    """Read a JSON file of ours that the user has pointed at, and so may be anything."""
    try:
        value = read_json(path)
    except (OSError, ValueError, RecursionError) as error:
        raise blame(error, f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    version = value.get("format_version") if isinstance(value, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by dialaug: it has no format_version.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version}, from a newer dialaug. Upgrade to open it.")
    return value


def write_array(path: Place, array: np.ndarray) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.save(file, array)


def write_table(path: Place, table: pa.Table) -> None:
    with replacing(path) as draft:
        pq.write_table(table, draft, compression="zstd")


def read_array(path: Place) -> np.ndarray:
    """Mapped rather than loaded."""
    with fetched(path) as local:
        return np.load(local, mmap_mode="r")


def read_table(path: Place, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path if isinstance(path, Path) else pa.BufferReader(path.read_bytes())) as file:
        return file.read(columns, use_threads=False)
