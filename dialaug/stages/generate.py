"""Stages 3 and 4: what each generating worker runs, a shard at a time."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dialaug import hardware
from dialaug.augmentation.author import Author, NeuralAuthor
from dialaug.augmentation.distil import Distiller, Screens
from dialaug.augmentation.relevance import calibrate
from dialaug.augmentation.schemes import Proposer
from dialaug.augmentation.shard import fill
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import read_json, read_table, write_json, write_table
from dialaug.models.stored import StoredGenerator
from dialaug.progress import Beacon
from dialaug.recipe import Recipe
from dialaug.stages.work import Work
from dialaug.text.pairs import PAIR, sides

_SPARE_ROWS = 2  # so that a small n does not give up after a little bad luck


@dataclass(frozen=True)
class Generation:
    run: RunFolder
    recipe: Recipe
    gpu: bool
    generator_digest: str  # so that a worker which outlives a run never serves the next with old weights

    def author(self) -> Author:
        return _loaded(self)

    def set_threshold(self, _: int = 0) -> None:
        work = Work(self.run)
        spare = read_table(self.run.shard("real", 0), PAIR)
        share, seed = self.recipe.distil.relevance, self.recipe.seed
        write_json(work.calibration, calibrate(self.author(), read_table(work.validation), spare, share, seed))

    def fill_shard(self, round_: int, shard: int) -> int:
        """Write a shard's candidates for one round; return how many it kept.

        The first round wants n pairs for each source. A later one makes up for the rows that the
        shard lost to other shards in the round before.
        """
        recipe, work, author = self.recipe, Work(self.run), self.author()
        queries, responses = sides(read_table(self.run.shard("real", shard), PAIR))
        threshold = read_json(work.calibration)["threshold"] if recipe.distil.relevance else None
        screens = Screens(work.rounds.corpus_keys(round_), np.load(work.held_out_keys), threshold)
        distiller = Distiller(queries, responses, screens, author.relevance, recipe.distil)
        wanted = np.full(len(queries), recipe.n)
        if round_:
            earlier = work.rounds.judged(shard, round_)
            distiller.remember(earlier.filter(earlier["reason"].is_null()))
            wanted = np.bincount(work.rounds.lost(round_ - 1, shard), minlength=len(queries))
        proposer = Proposer(author, recipe.scheme, recipe.generate.chain, queries, responses)
        seed = hardware.derive_seed(recipe.seed, shard, round_)
        rows = recipe.n + _SPARE_ROWS
        attempts = recipe.generate.attempts * rows, recipe.generate.bold_attempts * rows
        beacon = Beacon(work.beacons / str(shard))
        judged = fill(proposer, distiller, wanted, attempts, seed, beacon.send)
        write_table(work.rounds.candidates(round_, shard), judged)
        beacon.close()
        return int(judged["reason"].null_count)


@lru_cache(maxsize=1)
def _loaded(generation: Generation) -> Author:
    # One thread, whatever the machine: the order of a sum, and so the rows, would follow the count.
    compute = hardware.claim(generation.gpu, generation.recipe.precision, threads=1)
    return NeuralAuthor(StoredGenerator.load(generation.run.generator), generation.recipe.decode, compute)
