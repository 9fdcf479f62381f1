"""Train and score students: the paper's benchmark model, one for each arm and seed.

An arm is what a student reads before it ends on the real pairs; `raw` reads nothing first. Every method
skips what is already on disk, so any order of calls, and any interruption, gives the same result.
"""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dialaug import hardware
from dialaug.augmentation.author import NeuralAuthor
from dialaug.corpus.run_folder import real_repeats
from dialaug.corpus.storage import Place, read_json, read_table, remove, replacing, write_json, write_table
from dialaug.evaluation.arms import RAW, BenchFolder
from dialaug.evaluation.held_out import rival_queries
from dialaug.models.generator import Generator
from dialaug.models.network import FORWARD
from dialaug.models.objective import Objective
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Facts, Recipe, resolve
from dialaug.settings import TrainSettings
from dialaug.text.pairs import earlier_turns, sides
from dialaug.text.tokens import TokenPairs, open_tokens, write_tokens
from dialaug.text.vocabulary import Vocabulary
from dialaug.training.loop import Trainer

_REAL, _VALID, _RESULT = "real", "valid", "result.json"
_STUDENT = {
    "model": "s2s",
    "network.context_dropout": 0.0,
    "distil.relevance": 0.0,
    "train.parts": 1,
    "train.threads": 1,
    "decode.method": "beam",
    "decode.beam": 1,  # a wider beam finds "Yes." for every query
    "decode.batch": 1_024,
}
SCHEDULE = 3
"""Goes up when students are trained differently, so that their scores are never mixed with older ones."""
_FIRST_PASSES, _FIRST_STEPS = 3, 300
_DECAY_BY_PAIRS = 30_000  # the weights then forget in about one pass
_GENTLER = 0.4  # of the learning rate, so that the real pairs do not wipe out what came before
_MORE_EPOCHS = 2.5  # than a generator gets: a baseline under heavy dropout is slow to settle


def student_recipe(size: str, facts: Facts, history: int = 0) -> Recipe:
    """Sized to the corpus. The paper's width would only overfit at the sizes that need augmenting."""
    recipe = resolve(_STUDENT | {"size": "tiny" if size == "tiny" else "auto", "network.history": history}, facts)
    return replace(recipe, train=replace(recipe.train, epochs=math.ceil(recipe.train.epochs * _MORE_EPOCHS)))


