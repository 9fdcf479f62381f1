"""Sum a bench's per-pair scores into a row for each arm."""

import math
import random
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from dialaug.corpus.storage import read_table
from dialaug.evaluation.arms import BenchFolder
from dialaug.evaluation.held_out import groupings
from dialaug.evaluation.intervals import Measure, estimate
from dialaug.evaluation.text_metrics import choose_tokenizer, text_scores, tokenized

TextMetrics = Callable[[Sequence[str], Sequence[str]], dict[str, Any]]


class Results:
    def __init__(self, bench: BenchFolder, seeds: int, text_metrics: TextMetrics = text_scores) -> None:
        self._bench, self._seeds, self._text_metrics = bench, seeds, text_metrics
        test = read_table(bench.test_file)
        self.references, self._groupings = test["response"].to_pylist(), groupings(test)

    def measures(self, arm: str) -> dict[str, Measure]:
        """The two that decide. R@1/10 is missing if the test set has fewer than ten different queries."""
        nats, hits = self._column(arm, "nats"), self._column(arm, "hit")
        found = {"loss_per_character": Measure(nats, self._column(arm, "characters")[0], self._groupings)}
        if hits.dtype == bool:
            found["recall_at_1"] = Measure(100.0 * hits, np.ones(hits.shape[1]), self._groupings)
        return found

    def row(self, arm: str) -> dict[str, Any]:
        """An arm's means over the seeds, the intervals of the deciding measures, and each seed's scores."""
        measures = self.measures(arm)
        per_token = self._column(arm, "nats").sum(1) / self._column(arm, "tokens").sum(1)
        seeds = [
            {name: float(measure.by_seed()[seed]) for name, measure in measures.items()}
            | {"perplexity": math.exp(per_token[seed])}
            | self._text_metrics(replies.tolist(), self.references)
            for seed, replies in enumerate(self._column(arm, "reply"))
        ]
        return averaged(seeds) | {"intervals": {name: estimate(measure) for name, measure in measures.items()}}

    def replies(self, arms: Sequence[str]) -> list[str]:
        """Of all their students."""
        return [reply for arm in arms for reply in self._column(arm, "reply").flat]

    def random_row(self, real_responses: Sequence[str]) -> dict[str, Any]:
        return random_row(real_responses, self.references, self._seeds, self._text_metrics)

    def stock_row(self, real_responses: Sequence[str]) -> dict[str, Any]:
        """What a metric gives for one reply to every query: the commonest words, at the usual length."""
        rows = tokenized(real_responses, choose_tokenizer(self.references))
        commonest = Counter(chain.from_iterable(rows)).most_common(statistics.median_low(map(len, rows)))
        replies = [" ".join(word for word, _ in commonest)] * len(self.references)
        return averaged([self._text_metrics(replies, self.references)])

    def _column(self, arm: str, name: str) -> np.ndarray:
        files = (self._bench.scores_file(arm, seed) for seed in range(self._seeds))
        values = np.stack([read_table(file, [name])[name].to_numpy() for file in files])
        return values.astype(np.float64) if name == "nats" else values


def random_row(real: Sequence[str], references: Sequence[str], seeds: int, metrics: TextMetrics) -> dict[str, Any]:
    """What a metric gives for real replies to other queries: the less it minds, the less it is worth."""
    return averaged(
        [metrics(random.Random(seed).choices(real, k=len(references)), references) for seed in range(seeds)]
    )


def averaged(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    numbers = [name for name, value in seeds[0].items() if not isinstance(value, str)]
    means = {name: float(np.mean([seed[name] for seed in seeds])) for name in numbers}
    return seeds[0] | means | {"seeds": [{name: seed[name] for name in numbers} for seed in seeds]}
