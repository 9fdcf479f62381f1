"""Have Ray train and score a bench's students, for `evaluate` and for the studies."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from dialaug.cluster.data import run_tasks
from dialaug.cluster.session import Cluster
from dialaug.evaluation.bench import Bench
from dialaug.evaluation.schedule import waves
from dialaug.progress import Observer


def run_students(
    bench: Bench,
    arms: Mapping[str, Iterable[pa.Table]],
    seeds: int,
    cluster: Cluster,
    observer: Observer,
    *,
    tune_all: bool = True,
) -> None:
    """`arms` has the pairs of each arm besides raw. Those of an arm that is already scored are not read."""
    for arm, tables in arms.items():
        if not all(bench.scores_file(arm, seed).exists() for seed in range(seeds)):
            bench.add_arm(arm, tables)
    planned = list(waves(bench, list(arms), seeds, tune_all=tune_all))
    observer.begin("students", sum(map(len, planned)))
    done = 0
    for tasks in planned:
        for _ in run_tasks(tasks, cluster, bench.work / "tries"):
            done += 1
            observer.advance(done)
