"""`ray job submit` to a real cluster on this machine: a head, and two nodes with a logical GPU each."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from toys import contents, toy_pairs, wait_until, write_jsonl

import dialaug
from benchmarks.head import RAY, ROOT, cluster_environment, free_port, kill

SETTINGS = {"train.epochs": 6, "train.batch": 32, "train.parts": 2, "generate.shard_pairs": 6, "distil.relevance": 0}
FLAGS = ["-n", "3", "--size", "tiny", *(f"--set={key}={value}" for key, value in SETTINGS.items())]
# What `ray start --address` does, which that command refuses on a cluster that is held to loopback.
GPU_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

settings = {"num_cpus": 0, "num_gpus": 1, "object_store_memory": 10**8, "dashboard_agent_listen_port": 0}
node = Node(RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.1", **settings), head=False, spawn_reaper=False)
print("Ray runtime started", flush=True)
signal.pause()
"""
# Each shard waits for all the others, so the job ends only if all run at once.
SHARING = """
import sys, time, ray
from pathlib import Path
from dialaug.cluster.data import map_shards
from dialaug.cluster.session import connected

def work(shard, folder=Path(sys.argv[1])):
    (folder / f"{shard}.here").touch()
    while len(list(folder.glob("*.here"))) < 4:
        time.sleep(0.1)
    return ray.get_runtime_context().get_node_id()

with connected(None) as cluster:
    places = [node for _, node in map_shards(work, [0, 1, 2, 3], cluster, Path(sys.argv[1], "tries"), each=3)]
print("shards on each GPU:", [places.count(node) for node in set(places)])
"""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    home, port, dashboard = tmp_path_factory.mktemp("home"), free_port(), free_port()
    clone = home / "clone"
    for folder in ("dialaug", "jobs"):
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    environment, started = cluster_environment(home), []

    def start(*command):
        with (home / f"{len(started)}.log").open("w") as log:
            started.append(psutil.Popen(command, env=environment, stdout=log, stderr=log))
        wait_until(lambda: "Ray runtime started" in Path(log.name).read_text() or started[-1].poll() is not None)
        assert started[-1].poll() is None, Path(log.name).read_text()

    def submit(script, *flags, token=environment["RAY_AUTH_TOKEN"]):
        address = f"--address=http://127.0.0.1:{dashboard}"
        command = [RAY, "job", "submit", address, "--working-dir", ".", "--", "python", f"jobs/{script}.py", *flags]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=clone, env=environment | {"RAY_AUTH_TOKEN": token}, **options)

    # Where the system allows it, the second node has a folder of its own at this path, as on another machine.
    unshared = tmp_path_factory.mktemp("unshared")
    mount = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs tmpfs {unshared} && exec "$@"', "sh"]
    hidden = bool(shutil.which("unshare")) and not subprocess.run([*mount, "true"], capture_output=True).returncode
    try:
        ports = f"--port={port}", f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={free_port()}"
        start(
            RAY, "start", "--head", "--block", "--object-store-memory=100000000", "--num-cpus=1", "--num-gpus=0", *ports
        )
        for before in ((), mount if hidden else ()):
            start(*before, sys.executable, "-c", GPU_NODE, f"127.0.0.1:{port}")
        corpus = write_jsonl(home / "pairs.jsonl", toy_pairs(200))
        yield SimpleNamespace(gpus=started[1:], submit=submit, clone=clone, corpus=corpus, unshared=hidden and unshared)
    finally:
        for process in started:
            with suppress(psutil.NoSuchProcess):
                kill(process)


def refused(job, message):
    printed = job.communicate(timeout=300)[0]
    assert job.returncode and message in printed, printed


def test_a_wrong_token_and_a_request_that_can_never_be_met_fail(nodes, tmp_path):
    refused(nodes.submit("augment", "--help", token="another"), "Authentication failed")
    refused(nodes.submit("augment", nodes.corpus, "-o", tmp_path, "--workers", "3"), "it has 2 GPUs")


def test_a_folder_that_a_node_cannot_see_is_refused(nodes):
    if not nodes.unshared:
        pytest.skip("needs mount namespaces")
    refused(nodes.submit("augment", nodes.corpus, "-o", nodes.unshared / "run", *FLAGS), "cannot see")
    assert not (nodes.unshared / "run" / "manifest.json").exists()


def test_writers_share_the_gpus_evenly(nodes, tmp_path):
    (nodes.clone / "jobs" / "sharing.py").write_text(SHARING)
    assert "shards on each GPU: [2, 2]" in nodes.submit("sharing", tmp_path).communicate(timeout=300)[0]


def test_it_trains_on_both_gpu_nodes_and_outlives_the_loss_of_one(nodes, tmp_path):
    def trainers(node):
        with suppress(psutil.NoSuchProcess):
            return sum("RayTrainWorker" in "".join(child.cmdline()) for child in node.children(recursive=True))

    run = tmp_path / "run"
    job = nodes.submit("augment", nodes.corpus, "-o", run, *FLAGS)
    wait_until(lambda: [trainers(node) for node in nodes.gpus] == [1, 1] or job.poll() is not None, every=0.5)
    wait_until(lambda: len(list(run.glob("work/rounds/0/[!.]*"))) > 3 or job.poll() is not None)
    assert job.poll() is None and not (run / "summary.json").exists(), job.communicate()[0]
    kill(nodes.gpus[1])
    printed = job.communicate(timeout=300)[0]
    assert job.returncode == 0 and "2 GPU workers" in printed, printed
    dialaug.augment(nodes.corpus, tmp_path / "alone", config=run / "config.yaml", workers=1)
    assert contents(run, "augmented", "rejected") == contents(tmp_path / "alone", "augmented", "rejected")
