"""Training and sampling on a GPU, against an eager PyTorch loop over a model of the same shape. Needs no Ray.

python -m benchmarks.gpu [--device cuda] [--rows 16384]

The pairs are random tokens with the lengths of short chat turns, so no corpus is needed.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from dialaug import hardware
from dialaug.decoding.replay import Replays
from dialaug.decoding.sampling import sample
from dialaug.models.generator import Generator
from dialaug.models.network import FORWARD
from dialaug.models.objective import Objective
from dialaug.recipe import Facts, resolve
from dialaug.text.tokens import open_tokens, write_tokens
from dialaug.text.vocabulary import END, PAD, START, Vocabulary
from dialaug.training.loop import Trainer

STEPS, TOKENS, TARGET = 20, 16, 3


class Eager(nn.Module):
    """The attention seq2seq as a tutorial would write it."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(words, width), nn.Dropout(0.1)
        self.encoder = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.decoder = nn.GRU(width, width, batch_first=True)
        self.to_query, self.mix = nn.Linear(width, width), nn.Linear(2 * width, width)
        self.output = nn.Linear(width, words)

    def read(self, queries):
        memory, last = self.encoder(self.dropout(self.embedding(queries)))
        return memory, queries == PAD, torch.cat(list(last), 1)[None]

    def forward(self, previous, memory, padding, state):
        states, state = self.decoder(self.dropout(self.embedding(previous)), state)
        found = (self.to_query(states) @ memory.mT).masked_fill(padding[:, None], -torch.inf).softmax(2) @ memory
        return self.output(self.dropout(self.mix(torch.cat([states, found], 2)))), state


def random_pairs(count: int, folder: Path, recipe):
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (recipe.text.vocab_size // 3, 5))]
    texts = [" ".join(words[i] for i in rng.integers(len(words), size=n)) for n in 2 + rng.poisson(12, 2 * count)]
    vocabulary = Vocabulary.learn([texts], recipe.text)
    write_tokens(folder, [pa.table({"query": texts[:count], "response": texts[count:]})], vocabulary, 48, 0)
    return open_tokens(folder)


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """Of a third call; the first two compile and record."""
    for _ in range(3):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
    return time.perf_counter() - start


def main(device: str, rows: int) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("There is no GPU here.")
    precision = hardware.best_precision(device == "cuda")
    compute = hardware.claim(device == "cuda", precision, torch.get_num_threads())
    recipe = resolve({"model": "s2s", "decode.temperature": 1.0}, Facts(1_300_000, gpus=1, precision=precision))
    words, where = recipe.text.vocab_size + 259, compute.device
    with tempfile.TemporaryDirectory() as folder:
        pairs = random_pairs(max(rows, STEPS * recipe.train.batch), Path(folder, "tokens"), recipe)
    batches = pairs.epoch(recipe.train.batch, np.random.default_rng(0))[:STEPS]
    generator, eager = Generator.recurrent(words, recipe.network), Eager(words, recipe.network.hidden).to(where)
    trainer = Trainer(Objective(generator, recipe.loss, [FORWARD]), recipe.train, 0, compute)
    optimiser = torch.optim.AdamW(eager.parameters())
    mixed = torch.autocast(where.type, torch.bfloat16, enabled=precision == "bf16")

    def train_eagerly() -> None:
        for batch in (pairs.batch(chosen).to(where) for chosen in batches):
            with mixed:
                previous = nn.functional.pad(batch.responses[:, :-1], (1, 0), value=START)
                logits = eager(previous, *eager.read(batch.queries))[0]
                loss = nn.functional.cross_entropy(logits.flatten(0, 1), batch.responses.flatten(), ignore_index=PAD)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(eager.parameters(), 5)
            optimiser.step()

    queries = pairs.batch(np.arange(rows)).queries.to(where)
    replays, rng = Replays.on(where), torch.Generator(where)

    @torch.inference_mode()
    def write() -> None:
        sample(generator.prompt(FORWARD, queries, None, rng), TOKENS - 1, recipe.decode, rng, replays)

    @torch.no_grad()
    def write_eagerly() -> None:
        with mixed:
            (memory, padding, state), tokens = eager.read(queries), torch.full_like(queries[:, :1], START)
            for _ in range(TOKENS):
                logits, state = eager(tokens, memory, padding, state)
                tokens = torch.multinomial(logits[:, 0].float().softmax(1), 1)
                if (tokens == END).all():
                    break

    def compared(name: str, tokens: int, *works: Callable[[], object]) -> dict:
        ours, peer = (round(tokens / seconds(work, where)) for work in works)
        unit = "tokens a second"
        return {
            "name": name,
            "ours": ours,
            "peer": peer,
            "unit": unit,
            "ratio": round(ours / peer, 2),
            "target": TARGET,
        }

    taught = int(pairs.lengths[batches, 1].sum())
    found = [compared("train", taught, lambda: [trainer.step(pairs, chosen, 0) for chosen in batches], train_eagerly)]
    generator.ready(compute).networks[0].output.bias.data[END] = -torch.inf  # so that both write as many tokens
    eager.eval()
    print(json.dumps([*found, compared("generate", rows * TOKENS, write, write_eagerly)], indent=2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--rows", type=int, default=16_384)
    main(**vars(parser.parse_args()))
