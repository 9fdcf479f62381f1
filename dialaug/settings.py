"""The settings of each part of the job: names, types and ranges. Each part is given its own section only.

The values here are those of a stored run that is older than the key. `recipe/` lays today's defaults over
them, fitted to a corpus; docs/settings.md explains every key.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Scheme = Literal["n-n", "1-n", "n-1"]
Precision = Literal["bf16", "fp32"]


class Span(NamedTuple):
    """The values of a setting that a sweep draws from."""

    low: float
    high: float
    log: bool


def within(default: float | None, low: float, high: float) -> Any:
    """Declare a number and its range, ends included."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class SplitSettings:
    share: float = within(0.05, 0.001, 0.3)
    most_pairs: int = within(5_000, 1, 10**6)


@dataclass(frozen=True)
class TextSettings:
    units: Literal["subwords", "words"] = "subwords"
    vocab_size: int = within(4_096, 1, 250_000)
    max_tokens: int = within(50, 1, 1_024)


@dataclass(frozen=True)
class NetworkSettings:
    embedding: int = within(256, 4, 4_096)
    encoder_hidden: int = within(128, 2, 4_096)
    hidden: int = within(256, 4, 4_096)
    latent_kind: Literal["gaussian", "noise", "implicit", "none"] = "gaussian"
    latent: int = within(32, 1, 2_048)
    prior_hidden: int = within(128, 1, 4_096)
    noise: float = within(1.0, 1e-3, 100)
    attention: bool = True
    tied: bool = True
    shared: bool = True
    dropout: float = within(0.3, 0, 0.9)
    word_dropout: float = within(0.05, 0, 0.9)
    context_dropout: float = within(0.1, 0, 0.9)
    init_range: float | None = within(None, 1e-4, 1)
    history: int = within(0, 0, 100)
    word_vectors: str | None = None


@dataclass(frozen=True)
class LossSettings:
    adversary_weight: float = within(0.1, 0, 100)
    mismatched: bool = True
    channels: int = within(16, 1, 1_024)
    free_nats: float = within(2.0, 0, 1_000)
    anneal_steps: int = within(200, 0, 10**8)
    bag_weight: float = within(0.5, 0, 100)
    critic_steps: int = within(5, 1, 100)
    critic_clip: float = within(0.01, 1e-4, 10)


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = within(30, 1, 100_000)
    batch: int = within(128, 2, 65_536)
    parts: int = within(2, 1, 1_024)
    threads: int = within(1, 1, 1_024)
    learning_rate: float = within(0.005, 1e-7, 1)
    base_learning_rate: float = within(0.0003, 1e-8, 1)
    warmup_steps: int = within(50, 0, 10**8)
    weight_decay: float = within(0.5, 0, 10)
    clip: float = within(5.0, 1e-3, 1e6)
    average: float = within(0.99, 0, 0.99999)
    check_steps: int = within(100, 1, 10**8)
    check_pairs: int = within(2_000, 1, 2_000)
    patience: int = within(3, 1, 10**6)
    stop: Literal["loss", "language_model"] = "loss"


@dataclass(frozen=True)
class DecodeSettings:
    method: Literal["sample", "beam"] = "sample"
    latent: Literal["prior", "posterior"] = "prior"
    temperature: float = within(0.6, 0.05, 5)
    min_p: float = within(0.05, 0, 1)
    repetition: float = within(1.0, 0, 100)
    guidance: float = within(0.0, 0, 10)
    beam: int = within(5, 1, 64)
    batch: int = within(1_024, 1, 10**6)


@dataclass(frozen=True)
class GenerateSettings:
    shard_pairs: int = within(1_000, 1, 10**6)
    chain: int = within(10, 1, 1_000)
    first: Literal["response", "query"] = "response"
    turns: int = within(1, 1, 1_000)
    attempts: int = within(5, 1, 1_000)
    bold_attempts: int = within(3, 0, 1_000)
    rounds: int = within(3, 1, 100)


@dataclass(frozen=True)
class DistilSettings:
    jaccard: float = within(0.8, 0, 1)
    echo: float = within(0.6, 0, 1)
    relevance: float = within(0.9, 0, 0.999)
    looping: bool = True
    private: bool = True
    rare: bool = False
