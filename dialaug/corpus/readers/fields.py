"""Which of a record's keys, or a table's columns, means what."""

from collections.abc import Iterable
from dataclasses import dataclass

from dialaug.corpus.readers.files import MAX_COLUMNS, Unreadable
from dialaug.corpus.readers.names import COLUMNS, fold
from dialaug.corpus.readers.options import ReadOptions

# In order of preference: a layout, the meanings that it needs, and those that it takes if they are there.
_SHAPES = [
    ("pairs", "query response", "context dialogue role system"),
    ("turns", "context response", "system"),
    ("threads", "text parent id", "dialogue speaker"),
    ("utterances", "text speaker", "dialogue position"),
    ("turns", "turns", "system"),
    ("utterances", "text dialogue", "position"),
]
# These say where a turn belongs. They stay among the user's columns, as the way back to the source.
_LOCATORS = ("dialogue", "speaker", "position", "parent", "id")
_ALSO_LABELS = ("agent", "assistant", "bot", "chatbot", "doctor", "target")


@dataclass(frozen=True)
class Fields:
    layout: str
    keys: dict[str, str]  # by meaning
    consumed: frozenset[str]  # keys that are not among the user's other columns

    def doubtful(self, names: Iterable[str]) -> bool:
        return self.layout == "pairs" and may_be_one_turn(self.keys["query"], self.keys["response"], names)


class NoFields(Unreadable):
    """The names are not those of any layout, so the row that holds them may be no header at all."""


def find_key(meaning: str, names: Iterable[str]) -> str | None:
    """The name that has this meaning. Two equally good ones are refused rather than guessed between."""
    folded = [(fold(name), name) for name in names]
    for tier in COLUMNS[meaning]:
        found = [name for key, name in folded if key in tier]
        if len(found) > 1 and hasattr(ReadOptions, f"{meaning}_column"):
            raise Unreadable(f"{listed(found)} could each be the {meaning}. Choose with --{meaning}-column.")
        if found:
            return found[0]
    return None


def find_fields(names: list[str], options: ReadOptions) -> Fields:
    if len(names) > MAX_COLUMNS:
        raise Unreadable(f"there are more than {MAX_COLUMNS:,} columns or keys.")
    # Beside --turns-column, these two name the keys of each message.
    inner = ("text", "speaker") if options.turns_column else ()
    given = {m: _named(m, wanted, names) for m, wanted in options.columns.items() if m not in inner}
    folded = {fold(name) for name in names if name not in given.values()}
    present = set(given) | {m for m, tiers in COLUMNS.items() if any(folded.intersection(t) for t in tiers)}
    for layout, needs, takes in _SHAPES:
        needed, meanings = needs.split(), f"{needs} {takes}".split()
        if options.layout not in (None, layout) or not set(needed) <= present or set(given) - set(meanings):
            continue
        keys = dict(given)
        for meaning in meanings:
            free = [name for name in names if name not in keys.values()]
            if meaning not in keys and (key := find_key(meaning, free)):
                keys[meaning] = key
        if not keys.keys() >= set(needed):
            continue
        # Alpaca: the input is the rest of the instruction.
        free = [name for name in names if name not in keys.values()]
        if fold(keys.get("query", "")) == "instruction" and (key := find_key("addition", free)):
            keys["addition"] = key
        return Fields(layout, keys, frozenset(key for m, key in keys.items() if m not in _LOCATORS))
    raise NoFields(
        f"no {options.layout or 'dialogue'} found among the columns {listed(names)}. Name them with "
        "--query-column and --response-column, with --turns-column, or with --text-column and "
        "--speaker-column or --dialogue-column."
    )


def may_be_one_turn(query: str, response: str, names: Iterable[str]) -> bool:
    """Whether what was taken for a response may only say something about the text, as `bot` does beside a `role`."""
    if not any(fold(query) in tier for tier in COLUMNS["text"]) or fold(response) not in _ALSO_LABELS:
        return False
    return fold(response) == "agent" or any(fold(name) in tier for name in names for tier in COLUMNS["speaker"])


def _named(meaning: str, wanted: str, names: list[str]) -> str:
    matches = [wanted] if wanted in names else [name for name in names if fold(name) == fold(wanted)]
    if len(matches) != 1:
        raise NoFields(f"--{meaning}-column {wanted} is not one of the columns: {listed(names)}.")
    return matches[0]


def listed(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
