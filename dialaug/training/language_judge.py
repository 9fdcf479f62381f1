"""Su et al.'s stopping rule: how likely does a separate language model find the generator's responses?

The responses are sampled at temperature 1. Under greedy decoding the first check would win, since
nothing is likelier than the "I don't know." that an untrained model says to everything.
"""

from dataclasses import replace

import torch

from dialaug.decoding.sampling import sample
from dialaug.models.generator import Generator
from dialaug.models.network import FORWARD, Reconstruction, silence
from dialaug.models.objective import Objective
from dialaug.settings import DecodeSettings, LossSettings, NetworkSettings
from dialaug.text.batches import Batch
from dialaug.text.tokens import TokenPairs
from dialaug.text.vocabulary import PAD
from dialaug.training.weights import add_up

_PLAIN = DecodeSettings(temperature=1, min_p=0, repetition=0)
_RESPONSES = 512


class LanguageModel(Objective):
    """A GRU that learns the responses with no context at all."""

    def __init__(self, vocab_size: int, like: NetworkSettings) -> None:
        network = replace(like, latent_kind="none", attention=False, shared=True, history=0, word_dropout=0)
        losses = LossSettings(adversary_weight=0, free_nats=0, anneal_steps=0, bag_weight=0)
        super().__init__(Generator.recurrent(vocab_size, network), losses, [FORWARD])

    def reconstruct(self, batch: Batch) -> list[Reconstruction]:
        return super().reconstruct(Batch(silence(batch.responses).expand_as(batch.responses), batch.responses))

    @torch.no_grad()
    def judge(self, generator: Generator, limit: int, valid: TokenPairs) -> float:
        """Nats a token, the log of the paper's perplexity. The draws are the same each time."""
        device = next(self.parameters()).device
        (rows,) = valid.in_batches(_RESPONSES, _RESPONSES)
        batch, rng = valid.batch(rows).to(device), torch.Generator(device).manual_seed(0)
        prompt = generator.prompt(FORWARD, batch.turns or batch.queries, None, rng)
        written = generator.spelt(sample(prompt, limit, _PLAIN, rng))
        (result,) = self.eval().reconstruct(Batch(written, written))
        # Added up although every worker has the same, so that none can stop without the others.
        nats, tokens = add_up(torch.stack([result.loss, (written != PAD).sum()])).tolist()
        return float(nats / tokens)
