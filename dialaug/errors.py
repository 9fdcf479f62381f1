"""Failures that are not bugs, and the checks of arguments that all commands share."""

import os
from pathlib import Path


class DialaugError(Exception):
    """The job cannot go on, for a reason that the message explains. The command exits 1."""


class InputError(DialaugError):
    """A bad file or setting. The message names the file, line or key. The command exits 2."""


def require_count(flag: str, value: int | None, most: int = 10**6) -> None:
    if value is not None and (not isinstance(value, int) or not 1 <= value <= most):
        raise InputError(f"{flag} must be a whole number from 1 to {most:,}, not {value!r}.")


def local_path(path: str | os.PathLike[str], flag: str) -> Path:
    if "://" in str(path):
        raise InputError(f"{flag} must be a local or shared-disk path; URLs such as s3:// are not supported.")
    return Path(path).expanduser()
