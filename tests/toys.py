"""Small corpora and models that the tests share."""

import json
import random
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import torch

from dialaug.augmentation.filters import Written
from dialaug.hardware import Compute
from dialaug.models.objective import Objective
from dialaug.recipe import Facts, checked, resolve
from dialaug.text.batches import Batch, TokenPairs, padded
from dialaug.text.vocabulary import Vocabulary

CPU = Compute(torch.device("cpu"), torch.float32)
THINGS = ["tea", "soup", "bread", "jazz", "chess", "rain", "golf", "cake", "maps", "snow", "rice", "cats"]
TIMES = ["today", "tonight", "now", "on Monday", "at noon", "in June", "these days", "at home"]
ASKS = ["Do you like {} {}?", "Shall we talk about {} {}?", "Is there any {} {}?", "What about {} {}?"]
ANSWERS = ["Yes, I love {} {}.", "No, {} is dull {}.", "Only good {} will do {}.", "Ask Ann about {} {}."]


def toy_pairs(count, seed=0):
    """Distinct pairs whose two sides name the same thing, so a model can learn what belongs together."""
    rng = random.Random(seed)
    pairs = {}
    while len(pairs) < count:
        thing = rng.choice(THINGS)
        pairs[tuple(rng.choice(forms).format(thing, rng.choice(TIMES)) for forms in (ASKS, ANSWERS))] = None
    return list(pairs)


def write_jsonl(path, pairs):
    lines = (json.dumps({"query": query, "response": response}) + "\n" for query, response in pairs)
    path.write_text("".join(lines), "utf-8")
    return path


def rows(folder):
    return pq.read_table(folder).to_pylist()


def contents(run, *folders):
    """The bytes of a run's files: all of them, or those in some of its folders."""
    files = [file for folder in folders or ["."] for file in (run / folder).rglob("*") if file.is_file()]
    assert files
    return {str(file.relative_to(run)): file.read_bytes() for file in files}


def tiny(settings=None, pairs=200):
    return resolve(checked({"size": "tiny", **(settings or {})}), Facts(pairs))


def vocabulary_of(pairs, settings=None):
    return Vocabulary.learn([[text for pair in pairs for text in pair]], settings or tiny().text)


def batch_of(pairs, vocabulary):
    queries, responses = zip(*pairs, strict=True)
    return Batch(*padded(vocabulary.encode(queries + responses)).chunk(2))


def tokens_of(pairs, vocabulary, folder, limit=24):
    return TokenPairs.write(folder, [[vocabulary.encode(side, limit) for side in zip(*pairs, strict=True)]])


def objective_of(vocabulary, recipe, seed=0):
    torch.manual_seed(seed)
    return Objective(len(vocabulary), recipe.network, recipe.loss)


def paper_shaped():
    """The paper's architecture at the tiny size."""
    recipe = tiny({"loss.mismatched": False})
    network = replace(recipe.network, attention=False, tied=False, shared=False, init_range=0.08)
    return replace(recipe, network=network)


class Scripted:
    """An author whose utterances come from `say(direction, context, call number)`."""

    def __init__(self, say, score=lambda query, response: 1.0):
        self.say, self.score, self.calls, self.boldness = say, score, 0, []

    def write(self, direction, contexts, examples, seed, bold):
        self.boldness.append(bold)
        texts = [self.say(direction, context, self.calls) for context in contexts]
        self.calls += 1
        return Written(texts, np.ones(len(texts), bool))

    def relevance(self, queries, responses):
        return np.array([self.score(*pair) for pair in zip(queries, responses, strict=True)], np.float32)
