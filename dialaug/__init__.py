"""Train a generator on a small dialogue corpus, and write a corpus n times larger."""

from dialaug.api import augment, export, inspect
from dialaug.errors import DialaugError, InputError

__all__ = ["DialaugError", "InputError", "augment", "export", "inspect"]
