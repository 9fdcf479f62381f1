"""Train a generator on a small dialogue corpus, and write a corpus n times larger."""

from dialaug.api import (
    augment,
    chat,
    evaluate,
    export,
    inspect,
    rate_preference,
    rate_quality,
    rate_tally,
    reproduce,
    score,
    tune,
)
from dialaug.errors import DialaugError, InputError

__all__ = [
    "DialaugError",
    "InputError",
    "augment",
    "chat",
    "evaluate",
    "export",
    "inspect",
    "rate_preference",
    "rate_quality",
    "rate_tally",
    "reproduce",
    "score",
    "tune",
]
