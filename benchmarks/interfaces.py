"""Time each command from the shell, from Python and as a Ray job, and print a table of seconds.

python -m benchmarks.interfaces CORPUS --pairs 200 [-n 10] [--commands inspect,augment,...] [--through shell,python,job]

It works on the corpus's first pairs, with `--size tiny`, so that what it times is mostly what is not the model.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import dialaug
from benchmarks.head import head_node
from dialaug.corpus.intake import take_in
from dialaug.corpus.readers import ReadOptions

COMMANDS = "inspect", "score", "augment", "export", "chat", "evaluate", "tune"
SPACE = Path(__file__).parents[1] / "tune_spaces" / "quick.yaml"


def write_inputs(corpus: str, count: int, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as spool:
        tables = take_in(corpus, ReadOptions(), Path(spool)).batches()
        pairs = list(
            islice((row for table in tables for row in table.select(["query", "response"]).to_pylist()), count)
        )
    (folder / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    for side in ("query", "response"):
        (folder / side).write_text("".join(" ".join(pair[side].split()) + "\n" for pair in pairs), "utf-8")


def call_of(command: str, inputs: Path, outputs: Path, n: int) -> tuple[list[Path], dict]:
    """Its arguments and its keywords, which are also its flags."""
    pairs, run, small = inputs / "pairs.jsonl", outputs / "run", {"size": "tiny", "n": n}
    return {
        "inspect": ([pairs], {}),
        "score": ([inputs / "query", inputs / "response"], {}),
        "augment": ([pairs], {"output": run} | small),
        "export": ([run], {"output": outputs / "rows.jsonl", "format": "openai"}),
        "chat": ([run], {}),
        "evaluate": ([run], {"seeds": 2}),
        "tune": ([pairs], {"output": outputs / "sweep", "space": SPACE} | small),
    }[command]


def main(corpus: str, pairs: int, n: int, commands: list[str], through: list[str]) -> None:
    with ExitStack() as stack:
        folder, seconds = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        write_inputs(corpus, pairs, folder)
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder / 'mlflow.db'}"
        for interface in through:
            (folder / interface).mkdir()
            with ExitStack() as running:
                head = running.enter_context(head_node()) if interface == "job" else None
                for command in commands:
                    given, keywords = call_of(command, folder, folder / interface, n)
                    flags = [
                        part for key, value in keywords.items() for part in ("-n" if key == "n" else f"--{key}", value)
                    ]
                    words, start = [command, *map(str, given + flags)], time.perf_counter()
                    if interface == "python":
                        getattr(dialaug, command)(*given, **keywords)
                    elif head and command == "chat":
                        continue  # a job has nobody to talk to
                    elif head and head.submit(*words).wait():
                        raise SystemExit(f"The job `{command}` failed.")
                    elif not head:
                        program = [sys.executable, "-m", "dialaug", *words]
                        subprocess.run(program, input=b"Hello\n", capture_output=True, check=True)
                    seconds[command, interface] = f"{time.perf_counter() - start:.1f}"
    print(f"| | {' | '.join(through)} |\n{'| --- ' * (len(through) + 1)}|")
    for command in commands:
        print(f"| `{command}` | {' | '.join(seconds.get((command, interface), '') for interface in through)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--pairs", type=int, required=True)
    parser.add_argument("-n", type=int, default=10)
    parser.add_argument("--commands", type=lambda text: text.split(","), default=COMMANDS)
    parser.add_argument("--through", type=lambda text: text.split(","), default=["shell", "python", "job"])
    main(**vars(parser.parse_args()))
