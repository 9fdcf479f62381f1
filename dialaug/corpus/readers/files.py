"""Bytes to text, and the limits that keep memory bounded whatever a file holds."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from dialaug.errors import InputError

MAX_CHARACTERS = 16_000_000  # in a line, a cell or a JSON record
MAX_TURNS = 200_000  # in a dialogue
MAX_COLUMNS = 1_000
MAX_DEPTH = 100  # of nested lists and objects
HEAD = 2_000  # lines or records looked at to tell a layout

OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

Lines = Iterator[tuple[int, str]]


class Unreadable(Exception):
    """Bad input, raised by code that does not know the file's name. `naming` adds it."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Turn whatever shows that an input is bad into an InputError that names it."""
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{name}{f', line {error.line}' if error.line else ''}: {error}") from None
    except RecursionError:
        raise InputError(f"{name}: values are nested more than {MAX_DEPTH} deep.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def extension(path: Path) -> str:
    """The suffix that tells the format: `.csv` for `A.CSV.gz`."""
    return (Path(path.stem) if path.suffix.lower() in OPENERS else path).suffix.lower()


def open_text(path: Path, encoding: str, mode: str = "rt", like: Path | None = None) -> IO[str]:
    """Open with line ends untouched, compressed as the name (or the name `like`) says."""
    return OPENERS.get((like or path).suffix.lower(), open)(path, mode, encoding=encoding, newline="")


_NAME_IT = "Name its encoding with --encoding, such as cp1252, utf-16 or gb18030."


@contextmanager
def decoding(path: Path, encoding: str, advice: str = _NAME_IT) -> Iterator[IO[str]]:
    with naming(path), open_text(path, encoding) as file:
        try:
            yield file
        except UnicodeError:
            raise Unreadable(f"this is not {encoding.removesuffix('-sig')} text. {advice}") from None


def read_chunks(path: Path, encoding: str) -> Iterator[str]:
    with decoding(path, encoding) as file:
        yield from iter(partial(file.read, 1 << 18), "")


def read_lines(path: Path, encoding: str, advice: str = _NAME_IT) -> Lines:
    """Lines with their ends, numbered from 1. `advice` is for a file in another encoding."""
    with decoding(path, encoding, advice) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_CHARACTERS:
                raise Unreadable(f"the line is longer than {MAX_CHARACTERS:,} characters.", number)
            # Files joined end to end carry a byte-order mark in the middle.
            yield number, line.removeprefix("\ufeff")
