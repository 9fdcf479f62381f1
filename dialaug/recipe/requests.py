"""Read and check the settings that a user gives."""

import difflib
import os
from collections.abc import Mapping
from dataclasses import Field, fields
from numbers import Real
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import yaml

from dialaug.corpus.storage import Place, fetched
from dialaug.errors import InputError
from dialaug.recipe.keys import KEYS, SECTIONS, Facts, Flat, Recipe, flattened
from dialaug.recipe.presets import MODELS, SIZES

_LARGEST_CONFIG = 64 * 1024  # bytes


def checked(settings: Mapping[Any, Any], where: str = "") -> Flat:
    """Flatten settings, and refuse an unknown key or a value of the wrong kind. Text is converted."""
    flat = {}
    for key, value in flattened(settings):
        if key not in KEYS:
            raise InputError(f"{where}unknown setting {key!r}. {_suggestion(key)}")
        try:
            flat[key] = _converted(value, KEYS[key])
        except (ValueError, OverflowError):
            shown = repr(value)[:60] if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
            raise InputError(f"{where}{key} must be {_expected(KEYS[key])}, not {shown}.") from None
    return flat


def overridden(config: Flat, flags: Flat) -> Flat:
    """Lay flags over a file's settings. A file that spells out a size or a model cannot be renamed to another."""
    governed = {
        "size": {key for size in SIZES.values() for key in size(Facts())},
        "model": {key for model in MODELS.values() for key in model},
    }
    for name, keys in governed.items():
        if name in config and flags.get(name, config[name]) != config[name] and keys & config.keys():
            raise InputError(
                f"the --config file is for {name} {config[name]} and sets {min(keys & config.keys())} to suit. "
                f"Remove its {name} and such settings to use {flags[name]}."
            )
    was, resolved = config.get("base_model"), "network.latent_kind" in config  # which only a run's own file has
    if resolved and bool(flags.get("base_model", was)) != bool(was):
        raise InputError(
            f"the --config file spells out the settings for --base-model {was or 'none'}, which do not suit "
            f"{flags['base_model'] or 'none'}. Keep in it only the settings that you chose."
        )
    return config | flags


def read_config(path: Place) -> Flat:
    settings = read_yaml(path)
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` settings, like a run's config.yaml.")
    return checked(settings, f"{path}: ")


def read_yaml(path: Place) -> Any:
    try:
        with fetched(path) as local, local.open("rb") as file:
            text = file.read(_LARGEST_CONFIG + 1)
        if len(text) > _LARGEST_CONFIG:
            raise InputError(f"{path} is larger than {_LARGEST_CONFIG} bytes, so it is not a settings file.")
        # Every value stays text, to be converted by its key as --set is; YAML's own guesses go wrong (1e-3, no).
        return yaml.load(text, yaml.BaseLoader) or {}
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def _kind(spec: Field[Any]) -> Any:
    """int, for both `int` and `int | None`."""
    return (get_args(spec.type) or [spec.type])[0]


def _converted(value: Any, spec: Field[Any]) -> Any:
    choices = get_args(spec.type)
    nothing = ("null", "none", "None", "", *(() if spec.name == "separator" else ("~",)))
    if NoneType in choices and (value is None or value in nothing):
        return None
    if not isinstance(value, str | Real | os.PathLike):
        raise ValueError
    if get_origin(spec.type) is Literal:
        return choices[choices.index(str(value).lower())]
    kind = _kind(spec)
    if kind is bool:
        return bool(["false", "true", "no", "yes", "off", "on", "0", "1"].index(str(value).lower()) % 2)
    converted = kind(str(value))
    if "range" in spec.metadata and not spec.metadata["range"][0] <= converted <= spec.metadata["range"][1]:
        raise ValueError
    return converted


def _expected(spec: Field[Any]) -> str:
    choices = get_args(spec.type)
    if get_origin(spec.type) is Literal:
        return f"one of {', '.join(choices)}"
    kinds = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    bounds = " from {:,} to {:,}".format(*spec.metadata["range"]) if "range" in spec.metadata else ""
    return kinds[_kind(spec)] + bounds


def _suggestion(key: str) -> str:
    section, _, name = key.rpartition(".")
    close = [known for known in KEYS if known.endswith(f".{name}")] or difflib.get_close_matches(key, KEYS, 1, 0.75)
    if close:
        return f"Did you mean {' or '.join(close)}?"
    if own := [known for known in KEYS if known.startswith(f"{section or key}.")]:
        return f"That section has {', '.join(own)}."
    return f"Valid keys: {', '.join(f'{f.name}.*' if f.name in SECTIONS else f.name for f in fields(Recipe))}."
