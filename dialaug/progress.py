"""How a job tells of its progress: workers to the driver through files, the driver to an observer."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dialaug.corpus.storage import read_json, write_text

_INTERVAL = 1.0  # seconds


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

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sent = -_INTERVAL

    def send(self, state: Any) -> None:
        if time.monotonic() - self._sent >= _INTERVAL:
            write_text(self._path, json.dumps(state))
            self._sent = time.monotonic()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)


@contextmanager
def watching(folder: Path, on_states: Callable[[dict[str, Any]], None]) -> Iterator[None]:
    """While the block runs, keep passing on the state of each beacon in `folder`, by name."""
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(_INTERVAL):
            states = {}
            for path in folder.glob("[!.]*"):
                with suppress(FileNotFoundError):  # its worker has just finished
                    states[path.name] = read_json(path)
            on_states(states)

    for stale in folder.glob("*"):
        stale.unlink()
    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
