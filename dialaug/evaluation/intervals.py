"""Intervals that cover both the luck of a seed and the luck of the test set.

Shapes: S seeds, P test pairs. Seeds count through Student's t, since three are too few to resample.
Pairs count by group, such as a dialogue, since a group's pairs are not independent.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import ndtri, stdtrit

LEVEL = 0.95


class Estimate(TypedDict):
    mean: float
    low: float | None  # None if there is too little to tell a spread from
    high: float | None


class Measure(NamedTuple):
    """A ratio of sums over the test pairs, such as nats over characters."""

    values: np.ndarray  # [S, P]
    weights: np.ndarray  # [P]
    groupings: list[np.ndarray]  # each [P]; the one that shows the most luck counts

    def by_seed(self) -> np.ndarray:
        return self.values.sum(1) / self.weights.sum()


def estimate(measure: Measure, baseline: Measure | None = None) -> Estimate:
    """A measure, or its difference from a baseline on the same pairs."""
    by_pair = measure.values.mean(0) - (baseline.values.mean(0) if baseline else 0)
    mean = by_pair.sum() / measure.weights.sum()
    residuals = (by_pair - mean * measure.weights) / measure.weights.sum()
    sums = (np.bincount(np.unique(groups, return_inverse=True)[1], residuals) for groups in measure.groupings)
    # Each sample's mean is the estimate or a term of it, so their variances add.
    samples = [max((own * len(own) for own in sums), key=lambda sample: sample.var() / max(1, len(sample) - 1))]
    return around(float(mean), samples + [one.by_seed() for one in (measure, baseline) if one])


def wilson(share: float, count: int) -> Estimate:
    """For a share of `count` items. Unlike a t interval, it stays within 0 and 1, and is never of no width."""
    weight = float(ndtri((1 + LEVEL) / 2)) ** 2 / count
    half = (weight * share * (1 - share) + weight**2 / 4) ** 0.5
    low, high = ((share + weight / 2 + side) / (1 + weight) for side in (-half, half))
    return Estimate(mean=share, low=max(0.0, low), high=min(1.0, high))


def around(mean: float, samples: list[np.ndarray]) -> Estimate:
    """A t interval for a sum of independent sample means, with Welch and Satterthwaite's degrees of freedom."""
    if min(map(len, samples)) < 2:
        return Estimate(mean=mean, low=None, high=None)
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    half = 0.0
    if variances.sum():
        freedom = variances.sum() ** 2 / (variances**2 / [len(sample) - 1 for sample in samples]).sum()
        half = float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variances.sum()))
    return Estimate(mean=mean, low=mean - half, high=mean + half)
