"""The Ray Train job behind `on_every_rank`."""

import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from dialaug.cluster.session import Cluster, plain, quiet
from dialaug.errors import DialaugError, explaining_storage

_RESTARTS = 2


class _PrivateBackend(Backend):
    """Ranks meet through a file, because torch's TCP store listens on every network interface."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="dialaug-")
        meeting, size = Path(self._folder.name, "store").as_uri(), len(worker_group)
        join = worker_group.execute_single_async
        ray.get([join(rank, _join, backend_config.backend, meeting, rank, size) for rank in range(size)])

    def on_shutdown(self, worker_group: Any, backend_config: Any) -> None:
        self._folder.cleanup()


def _join(backend: str, meeting: str, rank: int, size: int) -> None:
    dist.init_process_group(backend, meeting, rank=rank, world_size=size)


@dataclass
class _PrivateConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _PrivateBackend


def fit(work: Callable[[int], object], ranks: int, threads: int, cluster: Cluster, storage: Path) -> None:
    """`storage` is for Ray Train's own state. No checkpoint goes there, so only this node needs to see it."""

    def loop() -> None:
        with explaining_storage():
            work(ray.train.get_context().get_world_rank())

    gpu, backend = cluster.gpus > 0, "nccl" if cluster.cuda else "gloo"
    # A private Ray has one logical CPU for each worker, and no other tenant to share with. Elsewhere, `threads`
    # may have been chosen for larger nodes, and Ray would wait for ever for room that none has.
    cpus = 1 if cluster.private else max(1, min(threads, cluster.cpus // ranks))
    trainer = TorchTrainer(
        loop,
        scaling_config=ray.train.ScalingConfig(
            num_workers=ranks,
            use_gpu=gpu,
            resources_per_worker={"GPU": 1} if gpu else {"CPU": cpus},
        ),
        torch_config=_PrivateConfig(backend) if cluster.private else TorchConfig(backend),
        # A name used before would make Ray Train restore that run's state.
        run_config=ray.train.RunConfig(
            name=f"dialaug-{uuid.uuid4().hex[:8]}",
            storage_path=str(storage),
            failure_config=ray.train.FailureConfig(max_failures=_RESTARTS),
        ),
    )
    try:
        with quiet("ray.train"), _interruptible():
            trainer.fit()
    except ray.train.WorkerGroupError as error:
        cause = next(iter(error.worker_failures.values()))
        raise DialaugError(
            str(cause) if isinstance(cause, DialaugError) else f"training failed: {plain(error)}"
        ) from error


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ray Train takes over Ctrl-C for good, and answers it by exiting with status 0."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
