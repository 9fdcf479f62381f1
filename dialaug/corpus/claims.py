"""Be the only job in a folder, in a way that a killed job does not leave behind."""

import _thread
import itertools
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from dialaug.corpus.s3 import S3Path
from dialaug.corpus.storage import Place, remove_drafts
from dialaug.errors import DialaugError, InputError

LOCK = ".lock"
BEAT_SECONDS = 3.0
_MISSED_BEATS = 6


class Busy(InputError):
    """Another job has the folder."""


def require_ours(folder: Place, marker: str, kind: str) -> None:
    """Refuse a folder that has files but no `marker`. A job killed in its first moment leaves a lock and a draft."""
    try:
        if (folder / marker).exists() or not folder.exists():
            return
        if folder.is_file():
            raise NotADirectoryError(0, "it is a file")
        foreign = any(entry.name != LOCK and not entry.name.endswith(".draft") for entry in folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be used as the {kind} folder: {error.strerror}.") from None
    if foreign:
        raise InputError(f"{folder} holds other files and is not a dialaug {kind}. Choose a new or empty folder.")


@contextmanager
def claimed(folder: Place) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            if isinstance(folder, S3Path):
                stack.enter_context(_leased(folder / LOCK))
            else:
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder / LOCK, blocking=False))  # the system frees it after a kill
        except (Timeout, FileExistsError):
            raise Busy(f"another job is writing to {folder}. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}.") from None
        remove_drafts(folder)
        yield


@contextmanager
def _leased(lock: S3Path) -> Iterator[None]:
    """S3 has no locks, so the holder keeps rewriting an object. One that stands still is a dead job's.

    No clocks are compared, and each write is conditional, so two takers cannot both win.
    """
    owner = uuid.uuid4().hex.encode()
    try:
        lock.put(owner, IfNoneMatch="*")
    except FileExistsError:
        _take_over(lock, owner)
    stop, lost = threading.Event(), threading.Event()
    failure = DialaugError(f"another job took {lock.parent} over while this one could not reach S3.")

    def give_up(*_: object) -> None:
        raise failure

    # Only the main thread can be interrupted. In another, the loss shows when the work is done.
    in_main = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGUSR2, give_up) if in_main else None

    def beat() -> None:
        for count in itertools.count():
            if stop.wait(BEAT_SECONDS):
                return
            with suppress(OSError):  # an outage, which the job may well outlast
                held, tag = lock.read_tagged(quick=True)
                if not held.startswith(owner):
                    lost.set()
                    return _thread.interrupt_main(signal.SIGUSR2) if in_main else None
                lock.put(b"%s %d" % (owner, count), quick=True, IfMatch=tag)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        stop.set()
        heart.join()
        if in_main:
            signal.signal(signal.SIGUSR2, handler or signal.SIG_DFL)
        with suppress(OSError):
            if lock.read_tagged(quick=True)[0].startswith(owner):
                lock.unlink()
    if lost.is_set():
        raise failure


def _take_over(lock: S3Path, owner: bytes) -> None:
    try:
        tag = lock.read_tagged()[1]
        for _ in range(_MISSED_BEATS):
            time.sleep(BEAT_SECONDS)
            if lock.read_tagged()[1] != tag:
                raise FileExistsError
        lock.put(owner, IfMatch=tag)
    except FileNotFoundError:  # its holder has just finished
        lock.put(owner, IfNoneMatch="*")
