"""Map a function over shard numbers, with Ray Data."""

import copy
import json
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import ray.data
from ray.exceptions import RayError

from dialaug.cluster.session import Cluster, quiet
from dialaug.errors import DialaugError

T = TypeVar("T")
_RETRIES = 3


def map_shards(
    work: Callable[[int], T], shards: list[int], cluster: Cluster, *, light: bool = False
) -> Iterator[tuple[int, T]]:
    """Yield (shard, `work(shard)`) as each finishes. `light` work takes no GPU.

    A shard reads and writes the run folder itself, so only its number and a small JSON result pass
    through Ray. Tasks rather than actors: Ray keeps their processes, and so the loaded generator,
    from one call to the next, and it bounds their retries.
    """
    if not shards:
        return

    def call(batch: dict[str, Any]) -> dict[str, Any]:
        return {"shard": batch["shard"], "result": [json.dumps(work(int(shard))) for shard in batch["shard"]]}

    context = copy.deepcopy(ray.data.DataContext.get_current())
    context.enable_progress_bars = context.print_on_execution_start = False
    try:
        with quiet("ray.data"):
            with ray.data.DataContext.current(context):
                numbers = ray.data.from_items(
                    [{"shard": shard} for shard in shards], override_num_blocks=len(shards)
                )
            results = numbers.map_batches(
                call,
                batch_size=None,
                compute=ray.data.TaskPoolStrategy(size=cluster.workers),
                max_retries=_RETRIES,
                **({"num_cpus": 1} if light else cluster.resources),
            )
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for shard, result in zip(batch["shard"], batch["result"], strict=True):
                    yield int(shard), json.loads(result)
    except RayError as error:
        raise DialaugError(f"a worker failed: {error}") from error
