"""The generator: encoder, latent and decoder, in both directions.

A direction writes a target x from a context c: FORWARD a response from its query, BACKWARD a query
from its response. Shapes: B rows, T tokens, N real tokens, E embedding, H state width, V vocabulary.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dialaug.models.decoder import Decoder
from dialaug.models.encoder import Encoded, Encoder
from dialaug.models.latent import LATENTS
from dialaug.models.layers import Dropout, summed_loss, token_losses
from dialaug.models.recurrent import Packing
from dialaug.settings import NetworkSettings
from dialaug.text.batches import Batch
from dialaug.text.vocabulary import END, PAD, START

BOTH = FORWARD, BACKWARD = 0, 1

Tensors = tuple[Tensor, ...]


class Prompt(NamedTuple):
    """All that a search needs to write B utterances. Every tensor has B rows."""

    step: Callable[[Tensor, Tensors, Tensors], tuple[Tensor, Tensors]]
    """(last tokens [B], state, fixed) -> (logits [B, V], next state)"""
    state: Tensors
    fixed: Tensors


class Reconstruction(NamedTuple):
    """One network's attempt to rebuild targets through the posterior."""

    contexts: Tensor  # [B, T] ids
    targets: Tensor  # [B, T] ids
    condition: Tensor  # [B, Z + C], the decoder's [z, c]
    states: Tensor  # [N, H], the paper's s_i
    packing: Packing
    loss: Tensor  # -log p(x | z, c), summed over the rows
    kl: Tensor  # [B]


