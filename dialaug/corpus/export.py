"""Write a finished run's corpus in the formats that trainers and spreadsheets take."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from dialaug.corpus.readers.arrow import parquet_batches
from dialaug.corpus.readers.cells import FORMULA, NUMBER
from dialaug.corpus.readers.columns import as_text, to_json
from dialaug.corpus.readers.files import naming, open_text
from dialaug.corpus.run_folder import RunFolder, real_repeats
from dialaug.corpus.storage import Place, fetched, is_inside, replacing
from dialaug.errors import InputError

# Everything that `str.splitlines` breaks at, since trainers read lines in many ways.
_LINE_BREAK = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")

Batches = Iterable[pa.RecordBatch]


@dataclass(frozen=True)
class Exported:
    files: tuple[Path | str, ...]
    rows: int
    left_out: dict[str, int]
    changed: dict[str, int]


@dataclass
class _Tally:
    read: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    changed: Counter[str] = field(default_factory=Counter)


def export(run: Place, format: str, output: Place, *, stage: str | None = None, overwrite: bool = False) -> Exported:
    """Generated rows come first, so that a trainer which reads in order ends on the real ones."""
    if format not in FORMATS:
        raise InputError(f"--format {format} is unknown. Choose from: {', '.join(FORMATS)}.")
    shards = _shards(RunFolder(run), stage)
    targets = [output.parent / f"{output.name}.{end}" for end in ("src", "tgt")] if format == "parallel" else [output]
    for target in targets:
        _check_target(target, run, overwrite)
    tally = _Tally()
    # Without a byte-order mark, Excel reads CSV in the computer's old code page.
    encoding = "utf-8-sig" if format == "csv" else "utf-8"
    try:
        with ExitStack() as stack:
            drafts = [stack.enter_context(replacing(target)) for target in targets]
            files = [
                stack.enter_context(open_text(draft, encoding, "wt", like=Path(target.name)))
                for draft, target in zip(drafts, targets, strict=True)
            ]
            _WRITERS[format](_batches(shards, tally), tally, *files)
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error.strerror or error}") from None
    written = tuple(target if isinstance(target, Path) else str(target) for target in targets)
    return Exported(written, tally.read - tally.left_out.total(), dict(+tally.left_out), dict(+tally.changed))


def _shards(run: RunFolder, stage: str | None) -> list[Place]:
    summary, generated, real = run.read_summary(), run.files("augmented", "generated"), run.files("augmented", "real")
    if stage == "first":
        return generated + real * real_repeats(summary["generated"], summary["real"])
    if stage not in (None, "last"):
        raise InputError(f"--stage {stage} is unknown. Choose first or last.")
    return real if stage else generated + real


def _check_target(target: Place, run: Place, overwrite: bool) -> None:
    if any(is_inside(path, run.resolve()) for path in (target.resolve(), target.parent.resolve())):
        raise InputError(f"{target} is inside the run folder, which only dialaug writes to. Choose another place.")
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is a folder or a device. Name a file to write.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Give --overwrite to replace it.")


def _batches(shards: list[Place], tally: _Tally) -> Iterator[pa.RecordBatch]:
    names = None
    for shard in shards:
        with naming(shard), fetched(shard) as local:
            for batch in parquet_batches(local):
                names = names or batch.schema.names
                tally.read += len(batch)
                yield pa.record_batch([_printable(batch[name]) for name in names], names=names)


def _printable(column: pa.Array) -> pa.Array:
    """Dates become text, and a float32 of 0.1 is not written as 0.10000000149."""
    if column.type == pa.float32():
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(column.type) or pa.types.is_decimal(column.type):
        return column.cast(pa.string())
    return column


def _write_jsonl(batches: Batches, tally: _Tally, file: IO[str]) -> None:
    for batch in batches:
        file.writelines(to_json(row) + "\n" for row in batch.to_pylist())


def _write_table(batches: Batches, tally: _Tally, file: IO[str], *, separator: str) -> None:
    writer = csv.writer(file, delimiter=separator)
    for number, batch in enumerate(batches):
        if number == 0:
            writer.writerow(_cells(pa.array(batch.schema.names), tally))
        writer.writerows(zip(*(_cells(column, tally) for column in batch.columns), strict=True))


def _cells(column: pa.Array, tally: _Tally) -> list[Any]:
    """Put an apostrophe before text that a spreadsheet would run as a formula, and before no other."""
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return as_text(column.to_pylist()).to_pylist()
    cells = column.to_pylist()
    if column.type in (pa.string(), pa.large_string()):
        risky = pc.and_not(pc.match_substring_regex(column, FORMULA), pc.match_substring_regex(column, NUMBER))
        for at in pc.indices_nonzero(risky).to_pylist():
            cells[at] = f"'{cells[at]}"
            tally.changed["formula_marked"] += 1
    return cells


def _chats(
    batches: Batches, tally: _Tally, keys: tuple[str, str], roles: tuple[str, str]
) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """Each row with its messages, which start with the user's and end with the assistant's response."""
    who, what = keys
    wanted = ("query", "response", "context", "response_role", "system", "origin", "source_id")
    for batch in batches:
        for row in batch.select([name for name in wanted if name in batch.schema.names]).to_pylist():
            if row["response_role"] == "user":
                tally.left_out["response_is_user_turn"] += 1
                continue
            context = row["context"] or []
            odd = len(context) % 2
            tally.changed["first_context_turn_dropped"] += odd
            turns = [*context[odd:], row["query"], row["response"]]
            messages = [{who: role, what: text} for role, text in zip(cycle(roles), turns)]
            # Earlier answers have rows of their own. Weight 0 keeps them from being learned again.
            for message in messages[1:-1:2]:
                message["weight"] = 0
            if row.get("system"):
                messages.insert(0, {who: "system", what: str(row["system"])})
            yield row, messages


def _write_openai(batches: Batches, tally: _Tally, file: IO[str]) -> None:
    for _, messages in _chats(batches, tally, ("role", "content"), ("user", "assistant")):
        file.write(to_json({"messages": messages}) + "\n")


def _write_sharegpt(batches: Batches, tally: _Tally, file: IO[str]) -> None:
    file.write("[")
    for number, (row, messages) in enumerate(_chats(batches, tally, ("from", "value"), ("human", "gpt"))):
        record = {"conversations": messages, "origin": row["origin"], "source_id": row["source_id"]}
        file.write((",\n" if number else "\n") + to_json(record))
    file.write("\n]\n")


def _write_parallel(batches: Batches, tally: _Tally, queries: IO[str], responses: IO[str]) -> None:
    for batch in batches:
        for file, name in ((queries, "query"), (responses, "response")):
            for text in batch[name].to_pylist():
                line, breaks = _LINE_BREAK.subn(" ", text)
                if breaks:
                    tally.changed["line_breaks_replaced"] += 1
                file.write(line + "\n")


_WRITERS: dict[str, Callable[..., None]] = {
    "jsonl": _write_jsonl,
    "csv": partial(_write_table, separator=","),
    "tsv": partial(_write_table, separator="\t"),
    "openai": _write_openai,
    "sharegpt": _write_sharegpt,
    "parallel": _write_parallel,
}
FORMATS = tuple(_WRITERS)
