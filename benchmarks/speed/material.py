"""What both sides are given: the same pairs, already cut into the same tokens."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

import dialaug
from dialaug.corpus.run_folder import RunFolder
from dialaug.evaluation import finished, set_up
from dialaug.hardware import Compute, best_precision, claim
from dialaug.recipe import Facts, Recipe, resolve
from dialaug.text.pairs import sides
from dialaug.text.tokens import TokenPairs, open_tokens, write_tokens
from dialaug.text.vocabulary import Vocabulary

PAIRS, PAPERS_WORDS = 10_000, 40_000
CORES = len(os.sched_getaffinity(0))
PRECISION = best_precision(gpu=False)
FRESH = "timed"
"""The folder of the runs that are timed."""
_VALID_PAIRS = 1_000


def all_cores() -> Compute:
    return claim(False, PRECISION, CORES)


def papers_seq2seq() -> Recipe:
    """One direction. Each half of our encoder has half the width of Eole's, which reads one way."""
    shape = {"network.shared": True, "network.encoder_hidden": 250, "network.dropout": 0.3}
    return resolve({"size": "paper", "model": "s2s"} | shape, Facts(PAIRS))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Material:
    corpus: str
    folder: Path
    eole: Path

    def augment(self, name: str, **flags: object) -> dict:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{self.folder / 'mlflow.db'}"
        self.folder.mkdir(parents=True, exist_ok=True)
        return dialaug.augment(self.corpus, self.folder / name, max_pairs=PAIRS, base_model="none", **flags)

    @cached_property
    def run(self) -> RunFolder:
        """The main job, for its pairs and its generator."""
        self.augment("run", n=1)
        return RunFolder(self.folder / "run")

    @cached_property
    def train(self) -> pa.Table:
        return pa.concat_tables(finished.pairs(self.run, "real"))

    @cached_property
    def valid(self) -> pa.Table:
        """Pairs that are not in training, and that neither vocabulary would cut short."""
        table = set_up.unseen_pairs([self.run])[0]
        lengths = [vocabulary.lengths([side]) for vocabulary in (self.words, self.subwords) for side in sides(table)]
        return table.filter([max(own) <= 32 for own in zip(*lengths, strict=True)])[:_VALID_PAIRS]

    @cached_property
    def valid_in_words(self) -> pa.Table:
        """Those whose responses have only words of training. Others would cost a model of words far more than ours."""
        known = {word for ids in self.words.encode(sides(self.train)[1]) for word in ids}
        return self.valid.filter([known.issuperset(ids) for ids in self.words.encode(sides(self.valid)[1])])

    @cached_property
    def words(self) -> Vocabulary:
        """The paper's: the commonest 40,000 words."""
        return Vocabulary.learn(sides(self.train), papers_seq2seq().text)

    @cached_property
    def subwords(self) -> Vocabulary:
        return Vocabulary.load(self.run.generator / "tokenizer.json")

    def tokens(self, table: pa.Table, vocabulary: Vocabulary, name: str, limit: int = 50) -> TokenPairs:
        write_tokens(self.folder / "tokens" / name, [table], vocabulary, limit, history=0)
        return open_tokens(self.folder / "tokens" / name)
