"""One run, in processes of its own, that is killed and interrupted at each stage."""

import ipaddress
import json
import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from mlflow import MlflowClient
from safetensors import safe_open
from toys import contents, toy_pairs, wait_until, write_jsonl

import dialaug
from dialaug.corpus.run_folder import RunFolder
from dialaug.evaluation.finished import recipe_of
from dialaug.stages.train import train

JOB = Path(__file__).parents[2] / "jobs" / "augment.py"
FLAGS = "-n 3 --size tiny --workers 2 --set generate.shard_pairs=4 --set train.epochs=100 --set train.patience=99"


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        # Ray's two agents, which do no work of ours, take a minute to notice a kill.
        return process.status() == psutil.STATUS_ZOMBIE or "Agent" in "".join(process.cmdline()[:1])
    return True


@contextmanager
def started(corpus, run):
    """Run the job, and afterwards wait until its workers have gone too."""
    with (run.parent / "log").open("w") as log:
        # Without what the tests' own Ray has set, so that the job must set it for itself.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_"))}
        command = [sys.executable, JOB, corpus, "-o", run, *FLAGS.split()]
        job = psutil.Popen(
            command,
            stdout=log,
            stderr=log,
            env=environment,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    job.family = []
    try:
        yield job
        job.status_code = job.wait(300)
        wait_until(lambda: all(map(has_ended, job.family)))
        job.printed = (run.parent / "log").read_text()
    finally:
        for process in [job, *job.family]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def stop(job, how):
    job.family = job.children(recursive=True)
    job.send_signal(how)


def checkpoint_step(run):
    with suppress(FileNotFoundError), safe_open(run / "work" / "checkpoint.safetensors", "pt") as file:
        return json.loads(file.metadata()["standing"])["step"]
    return 0


def shard_times(run):
    return {path.name: path.stat().st_mtime_ns for path in (run / "work" / "rounds" / "0").glob("[!.]*.parquet")}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    corpus, run = write_jsonl(folder / "pairs.jsonl", toy_pairs(100)), folder / "run"
    story = SimpleNamespace(run=run, unbroken=folder / "unbroken")

    with started(corpus, run) as story.killed_in_training:
        job = story.killed_in_training
        wait_until(lambda: checkpoint_step(run) >= 100, job)
        story.commands, story.sockets = [], []
        for process in [job, *job.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                story.commands.append(" ".join(process.cmdline()))
                story.sockets += process.net_connections()
        stop(job, signal.SIGKILL)
    story.killed_at = checkpoint_step(run)

    with started(corpus, run) as story.interrupted:
        wait_until(lambda: checkpoint_step(run) != story.killed_at, story.interrupted)
        story.next_checkpoint = checkpoint_step(run)
        stop(story.interrupted, signal.SIGINT)

    train(RunFolder(run), recipe_of(RunFolder(run)), False, 0)  # here, which spares a third start of Ray Train
    with started(corpus, run) as job:
        wait_until(lambda: shard_times(run), job)
        stop(job, signal.SIGKILL)
    story.shards_at_kill = shard_times(run)

    with started(corpus, run) as story.finished:
        wait_until(lambda: len(shard_times(run)) > len(story.shards_at_kill), story.finished)
        story.shards_later = shard_times(run)

    dialaug.augment(corpus, story.unbroken, config=run / "config.yaml", workers=1)
    return story


def test_the_output_equals_an_unbroken_runs(story):
    assert story.finished.status_code == 0
    folders = "augmented", "rejected", "valid", "test", "generator"
    assert contents(story.run, *folders) == contents(story.unbroken, *folders)
    assert not (story.run / "work").exists()


def test_training_goes_on_from_the_last_checkpoint(story):
    assert 100 <= story.killed_at < story.next_checkpoint < 300


def test_finished_shards_are_not_made_again(story):
    assert 0 < len(story.shards_at_kill) < 23
    assert story.shards_at_kill.items() < story.shards_later.items()


def test_ctrl_c_exits_130_and_says_how_to_go_on(story):
    assert story.interrupted.status_code == 130
    assert "Run the same command again to resume" in story.interrupted.printed
    assert "Traceback" not in story.interrupted.printed


def test_all_attempts_log_to_one_mlflow_run_with_no_step_twice(story):
    client = MlflowClient()
    experiment = client.get_experiment_by_name("dialaug").experiment_id
    (logged,) = client.search_runs([experiment], f"tags.`dialaug.folder` = '{story.run}'")
    assert logged.info.status == "FINISHED"
    assert [point.step for point in client.get_metric_history(logged.info.run_id, "kl")] == list(range(25, 301, 25))


def test_the_private_ray_uses_loopback_only_and_has_no_dashboard(story):
    addresses = {ipaddress.ip_address(end.ip) for one in story.sockets for end in (one.laddr, one.raddr) if end}
    assert addresses and all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses)
    assert sum("RayTrainWorker" in command for command in story.commands) == 2
    assert not any("dashboard/dashboard.py" in command for command in story.commands)


def test_the_log_has_only_our_own_lines(story):
    ours = ("Corpus:", "Recipe:", "prepare:", "train:", "generate:", "write:", "Training resumes", "Generation resumes")
    lines = [*story.killed_in_training.printed.splitlines(), *story.finished.printed.split("\n\n")[0].splitlines()]
    assert lines[-1].startswith("write:") and [line for line in lines if not line.startswith(ours)] == []
