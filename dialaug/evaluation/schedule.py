"""The order in which a bench's students are tuned, trained and scored."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from dialaug.evaluation.arms import RAW
from dialaug.evaluation.bench import Bench

Task = Callable[[], object]
DROPOUTS = (0.1, 0.2, 0.35, 0.5, 0.65)


def tuned(bench: Bench, arm: str) -> list[dict[str, Any]]:
    """An arm's trials with the first seed, best first by validation loss.

    Two neighbouring rates suit the corpus's size, and a third lies beyond the better of those. A fixed
    three would leave a small corpus's baseline with too little dropout, and so easy to beat. Only raw
    goes on to the highest, which is slow to settle and adds little to a student that has read more.
    """

    def ranked(rates: Sequence[float]) -> list[dict[str, Any]]:
        return sorted((bench.trial(arm, 0, rate) for rate in rates), key=lambda trial: trial["valid_loss"])

    low = 2 if bench.recipe.network.dropout > DROPOUTS[1] else 1
    start = low - (ranked(DROPOUTS[low : low + 2])[0]["dropout"] == DROPOUTS[low])
    return ranked((DROPOUTS if arm == RAW else DROPOUTS[:-1])[start : start + 3])


def finish(bench: Bench, arm: str, seed: int, tune_on: str) -> None:
    bench.score(arm, seed, tuned(bench, tune_on)[0]["dropout"])


def waves(bench: Bench, arms: Sequence[str], seeds: int, *, tune_all: bool = True) -> Iterator[list[Task]]:
    """Lists of tasks, the longest first. Those of one list can run at once, when the list before it is done.

    `arms` are those besides raw. Without `tune_all` they take raw's dropout, which can only favour raw.
    """
    tuning = (RAW, *arms) if tune_all else (RAW,)
    waiting = [
        (arm, seed) for arm in (RAW, *arms) for seed in range(seeds) if not bench.scores_file(arm, seed).exists()
    ]
    first = [(arm, 0) for arm in tuning if (arm, 0) in waiting]
    rest = [student for student in waiting if student not in first]
    yield [
        *(partial(tuned, bench, arm) for arm, _ in first),
        *(partial(bench.pretrain, arm, seed) for arm, seed in rest if arm != RAW),
    ]
    yield [partial(finish, bench, arm, seed, arm if tune_all else RAW) for arm, seed in rest + first]
