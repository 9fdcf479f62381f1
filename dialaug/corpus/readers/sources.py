"""From what the user named to the files to read, each once, and the split that each belongs to."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from dialaug.corpus.readers.files import extension, naming
from dialaug.corpus.readers.names import SPLITS, splits_named
from dialaug.corpus.readers.options import ReadOptions
from dialaug.errors import InputError, is_url

TABLES = (".csv", ".tsv")
JSON = (".json", ".jsonl", ".ndjson")
YAML = (".yaml", ".yml")
PARQUET = (".parquet", ".pq")
_STRUCTURED = (*TABLES, *JSON, *YAML, *PARQUET)

_HALVES = [
    pair.split("/")
    for pair in (
        *("src/tgt", "src/trg", "source/target", "post/response", "query/response", "queries/responses"),
        *("question/answer", "questions/answers", "input/output", "enc/dec", "from/to"),
    )
]
_PAPERWORK = re.compile(r"(readme|licen[sc]e|copying|notice|citation|changelog)(?![a-z])", re.IGNORECASE)
_LITTER = ("_SUCCESS", "__MACOSX", "Thumbs.db", "desktop.ini", "mlflow.db")


@dataclass(frozen=True)
class Source:
    """A file, two parallel files with the queries first, or data in memory."""

    name: str
    paths: tuple[Path, ...] = ()
    data: Any = None
    split: str = "train"
    forced: bool = False  # given as --valid or --test


def find_sources(corpus: Any, valid: Any, test: Any, options: ReadOptions, avoid: Path | None = None) -> list[Source]:
    """`avoid` is the job's own output: nothing in it is part of the corpus."""
    held: list[Source] = []
    for split, given in (("valid", valid), ("test", test)):
        if given is not None:
            found = _locate(given, split, options, avoid)
            taken = _identities(held)
            if twice := next((source for source in found if _identities([source]) & taken), None):
                raise InputError(f"{twice.name} is given as both --valid and --test.")
            held += found
    taken = _identities(held)
    own = [source for source in _locate(corpus, None, options, avoid) if not _identities([source]) & taken]
    if not own:
        raise InputError("Every file of the corpus is also given as --valid or --test: none is left to train on.")
    return own + held


def _locate(given: Any, split: str | None, options: ReadOptions, avoid: Path | None) -> list[Source]:
    name = f"<{split or 'corpus'}>"
    if isinstance(given, str | os.PathLike):
        return _files([given], split, options, avoid)
    if isinstance(given, Mapping) and given and all(str(key).lower() in SPLITS for key in given):
        parts = [one for key, part in given.items() for one in _locate(part, SPLITS[key.lower()], options, avoid)]
        held = _identities([source for source in parts if source.split != "train"])
        return [
            replace(source, split=split or source.split, forced=split is not None)
            for source in parts
            if source.split != "train" or not _identities([source]) & held
        ]
    if not (hasattr(given, "__arrow_c_stream__") or hasattr(given, "iter_batches")):
        if isinstance(given, Mapping | bytes) or not hasattr(given, "__iter__"):
            raise InputError(f"{name} must be paths, a table or a list of dialogues, not {type(given).__name__}.")
        items = iter(given)
        first = list(islice(items, 1))
        given = chain(first, items)
        if first and isinstance(first[0], str | os.PathLike):
            return _files(list(given), split, options, avoid)
    return [Source(name, (), given, split or "train", split is not None)]


def _files(names: list[Any], split: str | None, options: ReadOptions, avoid: Path | None) -> list[Source]:
    found = [item for name in names for item in _expand(name, len(names) > 1, avoid)]
    if options.layout == "parallel" and len(found) == 2 and not _partner(found[0][0], {}):
        return [Source(str(found[0][0]), (found[0][0], found[1][0]), None, split or "train", bool(split))]
    sources: list[Source] = []
    seen: set[tuple[int, int]] = set()
    listings: dict[Path, dict[str, Path]] = {}
    for path, place in found:
        paths = _halves(path, options, listings)
        source = Source(str(paths[0]), paths, None, split or _split_of(path, place), bool(split))
        if not _identities([source]) & seen:
            seen |= _identities([source])
            sources.append(source)
    if not split and len(sources) == 1 and all(Path(name).is_file() for name in names):
        return [replace(sources[0], split="train")]
    return sources


