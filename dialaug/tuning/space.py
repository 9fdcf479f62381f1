"""A search space, from its YAML file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dialaug.corpus.storage import Place
from dialaug.errors import InputError
from dialaug.recipe import Flat, checked
from dialaug.recipe.keys import flattened
from dialaug.recipe.requests import read_yaml
from dialaug.settings import Span

MOST_TRIALS = 1_000
# These would change the validation pairs or the student, and so what the objective means.
_FIXED = ("input.", "split.", "max_pairs", "seed", "size", "precision")


@dataclass(frozen=True)
class Space:
    domains: dict[str, list[Any] | Span]
    trials: int | None
    """Drawn at random, the defaults included. None: every combination."""

    @classmethod
    def read(cls, source: Place | Mapping[str, Any]) -> "Space":
        where = "the space: " if isinstance(source, Mapping) else f"{source}: "
        found = source if isinstance(source, Mapping) else read_yaml(source)
        if not isinstance(found, Mapping) or not found.get("space") or not isinstance(found["space"], Mapping):
            raise InputError(f"{where}it needs a `space` of settings, each with a list of values or a range.")
        if unknown := found.keys() - {"space", "trials"}:
            raise InputError(f"{where}unknown key {min(map(str, unknown))!r}. There are `space` and `trials`.")
        domains = {key: _domain(key, value, where) for key, value in flattened(found["space"])}
        trials = found.get("trials")
        if trials is not None and not (str(trials).isdecimal() and 1 <= int(trials) <= MOST_TRIALS):
            raise InputError(f"{where}trials must be a whole number from 1 to {MOST_TRIALS:,}.")
        space = cls(domains, None if trials is None else int(trials))
        if trials is None and any(isinstance(domain, Span) for domain in domains.values()):
            raise InputError(f"{where}with a range in the space, say how many `trials` to draw.")
        if space.count() > MOST_TRIALS:
            raise InputError(f"{where}there are {space.count():,} combinations. Say how many `trials` to draw.")
        return space

    def count(self) -> int:
        """The most trials, some of which may turn out the same."""
        return self.trials or 1 + math.prod(len(self.landmarks(key)) for key in self.domains)

    def landmarks(self, key: str) -> list[Any]:
        """All the values of a list, or the ends of a range."""
        domain = self.domains[key]
        return [domain.low, domain.high] if isinstance(domain, Span) else domain

    def described(self) -> Flat:
        domains = {key: own._asdict() if isinstance(own, Span) else own for key, own in self.domains.items()}
        return {"trials": self.trials, "space": domains}


def _domain(key: str, given: Any, where: str) -> list[Any] | Span:
    def value(text: Any) -> Any:
        return checked({key: text}, where)[key]

    if isinstance(given, list | tuple) and given:
        domain: list[Any] | Span = list(dict.fromkeys(map(value, given)))
    elif isinstance(given, Mapping) and given.keys() - {"log"} == {"low", "high"}:
        low, high, log = value(given["low"]), value(given["high"]), str(given.get("log", "false")).lower()
        if type(low) not in (int, float) or high is None or low >= high or log not in ("true", "false"):
            raise InputError(f"{where}the range of {key} needs two numbers, low under high, and log true or false.")
        if log == "true" and low <= 0:
            raise InputError(f"{where}the logarithmic range of {key} must lie above 0.")
        domain = Span(low, high, log == "true")
    else:
        raise InputError(f"{where}{key} needs a list of values, or a range such as {{low: 0.1, high: 1, log: true}}.")
    if key.startswith(_FIXED):
        raise InputError(f"{where}{key} cannot be searched, since its trials' losses would not compare.")
    return domain
