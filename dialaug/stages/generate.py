"""What each generating worker runs, a shard at a time."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dialaug import hardware
from dialaug.augmentation.author import Author, NeuralAuthor
from dialaug.augmentation.distil import Distiller, Screens
from dialaug.augmentation.memory import Remembering
from dialaug.augmentation.rare import RareText
from dialaug.augmentation.relevance import calibrate
from dialaug.augmentation.schemes import Proposer
from dialaug.augmentation.shard import fill
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import Place, read_array, read_json, read_table, write_json, write_table
from dialaug.models.stored import RARE
from dialaug.progress import Beacon
from dialaug.recipe import Recipe
from dialaug.stages.work import Work
from dialaug.text.pairs import IN_CONTEXT, earlier_turns, sides

_SPARE_ROWS = 2  # so that a small n does not give up after a little bad luck


@dataclass(frozen=True)
class Generation:
    run: RunFolder
    recipe: Recipe
    gpu: bool
    job_id: str  # so that a worker which outlives a job never serves the next with what it has loaded
    memory: Place | None = None  # of draws that other runs of a sweep have made

    def set_threshold(self, _: int) -> None:
        work, recipe = Work(self.run), self.recipe
        valid, spare = read_table(work.validation), read_table(self.run.shard("real", 0), IN_CONTEXT)
        found = calibrate(_author(self), valid, spare, recipe.distil.relevance, recipe.seed, recipe.network.history)
        write_json(work.calibration, found)

    def fill_shard(self, round_: int, shard: int) -> None:
        """Write a shard's candidates for one round.

        The first round wants n pairs for each source. A later one makes up for the rows that the
        shard lost to other shards in the round before.
        """
        recipe, work = self.recipe, Work(self.run)
        remembering = Remembering(_author(self), self.memory / f"{round_}-{shard}") if self.memory else None
        author = remembering or _author(self)
        real = read_table(self.run.shard("real", shard), IN_CONTEXT)
        distiller = Distiller(sides(real), _screens(self, round_), author, recipe.distil)
        wanted = np.full(len(real), recipe.n)
        if round_:
            before = work.rounds.judged(shard, round_)
            distiller.remember(before.filter(before["reason"].is_null()))
            wanted = np.bincount(work.rounds.lost(round_ - 1, shard), minlength=len(real))
        earlier = earlier_turns(real, recipe.network.history)
        proposer = Proposer(author, recipe.scheme, recipe.generate, sides(real), earlier)
        seed = hardware.derive_seed(recipe.seed, shard, round_)
        rows = recipe.n + _SPARE_ROWS
        attempts = recipe.generate.attempts * rows, recipe.generate.bold_attempts * rows
        beacon = Beacon(work.beacons / str(shard))
        judged = fill(proposer, distiller, wanted, attempts, seed, beacon.send)
        if remembering:
            remembering.save()
        write_table(work.rounds.candidates(round_, shard), judged)
        beacon.close()


@lru_cache(maxsize=1)
def _screens(generation: Generation, round_: int) -> Screens:
    work = Work(generation.run)
    threshold = read_json(work.calibration)["threshold"] if generation.recipe.distil.relevance else None
    rare = [RareText(read_array(file)) for file in (work.rare, generation.run.generator / RARE) if file.exists()]
    if len(rare) == 2 and np.array_equal(rare[0].keys, rare[1].keys):
        rare.pop()
    return Screens(work.rounds.corpus_keys(round_), read_array(work.held_out_keys), threshold, rare)


@lru_cache(maxsize=1)
def _author(generation: Generation) -> Author:
    recipe = generation.recipe
    return NeuralAuthor.load(generation.run.generator, recipe.decode, generation.gpu, recipe.precision)
