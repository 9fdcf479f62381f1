"""Progress while a job runs: bars on a terminal, and a line now and then in a log."""

import time
from types import TracebackType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from dialaug.progress import Observer
from dialaug.terminal.text import duration
from dialaug.terminal.views import describe_plan

_LOG_INTERVAL = 30  # seconds
_UNITS = {"train": "steps", "generate": "pairs", "write": "shards", "students": "tasks", "trials": "trials"}


class Bars(Observer):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = (
            TextColumn("{task.description:<8}"),
            BarColumn(16),
            TextColumn("{task.fields[status]}", markup=False),
        )
        self._bars = Progress(*columns, console=self._console, refresh_per_second=2, redirect_stdout=False)
        self._task: TaskID | None = None
        self._working = False

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if kind is None and self._working:
            self._end()
        elif self._task is not None and not self._working:
            self._bars.remove_task(self._task)
        if self._console.is_terminal:
            self._bars.stop()
        if kind is KeyboardInterrupt and self._working:
            self.note("Stopped. Run the same command again to resume.")

    def plan(self, plan: dict[str, Any]) -> None:
        self.note(describe_plan(plan))

    def begin(self, stage: str, total: int | None = None) -> None:
        if self._task is not None:
            self._end()
        self._working |= total is not None
        self._stage, self._total, self._done, self._note = stage, total, 0, ""
        self._began = self._logged = time.monotonic()
        self._first: tuple[float, int] | None = None
        self._task = self._bars.add_task(stage, total=total, status="starting" if total else "reading")

    def advance(self, done: int, note: str = "") -> None:
        assert self._task is not None and self._total is not None
        if not done:
            return
        now, self._done, self._note = time.monotonic(), done, note
        # The rate leaves out the workers' start-up, and whatever an earlier attempt had done.
        since, already = self._first = self._first or (now, done)
        left = duration((self._total - done) * (now - since) / (done - already)) + " left" if done > already else ""
        status = ", ".join(filter(None, [f"{done:,}/{self._total:,} {_UNITS[self._stage]}", left, note]))
        self._bars.update(self._task, completed=done, status=status)
        if now - self._logged >= _LOG_INTERVAL:
            self._logged = now
            self._log(status)

    def note(self, text: str) -> None:
        self._console.print(text)

    def _end(self) -> None:
        assert self._task is not None
        count = f"{self._done:,} {_UNITS[self._stage]}" if self._total else "done"
        status = ", ".join(filter(None, [f"{count} in {duration(time.monotonic() - self._began)}", self._note]))
        self._bars.update(self._task, total=1, completed=1, status=status)
        self._log(status)

    def _log(self, status: str) -> None:
        if not self._console.is_terminal:
            self.note(f"{self._stage}: {status}")
