"""The order in which a bench's students are tuned, trained and scored."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from dialaug.evaluation.arms import RAW
from dialaug.evaluation.bench import DROPOUTS, Bench

Task = Callable[[], object]


def tuned(bench: Bench, arm: str) -> list[dict[str, Any]]:
    """An arm's trials with the first seed, best first by validation loss. Every arm has as many."""
    return sorted((bench.trial(arm, 0, dropout) for dropout in DROPOUTS), key=lambda trial: trial["valid_loss"])


def finish(bench: Bench, arm: str, seed: int, tune_on: str) -> None:
    bench.score(arm, seed, tuned(bench, tune_on)[0]["dropout"])


def waves(bench: Bench, arms: Sequence[str], seeds: int, *, tune_all: bool = True) -> Iterator[list[Task]]:
    """Lists of tasks. Those of one list can run at once, when the lists before it are done.

    `arms` are those besides raw. Without `tune_all` they take raw's dropout, which can only favour raw.
    """
    waiting = [
        (arm, seed) for arm in (RAW, *arms) for seed in range(seeds) if not bench.scores_file(arm, seed).exists()
    ]

    def grid(arm: str) -> list[Task]:
        return [partial(bench.trial, arm, 0, dropout) for dropout in DROPOUTS if (arm, 0) in waiting]

    def finishing(raw: bool) -> list[Task]:
        return [
            partial(finish, bench, arm, seed, arm if tune_all else RAW)
            for arm, seed in reversed(waiting)  # the first seed's are the quickest, so they go last
            if (arm == RAW) == raw
        ]

    yield grid(RAW) + [partial(bench.pretrain, arm, seed) for arm, seed in waiting if arm != RAW]
    yield finishing(raw=True) + [task for arm in arms if tune_all for task in grid(arm)]
    yield finishing(raw=False)
