"""Students that are not the paper's GRU, under the same schedule: a small Transformer, and a pretrained model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

import torch
from torch import Tensor, nn

from benchmarks.worth.sample import Sample
from dialaug.evaluation import finished, set_up
from dialaug.evaluation.bench import Bench
from dialaug.models.base import BaseModel
from dialaug.models.decoder import RecurrentNetwork
from dialaug.models.encoder import Encoded
from dialaug.models.generator import Generator
from dialaug.models.network import Network, Prompt
from dialaug.recipe import resolve
from dialaug.settings import NetworkSettings
from dialaug.text.vocabulary import PAD, START

_LAYERS, _HEADS, _LONGEST = 2, 4, 264


class TransformerNetwork(RecurrentNetwork):
    """The GRU student's word vectors and output layer, around an encoder and a decoder of two layers each."""

    def __init__(self, vocab_size: int, settings: NetworkSettings) -> None:
        super().__init__(vocab_size, settings)
        del self.encoder, self.decoder
        width = settings.embedding
        self.positions = nn.Parameter(0.5 * torch.randn(_LONGEST, width))
        shape = {"dim_feedforward": 2 * width, "dropout": settings.dropout / 2, "batch_first": True, "norm_first": True}
        reader, writer = (
            kind(width, _HEADS, **shape) for kind in (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)
        )
        self.reader = nn.TransformerEncoder(reader, _LAYERS, nn.LayerNorm(width), enable_nested_tensor=False)
        self.writer = nn.TransformerDecoder(writer, _LAYERS, nn.LayerNorm(width))

    def encode(self, ids: Tensor) -> Encoded:
        memory = self.reader(self._placed(ids), src_key_padding_mask=ids == PAD)
        return Encoded(memory[:, 0], memory, ids, memory[:, 0, :0])

    def follow(self, targets, packing, condition, context):
        previous = nn.functional.pad(targets[:, :-1], (1, 0), value=START)
        states = self.dropout(packing.pack(self._written(previous, context.memory, context.mask)))
        return states, states

    def begin(self, condition: Tensor, context: Encoded) -> Prompt:
        def step(tokens, state, fixed):
            said = torch.cat([*state, tokens[:, None]], 1)
            return self.output(self._written(said, *fixed)[:, -1]), (said,)

        return Prompt(step, (context.ids[:, :0],), (context.memory, context.mask))

    def _placed(self, ids: Tensor) -> Tensor:
        return self.embed(ids) + self.positions[: ids.shape[1]]

    def _written(self, previous: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        ahead = torch.ones(2 * previous.shape[1:], dtype=torch.bool, device=mask.device).triu(1)
        return self.writer(self._placed(previous), memory, ahead, memory_key_padding_mask=~mask, tgt_is_causal=True)


@dataclass(frozen=True)
class OtherBench(Bench):
    network: Callable[[int, NetworkSettings], Network]

    def _patched(self):
        return patch.object(Generator, "recurrent", lambda *given: Generator([self.network(*given)]))

    def _fit(self, *given):
        with self._patched():
            return super()._fit(*given)

    def score(self, *given):
        with self._patched():
            return super().score(*given)


def transformer_bench(sample: Sample, rate: float) -> Bench:
    bench = sample.bench(f"transformer-{rate}")
    recipe = replace(bench.recipe, train=replace(bench.recipe.train, learning_rate=rate, warmup_steps=200))
    return OtherBench(bench.folder, recipe, bench.gpu, TransformerNetwork)


def pretrained_bench(sample: Sample, rate: float) -> Bench:
    """With its whole vocabulary, so that every test response has a probability."""
    name = sample.base_model
    base, facts = BaseModel(name, print), replace(sample.cluster.facts(), pairs=sample.pairs, long_turn=50)
    request = {"model": "s2s", "base_model": name, "text.vocab_size": len(base.vocabulary), "distil.relevance": 0}
    request |= {"train.base_learning_rate": rate, "train.batch": 128, "train.epochs": 5, "train.parts": 1}
    request |= {"train.check_pairs": 2_000, "network.context_dropout": 0, "decode.method": "beam", "decode.beam": 1}
    recipe = resolve(request, facts)
    network = partial(_pretrained, name, finished.responses(sample.real), recipe.text)
    bench = OtherBench(sample.folder / f"pretrained-{rate}", recipe, facts.gpus > 0, network)
    bench.set_up(base.vocabulary, finished.pairs(sample.real, "real"), *set_up.unseen_pairs([sample.real])[:2])
    return bench


def _pretrained(name, texts, text, _, settings):
    return BaseModel(name, print).network(texts, text, settings)