class Network(nn.Module):
    """One CVAE. It serves one direction, or both if `settings.shared`."""

    def __init__(self, vocab_size: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.embedding = nn.Embedding(vocab_size, settings.embedding)
        self.encoder = Encoder(settings)
        self.direction = nn.Embedding(2, self.encoder.width) if settings.shared else None
        self.latent = LATENTS[settings.latent_kind](self.encoder.width, settings)
        self.condition_width = self.latent.size + self.encoder.width
        self.decoder = Decoder(self.condition_width, settings)
        self.output = nn.Linear(self.decoder.width, vocab_size)
        self.dropout = Dropout(settings.dropout)
        nn.init.normal_(self.embedding.weight, std=settings.embedding**-0.5)
        if self.direction:
            nn.init.normal_(self.direction.weight, std=0.3)
        if settings.tied:
            self.output.weight = self.embedding.weight

    def embed(self, ids: Tensor) -> Tensor:
        vectors = self.embedding(ids)
        # Tied vectors must be short to serve as output weights, and are then too faint as inputs.
        return self.dropout(vectors * self.settings.embedding**0.5 if self.settings.tied else vectors)

    def encode(self, ids: Tensor) -> Encoded:
        mask = ids != PAD
        packing = Packing(mask)
        return self.encoder(self.embed(packing.pack(ids)), packing, mask)

    def summarise(self, context: Encoded, directions: Tensor | int) -> Tensor:
        """The paper's c, marked with the direction where one network serves both."""
        return context.summary + self.direction.weight[directions] if self.direction else context.summary

    def follow(self, targets: Tensor, condition: Tensor, context: Encoded) -> tuple[Packing, Tensor, Tensor]:
        """Run the decoder along known targets [B, T]."""
        packing = Packing(targets != PAD)
        previous = packing.pack(nn.functional.pad(targets[:, :-1], (1, 0), value=START))
        if self.training:
            # PAD is read nowhere else, so its vector is free to stand for a hidden word.
            hidden = torch.rand(previous.shape, device=previous.device) < self.settings.word_dropout
            previous = previous.masked_fill(hidden & (packing.steps > 0), PAD)
        states, features = self.decoder(self.embed(previous), packing, condition, context.memory, context.mask)
        return packing, states, features

    def reconstruct(self, batch: Batch, directions: Sequence[int]) -> Reconstruction:
        """Rebuild the batch's targets in one direction, or in both, from a single encoding of each side."""
        pairs, first = len(batch.queries), directions[0]
        ids = torch.cat([batch[first], batch[1 - first]])
        rows = torch.arange(len(directions) * pairs, device=ids.device)
        contexts, targets = ids[: len(rows)], ids.roll(pairs, 0)[: len(rows)]
        read = ids if self.latent.size else contexts  # only a posterior reads the targets
        encoded = self.encode(torch.cat([read, _silence(ids)]))
        # Hiding some contexts teaches p(x) beside p(x | c); `Generator.information` needs both.
        hidden = torch.rand(rows.shape, device=rows.device) < self.settings.context_dropout * self.training
        context = encoded.select(rows.masked_fill(hidden, len(read)))
        summary = self.summarise(context, (first + rows // pairs) % 2)
        posterior = self.latent.posterior(encoded.summary[(rows + pairs) % len(read)], summary)
        condition = _condition(posterior.draw(), summary)
        packing, states, features = self.follow(targets, condition, context)
        loss = summed_loss(features, self.output, packing.pack(targets))
        return Reconstruction(contexts, targets, condition, states, packing, loss, self.latent.kl(posterior, summary))

    def surprise(self, targets: Tensor, context: Encoded, direction: int) -> Tensor:
        """-log p(x | z, c) with z at the prior's mean, [B]."""
        summary = self.summarise(context, direction)
        packing, _, features = self.follow(targets, _condition(self.latent.prior(summary).mean, summary), context)
        return packing.unpack(token_losses(features, self.output, packing.pack(targets))).sum(1)

    def step(self, tokens: Tensor, state: Tensors, fixed: Tensors) -> tuple[Tensor, Tensors]:
        hidden, features = self.decoder.step(self.embed(tokens), *state, *fixed)
        return self.output(features), (hidden,)


class Generator(nn.Module):
    def __init__(self, vocab_size: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.networks = [Network(vocab_size, settings) for _ in range(1 if settings.shared else 2)]
        for name, network in zip(
            ["both"] if settings.shared else ["forwards", "backwards"], self.networks, strict=True
        ):
            self.add_module(name, network)
        initialise(self, settings)

    def _network(self, direction: int) -> Network:
        return self.networks[direction % len(self.networks)]

    def reconstruct(self, batch: Batch, directions: Sequence[int]) -> list[Reconstruction]:
        """One result for each network at work."""
        if len(self.networks) == 1:
            return [self.networks[0].reconstruct(batch, directions)]
        return [self.networks[direction].reconstruct(batch, [direction]) for direction in directions]

    def prompt(self, direction: int, contexts: Tensor, examples: Tensor | None, rng: torch.Generator) -> Prompt:
        """Draw z from the prior, or from the posterior if there are examples [B, T] of the target."""
        network = self._network(direction)
        context = network.encode(contexts)
        summary = network.summarise(context, direction)
        if examples is None:
            latent = network.latent.prior(summary)
        else:
            latent = network.latent.posterior(network.encode(examples).summary, summary)
        state, hint = network.decoder.begin(_condition(latent.draw(rng), summary))
        return Prompt(network.step, (state,), (hint, context.memory, context.mask))

    def surprise(self, direction: int, contexts: Tensor, targets: Tensor) -> Tensor:
        """-log p(x | c) in nats, [B]. It is exact where there is no latent."""
        network = self._network(direction)
        return network.surprise(targets, network.encode(contexts), direction)

    def information(self, direction: int, contexts: Tensor, targets: Tensor) -> Tensor:
        """log p(x | c) - log p(x): how many nats likelier each target is for its context, [B]."""
        network = self._network(direction)
        nothing = network.encode(_silence(contexts)[:, :1]).select(contexts.new_zeros(len(contexts)))
        return network.surprise(targets, nothing, direction) - self.surprise(direction, contexts, targets)


def initialise(module: nn.Module, settings: NetworkSettings) -> None:
    """Apply the paper's uniform initialisation, if it is asked for."""
    if settings.init_range is not None:
        for parameter in module.parameters():
            nn.init.uniform_(parameter, -settings.init_range, settings.init_range)


def _condition(latent: Tensor, summary: Tensor) -> Tensor:
    return torch.cat([latent.to(summary.dtype), summary], 1)


def _silence(like: Tensor) -> Tensor:
    """The empty utterance, [1, T]."""
    return nn.functional.pad(like.new_full((1, 1), END), (0, like.shape[1] - 1), value=PAD)
