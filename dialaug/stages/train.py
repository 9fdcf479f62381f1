"""Stage 2: what each training worker runs."""

import shutil
from dataclasses import asdict

import torch

from dialaug import hardware
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import replacing, write_json
from dialaug.models import stored
from dialaug.models.objective import Objective
from dialaug.progress import Beacon
from dialaug.recipe import Recipe
from dialaug.stages.work import Work
from dialaug.text.batches import TokenPairs
from dialaug.text.vocabulary import Vocabulary
from dialaug.training.checkpoint import Standing
from dialaug.training.loop import Trainer


def new_objective(vocabulary: Vocabulary, recipe: Recipe) -> Objective:
    """Seeded, so that every worker starts from the same weights."""
    torch.manual_seed(recipe.seed)
    return Objective(len(vocabulary), recipe.network, recipe.loss)


def train(run: RunFolder, recipe: Recipe, gpu: bool, rank: int) -> Objective:
    """Train from the last checkpoint, if any. Rank 0 then stores the generator."""
    work = Work(run)
    compute = hardware.claim(gpu, recipe.precision, recipe.train.threads)
    vocabulary = Vocabulary.load(work.vocabulary)
    objective = new_objective(vocabulary, recipe)
    beacon = Beacon(work.beacons / "train")

    def on_step(standing: Standing) -> None:
        if rank == 0:
            beacon.send(vars(standing))

    pairs = TokenPairs(work.tokens("train")), TokenPairs(work.tokens("valid"))
    standing = Trainer(objective, recipe.train, recipe.seed, compute).fit(*pairs, work.checkpoint, on_step)
    if rank == 0 and not run.generator.exists():
        with replacing(run.generator) as draft:
            stored.StoredGenerator(objective.generator, vocabulary, recipe.of_generator()).save(draft)
            write_json(draft / stored.HISTORY, asdict(standing))
            shutil.copyfile(work.real_keys, draft / stored.TRAINED_ON)
    return objective
