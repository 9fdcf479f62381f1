"""The run folder: what lies where, and who may write to it. docs/run-folder.md describes the format."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from dialaug.corpus.storage import read_table, read_versioned, remove_drafts
from dialaug.errors import InputError

ROWS = pa.schema(
    {
        "query": pa.string(),
        "response": pa.string(),
        "context": pa.list_(pa.string()),
        "origin": pa.string(),
        "source_id": pa.int64(),
        "dialogue_id": pa.int64(),
        "step": pa.int32(),
        "relevance": pa.float32(),
        "response_role": pa.string(),
    }
)
"""The columns of augmented/, valid/ and test/. The user's own follow."""

REJECTED = pa.schema(
    {
        "reason": pa.string(),
        "query": pa.string(),
        "response": pa.string(),
        "file": pa.string(),
        "line": pa.int64(),
        "source_id": pa.int64(),
        "step": pa.int32(),
        "relevance": pa.float32(),
    }
)
"""Input rows have a file and a line; candidates have a source and a step."""

_LOCK = ".lock"


def arranged(columns: dict[str, Any], schema: pa.Schema) -> pa.Table:
    """Make a table of `schema` from columns and constants. What is not given is null."""
    rows = len(columns["query"])
    values = [columns.get(field.name) for field in schema]
    return pa.table(
        [
            pa.repeat(pa.scalar(value, field.type), rows) if value is None or isinstance(value, str | int) else value
            for field, value in zip(schema, values, strict=True)
        ],
        schema=schema,
    )


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def manifest(self) -> Path:
        """Written first: it marks the folder as a run, and says of what."""
        return self.path / "manifest.json"

    @property
    def summary(self) -> Path:
        """Written last: it marks the run as finished."""
        return self.path / "summary.json"

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def generator(self) -> Path:
        return self.path / "generator"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def verdict(self) -> Path:
        return self.path / "verdict.json"

    @property
    def evaluation(self) -> Path:
        return self.path / "evaluation"

    @property
    def work(self) -> Path:
        """Whatever only an unfinished run needs."""
        return self.path / "work"

    def shard(self, origin: str, number: int) -> Path:
        """By name, the generated files sort before the real ones."""
        return self.path / "augmented" / f"{origin}-{number:05}.parquet"

    def held_out(self, split: str, number: int) -> Path:
        return self.path / split / f"real-{number:05}.parquet"

    def rejected(self, kind: str, number: int) -> Path:
        return self.path / "rejected" / f"{kind}-{number:05}.parquet"

    def files(self, folder: str, kind: str = "real") -> list[Path]:
        """The numbered Parquet files of one kind, in order."""
        found = (self.path / folder).glob(f"{kind}-*.parquet")
        return sorted(found, key=lambda path: (len(path.name), path.name))

    def tables(self, folder: str, kind: str, columns: list[str]) -> Iterator[pa.Table]:
        for file in self.files(folder, kind):
            try:
                yield read_table(file, columns)
            except (OSError, pa.ArrowException) as error:
                raise InputError(f"{file} cannot be read: {error}") from None

    def read_summary(self) -> dict[str, Any]:
        """For the commands that need a finished run."""
        if not self.summary.is_file():
            if self.manifest.is_file() or self.files("augmented"):
                raise InputError(
                    f"{self.path} is not finished. Run the same `dialaug augment` command again to resume it."
                )
            raise InputError(f"{self.path} is not a run folder made by `dialaug augment`.")
        summary = read_versioned(self.summary)
        if not self.files("augmented"):
            raise InputError(f"{self.path / 'augmented'} has lost its real-*.parquet files.")
        return summary

    def read_manifest(self) -> dict[str, Any] | None:
        """None if a new run may start here."""
        try:
            if self.manifest.exists():
                manifest = read_versioned(self.manifest)
                if "corpus_digest" in manifest:
                    return manifest
            if not self.path.exists() or not any(map(self._is_foreign, self.path.iterdir())):
                return None
        except OSError as error:
            raise InputError(f"{self.path} cannot be used as the run folder: {error.strerror}.") from None
        raise InputError(f"{self.path} holds other files and is not a dialaug run. Choose a new or empty folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only job in the folder. The system lets go of the lock if the job is killed."""
        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"another job is writing to {self.path}. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}.") from None
        try:
            remove_drafts(self.path)
            yield
        finally:
            lock.release()

    def clear_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def _is_foreign(self, entry: Path) -> bool:
        """A job killed in its first moment leaves a lock and a draft of the manifest."""
        return entry.name != _LOCK and not entry.name.startswith(f".{self.manifest.name}.")
