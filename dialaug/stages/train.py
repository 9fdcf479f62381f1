"""What each training worker runs."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

import torch

from dialaug import hardware
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import copy, replacing, write_json
from dialaug.models import stored
from dialaug.models.generator import Generator
from dialaug.models.objective import Objective
from dialaug.progress import Beacon
from dialaug.recipe import Recipe
from dialaug.stages.start import random_generator
from dialaug.stages.work import Work
from dialaug.text.tokens import TokenPairs, open_tokens
from dialaug.text.vocabulary import Vocabulary
from dialaug.training.checkpoint import Standing
from dialaug.training.language_judge import LanguageModel
from dialaug.training.loop import Trainer


def new_objective(generator: Generator, recipe: Recipe) -> Objective:
    """Seeded, so that every worker starts from the same weights."""
    torch.manual_seed(recipe.seed + 1)
    return Objective(generator, recipe.loss)


def train(run: RunFolder, recipe: Recipe, gpu: bool, rank: int) -> Objective:
    """Train from the last checkpoint, if any. Rank 0 then stores the generator."""
    work = Work(run)
    compute = hardware.claim(gpu, recipe.precision, recipe.train.threads)
    vocabulary = Vocabulary.load(work.vocabulary)
    if work.start.exists():
        generator = stored.StoredGenerator.load(work.start).generator
    else:
        generator = random_generator(vocabulary, recipe)
    pairs = open_tokens(work.tokens("train")), open_tokens(work.tokens("valid"))
    judge: Callable[[TokenPairs], float] | None = None
    if recipe.train.stop == "language_model":
        torch.manual_seed(recipe.seed)
        model = LanguageModel(len(vocabulary), recipe.network)
        Trainer(model, replace(recipe.train, patience=1), recipe.seed, compute).fit(*pairs, work.judge_checkpoint)
        judge = partial(model.judge, generator, recipe.text.max_tokens)
    beacon = Beacon(work.beacons / "train")

    def on_step(standing: Standing) -> None:
        if rank == 0:
            beacon.send(vars(standing))

    objective = new_objective(generator, recipe)
    standing = Trainer(objective, recipe.train, recipe.seed, compute, judge).fit(*pairs, work.checkpoint, on_step)
    if rank == 0 and not run.generator.exists():
        with replacing(run.generator) as draft:
            stored.StoredGenerator(generator, vocabulary, recipe.of_generator()).save(draft)
            write_json(draft / stored.HISTORY, asdict(standing))
            copy(work.real_keys, draft / stored.TRAINED_ON)
            if work.rare.exists():  # not in a run begun in format 1
                copy(work.rare, draft / stored.RARE)
    return objective
