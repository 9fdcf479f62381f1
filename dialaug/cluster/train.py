"""Run one function on every rank of a torch.distributed group, with Ray Train."""

from collections.abc import Callable

from dialaug.cluster.session import Cluster
from dialaug.corpus.storage import scratch


def on_every_rank(work: Callable[[int], object], ranks: int, threads: int, cluster: Cluster) -> None:
    """Call `work(rank)`. If a worker dies all are restarted, so `work` must resume by itself."""
    if cluster.inline:
        work(0)
        return
    from dialaug.cluster.torch_trainer import fit  # slow to import

    with scratch() as storage:
        fit(work, ranks, threads, cluster, storage)
