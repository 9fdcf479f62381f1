"""Turn what the user asked for into every setting of a run.

Settings travel as flat dictionaries with dotted keys. Later layers win: the defaults, the size and
the model, a reused generator's own settings, a --config file, --set, and the other flags.
"""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, asdict, dataclass, field, fields, is_dataclass
from numbers import Real
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import yaml

from dialaug.corpus.readers import ReadOptions
from dialaug.errors import InputError
from dialaug.settings import (
    DecodeSettings,
    DistilSettings,
    GenerateSettings,
    LossSettings,
    NetworkSettings,
    Precision,
    Scheme,
    SplitSettings,
    TextSettings,
    TrainSettings,
    within,
)

Flat = dict[str, Any]
_LARGEST_CONFIG = 64 * 1024  # bytes


@dataclass(frozen=True)
class Recipe:
    n: int = within(10, 1, 1_000)
    scheme: Scheme = "n-n"
    model: Literal["cvae-gan", "cvae", "dagan", "nae", "s2s"] = "cvae-gan"
    size: Literal["auto", "tiny", "paper"] = "auto"
    seed: int = within(0, 0, 2**63 - 1)
    max_pairs: int | None = within(None, 1, 10**12)
    precision: Precision = "fp32"
    input: ReadOptions = field(default_factory=ReadOptions)
    split: SplitSettings = field(default_factory=SplitSettings)
    text: TextSettings = field(default_factory=TextSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    decode: DecodeSettings = field(default_factory=DecodeSettings)
    generate: GenerateSettings = field(default_factory=GenerateSettings)
    distil: DistilSettings = field(default_factory=DistilSettings)

    @classmethod
    def of(cls, flat: Flat) -> "Recipe":
        values: dict[str, Any] = {key: value for key, value in flat.items() if "." not in key}
        for name, section in _SECTIONS.items():
            own = {key.partition(".")[2]: value for key, value in flat.items() if key.startswith(f"{name}.")}
            values[name] = section(**own)
        return cls(**values)

    def flat(self) -> Flat:
        return dict(flattened(asdict(self)))

    def of_generator(self) -> dict[str, Any]:
        """The part that a trained generator fixes."""
        nested = asdict(self)
        return {key: nested[key] for key in ("model", "size", "text", "network", "loss", "train")}

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False, allow_unicode=True)


_SECTIONS: dict[str, Any] = {f.name: f.type for f in fields(Recipe) if is_dataclass(f.type)}
KEYS: dict[str, Field[Any]] = {f.name: f for f in fields(Recipe) if f.name not in _SECTIONS} | {
    f"{name}.{f.name}": f for name, section in _SECTIONS.items() for f in fields(section)
}


@dataclass(frozen=True)
class Facts:
    """What the defaults depend on. Before the corpus is read, these stand-ins serve to check a request."""

    pairs: int = 10_000
    long_turn: int = 50  # tokens; nineteen training turns in twenty are no longer
    gpus: int = 0
    cpus: int = 2  # of one node
    precision: Precision = "fp32"


def resolve(request: Flat, facts: Facts) -> Recipe:
    """Fill in all that a checked request leaves open."""
    flat = Recipe(precision=facts.precision).flat()
    flat |= _SIZES[request.get("size", "auto")](facts)
    model = (flat | request)["model"]
    flat |= _MODELS[model] | request
    flat |= _following(flat, request, facts)
    for key, value in _MODELS[model].items():
        if flat[key] != value:
            raise InputError(f"{key} must be {value} for --model {model}.")
    if flat["train.parts"] > flat["train.batch"]:
        raise InputError(f"train.parts ({flat['train.parts']}) cannot exceed train.batch ({flat['train.batch']}).")
    if flat["distil.relevance"] and not flat["network.context_dropout"]:
        raise InputError("the relevance filter needs network.context_dropout above 0. Or set distil.relevance=0.")
    return Recipe.of(flat)


