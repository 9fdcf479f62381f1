"""Training: the same model token for token, and each side's own model to the same loss."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks.speed.eole import BATCH, Eole, last_rate, learning_curve
from benchmarks.speed.material import PAPERS_WORDS, PRECISION, Material, all_cores, papers_seq2seq, seconds
from dialaug.evaluation import finished
from dialaug.models.generator import Generator
from dialaug.models.network import FORWARD
from dialaug.models.objective import Objective
from dialaug.recipe import Recipe
from dialaug.stages.start import random_generator
from dialaug.stages.train import new_objective
from dialaug.training.loop import Trainer

_STEPS, _CHECK_STEPS = 16, 20


def same_model(material: Material) -> tuple[float, float]:
    """The second stretch of steps counts. Eole sorts many copies of the corpus at once, which spares it all padding."""
    eole, recipe = Eole(material, "same-model", material.words), papers_seq2seq()
    options = {"tied": False, "train_steps": 2 * _STEPS, "bucket_size": 100_000}
    train = partial(eole.train, material.train, None, PAPERS_WORDS, 500, _STEPS, **options)
    peer = max(last_rate(train(use_amp=mixed)) for mixed in ([True, False] if PRECISION == "bf16" else [True]))

    pairs = material.tokens(material.train, material.words, "same-model")
    objective = Objective(Generator.recurrent(PAPERS_WORDS, recipe.network), recipe.loss, [FORWARD])
    trainer = Trainer(objective, recipe.train, 0, all_cores())
    batches = pairs.epoch(BATCH, np.random.default_rng(0))[: 2 * _STEPS]
    took = [seconds(partial(trainer.step, pairs, rows, 0)) for rows in batches]
    return pairs.lengths[batches[_STEPS:], 1].sum() / sum(took[_STEPS:]), peer


def papers_model(material: Material) -> tuple[Eole, float, float]:
    """Eole trained on the paper's model, with the seconds to its best validation loss, and that loss in all."""
    return _trained(material, "paper", material.valid_in_words, material.words, 500, tied=False)


def to_loss(material: Material) -> tuple[float, float]:
    _, peer, loss = papers_model(material)
    return _our_seconds(material, material.valid_in_words, loss), peer


def to_loss_same_size(material: Material) -> tuple[float, float]:
    width = _default(material).network.hidden
    options = {"tied": True, "learning_rate": 0.003}
    _, peer, loss = _trained(material, "same-size", material.valid, material.subwords, width, **options)
    return _our_seconds(material, material.valid, loss), peer


def _trained(material: Material, name: str, valid, vocabulary, width: int, **options) -> tuple[Eole, float, float]:
    eole, epoch = Eole(material, name, vocabulary), math.ceil(len(material.train) / BATCH)
    stopping = {"early_stopping": 2, "early_stopping_criteria": "ppl", "train_steps": 50 * epoch}
    log = eole.train(material.train, valid, len(vocabulary), width, epoch // 2, **stopping, **options)
    took, loss = min(learning_curve(log, eole.folder / "curve.json"), key=lambda point: point[1])
    return eole, took, loss * material.tokens(valid, vocabulary, "valid").lengths[:, 1].sum()


def _default(material: Material) -> Recipe:
    return finished.recipe_of(material.run)


def _our_seconds(material: Material, table, wanted: float) -> float:
    """The default CVAE-GAN learns both directions, and is judged by its bound on the loss of the responses."""
    recipe = _default(material)
    train, valid = (
        material.tokens(pairs, material.subwords, name, recipe.text.max_tokens)
        for name, pairs in (("train", material.train), ("valid", table))
    )
    objective = new_objective(random_generator(material.subwords, recipe), recipe)
    trainer, rng = Trainer(objective, replace(recipe.train, parts=1), 0, all_cores()), np.random.default_rng(0)
    weights, spent = trainer.weights["generator"], 0.0
    batches = (rows for _ in range(recipe.train.epochs) for rows in train.epoch(recipe.train.batch, rng))
    for step, rows in enumerate(batches):
        spent += seconds(partial(trainer.step, train, rows, step))
        if (step + 1) % _CHECK_STEPS == 0:
            weights.use(weights.averaged())
            with torch.no_grad():
                generator, held_out = objective.generator.eval(), valid.in_batches(128, len(valid))
                results = (generator.reconstruct(valid.batch(rows), [FORWARD])[0] for rows in held_out)
                if sum(float(result.loss + result.kl.sum()) for result in results) <= wanted:
                    return spent
            weights.use(weights.master)
    raise SystemExit("Our default generator never reached Eole's loss.")
