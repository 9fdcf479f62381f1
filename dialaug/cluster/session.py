"""Join the user's Ray cluster, or start a private one; and see what it has to offer."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

import ray
import torch
from ray._private import ray_constants, services
from ray._private.utils import get_num_cpus

from dialaug.errors import InputError
from dialaug.hardware import best_precision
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


@dataclass(frozen=True)
class Cluster:
    workers: int
    gpus: int
    cpus: int  # of its largest node
    precision: Precision
    private: bool

    @classmethod
    def local(cls, workers: int | None) -> "Cluster":
        """This machine, before any Ray is started on it."""
        gpus, cpus = torch.cuda.device_count(), max(1, int(get_num_cpus(override_docker_cpu_warning=True)))
        most = gpus or _MOST_WORKERS_A_CPU * cpus
        if workers and workers > most:
            raise InputError(f"--workers {workers} is more than this machine can run ({most}).")
        return cls(workers or gpus or cpus, gpus, cpus, best_precision(gpus > 0), private=True)

    def facts(self) -> Facts:
        """What a recipe needs to know of it."""
        return Facts(gpus=min(self.gpus, self.workers), cpus=self.cpus, precision=self.precision)


_private: list[Cluster] = []  # the private Ray that is running, for the jobs that a study starts within it


@contextmanager
def connected(workers: int | None) -> Iterator[Cluster]:
    """Use the Ray that this process has, else the one that RAY_ADDRESS names, else a private one."""
    with ExitStack() as stack:
        if ray.is_initialized():
            found = _survey(workers)
            yield replace(found, private=True, cpus=_private[0].cpus) if _private else found
            return
        stack.callback(ray.shutdown)
        if (address := os.environ.get("RAY_ADDRESS") or "local") != "local":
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
            num_cpus=cluster.workers,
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
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus, cpus = (sum(int(node.get(kind, 0)) for node in nodes) for kind in ("GPU", "CPU"))
    if (workers or 1) > (gpus or cpus):
        kind = f"{gpus} GPUs" if gpus else f"{cpus} CPUs and no GPU"
        raise InputError(f"--workers {workers or 1} is more than the Ray cluster can run: it has {kind}.")
    probe = ray.remote(best_precision).options(num_cpus=0 if gpus else 1, num_gpus=1 if gpus else 0)
    largest = max(int(node.get("CPU", 0)) for node in nodes)
    return Cluster(workers or gpus or cpus, gpus, largest, ray.get(probe.remote(gpus > 0)), private=False)
