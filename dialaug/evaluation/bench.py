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
from dialaug.evaluation.held_out import rival_queries
from dialaug.models.generator import FORWARD
from dialaug.models.objective import Objective
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Facts, Recipe, resolve
from dialaug.stages.prepare import sides
from dialaug.text.batches import TokenPairs
from dialaug.text.vocabulary import Vocabulary
from dialaug.training.loop import Trainer

RAW = "raw"
DROPOUTS = (0.2, 0.35, 0.5)
_REAL, _VALID = "real", "valid"
_STUDENT = {
    "model": "s2s",
    "network.context_dropout": 0.0,
    "distil.relevance": 0.0,
    "train.parts": 1,
    "train.threads": 1,
    "decode.method": "beam",
    "decode.batch": 256,
}
_FIRST_PASSES, _FIRST_STEPS = 3, 300
_GENTLER = 0.4  # of the learning rate, so that the real pairs do not wipe out what came before
_MORE_EPOCHS = 2.5  # than a generator gets: the baseline must stop by itself, not by the budget


def student_recipe(size: str, facts: Facts) -> Recipe:
    """Sized to the corpus. The paper's width would only overfit at the sizes that need augmenting."""
    recipe = resolve(_STUDENT | {"size": "tiny" if size == "tiny" else "auto"}, facts)
    return replace(recipe, train=replace(recipe.train, epochs=math.ceil(recipe.train.epochs * _MORE_EPOCHS)))


@dataclass(frozen=True)
class Bench:
    folder: Path
    recipe: Recipe
    gpu: bool

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def test_file(self) -> Path:
        return self.folder / "test.parquet"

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
        folder = self.work / "students" / f"{arm}-{seed}"
        if not folder.exists():
            pairs = TokenPairs(self.work / "tokens" / arm)
            sized = student_recipe(self.recipe.size, Facts(len(pairs)))
            epoch = math.ceil(len(pairs) / self.recipe.train.batch)
            settings = replace(
                self.recipe.train,
                epochs=max(_FIRST_PASSES, math.ceil(_FIRST_STEPS / epoch)),
                weight_decay=sized.train.weight_decay,
                check_steps=max(self.recipe.train.check_steps, epoch // 5),
            )
            self._fit(folder, pairs, replace(self.recipe, train=settings), sized.network.dropout, None)
        return folder

    def trial(self, arm: str, seed: int, dropout: float) -> dict[str, Any]:
        """Go on to the real pairs with one dropout rate. Returns the validation loss and the stopping point."""
        result = self.folder / "trials" / f"{arm}-{seed}-{dropout}.json"
        if not result.exists():
            write_json(result, read_json(self._student(arm, seed, dropout) / "result.json"))
        return dict(read_json(result))

    def scores_file(self, arm: str, seed: int) -> Path:
        return self.folder / "scores" / f"{arm}-{seed}.parquet"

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
        folder = self.work / "students" / f"{arm}-{seed}-{dropout}"
        if not folder.exists():
            recipe, start = self.recipe, None
            if arm != RAW:
                gentler = replace(recipe.train, learning_rate=recipe.train.learning_rate * _GENTLER)
                recipe, start = replace(recipe, train=gentler), self.pretrain(arm, seed)
            self._fit(folder, TokenPairs(self.work / "tokens" / _REAL), recipe, dropout, start)
        return folder

    def _fit(self, folder: Path, pairs: TokenPairs, recipe: Recipe, dropout: float, start: Path | None) -> None:
        # No two students share a seed, so that the arms' spreads are independent.
        seed = int.from_bytes(hashlib.sha256(folder.name.encode()).digest()[:7])
        recipe = replace(recipe, network=replace(recipe.network, dropout=dropout))
        compute, vocabulary = hardware.claim(self.gpu, recipe.precision, 1), self._vocabulary()
        torch.manual_seed(seed)
        objective = Objective(len(vocabulary), recipe.network, recipe.loss, [FORWARD])
        result: dict[str, Any] = {"dropout": dropout}
        if start:
            objective.generator.load_state_dict(StoredGenerator.load(start).generator.state_dict())
            result["first_steps"] = read_json(start / "result.json")["steps"]
        checkpoint = folder.with_name(f"{folder.name}.checkpoint")
        valid = TokenPairs(self.work / "tokens" / _VALID)
        standing = Trainer(objective, recipe.train, seed, compute).fit(pairs, valid, checkpoint, lambda _: None)
        with replacing(folder) as draft:
            StoredGenerator(objective.generator, vocabulary, recipe.of_generator()).save(draft)
            write_json(
                draft / "result.json",
                result | {"valid_loss": standing.best_loss, "steps": standing.best_step},
            )
        checkpoint.unlink()

    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.work / "tokenizer.json")
