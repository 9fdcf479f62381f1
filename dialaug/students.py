"""Have Ray train and score the students of benches, for `evaluate` and for the studies."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import pyarrow as pa

from dialaug.cluster.data import run_tasks
from dialaug.cluster.session import Cluster
from dialaug.evaluation.bench import Bench
from dialaug.evaluation.schedule import waves
from dialaug.progress import Observer

Arms = Mapping[str, Iterable[pa.Table]]
"""The pairs of each arm besides raw. Those of an arm that is already scored are not read."""


def run_students(
    benches: Sequence[tuple[Bench, Arms]], seeds: int, cluster: Cluster, observer: Observer, *, tune_all: bool = True
) -> None:
    """The benches share the workers, so the slowest should come first."""
    for bench, arms in benches:
        for arm, tables in arms.items():
            if not all(bench.scores_file(arm, seed).exists() for seed in range(seeds)):
                bench.add_arm(arm, tables)
    own = (waves(bench, list(arms), seeds, tune_all=tune_all) for bench, arms in benches)
    planned = [list(chain(*wave)) for wave in zip(*own, strict=True)]
    observer.begin("students", sum(map(len, planned)))
    done = 0
    for tasks in planned:
        for _ in run_tasks(tasks, cluster, benches[0][0].work / "tries"):
            done += 1
            observer.advance(done)
