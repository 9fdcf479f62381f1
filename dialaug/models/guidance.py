"""Classifier-free guidance (Ho and Salimans 2022): lean each token away from what it would be with no context.

A small generator heeds its context too little. A student learns from its rows that the query hardly matters.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from dialaug.models.network import Prompt, Rows


@dataclass(frozen=True)
class _GuidedStep:
    """Equal steps compare equal, so that a GPU's recordings of them are found again."""

    step: Callable[[Tensor, Rows, Rows], tuple[Tensor, Rows]]
    strength: float

    def __call__(self, columns: Tensor, state: Rows, fixed: Rows) -> tuple[Tensor, Rows]:
        (heard, own), (unheard, other) = (
            self.step(columns, *both) for both in zip(_halves(state), _halves(fixed), strict=True)
        )
        return heard.lerp_(unheard, -self.strength), (*own, *other)


def _halves(parts: Rows) -> tuple[Rows, Rows]:
    return parts[: len(parts) // 2], parts[len(parts) // 2 :]


def guided(heard: Prompt, unheard: Prompt, strength: float) -> Prompt:
    """Writes in proportion to p(token | context) ** (1 + strength) / p(token) ** strength."""
    return Prompt(_GuidedStep(heard.step, strength), heard.state + unheard.state, heard.fixed + unheard.fixed)
