"""Readers for the files that people have. `sources` finds them and `parts` picks the reader for each."""

from dialaug.corpus.readers.options import LAYOUTS, ReadOptions

__all__ = ["LAYOUTS", "ReadOptions"]
