"""What the user may say about how to read a corpus."""

import io
from dataclasses import dataclass

from dialaug.errors import InputError

RECORD_LAYOUTS = ("pairs", "turns", "utterances", "threads")
LINE_LAYOUTS = ("eou", "parlai", "conv", "blocks", "alternating")
LAYOUTS = (*RECORD_LAYOUTS, "labelled", *LINE_LAYOUTS, "parallel")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of that name. A number names a column of a table that has no header."""

    layout: str | None = None
    query_column: str | None = None
    response_column: str | None = None
    context_column: str | None = None
    turns_column: str | None = None
    text_column: str | None = None
    speaker_column: str | None = None
    dialogue_column: str | None = None
    separator: str | None = None
    encoding: str = "utf-8-sig"
    context_turns: int = 20

    def __post_init__(self) -> None:
        if self.layout is not None and self.layout not in LAYOUTS:
            raise InputError(f"--layout {self.layout} is unknown. Choose from: {', '.join(LAYOUTS)}.")
        if self.context_turns < 0:
            raise InputError(f"context_turns must be 0 or more, not {self.context_turns}.")
        if self.separator in ("", '"', "\n", "\r"):
            raise InputError(f"--separator cannot be {self.separator!r}.")
        if len(set(self.columns.values())) < len(self.columns):
            raise InputError(f"Two of the column flags name the same column: {self.columns}.")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding)
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Examples: cp1252, utf-16.") from None

    @property
    def columns(self) -> dict[str, str]:
        """The columns that were named, by meaning, such as {"query": "Frage"}."""
        return {
            name.removesuffix("_column"): str(value)
            for name, value in vars(self).items()
            if name.endswith("_column") and value is not None
        }
