"""Run `augment` as a Ray job on corpora of growing size, and print the table of docs/cluster.md. Linux only.

python -m benchmarks.scale FOLDER CORPUS... [--pairs 130000,600000,1300000] [-n 10]

Each CORPUS is a folder of .jsonl.gz files with a {"turns": [...]} a line. Turns one or two apart make a pair, which is
good enough for timing. A finished size is not run again.
"""

import argparse
import gzip
import json
import random
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.head import Head, head_node
from benchmarks.main_job import memory
from dialaug.studies.tables import Table

HELD_OUT, STAGES = 5_000, ("prepare", "train", "generate", "write")
# One generator for all sizes, and so small a one that it is the rest of the job that gets measured.
RECIPE = ["--size", "tiny", "--scheme", "1-n", "--set", "train.epochs=1", "--set", "train.batch=256"]
RECIPE += ["--set", "train.check_steps=250", "--set", "decode.batch=4096"]


def distinct_pairs(corpora: list[Path]) -> pa.Table:
    """Shuffled, so that every size has the same mixture."""
    found: dict[tuple[str, str], None] = {}
    for file in (file for corpus in corpora for file in sorted(corpus.glob("*.jsonl.gz"))):
        with gzip.open(file, "rt", encoding="utf-8") as lines:
            for turns in (json.loads(line)["turns"] for line in lines):
                found.update(dict.fromkeys(pair for gap in (1, 2) for pair in zip(turns, turns[gap:], strict=False)))
    pairs = list(found)
    random.Random(0).shuffle(pairs)
    return pa.table(list(zip(*pairs, strict=True)), ["query", "response"])


def write_corpora(folder: Path, corpora: list[Path], sizes: list[int]) -> None:
    pairs = distinct_pairs(corpora)
    if len(pairs) < max(sizes) + 2 * HELD_OUT:
        raise SystemExit(f"These corpora give only {len(pairs):,} pairs.")
    parts = {"valid": (0, HELD_OUT), "test": (HELD_OUT, HELD_OUT)} | {size: (2 * HELD_OUT, size) for size in sizes}
    for name, part in parts.items():
        pq.write_table(pairs.slice(*part), folder / f"{name}.parquet", row_group_size=50_000)


def driver_peak(head: Head) -> int:
    """The most resident memory that the job's own process has had."""
    for process in head.process.children(recursive=True):
        with suppress(psutil.Error, OSError, IndexError):
            if process.cmdline()[1:4] == ["-m", "dialaug", "augment"]:
                return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return 0


def measured(folder: Path, size: int, name: str, *flags: object) -> dict:
    """The run's summary, with the peak memory of its driver and of the whole node."""
    result, run = folder / f"{name}.json", folder / name
    if not result.exists():
        shutil.rmtree(run, ignore_errors=True)  # a resumed run would not show its peaks
        held_out = ["--valid", folder / "valid.parquet", "--test", folder / "test.parquet"]
        with head_node(MLFLOW_TRACKING_URI=f"sqlite:///{folder / 'mlflow.db'}") as head:
            job = head.submit("augment", folder / f"{size}.parquet", "-o", run, *held_out, *RECIPE, *flags)
            peaks = {"driver": 0, "whole": 0}
            while job.poll() is None:
                now = {"driver": driver_peak(head), "whole": memory(head.process)}
                peaks = {key: max(peaks[key], now[key]) for key in peaks}
                with suppress(subprocess.TimeoutExpired):
                    job.wait(5)
        if job.returncode:
            raise SystemExit(f"The job on {size:,} pairs failed.")
        result.write_text(json.dumps(json.loads((run / "summary.json").read_text()) | peaks))
    return json.loads(result.read_text())


def main(folder: Path, corpora: list[Path], pairs: list[int], n: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not all((folder / f"{size}.parquet").exists() for size in pairs):
        write_corpora(folder, corpora, pairs)
    runs = [measured(folder, size, f"run-{size}-{n}", "-n", n, "--workers", 2) for size in pairs]
    rows = {
        "Minutes": [f"{sum(run['seconds'].values()) / 60:.1f}" for run in runs],
        **{
            f"Microseconds a pair: {stage}": [f"{1e6 * run['seconds'][stage] / run['real']:,.0f}" for run in runs]
            for stage in STAGES
        },
        "Candidates a row": [f"{run['candidates'] / run['generated']:.2f}" for run in runs],
        "Rows delivered": [f"{run['generated'] / run['requested']:.1%}" for run in runs],
        "Driver, GB": [f"{run['driver'] / 1e9:.2f}" for run in runs],
        "Whole node, GB": [f"{run['whole'] / 1e9:.1f}" for run in runs],
    }
    header = ["Pairs", *(f"{run['real']:,}" for run in runs)]
    print(Table("At scale", header, [[label, *cells] for label, cells in rows.items()]).markdown())
    trained = folder / f"run-{pairs[0]}-{n}"
    alone = measured(folder, pairs[0], f"{trained.name}-alone", "-n", n, "--workers", 1, "--generator", trained)
    gain = alone["seconds"]["generate"] / runs[0]["seconds"]["generate"]
    print(f"Two workers generate {gain:.2f} times as fast as one.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("corpora", nargs="+", type=Path)
    sizes = [130_000, 600_000, 1_300_000]
    parser.add_argument("--pairs", default=sizes, type=lambda text: [int(size) for size in text.split(",")])
    parser.add_argument("-n", type=int, default=10)
    main(**vars(parser.parse_args()))
