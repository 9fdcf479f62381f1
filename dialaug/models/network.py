"""One CVAE: the encoders and the latent, around a decoder that a subclass brings.

A direction writes a target x from a context c: FORWARD a response from its query, BACKWARD a query
from its response. Shapes: B rows, T tokens, N real tokens, E embedding, H state width, V vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dialaug.models.encoder import Encoded, Encoder, TurnEncoder
from dialaug.models.latent import LATENTS
from dialaug.models.layers import Dropout, summed_loss, token_losses
from dialaug.models.packing import Packing
from dialaug.settings import NetworkSettings
from dialaug.text.batches import Batch, Turns
from dialaug.text.vocabulary import END, PAD

BOTH = FORWARD, BACKWARD = 0, 1

Contexts = Tensor | Turns
"""One utterance a row, [B, T]; or whole conversations, for a network with a `history`."""
Rows = tuple[Any, ...]
"""Tensors with B rows, or things that have their `index_select`."""


class Prompt(NamedTuple):
    """All that a search needs to write B utterances."""

    step: Callable[[Tensor, Rows, Rows], tuple[Tensor, Rows]]
    """(last columns [B], state, fixed) -> (logits [B, V], next state)"""
    state: Rows
    fixed: Rows


class Reconstruction(NamedTuple):
    """One network's attempt to rebuild targets through the posterior."""

    contexts: Tensor  # [B, T] ids
    targets: Tensor  # [B, T] ids
    condition: Tensor  # [B, Z + C], the decoder's [z, c]
    states: Tensor  # [N, H], the paper's s_i
    packing: Packing
    loss: Tensor  # -log p(x | z, c), summed over the rows
    kl: Tensor  # [B]

    def detached(self) -> "Reconstruction":
        cut: dict[str, Any] = {name: part.detach() for name, part in self._asdict().items() if torch.is_tensor(part)}
        return self._replace(**cut)


class Network(nn.Module, ABC):
    """It serves one direction, or both if `settings.shared`."""

    output: nn.Linear
    state_width: int
    vector_width: int

    def __init__(self, settings: NetworkSettings, embedding: nn.Embedding | None = None) -> None:
        """A checkpoint holds the weights in the order in which they are added here, so that order must stay."""
        super().__init__()
        self.settings = settings
        if embedding:
            self.embedding = embedding
        self.encoder = Encoder(settings)
        width = self.encoder.width
        self.turn_encoder = TurnEncoder(width, settings) if settings.history else None
        self.direction = nn.Embedding(2, width) if settings.shared and not settings.history else None
        self.latent = LATENTS[settings.latent_kind](width, settings)
        self.condition_width = self.latent.size + width
        self.dropout = Dropout(settings.dropout)
        if self.direction:
            nn.init.normal_(self.direction.weight, std=0.3)

    @abstractmethod
    def vectors(self, ids: Tensor) -> Tensor:
        """Word vectors, [..., vector_width]."""

    @abstractmethod
    def embed(self, ids: Tensor) -> Tensor:
        """What the encoder reads, [..., E]."""

    @abstractmethod
    def follow(self, targets: Tensor, packing: Packing, condition: Tensor, context: Encoded) -> tuple[Tensor, Tensor]:
        """Run the decoder along known targets [B, T]. Returns its states and the output layer's input, packed."""

    @abstractmethod
    def begin(self, condition: Tensor, context: Encoded) -> Prompt:
        """Get ready to write."""

    def columns(self, ids: Tensor) -> Tensor:
        """Each id's column of the output layer."""
        return ids

    def spelt(self, columns: Tensor) -> Tensor:
        """Each column's id."""
        return columns

    def pretrained(self) -> list[nn.Parameter]:
        """The weights that already know something, and so learn gently."""
        return []

    def settle(self) -> None:
        """Take note that the weights will neither change nor move any more."""

    def encode(self, ids: Tensor) -> Encoded:
        packing = Packing.of(ids != PAD)
        return self.encoder(self.embed(packing.pack(ids)), packing, ids)

    def read(self, contexts: Contexts, direction: int) -> Encoded:
        """With the paper's c as its summary."""
        if isinstance(contexts, Tensor):
            return self._marked(self.encode(contexts), direction)
        assert self.turn_encoder
        return self.turn_encoder(self.encode(contexts.ids), contexts)

    def reconstruct(self, batch: Batch, directions: Sequence[int]) -> Reconstruction:
        """Rebuild the batch's targets in one direction, or in both, from a single encoding of each utterance."""
        pairs, first = len(batch.queries), directions[0]
        rows = torch.arange(len(directions) * pairs, device=batch.queries.device)
        if batch.turns:
            ids, given, wanted = batch.turns.ids, batch.turns.rows(), batch.turns.rows(1)
        else:
            ids = torch.cat([batch[:2][first], batch[:2][1 - first]])
            given, wanted = rows, (rows + pairs) % len(ids)
        contexts, targets = ids[given], ids[wanted]
        read = ids if self.latent.size or batch.turns else contexts  # only a posterior reads the targets
        encoded = self.encode(torch.cat([read, silence(ids)]))
        # Hiding some contexts teaches p(x) beside p(x | c); `Generator.information` needs both.
        hidden = torch.rand(rows.shape, device=rows.device) < self.settings.context_dropout * self.training
        if batch.turns and self.turn_encoder:
            heard, nothing = self.turn_encoder(encoded, batch.turns), encoded.select(rows[:1] + len(read))
            context = Encoded(*map(torch.cat, zip(heard, nothing, strict=True))).select(rows.masked_fill(hidden, pairs))
        else:
            context = self._marked(encoded.select(rows.masked_fill(hidden, len(read))), (first + rows // pairs) % 2)
        summary = context.summary
        posterior = self.latent.posterior(encoded.summary.index_select(0, wanted % len(read)), summary)
        condition, packing = conditioned(posterior.draw(), summary), Packing.of(targets != PAD)
        states, features = self.follow(targets, packing, condition, context)
        loss = summed_loss(features, self.output, self.columns(packing.pack(targets)), packing.real)
        return Reconstruction(contexts, targets, condition, states, packing, loss, self.latent.kl(posterior, summary))

    def surprise(self, targets: Tensor, context: Encoded) -> Tensor:
        """-log p(x | z, c) with z at the prior's mean, [B]."""
        condition = conditioned(self.latent.prior(context.summary).mean, context.summary)
        packing = Packing.of(targets != PAD)
        features = self.follow(targets, packing, condition, context)[1]
        return packing.unpack(token_losses(features, self.output, self.columns(packing.pack(targets)))).sum(1)

    def _marked(self, context: Encoded, directions: Tensor | int) -> Encoded:
        """Tell a network that serves both directions which one is meant."""
        if not self.direction:
            return context
        return context._replace(summary=context.summary + self.direction.weight[directions])


def conditioned(latent: Tensor, summary: Tensor) -> Tensor:
    """[z, c]"""
    return torch.cat([latent.to(summary.dtype), summary], 1)


def silence(like: Tensor) -> Tensor:
    """The empty utterance, [1, T]."""
    return nn.functional.pad(like.new_full((1, 1), END), (0, like.shape[1] - 1), value=PAD)
