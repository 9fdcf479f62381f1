"""Small corpora and models that the tests share."""

import json
import random
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from dialaug.augmentation.filters import Written
from dialaug.hardware import Compute
from dialaug.models.generator import Generator
from dialaug.models.objective import Objective
from dialaug.recipe import Facts, checked, resolve
from dialaug.text.batches import Batch, padded
from dialaug.text.tokens import open_tokens, write_tokens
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


def toy_dialogues(count, seed=0):
    """Only the first turn says what the last is about."""
    rng = random.Random(seed)
    for _ in range(count):
        thing, times = rng.choice(THINGS), rng.sample(TIMES, 3)
        yield [
            rng.choice(ASKS).format(thing, times[0]),
            f"Let me think {times[1]}.",
            "Well, what do you say?",
            rng.choice(ANSWERS).format(thing, times[2]),
        ]


def toy_base_model(folder, family="gpt2", texts=None):
    """A tiny causal language model with random weights, saved as the hub's are."""
    import transformers
    from tokenizers import ByteLevelBPETokenizer

    learner = ByteLevelBPETokenizer()
    texts = texts or [text for pair in toy_pairs(300) for text in pair]
    learner.train_from_iterator(texts, 500, show_progress=False, special_tokens=["<|endoftext|>"])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=learner._tokenizer, eos_token="<|endoftext|>"
    ).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 128}
    if family != "gpt2":
        sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(family, vocab_size=512, initializer_range=0.2, **sizes, **ids)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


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


def wait_until(condition, job=None, every=0.05):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline and (job is None or job.poll() is None)
        time.sleep(every)


def tiny(settings=None, pairs=200):
    return resolve(checked({"size": "tiny", **(settings or {})}), Facts(pairs))


def vocabulary_of(pairs, settings=None):
    return Vocabulary.learn([[text for pair in pairs for text in pair]], settings or tiny().text)


def batch_of(pairs, vocabulary):
    queries, responses = zip(*pairs, strict=True)
    return Batch(*padded(vocabulary.encode(queries + responses)).chunk(2))


def table_of(dialogues):
    """Every pair of some lists of turns, with its earlier turns."""
    return pa.Table.from_pylist(
        [
            {"query": turns[at], "response": turns[at + 1], "context": list(turns[:at])}
            for turns in dialogues
            for at in range(len(turns) - 1)
        ]
    )


def tokens_of(dialogues, vocabulary, folder, limit=24, history=0):
    write_tokens(folder / "tokens", [table_of(dialogues)], vocabulary, limit, history)
    return open_tokens(folder / "tokens")


def objective_of(vocabulary, recipe, seed=0):
    torch.manual_seed(seed)
    return Objective(Generator.recurrent(len(vocabulary), recipe.network), recipe.loss)


def paper_shaped():
    """The paper's architecture at the tiny size."""
    recipe = tiny({"loss.mismatched": False, "loss.channels": 16})
    network = replace(recipe.network, attention=False, tied=False, shared=False, init_range=0.08)
    return replace(recipe, network=network)


class Scripted:
    """An author whose utterances come from `say(direction, context, call number)`."""

    def __init__(self, say, score=lambda query, response: 1.0):
        self.say, self.score, self.calls, self.boldness = say, score, 0, []

    def write(self, direction, contexts, examples, seed, bold=False, earlier=None):
        self.boldness.append(bold)
        texts = [self.say(direction, context, self.calls) for context in contexts]
        self.calls += 1
        return Written(texts, np.ones(len(texts), bool))

    def relevance(self, queries, responses, earlier=None):
        return np.array([self.score(*pair) for pair in zip(queries, responses, strict=True)], np.float32)
