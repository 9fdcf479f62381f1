"""Make the paper's two human studies, as a blind page for raters and a key for the tally.

The page holds texts only, shuffled. Which system wrote what is in key.json alone.
"""

import random
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import FORMAT_VERSION, read_table, replacing, write_json
from dialaug.errors import InputError
from dialaug.evaluation.arms import ARMS, BenchFolder
from dialaug.report.pages import write_page

KEY, PAGE = "key.json", "page.html"
REAL = "real"
_SCALE = {"1": "Bad", "2": "Normal", "3": "Good"}
QUESTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "quality": {  # the criteria of the paper's Table 1
        "relevance": {"text": "Relevance: does the response fit the query?", "choices": _SCALE},
        "diversity": {"text": "Diversity: is the wording varied, not stock?", "choices": _SCALE},
        "readability": {"text": "Readability: is it grammatical?", "choices": _SCALE},
    },
    "preference": {"better": {"text": "Which reply is better?", "choices": {"0": "Reply A", "1": "Reply B"}}},
}
_TITLES = {"quality": "Rate each exchange", "preference": "Choose the better reply"}

Item = tuple[list[tuple[str, str]], list[str]]
"""The labelled texts that a rater sees, and the system behind each that is judged."""


def quality(runs: Sequence[RunFolder], folder: Path, items: int, seed: int) -> dict[str, Any]:
    """`items` generated pairs of each run, among as many real pairs, which show what the scale's top is."""
    names = [run.path.name for run in runs]
    if len({*names, REAL}) <= len(names):
        names = [str(run.path) for run in runs]
    rng = random.Random(seed)
    systems = [(name, run, "generated") for name, run in zip(names, runs, strict=True)] + [(REAL, runs[0], REAL)]
    made: list[Item] = [
        ([("Query", row["query"]), ("Response", row["response"])], [name])
        for name, run, origin in systems
        for row in _drawn(run, origin, items, rng)
    ]
    return _write("quality", made, folder, rng)


def preference(run: RunFolder, arms: Sequence[str], folder: Path, items: int, seed: int) -> dict[str, Any]:
    """Two students' replies to the same test queries. Queries that they answer alike are left out."""
    if len(set(arms)) != 2 or not set(arms) <= set(ARMS):
        raise InputError(f"--arms must be two of {', '.join(ARMS)}, not {' '.join(arms)}.")
    bench = BenchFolder(run.evaluation)
    files = [bench.scores_file(arm, 0) for arm in arms]
    if not all(file.exists() for file in files):
        raise InputError(f"{run.path} has no students' replies yet. Run `dialaug evaluate` on it first.")
    queries = read_table(bench.test_file)["query"].to_pylist()
    replies = [read_table(file)["reply"].to_pylist() for file in files]
    rng = random.Random(seed)
    differing = list({queries[row]: row for row in range(len(queries)) if replies[0][row] != replies[1][row]}.values())
    made: list[Item] = []
    for place, row in enumerate(rng.sample(differing, min(items, len(differing)))):
        a, b = place % 2, 1 - place % 2  # each arm comes first equally often
        texts = [("Query", queries[row]), ("Reply A", replies[a][row]), ("Reply B", replies[b][row])]
        made.append((texts, [arms[a], arms[b]]))
    if not made:
        raise InputError(f"the {arms[0]} and {arms[1]} students gave the same reply to every query.")
    return _write("preference", made, folder, rng)


def _drawn(run: RunFolder, origin: str, items: int, rng: random.Random) -> list[dict[str, str]]:
    total = sum(map(len, run.tables("augmented", origin, ["origin"])))
    if not total:
        raise InputError(f"{run.path} has no generated rows to rate.")
    chosen, start, tables = rng.sample(range(total), min(items, total)), 0, []
    for table in run.tables("augmented", origin, ["query", "response"]):
        tables.append(table.filter(np.isin(np.arange(start, start + len(table)), chosen)))
        start += len(table)
    return list(pa.concat_tables(tables).to_pylist())


def _write(kind: str, items: list[Item], folder: Path, rng: random.Random) -> dict[str, Any]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and an earlier study's key must not be lost. Choose another -o.")
    rng.shuffle(items)
    study = uuid.uuid4().hex
    key = {
        "format_version": FORMAT_VERSION,
        "study": study,
        "kind": kind,
        "systems": [item[1] for item in items],
    }
    shown = [item[0] for item in items]
    with replacing(folder) as draft:
        write_json(draft / KEY, key)
        write_page(
            draft / PAGE,
            "rating.html",
            title=_TITLES[kind],
            study=study,
            items=shown,
            questions=QUESTIONS[kind],
        )
    return {"kind": kind, "items": len(items), "page": str(folder / PAGE), "key": str(folder / KEY)}
