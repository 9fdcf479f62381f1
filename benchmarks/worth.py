"""How many real pairs is a run's augmentation worth? Prints the table of docs/results.md.

python benchmarks/worth.py CORPUS FOLDER RUN... [--times 2,4,7] [--dropout 0.35]

The RUNs must be evaluated, and made from one --max-pairs sample of CORPUS. Students are trained, in
FOLDER and resumably, on larger samples that contain it, with one seed, and scored on the first run's test
pairs. Worth is where a run's loss falls on that curve, by interpolation in the log of the size.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from dialaug.cluster.data import run_tasks
from dialaug.cluster.session import connected
from dialaug.corpus.intake import take_in
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.splits import TEST, TRAIN, VALID
from dialaug.corpus.storage import read_json, scratch
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.arms import AUGMENTED, NOISE, RAW
from dialaug.evaluation.bench import Bench
from dialaug.evaluation.results import Results
from dialaug.evaluation.schedule import finish
from dialaug.recipe import Facts
from dialaug.stages.split_corpus import SplitCorpus
from dialaug.studies.tables import spread
from dialaug.text.pairs import sides

COLUMNS = {"loss_per_character": 3, "recall_at_1": 1, "bleu_2": 2, "distinct_2": 1}


def larger_bench(run: RunFolder, corpus: str, size: int, folder: Path, machine: Facts) -> tuple[Bench, int]:
    recipe = replace(finished.recipe_of(run), max_pairs=size)
    with scratch() as spool:
        split = SplitCorpus.of(take_in(corpus, recipe.input, spool), recipe)
        held_out = split.keys[np.isin(split.splits, (VALID, TEST))]
        real = pa.concat_tables(split.tables((split.splits == TRAIN) & ~np.isin(split.keys, held_out)))
    vocabulary, student = set_up.fitted_student(sides(real), len(real), recipe.size, recipe.network.history, machine)
    bench = Bench(folder, student, machine.gpus > 0)
    bench.set_up(vocabulary, [real], *set_up.unseen_pairs([run])[:2])
    return bench, split.count(TRAIN)


def worth(loss: float, curve: dict[float, float]) -> str:
    """`curve` has the loss for each multiple of the real pairs."""
    times, losses = zip(*sorted(curve.items(), reverse=True), strict=True)
    if not losses[0] <= loss <= losses[-1]:
        return f"over {times[0]:.1f}" if loss < losses[0] else "under 1"
    return f"{np.exp(np.interp(loss, losses, np.log(times))):.1f}"


def line(name: str, arm: dict, *more: str) -> str:
    return f"| {' | '.join([name, *(spread(arm, *column) for column in COLUMNS.items()), *more])} |"


def main(corpus: str, folder: Path, runs: list[RunFolder], times: list[int], dropout: float | None, workers) -> None:
    real = runs[0].read_summary()["real"]
    with connected(workers) as cluster:
        made = [larger_bench(runs[0], corpus, real * k, folder / f"{k}", cluster.facts()) for k in times]
        tasks = [
            partial(bench.score, RAW, 0, dropout) if dropout else partial(finish, bench, RAW, 0, RAW)
            for bench, _ in reversed(made)
        ]
        list(run_tasks(tasks, cluster, folder / "tries"))
    arms = read_json(runs[0].verdict)["arms"]
    larger = {size: Results(bench, 1).row(RAW) for bench, size in made}
    curve = {size / real: row["loss_per_character"] for size, row in ({real: arms[RAW]} | larger).items()}
    print("| The student trains on | Loss per character | R@1/10 | BLEU-2 | Distinct-2 | Verdict | Worth | Minutes |")
    print("| --- " * 8 + "|")
    for size, row in ({real: arms[RAW]} | larger).items():
        print(line(f"{size:,} real pairs", row, "", f"{size / real:.1f}", ""))
    print(line("Word noise, then real", arms[NOISE], "", worth(arms[NOISE]["loss_per_character"], curve), ""))
    for run in runs:
        verdict, minutes = read_json(run.verdict), sum(run.read_summary()["seconds"].values()) / 60
        arm = verdict["arms"][AUGMENTED]
        found = f"`{verdict['verdict']}`", worth(arm["loss_per_character"], curve), f"{minutes:.0f}"
        print(line(f"{run.path.name}, then real", arm, *found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("runs", nargs="+", type=lambda text: RunFolder(Path(text).resolve()))
    parser.add_argument("--times", default=[2, 4, 7], type=lambda text: [int(k) for k in text.split(",")])
    parser.add_argument("--dropout", type=float, help="in place of tuning it, which takes three times as long")
    parser.add_argument("--workers", type=int)
    main(**vars(parser.parse_args()))
