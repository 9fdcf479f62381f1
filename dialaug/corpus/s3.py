"""Places on S3, with the few methods of `pathlib.Path` that a run folder needs.

Every failure leaves here as an OSError, as a disk's would, and never with a credential in its text.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

DRAFT = ".draft"
"""S3 cannot rename a folder, so one that is being uploaded holds this mark, and does not count as there."""
_PATIENT_RETRIES, _QUICK_RETRIES = 8, 1  # the first waits out about two minutes
_MOST_DELETED = 1_000  # S3's limit for one request
_CODES = {
    errno.ENOENT: {"404", "NoSuchKey"},
    errno.EACCES: {"403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"},
    errno.EEXIST: {"PreconditionFailed", "ConditionalRequestConflict"},
    errno.ENODEV: {"NoSuchBucket"},
}
_CAUSES = {
    errno.ENOENT: "there is no such object",
    errno.EACCES: "S3 denies access with these credentials",
    errno.EEXIST: "another writer came first",
    errno.ENODEV: "there is no such bucket",
}


@cache
def _client(retries: int, environment: frozenset[tuple[str, str]]) -> Any:
    import boto3
    from botocore.config import Config

    # The standard mode has a quota of retries, which one outage would use up.
    config = Config(connect_timeout=5, retries={"mode": "legacy", "max_attempts": retries})
    return boto3.Session().client("s3", config=config)


@dataclass(frozen=True, order=True)
class S3Path:
    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.bucket, self._prefix + name)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2] or self.bucket

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, self.key.rpartition("/")[0])

    def with_name(self, name: str) -> "S3Path":
        return self.parent / name

    def resolve(self) -> "S3Path":
        return self

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def is_file(self) -> bool:
        return bool(self.key) and self._first(self.key) == self.key

    def is_dir(self) -> bool:
        return self._first(self._prefix) not in (None, self._prefix + DRAFT)

    def iterdir(self) -> Iterator["S3Path"]:
        for page in self._pages(Delimiter="/"):
            keys = [entry["Key"] for entry in page.get("Contents", []) if entry["Key"] != self._prefix]
            keys += [entry["Prefix"].removesuffix("/") for entry in page.get("CommonPrefixes", [])]
            yield from (S3Path(self.bucket, key) for key in keys)

    def glob(self, pattern: str) -> Iterator["S3Path"]:
        return (child for child in self.iterdir() if fnmatchcase(child.name, pattern))

    def objects(self) -> list["S3Path"]:
        """Everything under this folder, at any depth."""
        return [S3Path(self.bucket, entry["Key"]) for page in self._pages() for entry in page.get("Contents", [])]

    def read_bytes(self) -> bytes:
        return self.read_tagged()[0]

    def read_tagged(self, quick: bool = False) -> tuple[bytes, str]:
        """The content, and the tag that changes with it."""
        with self._calling(quick) as s3:
            found = s3.get_object(Bucket=self.bucket, Key=self.key)
            return found["Body"].read(), found["ETag"]

    def put(self, content: bytes, quick: bool = False, **condition: str) -> None:
        """A `condition`, IfMatch or IfNoneMatch, that does not hold raises FileExistsError."""
        with self._calling(quick) as s3:
            s3.put_object(Bucket=self.bucket, Key=self.key, Body=content, **condition)

    def unlink(self, missing_ok: bool = True) -> None:
        with self._calling() as s3:
            s3.delete_object(Bucket=self.bucket, Key=self.key)

    def remove(self) -> None:
        """Delete an object, or a folder and then its draft mark."""
        keys = sorted((path.key for path in self.objects()), key=lambda key: key.endswith(f"/{DRAFT}"))
        with self._calling() as s3:
            for start in range(0, len(keys), _MOST_DELETED):
                chunk = [{"Key": key} for key in keys[start : start + _MOST_DELETED]]
                if s3.delete_objects(Bucket=self.bucket, Delete={"Objects": chunk, "Quiet": True}).get("Errors"):
                    raise OSError(errno.EACCES, _CAUSES[errno.EACCES], str(self))
        self.unlink()

    def upload(self, source: Path) -> None:
        """A file, or a folder, which is there only once all of it is."""
        if source.is_file():
            with self._calling() as s3, source.open("rb") as file:
                s3.upload_fileobj(file, self.bucket, self.key)
            return
        (self / DRAFT).put(b"")
        for inner in filter(Path.is_file, source.rglob("*")):
            (self / inner.relative_to(source).as_posix()).upload(inner)
        (self / DRAFT).unlink()

    def download(self, target: Path) -> None:
        """Copy this object to a file."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._calling() as s3:
            s3.download_file(self.bucket, self.key, str(target))

    def within(self, folder: "S3Path") -> Path:
        """This object's path below a folder. A key can hold parts, such as "..", that a path must not."""
        parts = self.key.removeprefix(folder._prefix).split("/")
        if {"", ".", ".."} & set(parts):
            raise OSError(errno.EINVAL, "its name has an empty, . or .. part", str(self))
        return Path(*parts)

    def check(self) -> None:
        """Fail within seconds if the bucket cannot be reached and listed."""
        self._first(self.key, quick=True)

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    def _first(self, prefix: str, quick: bool = False) -> str | None:
        with self._calling(quick) as s3:
            found = s3.list_objects_v2(Bucket=self.bucket, Prefix=prefix, MaxKeys=1).get("Contents")
        return found[0]["Key"] if found else None

    def _pages(self, **options: str) -> list[dict[str, Any]]:
        with self._calling() as s3:
            return list(
                s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self._prefix, **options)
            )

    @contextmanager
    def _calling(self, quick: bool = False) -> Iterator[Any]:
        from boto3.exceptions import Boto3Error
        from botocore import exceptions

        environment = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        try:
            yield _client(_QUICK_RETRIES if quick else _PATIENT_RETRIES, environment)
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            number = next((number for number, codes in _CODES.items() if code in codes), errno.EIO)
            raise OSError(number, f"{_CAUSES.get(number, 'S3 refuses')} ({code})", str(self)) from None
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
            cause = "no AWS credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            raise OSError(errno.EACCES, cause, str(self)) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError):
            raise OSError(errno.EIO, "S3 does not answer. Check the network and AWS_ENDPOINT_URL", str(self)) from None
        except (exceptions.BotoCoreError, Boto3Error) as error:
            raise OSError(errno.EIO, f"S3 cannot be used ({type(error).__name__})", str(self)) from None
