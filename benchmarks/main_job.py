"""Time one `dialaug augment` and watch its memory, over all of its processes. Linux only.

python benchmarks/main_job.py CORPUS -o RUN --max-pairs 10000
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil


def memory(job: psutil.Process) -> int:
    """Proportional set size, so that libraries which the processes share are counted once."""
    total = 0
    for process in [job, *job.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def main(flags: list[str]) -> None:
    start, peak = time.monotonic(), 0
    with tempfile.TemporaryFile() as output:
        job = subprocess.Popen([sys.executable, "-m", "dialaug", "augment", *flags, "--json"], stdout=output)
        while job.poll() is None:
            peak = max(peak, memory(psutil.Process(job.pid)))
            with suppress(subprocess.TimeoutExpired):
                job.wait(3)
        if job.returncode:
            sys.exit(job.returncode)
        output.seek(0)
        summary = json.load(output)
    figures = {
        "minutes": round((time.monotonic() - start) / 60, 1),
        "peak_gb": round(peak / 1e9, 1),
        "delivered": summary["generated"] / summary["requested"],
    }
    shown = ("seconds", "candidates", "rejected", "relevance_filter", "training")
    print(json.dumps(figures | {key: summary[key] for key in shown}, indent=2))


if __name__ == "__main__":
    main(sys.argv[1:])
