"""How a job tells of its progress: workers to the driver through files, the driver to an observer."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dialaug.corpus.storage import Place, on_s3, read_json, remove, write_text


def _interval(place: Place) -> float:
    """Seconds. Requests to S3 are paid for."""
    return 5.0 if on_s3(place) else 1.0


class Observer:
    """Hears what a job does. This one is silent; the terminal's is not."""

    def plan(self, plan: dict[str, Any]) -> None:
        """The recipe and the row counts are known."""

    def begin(self, stage: str, total: int | None = None) -> None:
        """A stage starts, and the one before it is over."""

    def advance(self, done: int, note: str = "") -> None:
        """`done` of the stage's total are finished."""

    def note(self, text: str) -> None:
        """Something that the user should know now."""


class Beacon:
    """A worker's latest state, in a file that the driver reads."""

    def __init__(self, path: Place) -> None:
        self._path = path
        self._sent = -math.inf

    def send(self, state: Any) -> None:
        if time.monotonic() - self._sent >= _interval(self._path):
            write_text(self._path, json.dumps(state))
            self._sent = time.monotonic()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)


@contextmanager
def watching(folder: Place, on_states: Callable[[dict[str, Any]], None]) -> Iterator[None]:
    """While the block runs, keep passing on the state of each beacon in `folder`, by name."""
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(_interval(folder)):
            with suppress(OSError):  # a worker has just finished, or the storage is away: the next look will do
                on_states({path.name: read_json(path) for path in folder.glob("[!.]*")})

    remove(folder)
    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
