"""Join the user's Ray cluster, or start a private one; and see what it has to offer."""

import logging
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

import ray
import torch
from ray._common.utils import get_system_memory
from ray._private import ray_constants, services, state
from ray._private.utils import get_num_cpus
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dialaug.corpus.storage import Place, reachable, write_text
from dialaug.errors import DialaugError, InputError
from dialaug.hardware import best_precision, borrowed, writers_a_gpu
from dialaug.recipe import Facts
from dialaug.settings import Precision

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # one node, on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_GRAFANA_HOST": "DISABLED",
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "TOKENIZERS_PARALLELISM": "false",  # each worker has one core
}
_OBJECT_STORE_BYTES = 256 * 2**20  # rows travel through the run folder, not through Ray
_MOST_WORKERS_A_CPU = 8
_MOST_WORKERS = 1_024
_WORKER_BYTES = 2 * 10**9  # what one takes with the default base model


@dataclass(frozen=True)
class Cluster:
    workers: int
    gpus: int
    cpus: int  # of its largest node
    precision: Precision
    private: bool
    cuda: bool  # false where the GPUs are only logical
    inline: bool = False
    """The one worker is this process. Ray would add only its start-up time."""
    writers: int = 1
    """The processes that can generate on one GPU."""

    @classmethod
    def local(cls, workers: int | None) -> "Cluster":
        """This machine, before any Ray is started on it."""
        gpus, cpus = torch.cuda.device_count(), max(1, int(get_num_cpus(override_docker_cpu_warning=True)))
        most = gpus or _MOST_WORKERS_A_CPU * cpus
        if workers and workers > most:
            raise InputError(f"--workers {workers} is more than this machine can run ({most}).")
        fitting = max(1, min(cpus, get_system_memory() // _WORKER_BYTES))
        found = cls(workers or gpus or fitting, gpus, cpus, best_precision(gpus > 0), private=True, cuda=gpus > 0)
        return replace(found, writers=writers_a_gpu(fitting // gpus)) if gpus else found

    def facts(self) -> Facts:
        """What a recipe needs to know of it."""
        return Facts(gpus=min(self.gpus, self.workers), cpus=self.cpus, precision=self.precision)

    def alone(self) -> "Cluster":
        """As one of its workers sees it."""
        return Cluster(1, min(1, self.gpus), 1, self.precision, private=True, cuda=self.cuda, inline=True)

    def require_shared(self, folder: Place) -> None:
        """Refuse a folder that some node would not find, as when it is on the head's own disk."""
        if self.private:
            return
        mark = folder / f".{uuid.uuid4().hex}.draft"
        write_text(mark, "")
        try:
            nodes = [node for node in ray.nodes() if node["Alive"] and {"CPU", "GPU"} & node["Resources"].keys()]
            look = ray.remote(_sees).options
            places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
            seen = ray.get([look(num_cpus=0, scheduling_strategy=place).remote(mark) for place in places])
        finally:
            mark.unlink()
        if blind := [node["NodeManagerAddress"] for node, sees in zip(nodes, seen, strict=True) if not sees]:
            raise InputError(
                f"the Ray node {blind[0]} cannot see {folder}. Use a disk that all nodes mount at the same path, "
                "or s3:// with credentials on every node."
            )


def _sees(mark: Place) -> bool:
    try:
        return reachable(mark, "").is_file()
    except (DialaugError, OSError):
        return False


_private: list[Cluster] = []  # the private Ray that is running, for the jobs that a study starts within it


@contextmanager
def connected(
    workers: int | None, *, needs_ray: bool = False, brief: Callable[[Cluster], bool] | None = None
) -> Iterator[Cluster]:
    """Use the Ray that this process has, else the one that RAY_ADDRESS names, else a private one if it would help.

    `brief` tells whether one worker on this machine would be done sooner than all of them under Ray.
    """
    address = os.environ.get("RAY_ADDRESS") or "local"
    with ExitStack() as stack:
        stack.enter_context(borrowed())
        own = bool(_private) if ray.is_initialized() else address == "local"
        if own and not needs_ray:
            local = Cluster.local(workers)
            asked = not workers and local.workers * local.writers > 1
            if brief(local) if brief and asked else local.workers == 1:
                yield replace(local, workers=1, inline=True)
                return
        if ray.is_initialized():
            found = _survey(workers)
            yield replace(found, private=True, cpus=_private[0].cpus) if _private else found
            return
        stack.callback(ray.shutdown)
        if address != "local":
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except ConnectionError as error:
                raise InputError(f"no Ray cluster answers at RAY_ADDRESS={address}: {error}") from None
            yield _survey(workers)
            return
        cluster = Cluster.local(workers)
        stack.enter_context(patch.dict(os.environ, _PRIVATE_ENVIRONMENT))
        # Ray read that first variable when it was imported, perhaps by the caller.
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # Even with the dashboard off, Ray starts its process, which asks the clouds' metadata
        # addresses where it is running. No setting prevents that.
        stack.enter_context(patch.object(services, "start_api_server", lambda *_, **__: (None, None)))
        ray.init(
            "local",
            num_cpus=cluster.workers * cluster.writers,
            num_gpus=cluster.gpus,
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
        _private.append(cluster)
        stack.callback(_private.clear)
        yield cluster


@contextmanager
def quiet(*loggers: str) -> Iterator[None]:
    """Keep Ray's libraries off the terminal. Their failures still come back as exceptions."""
    with ExitStack() as stack:
        for name in loggers:
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def plain(error: Exception) -> str:
    """A worker's error without Ray's colours."""
    return re.sub("\x1b\\[[0-9;]*m", "", str(error))


def _survey(workers: int | None) -> Cluster:
    """What the cluster has, or can have if it scales itself."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    scaled = state.state.get_max_resources_from_cluster_config() or {}
    gpus, cpus = (
        min(_MOST_WORKERS, max(scaled.get(kind, 0), sum(int(node.get(kind, 0)) for node in nodes)))
        for kind in ("GPU", "CPU")
    )
    if (workers or 1) > (gpus or cpus):
        kind = f"{gpus} GPUs" if gpus else f"{cpus} CPUs and no GPU"
        raise InputError(f"--workers {workers or 1} is more than the Ray cluster can run: it has {kind}.")
    probe = ray.remote(_abilities).options(num_cpus=0 if gpus else 1, num_gpus=1 if gpus else 0)
    precision, cuda, writers = ray.get(probe.remote(gpus > 0))  # which may have started the first worker node
    largest = max(1, *(int(node["Resources"].get("CPU", 0)) for node in ray.nodes()))
    return Cluster(workers or gpus or cpus, gpus, largest, precision, private=False, cuda=cuda, writers=writers)


def _abilities(gpu: bool) -> tuple[Precision, bool, int]:
    here = ray.get_runtime_context().get_node_id()
    (own,) = (node["Resources"] for node in ray.nodes() if node["NodeID"] == here)
    writers = writers_a_gpu(int(own.get("CPU", 0) // own["GPU"])) if gpu else 1
    return best_precision(gpu), gpu and torch.cuda.is_available(), writers
