"""Try `evaluate`'s rule on data whose worth is known, in place of a run's generated rows.

python benchmarks/controls.py RUN CORPUS FOLDER

RUN must be evaluated, and made from CORPUS with --max-pairs: the pairs left over are the additional
real ones. FOLDER starts as a copy of RUN's evaluation, so the baselines are not trained again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from dialaug.cluster.session import connected
from dialaug.corpus.intake import take_in
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.splits import TEST, UNSAMPLED, VALID
from dialaug.corpus.storage import read_json
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.arms import NOISE
from dialaug.evaluation.results import Results
from dialaug.evaluation.verdict import decide, differences
from dialaug.progress import Observer
from dialaug.stages.split_corpus import SplitCorpus
from dialaug.students import run_students


def left_over(run: RunFolder, corpus: str) -> pa.Table:
    recipe = finished.recipe_of(run)
    with tempfile.TemporaryDirectory() as spool:
        split = SplitCorpus.of(take_in(corpus, recipe.input, Path(spool)), recipe)
        held_out = split.keys[np.isin(split.splits, (VALID, TEST))]
        return pa.concat_tables(split.tables((split.splits == UNSAMPLED) & ~np.isin(split.keys, held_out)))


def main(run: RunFolder, corpus: str, folder: Path) -> None:
    generated = pa.concat_tables(finished.pairs(run, "generated"))
    responses = generated["response"].take(np.random.default_rng(0).permutation(len(generated)))
    arms = {
        "identical": pa.concat_tables(finished.pairs(run, "real")),
        "shuffled": pa.table({"query": generated["query"], "response": responses}),
        "more_real": left_over(run, corpus),
    }
    seeds = read_json(run.verdict)["seeds"]
    if not folder.exists():
        shutil.copytree(run.evaluation, folder)
    with connected(None) as cluster:
        bench, held_out = set_up.open_bench(folder, [run], cluster.facts())
        pairs = {NOISE: set_up.noise_pairs(run, len(generated))} | {name: [table] for name, table in arms.items()}
        run_students(bench, pairs, seeds, cluster, Observer())
    for name, table in arms.items():
        found = differences(Results(bench, seeds), name)
        print(name, f"({len(table):,} pairs):", decide(found, held_out["test"]).verdict, found["raw"])


if __name__ == "__main__":
    main(RunFolder(Path(sys.argv[1]).resolve()), sys.argv[2], Path(sys.argv[3]).resolve())
