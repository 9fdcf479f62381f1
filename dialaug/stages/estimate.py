"""The time and disk space that a run will take, from a few seconds of its real work on this machine."""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dialaug import hardware
from dialaug.augmentation.author import NeuralAuthor
from dialaug.augmentation.schemes import NEW_SIDES
from dialaug.corpus.splits import TRAIN, UNSAMPLED, thinned
from dialaug.corpus.storage import scratch, write_table
from dialaug.models.network import FORWARD
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Recipe
from dialaug.recipe.cost import candidates_per_row, start_up_seconds
from dialaug.stages.split_corpus import SplitCorpus
from dialaug.stages.train import new_objective
from dialaug.text.pairs import PAIR, earlier_turns, sides
from dialaug.training.loop import Trainer, total_steps

_OVERHEAD = 1.25  # validation, waiting for other workers, the cheap filters
_PAIRS, _SECONDS = 256, 1.5


def estimate(
    corpus: SplitCorpus, untrained: StoredGenerator, recipe: Recipe, workers: int, gpu: bool, trained: bool
) -> dict[str, int]:
    """Training is counted to its last epoch; early stopping can only shorten it."""
    pairs = corpus.count(TRAIN)
    chosen = thinned(corpus.splits == TRAIN, _PAIRS * 8)
    objective = new_objective(deepcopy(untrained.generator), recipe)
    parameters = sum(parameter.numel() for parameter in objective.parameters())
    with scratch() as folder:
        tokens = corpus.write_tokens(chosen, untrained.vocabulary, recipe, folder / "tokens")
        table = pa.concat_tables(corpus.tables(chosen))
        write_table(folder / "rows", table.select(PAIR))
        row_bytes = (folder / "rows").stat().st_size / len(table)
        training = 0.0
        if not trained:
            compute = hardware.claim(gpu, recipe.precision, recipe.train.threads)
            trainer = Trainer(objective, recipe.train, recipe.seed, compute)
            batches = tokens.epoch(recipe.train.batch, np.random.default_rng(0))
            typical = batches[tokens.lengths[batches].sum((1, 2)).argsort()[len(batches) * 3 // 5]]
            step = _timed(partial(trainer.step, tokens, typical, 0))
            training = step * total_steps(pairs, recipe.train) / min(workers, recipe.train.parts)

    # An untrained generator does not know when to stop, so it is stopped at the mean length.
    short = recipe.of_generator() | {"text": vars(replace(recipe.text, max_tokens=math.ceil(tokens.lengths.mean())))}
    compute = hardware.claim(gpu, recipe.precision, threads=1)
    writer, scorer = (
        NeuralAuthor(stored, recipe.decode, compute) for stored in (replace(untrained, settings=short), untrained)
    )
    table = table.take(np.arange(0, len(table), len(table) // _PAIRS or 1))
    if gpu:  # where so few rows would time little but the launching of kernels
        table = table.take(np.arange(min(recipe.decode.batch, recipe.generate.shard_pairs)) % len(table))
    (queries, responses), earlier = sides(table), earlier_turns(table, recipe.network.history)
    each = _timed(partial(writer.write, FORWARD, queries, responses, 0, False, earlier)) * len(NEW_SIDES[recipe.scheme])
    if recipe.distil.relevance:
        each += _timed(partial(scorer.relevance, queries, responses, earlier))
    candidates = pairs * recipe.n * candidates_per_row(recipe)
    generation = each / len(queries) * candidates / min(workers, math.ceil(pairs / recipe.generate.shard_pairs))
    written = (len(corpus.splits) - corpus.count(UNSAMPLED) + candidates) * row_bytes + 4 * parameters
    return {
        "train_seconds": round(training * _OVERHEAD),
        "generate_seconds": round(generation * _OVERHEAD),
        "total_seconds": round((training + generation) * _OVERHEAD + start_up_seconds(workers)),
        "final_bytes": round(written),
        # While it runs there is a second copy of the candidates, and two checkpoints of five vectors.
        "peak_bytes": round(written + candidates * row_bytes + (0 if trained else 40 * parameters)),
    }


def _timed(work: Callable[[], object]) -> float:
    """Seconds a call, leaving out the first, which compiles kernels."""
    work()
    calls, start = 0, time.perf_counter()
    while not calls or (calls < 10 and time.perf_counter() - start < _SECONDS):
        work()
        calls += 1
    return (time.perf_counter() - start) / calls
