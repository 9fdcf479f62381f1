"""One pass over a corpus, in which every pair and every skipped row is counted."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from dialaug.corpus.readers.columns import (
    encodable,
    is_filled,
)
from dialaug.corpus.readers.dialogues import Pair, Rejected
from dialaug.corpus.readers.files import MAX_COLUMNS, Unreadable, naming
from dialaug.corpus.readers.options import ReadOptions
from dialaug.corpus.readers.parts import read_parts
from dialaug.corpus.readers.sources import Source
from dialaug.errors import InputError

_ROWS_SHOWN = 20


class Reading:
    """Iterate over it once; its attributes then describe what was read."""

    def __init__(self, sources: list[Source], options: ReadOptions, shown: Callable[[str], str]) -> None:
        """`shown` gives the name by which the user knows a file."""
        self.sources, self.options, self.shown = sources, options, shown
        self.splits: dict[str, dict[str, Any]] = {}
        self.files: list[dict[str, Any]] = []
        self.rejected = Counter[str]()
        self.rejected_rows: list[dict[str, Any]] = []
        self.columns: dict[str, None] = {}  # those with a value, in order of appearance

    def __iter__(self) -> Iterator[tuple[str, str, list[Pair], list[Rejected]]]:
        """Each dialogue's file, split, pairs and rejected rows."""
        forced = {source.split for source in self.sources if source.forced}
        for source in self.sources:
            name = encodable(self.shown(source.name))
            entries: dict[tuple[str, str], dict[str, Any]] = {}
            with naming(" and ".join(map(str, source.paths)) or name):
                for layout, dialogues, named in read_parts(source, self.options):
                    split = source.split if source.forced else named or source.split
                    if split in forced and not source.forced:
                        raise Unreadable(f"the corpus has this {split} part of its own. Leave out --{split}.")
                    blank = {"path": name, "layout": layout, "split": split, "pairs": 0}
                    entry = entries.setdefault((layout, split), blank)
                    for dialogue in dialogues:
                        pairs = [item for item in dialogue if type(item) is Pair]
                        rejected = [item for item in dialogue if type(item) is Rejected]
                        entry["pairs"] += len(pairs)
                        self._count(name, split, pairs, rejected)
                        yield name, split, pairs, rejected
            self.files += entries.values() or [{"path": name, "layout": "empty", "split": source.split, "pairs": 0}]
        if not self.splits:
            raise self.no_pairs("pairs", self.sources)
        if empty := [s for s in self.sources if s.forced and s.split not in self.splits]:
            raise self.no_pairs("pairs", empty)

    def _count(self, name: str, split: str, pairs: list[Pair], rejected: list[Rejected]) -> None:
        for row in rejected:
            self.rejected[row.reason] += 1
            if len(self.rejected_rows) < _ROWS_SHOWN:
                self.rejected_rows.append({"file": name, "line": row.line, "reason": row.reason})
        if not pairs:
            return
        if split not in self.splits:
            self.splits[split] = {"dialogues": 0, "pairs": 0, "first_pair": list(pairs[0][:2])}
        self.splits[split]["dialogues"] += 1
        self.splits[split]["pairs"] += len(pairs)
        for pair in pairs:
            if pair.columns and not pair.columns.keys() <= self.columns.keys():
                new = (item for item in pair.columns.items() if item[0] not in self.columns)
                self.columns.update((key, None) for key, value in new if is_filled(key, value))
                if len(self.columns) > MAX_COLUMNS:
                    raise Unreadable(f"there are more than {MAX_COLUMNS:,} columns or keys.")

    def no_pairs(self, what: str, sources: list[Source]) -> InputError:
        names = ", ".join(source.name for source in sources[:3]) + (", ..." if len(sources) > 3 else "")
        message = f"No {what} were found in {names}."
        if any(not source.forced and source.split != "train" for source in sources):
            message += " In a folder, a file with test, valid, dev or val in its name is held out."
        if self.rejected and not self.splits:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in self.rejected.most_common())
            message += f" Skipped: {counts}; the first at line {self.rejected_rows[0]['line']}."
        return InputError(message)
