"""Train a generator on a small dialogue corpus, and write a corpus n times larger."""

from dialaug.api import (
    augment,
    evaluate,
    export,
    inspect,
    rate_preference,
    rate_quality,
    rate_tally,
    reproduce,
    score,
)
from dialaug.errors import DialaugError, InputError

__all__ = [
    "DialaugError",
    "InputError",
    "augment",
    "evaluate",
    "export",
    "inspect",
    "rate_preference",
    "rate_quality",
    "rate_tally",
    "reproduce",
    "score",
]
