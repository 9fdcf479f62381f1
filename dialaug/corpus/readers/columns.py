"""The user's other columns: from Python values to Arrow, and one schema for all files and chunks."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from dialaug.corpus.readers.dialogues import Columns

_UNNAMED = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")
_DEEPEST = 8  # Deeper values become JSON text, which every Parquet reader can take.


def plain(value: Any) -> Any:
    return value.as_py() if isinstance(value, pa.Scalar) else value


def _jsonable(value: object) -> object:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


_STRICT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, skipkeys=True, default=_jsonable)


def to_json(value: object) -> str:
    """Readable and valid: no escapes for other scripts, and null for NaN and infinity."""
    try:
        return _STRICT.encode(value)
    except ValueError:
        loose = json.dumps(value, skipkeys=True, default=_jsonable)
        return _STRICT.encode(json.loads(loose, parse_constant=lambda _: None))


def encodable(text: str) -> str:
    """UTF-8 has no lone surrogates, so spell them out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_text(values: Iterable[Any]) -> pa.Array:
    """Text stays as it is and everything else becomes JSON."""
    texts = (value if value is None or isinstance(value, str) else to_json(value) for value in map(plain, values))
    return pa.array([text and encodable(text) for text in texts], pa.string())


def is_filled(name: str, value: object) -> bool:
    """A column is kept if it has a name and any one value."""
    if isinstance(value, pa.Scalar):
        return value.is_valid and not _UNNAMED.fullmatch(name)
    empty = value is None or (isinstance(value, str) and not value.strip())
    return not empty and not _UNNAMED.fullmatch(name)


def to_array(rows: Sequence[Columns], name: str) -> pa.Array:
    """Arrow scalars keep their type if they agree on one."""
    values = [row.get(name) for row in rows]
    # Arrow cannot build an array from some null scalars, such as a fixed-size list's.
    values = [None if isinstance(value, pa.Scalar) and not value.is_valid else value for value in values]
    array = _typed(values)
    if array is None:
        array = _typed(list(map(plain, values)))
    return as_text(values) if array is None else array


def _typed(values: list[Any]) -> pa.Array | None:
    with suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
        return pa.array(values) if _is_regular(values, 0) else None
    return None


def _is_regular(values: list[Any], depth: int) -> bool:
    """Whether one Arrow type holds these values without changing them."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {list}:
        return depth < _DEEPEST and _is_regular([item for value in present for item in value], depth + 1)
    if kinds == {dict}:
        keys = present[0].keys()
        same = bool(keys) and depth < _DEEPEST and all(value.keys() == keys for value in present)
        return same and all(_is_regular([value[key] for value in present], depth + 1) for key in keys)
    return len(kinds) <= 1 or kinds == {int, float}


def common_type(types: set[pa.DataType], arrays: Iterable[pa.ChunkedArray]) -> pa.DataType:
    """The type that all of a column's pieces can be cast to without loss, or else text."""
    if len(types) == 1:
        return next(iter(types))
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("column", kind)]) for kind in sorted(types, key=str)]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        for array in arrays:
            array.cast(common)
        return common
    return pa.string()


def conform(array: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if array.type == kind:
        return array
    return as_text(array.to_pylist()) if kind == pa.string() else array.cast(kind)


def public_names(names: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """Rename the columns that collide with dialaug's own, in any case, since SQL engines ignore case."""
    own = set(reserved)
    renamed = {name: encodable(name) for name in names}
    taken = own | {name.lower() for name in renamed}
    for name, public in renamed.items():
        if name.lower() in own:
            while public.lower() in taken:
                public = f"input_{public}"
            taken.add(public.lower())
            renamed[name] = public
    return renamed