def _auto(facts: Facts) -> Flat:
    scarcity = 10_000 / facts.pairs  # the defaults were measured at 10,000 pairs
    # Width costs little on a GPU, but only a large corpus can fill it.
    width = 512 if facts.gpus and facts.pairs >= 100_000 else 256
    return {
        "text.vocab_size": (8_192 if facts.pairs >= 100_000 else 4_096) - 259,  # bytes and control ids
        "text.max_tokens": min(128, max(32, facts.long_turn + facts.long_turn // 4)),
        "network.embedding": width,
        "network.encoder_hidden": width // 2,
        "network.hidden": width,
        "train.batch": min(128 * max(1, facts.gpus), max(16, facts.pairs // 32 // 2 * 2)),
        "train.epochs": min(100, max(3, round(18 * scarcity**0.5))),
        "train.weight_decay": round(min(0.5, max(0.02, 0.5 * scarcity)), 3),
        "network.dropout": round(min(0.3, max(0.1, 0.3 * scarcity**0.3)), 2),
    }


def _paper(facts: Facts) -> Flat:
    """Li et al., "Model Settings". They give no learning rate, so Adam has its usual one."""
    return {
        "text.units": "words",
        "text.vocab_size": 40_000,
        "text.max_tokens": 50,
        "network.embedding": 500,
        "network.encoder_hidden": 500,
        "network.hidden": 500,
        "network.latent": 300,
        "network.prior_hidden": 400,
        "network.attention": False,
        "network.tied": False,
        "network.shared": False,
        "network.dropout": 0.0,
        "network.init_range": 0.08,
        "loss.mismatched": False,
        "loss.bag_weight": 0.0,
        "train.batch": 64,
        "train.learning_rate": 0.001,
        "train.warmup_steps": 0,
        "train.weight_decay": 0.0,
        "train.average": 0.0,
        "train.patience": 2,
        "decode.method": "beam",
        "decode.latent": "posterior",
        "decode.batch": 128,
    }


def _tiny(facts: Facts) -> Flat:
    return {
        "text.vocab_size": 765,
        "text.max_tokens": 24,
        "network.embedding": 32,
        "network.encoder_hidden": 16,
        "network.hidden": 48,
        "network.latent": 8,
        "network.prior_hidden": 16,
        "network.dropout": 0.1,
        "loss.channels": 4,
        "loss.anneal_steps": 50,
        "train.batch": 32,
        "train.epochs": math.ceil(200 / math.ceil(facts.pairs / 32)),
        "train.learning_rate": 0.01,
        "train.warmup_steps": 10,
        "train.weight_decay": 0.1,
        "decode.temperature": 0.9,
    }


_NO_ADVERSARY = {"loss.adversary_weight": 0.0}
_NO_KL = {"loss.free_nats": 0.0, "loss.anneal_steps": 0, "loss.bag_weight": 0.0}
_NOISE = _NO_KL | {"network.latent_kind": "noise", "decode.latent": "posterior"}
_MODELS: dict[str, Flat] = {
    "cvae-gan": {"network.latent_kind": "gaussian"},
    "cvae": {"network.latent_kind": "gaussian"} | _NO_ADVERSARY,
    "dagan": _NOISE,
    "nae": _NOISE | _NO_ADVERSARY,
    "s2s": {"network.latent_kind": "none", "network.attention": True} | _NO_KL | _NO_ADVERSARY,
}
_SIZES = {"auto": _auto, "paper": _paper, "tiny": _tiny}


def _following(flat: Flat, request: Flat, facts: Facts) -> Flat:
    """Defaults that follow from other settings."""
    parts = request.get("train.parts") or min(facts.gpus or 2, flat["train.batch"])
    epoch = math.ceil(facts.pairs / flat["train.batch"])
    defaults = {
        "train.parts": parts,
        "train.threads": 1 if facts.gpus else min(8, max(1, facts.cpus // parts)),
        "train.check_steps": epoch if flat["size"] == "paper" else min(500, max(25, epoch)),
        # A bland real side limits how relevant any new one can be, and only n-n can move on from it.
        "distil.relevance": flat["distil.relevance"] if flat["scheme"] == "n-n" else 0.7,
        "generate.shard_pairs": min(4_096, max(256, math.ceil(facts.pairs / 8))),
    }
    return {key: value for key, value in defaults.items() if key not in request}


def flattened(nested: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Settings nest one level deep, so nothing below that is ever walked."""
    for key, value in nested.items():
        if key in _SECTIONS and isinstance(value, Mapping):
            yield from ((f"{key}.{inner}", item) for inner, item in value.items())
        else:
            yield str(key), value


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
        "size": {key for size in _SIZES.values() for key in size(Facts())},
        "model": {key for model in _MODELS.values() for key in model},
    }
    for name, keys in governed.items():
        if name in config and flags.get(name, config[name]) != config[name] and keys & config.keys():
            raise InputError(
                f"the --config file is for {name} {config[name]} and sets {min(keys & config.keys())} to suit. "
                f"Remove its {name} and such settings to use {flags[name]}."
            )
    return config | flags


def read_config(path: Path) -> Flat:
    try:
        with path.open("rb") as file:
            text = file.read(_LARGEST_CONFIG + 1)
        if len(text) > _LARGEST_CONFIG:
            raise InputError(f"{path} is larger than {_LARGEST_CONFIG} bytes, so it is not a settings file.")
        # Every value stays text, to be converted by its key as --set is; YAML's own guesses go wrong (1e-3, no).
        settings = yaml.load(text, yaml.BaseLoader) or {}
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` settings, like a run's config.yaml.")
    return checked(settings, f"{path}: ")


def _kind(spec: Field[Any]) -> Any:
    """int, for both `int` and `int | None`."""
    return (get_args(spec.type) or [spec.type])[0]


def _converted(value: Any, spec: Field[Any]) -> Any:
    choices = get_args(spec.type)
    if NoneType in choices and (value is None or value in ("null", "none", "None", "~", "")):
        return None
    if not isinstance(value, str | Real):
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
    return f"Valid keys: {', '.join(f'{f.name}.*' if f.name in _SECTIONS else f.name for f in fields(Recipe))}."
