"""A sample of one corpus: runs made from them, students of those, and students of more real pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

import dialaug
from dialaug.cluster.session import Cluster
from dialaug.corpus.intake import take_in
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.splits import TEST, TRAIN, UNSAMPLED, VALID
from dialaug.corpus.storage import scratch, write_json
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.bench import Bench
from dialaug.progress import Observer
from dialaug.stages.split_corpus import SplitCorpus
from dialaug.students import Arms, run_students
from dialaug.text.pairs import sides
from dialaug.text.words import among


@dataclass
class Sample:
    corpus: str
    folder: Path
    cluster: Cluster
    pairs: int
    n: int
    size: str
    seeds: int
    times: Sequence[int]
    base_model: str | None

    def run(self, name: str, generator: str | None = None, **flags: object) -> RunFolder:
        """`generator` names an earlier run."""
        reused = generator and self.folder / generator
        flags = {"max_pairs": self.pairs, "n": self.n, "size": self.size} | flags
        dialaug.augment(self.corpus, self.folder / name, generator=reused, **flags)
        return RunFolder(self.folder / name)

    @cached_property
    def real(self) -> RunFolder:
        """A run with the real rows alone. Every other has the same, and never writes a held-out pair."""
        return self.run("real", n=0, base_model="none", settings={"train.epochs": 1, "distil.relevance": 0})

    @cached_property
    def count(self) -> int:
        return finished.count(self.real, "real")

    def bench(self, name: str = "students", history: int = 0) -> Bench:
        return set_up.open_bench(self.folder / name, [self.real], self.cluster.facts(), history=history)[0]

    def train(self, bench: Bench, arms: Arms, seeds: int) -> None:
        run_students([(bench, arms)], seeds, self.cluster, Observer())

    def larger_bench(self, times: int) -> Bench:
        """On a sample that contains this one, or on all that the corpus has. The held-out pairs stay the same."""
        (real, count), facts = self._part(TRAIN, times), self.cluster.facts()
        vocabulary, student = set_up.fitted_student(sides(real), len(real), self.size, 0, facts)
        bench = Bench(self.folder / f"times-{times}", student, facts.gpus > 0)
        bench.set_up(vocabulary, [real], *set_up.unseen_pairs([self.real])[:2])
        write_json(bench.folder / "pairs.json", count)
        return bench

    def left_over(self) -> pa.Table:
        """The corpus's training pairs that are not in the sample."""
        return self._part(UNSAMPLED, 1)[0]

    def _part(self, part: int, times: int) -> tuple[pa.Table, int]:
        """Without copies of held-out pairs; and its size with them."""
        recipe = replace(finished.recipe_of(self.real), max_pairs=times * self.pairs)
        with scratch() as spool:
            split = SplitCorpus.of(take_in(self.corpus, recipe.input, spool), recipe)
            held_out = among(split.keys, split.keys[np.isin(split.splits, (VALID, TEST))])
            return pa.concat_tables(split.tables((split.splits == part) & ~held_out)), split.count(part)
