"""Train and score students: the paper's benchmark model, one for each arm and seed.

An arm is what a student reads before the real pairs; `raw` reads nothing first. Every method
skips what is already on disk, so any order of calls, and any interruption, gives the same result.
"""

import hashlib
import math
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dialaug import hardware
from dialaug.augmentation.author import NeuralAuthor
from dialaug.corpus.storage import read_json, read_table, replacing, write_json, write_table
from dialaug.evaluation.arms import RAW, BenchFolder
from dialaug.evaluation.held_out import rival_queries
from dialaug.models.generator import FORWARD
from dialaug.models.objective import Objective
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Facts, Recipe, resolve
from dialaug.settings import TrainSettings
from dialaug.text.batches import TokenPairs
from dialaug.text.pairs import sides
from dialaug.text.vocabulary import Vocabulary
from dialaug.training.loop import Trainer

DROPOUTS = (0.2, 0.35, 0.5)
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
_FIRST_PASSES, _FIRST_STEPS = 3, 300
_GENTLER = 0.4  # of the learning rate, so that the real pairs do not wipe out what came before
_MORE_EPOCHS = 2.5  # than a generator gets: the baseline must stop by itself, not by the budget


def student_recipe(size: str, facts: Facts) -> Recipe:
    """Sized to the corpus. The paper's width would only overfit at the sizes that need augmenting."""
    recipe = resolve(_STUDENT | {"size": "tiny" if size == "tiny" else "auto"}, facts)
    return replace(recipe, train=replace(recipe.train, epochs=math.ceil(recipe.train.epochs * _MORE_EPOCHS)))


@dataclass(frozen=True)
class Bench(BenchFolder):
    recipe: Recipe
    gpu: bool

    def set_up(self, vocabulary: Vocabulary, real: Iterable[pa.Table], valid: pa.Table, test: pa.Table) -> None:
        write_table(self.test_file, test)
        self.work.mkdir(exist_ok=True)
        vocabulary.save(self.work / "tokenizer.json")
        self.add_arm(_REAL, real)
        self.add_arm(_VALID, [valid])

    def add_arm(self, arm: str, tables: Iterable[pa.Table]) -> None:
        if not (folder := self.work / "tokens" / arm).exists():
            vocabulary, limit = self._vocabulary(), self.recipe.text.max_tokens
            with replacing(folder) as draft:
                TokenPairs.write(draft, (vocabulary.encode_sides(sides(table), limit) for table in tables))

    def pretrain(self, arm: str, seed: int) -> Path:
        """Read an arm's own pairs, until the loss on real validation pairs stops falling."""
        pairs = TokenPairs(self.work / "tokens" / arm)
        sized = student_recipe(self.recipe.size, Facts(len(pairs)))
        passes = max(_FIRST_PASSES, math.ceil(_FIRST_STEPS / math.ceil(len(pairs) / self.recipe.train.batch)))
        settings = replace(self.recipe.train, epochs=passes, weight_decay=sized.train.weight_decay)
        return self._fit(self.work / "students" / f"{arm}-{seed}", pairs, settings, sized.network.dropout, None)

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
        stored = StoredGenerator.load(self._student(arm, seed, dropout))
        author = NeuralAuthor(stored, self.recipe.decode, hardware.claim(self.gpu, self.recipe.precision, 1))
        queries, responses = sides(read_table(self.test_file))
        nats, tokens, characters = author.surprise(queries, responses)
        hits = pa.nulls(len(queries), pa.bool_())
        if (rivals := rival_queries(queries)) is not None:
            others = [author.surprise([queries[row] for row in rows], responses)[0] for rows in rivals.T]
            hits = pa.array(nats < np.min(others, 0))
        replies = author.write(FORWARD, queries, [], 0).texts
        columns = {"nats": nats, "tokens": tokens, "characters": characters, "hit": hits, "reply": replies}
        write_table(self.scores_file(arm, seed), pa.table(columns))

    def clear_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def _student(self, arm: str, seed: int, dropout: float) -> Path:
        """Every arm ends on the real pairs at a lower rate: raw too, or the others would gain by that alone."""
        folder = self.work / "students" / f"{arm}-{seed}-{dropout}"
        if not folder.exists():
            real, settings = TokenPairs(self.work / "tokens" / _REAL), self.recipe.train
            if arm == RAW:
                start = self._fit(folder.with_name(f"{folder.name}-first"), real, settings, dropout, None)
            else:
                start = self.pretrain(arm, seed)
            self._fit(folder, real, replace(settings, learning_rate=settings.learning_rate * _GENTLER), dropout, start)
        return folder

    def _fit(
        self, folder: Path, pairs: TokenPairs, settings: TrainSettings, dropout: float, start: Path | None
    ) -> Path:
        """Train into `folder`, from the student in `start`, which stands if training cannot better it."""
        if folder.exists():
            return folder
        # No two students share a seed, so that the arms' spreads are independent.
        seed = int.from_bytes(hashlib.sha256(folder.name.encode()).digest()[:7])
        settings = replace(settings, check_steps=max(settings.check_steps, len(pairs) // settings.batch // 5))
        recipe = replace(self.recipe, train=settings, network=replace(self.recipe.network, dropout=dropout))
        compute, vocabulary = hardware.claim(self.gpu, recipe.precision, 1), self._vocabulary()
        torch.manual_seed(seed)
        objective = Objective(len(vocabulary), recipe.network, recipe.loss, [FORWARD])
        before = read_json(start / _RESULT) if start else {"valid_loss": math.inf, "steps": 0}
        first = StoredGenerator.load(start).generator if start else objective.generator
        objective.generator.load_state_dict(first.state_dict())
        checkpoint = folder.with_name(f"{folder.name}.checkpoint")
        valid = TokenPairs(self.work / "tokens" / _VALID)
        standing = Trainer(objective, settings, seed, compute).fit(pairs, valid, checkpoint, lambda _: None)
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
        checkpoint.unlink()
        return folder

    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.work / "tokenizer.json")
