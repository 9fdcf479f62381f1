"""Map a function over shard numbers, with Ray Data."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ray.exceptions import RayError

from dialaug.cluster.session import Cluster, plain, quiet
from dialaug.corpus.storage import Place, remove, write_text
from dialaug.errors import DialaugError, explaining_storage

_TRIES = 3


def map_shards[T](
    work: Callable[[int], T], shards: list[int], cluster: Cluster, tries: Place, *, light: bool = False, each: int = 1
) -> Iterator[tuple[int, T]]:
    """Yield (shard, `work(shard)`) as each finishes, up to `each` at once for a worker. `light` work takes no GPU.

    A shard reads and writes the run folder itself, so only its number and a small JSON result
    pass through Ray. Tasks rather than actors: Ray keeps their processes, and so the loaded
    generator, from one call to the next.
    """
    if cluster.inline or not shards:
        yield from ((shard, work(shard)) for shard in shards)
        return
    import ray.data

    marks = tries / uuid.uuid4().hex

    def call(batch: dict[str, Any]) -> dict[str, Any]:
        (shard,) = batch["shard"].tolist()
        try:
            with explaining_storage():
                _count_try(marks / str(shard))
                answer: dict[str, Any] = {"result": work(shard)}
        except DialaugError as error:
            answer = {"error": str(error)}  # as text, since Ray would wrap it in a traceback
        return {"shard": [shard], "answer": [json.dumps(answer)]}

    with quiet("ray.data"):
        numbers = ray.data.from_items([{"shard": s} for s in shards], override_num_blocks=len(shards))
        numbers.context.enable_progress_bars = numbers.context.print_on_execution_start = False  # its own copy
        gpu, each = cluster.gpus > 0 and not light, min(each, -(-len(shards) // cluster.workers))
        needs: dict[str, Any] = {"num_cpus": 0, "num_gpus": 1_000 // each / 1_000} if gpu else {"num_cpus": 1}
        pool = ray.data.TaskPoolStrategy(size=min(cluster.workers * each, len(shards)))
        # Without max_calls=0, Ray ends a GPU task's process after every call.
        results = numbers.map_batches(call, batch_size=1, compute=pool, max_calls=0, **needs)
        try:
            for batch in results.iter_batches(batch_size=1, prefetch_batches=0):
                if "error" in (answer := json.loads(batch["answer"][0])):
                    raise DialaugError(answer["error"])
                yield int(batch["shard"][0]), answer["result"]
        except RayError as error:
            raise DialaugError(f"a worker failed: {plain(error)}") from error
    remove(marks)


def run_tasks(tasks: Sequence[Callable[[], object]], cluster: Cluster, tries: Place) -> Iterator[object]:
    """Call each task in some worker, and yield as each finishes. What they return is dropped."""

    def call(number: int) -> None:
        tasks[number]()

    return map_shards(call, list(range(len(tasks))), cluster, tries)


def _count_try(marks: Place) -> None:
    """Ray Data would retry for ever a task that kills its worker."""
    if len(list(marks.glob("[!.]*"))) >= _TRIES:
        raise DialaugError(
            f"shard {marks.name} lost its worker {_TRIES} times. If memory ran out, resume with fewer --workers."
        )
    write_text(marks / uuid.uuid4().hex, "")
