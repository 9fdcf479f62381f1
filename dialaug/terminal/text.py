"""Put lines on a terminal. Users' text is always shown as plain text."""

import re
import shutil
import sys
import textwrap

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def inside(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def show_rows(rows: dict[str, str]) -> None:
    for label, text in rows.items():
        if text:
            say(text, f"{label:<15}")


def say(text: str, label: str = "") -> None:
    """Print a paragraph, broken between words on a terminal and left as one line in a log."""
    width = max(40, shutil.get_terminal_size().columns - 1) if sys.stdout.isatty() else sys.maxsize
    print(textwrap.fill(printable(text), width, initial_indent=label, subsequent_indent=" " * len(label)))