@dataclass(frozen=True)
class Bench(BenchFolder):
    recipe: Recipe
    gpu: bool

    def set_up(self, vocabulary: Vocabulary, real: Iterable[pa.Table], valid: pa.Table, test: pa.Table) -> None:
        write_table(self.test_file, test)
        vocabulary.save(self.work / "tokenizer.json")
        self.add_arm(_REAL, real)
        self.add_arm(_VALID, [valid])

    def add_arm(self, arm: str, tables: Iterable[pa.Table]) -> None:
        if not (folder := self.work / "tokens" / arm).exists():
            write_tokens(folder, tables, self._vocabulary(), self.recipe.text.max_tokens, self.recipe.network.history)

    def pretrain(self, arm: str, seed: int) -> Place:
        """Read an arm's own pairs, with the real ones mixed in, until the validation loss stops falling."""
        if (folder := self.work / "students" / f"{arm}-{seed}").exists():
            return folder
        own, real = (self.work / "tokens" / name for name in (arm, _REAL))
        repeats = real_repeats(len(open_tokens(own)), len(open_tokens(real)))
        pairs = open_tokens(own, *[real] * repeats)
        sized = student_recipe(self.recipe.size, Facts(len(pairs)))
        passes = max(_FIRST_PASSES, math.ceil(_FIRST_STEPS / math.ceil(len(pairs) / self.recipe.train.batch)))
        decay = min(self.recipe.train.weight_decay, _DECAY_BY_PAIRS / len(pairs))
        settings = replace(self.recipe.train, epochs=passes, weight_decay=decay)
        return self._fit(folder, pairs, settings, sized.network.dropout, None)

    def trial(self, arm: str, seed: int, dropout: float) -> dict[str, Any]:
        """Go on to the real pairs with one dropout rate. Returns the validation loss and the stopping point."""
        result = self.folder / "trials" / f"{arm}-{seed}-{dropout}.json"
        if not result.exists():
            write_json(result, read_json(self._student(arm, seed, dropout) / _RESULT))
        return dict(read_json(result))

    def score(self, arm: str, seed: int, dropout: float) -> None:
        """Write, for each test pair, a student's loss, whether it wins R@1/10, and its own reply."""
        if self.scores_file(arm, seed).exists():
            return
        self.trial(arm, seed, dropout)
        author = NeuralAuthor.load(
            self._student(arm, seed, dropout), self.recipe.decode, self.gpu, self.recipe.precision
        )
        test = read_table(self.test_file)
        (queries, responses), earlier = sides(test), earlier_turns(test, self.recipe.network.history)
        nats, tokens, characters = author.surprise(queries, responses, earlier)
        hits = pa.nulls(len(queries), pa.bool_())
        if (rivals := rival_queries(queries)) is not None:
            others = [
                author.surprise([queries[row] for row in rows], responses, [earlier[row] for row in rows])[0]
                for rows in rivals.T
            ]
            hits = pa.array(nats < np.min(others, 0))
        replies = author.write(FORWARD, queries, [], 0, earlier=earlier).texts
        columns = {"nats": nats, "tokens": tokens, "characters": characters, "hit": hits, "reply": replies}
        write_table(self.scores_file(arm, seed), pa.table(columns))

    def clear_work(self) -> None:
        remove(self.work)

    def _student(self, arm: str, seed: int, dropout: float) -> Place:
        """Every arm ends on the real pairs at a lower rate: raw too, or the others would gain by that alone."""
        folder = self.work / "students" / f"{arm}-{seed}-{dropout}"
        if not folder.exists():
            real, settings = open_tokens(self.work / "tokens" / _REAL), self.recipe.train
            if arm == RAW:
                start = self._fit(folder.with_name(f"{folder.name}-first"), real, settings, dropout, None)
            else:
                start = self.pretrain(arm, seed)
            self._fit(folder, real, replace(settings, learning_rate=settings.learning_rate * _GENTLER), dropout, start)
        return folder

    def _fit(
        self, folder: Place, pairs: TokenPairs, settings: TrainSettings, dropout: float, start: Place | None
    ) -> Place:
        """Train into `folder`, from the student in `start`, which stands if training cannot better it."""
        if folder.exists():
            return folder
        # No two students share a seed, so that the arms' spreads are independent.
        seed = int.from_bytes(hashlib.sha256(folder.name.encode()).digest()[:7])
        settings = replace(settings, check_steps=max(settings.check_steps, len(pairs) // settings.batch // 5))
        recipe = replace(self.recipe, train=settings, network=replace(self.recipe.network, dropout=dropout))
        compute, vocabulary = hardware.claim(self.gpu, recipe.precision, 1), self._vocabulary()
        torch.manual_seed(seed)
        objective = Objective(Generator.recurrent(len(vocabulary), recipe.network), recipe.loss, [FORWARD])
        before = read_json(start / _RESULT) if start else {"valid_loss": math.inf, "steps": 0}
        first = StoredGenerator.load(start).generator if start else objective.generator
        objective.generator.load_state_dict(first.state_dict())
        checkpoint = folder.with_name(f"{folder.name}.checkpoint")
        valid = open_tokens(self.work / "tokens" / _VALID)
        standing = Trainer(objective, settings, seed, compute).fit(pairs, valid, checkpoint)
        gained = standing.best_loss < before["valid_loss"]
        result = {
            "dropout": dropout,
            "valid_loss": min(standing.best_loss, before["valid_loss"]),
            "first_steps": before["steps"],
            "steps": standing.best_step if gained else 0,
        }
        with replacing(folder) as draft:
            StoredGenerator(objective.generator if gained else first, vocabulary, recipe.of_generator()).save(draft)
            write_json(draft / _RESULT, result)
        remove(checkpoint)
        return folder

    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.work / "tokenizer.json")
