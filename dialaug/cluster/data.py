"""Map a function over shard numbers, with Ray Data."""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import ray.data
from ray.exceptions import RayError

from dialaug.cluster.session import Cluster, plain, quiet
from dialaug.errors import DialaugError

T = TypeVar("T")
_TRIES = 3


def map_shards(
    work: Callable[[int], T], shards: list[int], cluster: Cluster, storage: Path, *, light: bool = False
) -> Iterator[tuple[int, T]]:
    """Yield (shard, `work(shard)`) as each finishes. `light` work takes no GPU.

    A shard reads and writes the run folder itself, so only its number and a small JSON result
    pass through Ray. Tasks rather than actors: Ray keeps their processes, and so the loaded
    generator, from one call to the next.
    """
    if not shards:
        return
    storage.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=storage, ignore_cleanup_errors=True) as tries, quiet("ray.data"):

        def call(batch: dict[str, Any]) -> dict[str, Any]:
            (shard,) = batch["shard"].tolist()
            _count_try(Path(tries), shard)
            return {"shard": [shard], "result": [json.dumps(work(shard))]}

        numbers = ray.data.from_items([{"shard": s} for s in shards], override_num_blocks=len(shards))
        numbers.context.enable_progress_bars = numbers.context.print_on_execution_start = False  # its own copy
        gpus = int(cluster.gpus > 0 and not light)
        pool = ray.data.TaskPoolStrategy(size=min(cluster.workers, len(shards)))
        # Without max_calls=0, Ray ends a GPU task's process after every call.
        results = numbers.map_batches(call, batch_size=1, compute=pool, num_cpus=1 - gpus, num_gpus=gpus, max_calls=0)
        try:
            for batch in results.iter_batches(batch_size=1, prefetch_batches=0):
                yield int(batch["shard"][0]), json.loads(batch["result"][0])
        except RayError as error:
            raise DialaugError(f"a worker failed: {plain(error)}") from error


def _count_try(folder: Path, shard: int) -> None:
    """Ray Data would retry for ever a task that kills its worker."""
    with (folder / str(shard)).open("ab") as marks:
        marks.write(b".")
        if marks.tell() > _TRIES:
            raise DialaugError(
                f"shard {shard} lost its worker {_TRIES} times. If memory ran out, resume with fewer --workers."
            )
