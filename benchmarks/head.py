"""A Ray head node on this machine, on loopback and with token authentication, to submit jobs to."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT, RAY = Path(__file__).parents[1], str(Path(sys.executable).with_name("ray"))


class Head(NamedTuple):
    process: psutil.Popen
    port: int
    clone: Path
    environment: dict[str, str]

    def submit(self, *arguments: object) -> subprocess.Popen:
        """Start `dialaug ARGUMENTS` as a job."""
        command = [RAY, "job", "submit", f"--address=http://127.0.0.1:{self.port}", "--working-dir", "."]
        command += ["--", "python", "-m", "dialaug", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.clone, env=self.environment, stdout=subprocess.DEVNULL)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def kill(process: psutil.Process) -> None:
    for one in [*process.children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            one.kill()


def cluster_environment(home: Path) -> dict[str, str]:
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or the dashboard asks the clouds where it runs
    return {key: value for key, value in os.environ.items() if not key.startswith("RAY_")} | {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_GRAFANA_HOST": "DISABLED",
        "GLOO_SOCKET_IFNAME": "lo",
    }


@contextmanager
def head_node(**variables: str) -> Iterator[Head]:
    with tempfile.TemporaryDirectory() as home:
        clone, port, environment = Path(home, "clone"), free_port(), cluster_environment(Path(home)) | variables
        shutil.copytree(ROOT / "dialaug", clone / "dialaug")
        command = [RAY, "start", "--head", "--block", f"--port={free_port()}", f"--dashboard-port={port}"]
        command += [f"--dashboard-agent-listen-port={free_port()}", "--object-store-memory=250000000"]
        process = psutil.Popen(command, env=environment | {"PYTHONUNBUFFERED": "1"}, stdout=subprocess.PIPE, text=True)
        try:
            if not any("Ray runtime started" in line for line in process.stdout):
                raise SystemExit("The head node did not start.")
            yield Head(process, port, clone, environment)
        finally:
            kill(process)