def _expand(given: Any, several: bool, avoid: Path | None) -> list[tuple[Path, tuple[str, ...]]]:
    """Each file, with the parts of its path that may name a split."""
    if not isinstance(given, str | os.PathLike) or not (name := os.fspath(given)):
        raise InputError(f"{given!r} is not a path.")
    if is_url(name):
        raise InputError(f"{name.partition(':')[0]}: URLs are not read, only paths and s3:// addresses given as text.")
    with naming(name):
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on ~unknown)
        if path.is_file():
            return [(path, (path.name,) if several else ())]
        if path.is_dir():
            root, matches = path.parent if several else path, [path]
        elif path.exists():
            raise InputError(f"{name} is not a regular file. Save it to one first.")
        else:
            root = Path(*before_wildcards(path.parts))
            matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
            if not matches:
                raise InputError(f"{name} does not exist." if root == path else f"No file matches {name}.")
            matches = [match for match in matches if _is_data(match, avoid)]
        files = [file for match in matches for file in _walk(match, avoid, set())]
    if not files:
        raise InputError(f"{name} holds no data files.")
    return [(file, file.relative_to(root).parts) for file in files]


def before_wildcards(parts: Iterable[str]) -> Iterator[str]:
    return takewhile(lambda part: not re.search(r"[*?[]", part), parts)


def _walk(path: Path, avoid: Path | None, visited: set[Path]) -> Iterator[Path]:
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path} is a broken link or not a regular file.")
        yield path
    elif path.resolve() not in visited:
        visited.add(path.resolve())
        for child in sorted(path.iterdir()):
            if _is_data(child, avoid):
                yield from _walk(child, avoid, visited)


def _is_data(path: Path, avoid: Path | None) -> bool:
    if path.name.startswith((".", "~$")) or path.name in _LITTER:
        return False
    if avoid and path.resolve().is_relative_to(avoid.resolve()):
        return False
    if path.is_dir():
        return True
    paperwork = _PAPERWORK.match(path.name) and extension(path) not in _STRUCTURED
    # LICENSE-MIT and README_zh.md are paperwork; license_questions.txt is not.
    return not paperwork or (extension(path) == ".txt" and not _PAPERWORK.fullmatch(path.stem))


def _split_of(path: Path, place: tuple[str, ...]) -> str:
    """A name that names two splits, as `train_test` does, names neither."""
    named = [splits.pop() for splits in map(splits_named, place) if len(splits) == 1]
    if len(set(named)) > 1:
        raise InputError(f"{path}: its path names both {named[0]} and {named[-1]}. Rename or move it.")
    return named[0] if named else "train"


def _halves(path: Path, options: ReadOptions, listings: dict[Path, dict[str, Path]]) -> tuple[Path, ...]:
    if options.layout not in (None, "parallel") or extension(path) in _STRUCTURED:
        return (path,)
    if pair := _partner(path, listings):
        return pair
    if options.layout or any(extension(path)[1:] in halves for halves in _HALVES):
        raise InputError(
            f"{path} is half of a parallel pair, such as NAME.src and NAME.tgt; the other is missing. "
            "Name both files, queries first, with --layout parallel, or give another --layout."
        )
    return (path,)


def _partner(path: Path, listings: dict[Path, dict[str, Path]]) -> tuple[Path, Path] | None:
    """This file and the one whose name differs by one word, as in `src-train.txt` and `tgt-train.txt`."""
    words = re.split(r"([\W_]+)", path.name.lower())
    for halves in _HALVES:
        for at, word in enumerate(words):
            if word in halves:
                if path.parent not in listings:
                    with naming(path.parent):
                        listings[path.parent] = {file.name.lower(): file for file in path.parent.iterdir()}
                first = word == halves[0]
                other = listings[path.parent].get("".join([*words[:at], halves[first], *words[at + 1 :]]))
                if other and other.is_file():
                    return (path, other) if first else (other, path)
    return None


def _identities(sources: list[Source]) -> set[tuple[int, int]]:
    """Links and other spellings of a path are the same file."""
    return {(stat.st_dev, stat.st_ino) for source in sources for stat in map(Path.stat, source.paths)}
