"""Every setting of a run, and the facts that their defaults depend on."""

from collections.abc import Iterator, Mapping
from dataclasses import Field, asdict, dataclass, field, fields, is_dataclass
from typing import Any, Literal

import yaml

from dialaug.corpus.readers import ReadOptions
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
OF_GENERATOR = ("model", "size", "base_model", "text", "network", "loss", "train")


@dataclass(frozen=True)
class Recipe:
    n: int = within(10, 0, 1_000)
    scheme: Scheme = "n-n"
    model: Literal["cvae-gan", "cvae", "dagan", "nae", "s2s", "hred", "vhred", "d-gan"] = "cvae-gan"
    size: Literal["auto", "tiny", "paper"] = "auto"
    base_model: str | None = None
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
        for name, section in SECTIONS.items():
            own = {key.partition(".")[2]: value for key, value in flat.items() if key.startswith(f"{name}.")}
            values[name] = section(**own)
        return cls(**values)

    def flat(self) -> Flat:
        return dict(flattened(asdict(self)))

    def of_generator(self) -> dict[str, Any]:
        """The part that a trained generator fixes."""
        nested = asdict(self)
        return {key: nested[key] for key in OF_GENERATOR}

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False, allow_unicode=True)


SECTIONS: dict[str, Any] = {f.name: f.type for f in fields(Recipe) if is_dataclass(f.type)}
KEYS: dict[str, Field[Any]] = {f.name: f for f in fields(Recipe) if f.name not in SECTIONS} | {
    f"{name}.{f.name}": f for name, section in SECTIONS.items() for f in fields(section)
}


@dataclass(frozen=True)
class Facts:
    """What the defaults depend on. Before the corpus is read, these stand-ins serve to check a request."""

    pairs: int = 10_000
    long_turn: int = 50  # tokens; nineteen training turns in twenty are no longer
    gpus: int = 0
    cpus: int = 2  # of one node
    precision: Precision = "fp32"
    mean_turn: float = 14.0  # tokens
    english: bool = False
    conversational: bool = False  # most training pairs go on from an earlier one


def flattened(nested: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Settings nest one level deep, so nothing below that is ever walked."""
    for key, value in nested.items():
        if key in SECTIONS and isinstance(value, Mapping):
            yield from ((f"{key}.{inner}", item) for inner, item in value.items())
        else:
            yield str(key), value
