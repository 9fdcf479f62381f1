"""Bring an input on S3 to a local folder, where it is read like any other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dialaug.corpus.readers.files import naming
from dialaug.corpus.readers.sources import before_wildcards
from dialaug.corpus.s3 import S3Path
from dialaug.corpus.storage import Place, is_inside, on_s3, place
from dialaug.errors import InputError


class Mirror:
    def __init__(self, folder: Path, avoid: Place | None) -> None:
        """`avoid` is the job's own output, which may lie under the same prefix as its input."""
        self._folder, self._avoid = folder, avoid

    def local(self, given: Any) -> Any:
        """What the user gave, with each s3:// address downloaded and replaced by its copy's path."""
        if isinstance(given, dict):
            return {key: self.local(part) for key, part in given.items()}
        if isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike):
            return [self.local(name) for name in given]
        if not on_s3(given):
            return given
        remote = place(given, "the corpus")
        assert isinstance(remote, S3Path)
        with naming(remote):
            for found in self._objects(remote):
                if not found.key.endswith("/") and not (self._avoid and is_inside(found, self._avoid)):
                    found.download(self._folder / remote.bucket / found.within(S3Path(remote.bucket, "")))
        return str(self._folder / remote.bucket / remote.key)

    def shown(self, text: str) -> str:
        """Name the originals, not their copies."""
        return text.replace(f"{self._folder}/", "s3://")

    @contextmanager
    def naming_originals(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.shown(str(error))) from None

    def _objects(self, remote: S3Path) -> list[S3Path]:
        """A pattern may match too much here, since the readers apply it again."""
        remote.check()
        if remote.is_file():
            return [remote]
        root = "/".join(before_wildcards(remote.key.split("/")))
        pattern = remote.key.replace("**/", "*") + "*"
        return [found for found in S3Path(remote.bucket, root).objects() if fnmatchcase(found.key, pattern)]
