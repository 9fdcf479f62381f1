"""The run folder: what lies where, and who may write to it. docs/run-folder.md describes the format."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dialaug.corpus.claims import claimed, require_ours
from dialaug.corpus.storage import Place, read_table, read_versioned, remove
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


def arranged(schema: pa.Schema, table: pa.Table, **replaced: Any) -> pa.Table:
    """Give a table a `schema`, and other columns or constants. What is not given is null."""
    rows, columns = len(table), dict(zip(table.column_names, table.columns, strict=True)) | replaced
    values = [columns.get(field.name) for field in schema]
    return pa.table(
        [
            pa.repeat(pa.scalar(value, field.type), rows) if value is None or isinstance(value, str | int) else value
            for field, value in zip(schema, values, strict=True)
        ],
        schema=schema,
    )


def real_repeats(generated: int, real: int) -> int:
    """How often the first stage of training has each real row. Without them a model is slow to heed the query."""
    return max(1, round(generated / real / 5))


@dataclass(frozen=True)
class RunFolder:
    path: Place

    @property
    def manifest(self) -> Place:
        """Written first: it marks the folder as a run, and says of what."""
        return self.path / "manifest.json"

    @property
    def summary(self) -> Place:
        """Written last: it marks the run as finished."""
        return self.path / "summary.json"

    @property
    def config(self) -> Place:
        return self.path / "config.yaml"

    @property
    def generator(self) -> Place:
        return self.path / "generator"

    @property
    def report(self) -> Place:
        return self.path / "report.html"

    @property
    def verdict(self) -> Place:
        return self.path / "verdict.json"

    @property
    def evaluation(self) -> Place:
        return self.path / "evaluation"

    @property
    def work(self) -> Place:
        """Whatever only an unfinished run needs."""
        return self.path / "work"

    def shard(self, origin: str, number: int) -> Place:
        """By name, the generated files sort before the real ones."""
        return self.path / "augmented" / f"{origin}-{number:05}.parquet"

    def held_out(self, split: str, number: int) -> Place:
        return self.path / split / f"real-{number:05}.parquet"

    def rejected(self, kind: str, number: int) -> Place:
        return self.path / "rejected" / f"{kind}-{number:05}.parquet"

    def files(self, folder: str, kind: str = "real") -> list[Place]:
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
        require_ours(self.path, self.manifest.name, "run")
        manifest = read_versioned(self.manifest) if self.manifest.exists() else None
        if manifest and "corpus_digest" not in manifest:
            raise InputError(f"{self.path} holds other files and is not a dialaug run. Choose a new or empty folder.")
        return manifest

    def claimed(self) -> AbstractContextManager[None]:
        return claimed(self.path)

    def clear_work(self) -> None:
        remove(self.work)
