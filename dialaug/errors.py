"""Failures that are not bugs, and the checks of arguments that all commands share."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


class DialaugError(Exception):
    """The job cannot go on, for a reason that the message explains. The command exits 1."""


class InputError(DialaugError):
    """A bad file or setting. The message names the file, line or key. The command exits 2."""


@contextmanager
def explaining_storage() -> Iterator[None]:
    """A full disk or an S3 that stays away is no bug, and loses no finished work."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise DialaugError(
            f"storage failed: {where}{error.strerror or error}. Mend that, and run the same command to resume."
        ) from error


def blame(error: Exception, message: str) -> Exception:
    """What to raise for a file that could not be read: it is at fault, unless the storage is."""
    return error if getattr(error, "errno", None) in (errno.EIO, errno.ENOSPC) else InputError(message)


def require_count(flag: str, value: int | None, most: int = 10**6) -> None:
    if value is not None and (not isinstance(value, int) or not 1 <= value <= most):
        raise InputError(f"{flag} must be a whole number from 1 to {most:,}, not {value!r}.")


def is_url(path: object) -> bool:
    """One slash is enough, since pathlib makes "s3:/bucket" of an address."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", str(path)))


def local_path(path: PathLike, flag: str) -> Path:
    if is_url(path):
        raise InputError(f"{flag} must be a local path, not a URL.")
    return Path(path).expanduser()
