"""The GRU that writes an utterance from [z, c], and the network around it: all learned from the corpus.

Shapes: B rows, T tokens written, S context tokens, N real tokens, E embedding, H state width.
"""

import torch
from torch import Tensor, nn

from dialaug.models.encoder import Encoded
from dialaug.models.layers import Dropout
from dialaug.models.network import Network, Prompt, Rows
from dialaug.models.packing import Packing
from dialaug.models.recurrent import GRU
from dialaug.settings import NetworkSettings
from dialaug.text.vocabulary import PAD, START


class Attention(nn.Module):
    """Luong's general attention, without input feeding so that it stays outside the time loop."""

    def __init__(self, hidden: int, width: int) -> None:
        super().__init__()
        self.to_query = nn.Linear(hidden, width, bias=False)

    def forward(self, queries: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """Queries [B, T, E] from `to_query`, over memory [B, S, E] -> [B, T, E]."""
        scores = (queries @ memory.mT).mul_(memory.shape[2] ** -0.5)
        return scores.masked_fill_(~mask[:, None], -torch.inf).softmax(2) @ memory


class Decoder(nn.Module):
    """Without attention and tying, this is the paper's: [z, c] sets the first state and no more."""

    def __init__(self, condition: int, settings: NetworkSettings) -> None:
        super().__init__()
        hidden, embedding = settings.hidden, settings.embedding
        self.to_state = nn.Linear(condition, hidden)
        self.gru = GRU(embedding, hidden)
        self.dropout = Dropout(settings.dropout)
        self.attention = Attention(hidden, embedding) if settings.attention else None
        self.to_hint = nn.Linear(condition, embedding) if settings.attention else None
        read = hidden + embedding * settings.attention
        projected = settings.attention or settings.tied
        self.width = embedding if projected else hidden
        self.mix = nn.Sequential(nn.Linear(read, embedding), nn.LayerNorm(embedding)) if projected else nn.Identity()

    def begin(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        """[z, c] -> the first state [B, H], and the hint that is added to every input, [B, E] or [B, 1]."""
        hint = self.to_hint(condition) if self.to_hint else condition.new_zeros(len(condition), 1)
        return self.to_state(condition).tanh(), hint

    def forward(
        self, embedded: Tensor, packing: Packing, condition: Tensor, memory: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Follow given tokens [N, E]. Returns the states [N, H] and the output layer's input."""
        state, hint = self.begin(condition)
        states = read = self.gru(embedded + hint.index_select(0, packing.rows), packing, state)
        if self.attention:
            found = self.attention(packing.unpack(self.attention.to_query(states)), memory, mask)
            read = torch.cat([states, packing.pack(found)], 1)
        return states, self.dropout(self.mix(read))

    def step(
        self, embedded: Tensor, state: Tensor, hint: Tensor, memory: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As `forward`, for one token a row."""
        state = read = self.gru.step(embedded + hint, state)
        if self.attention:
            found = self.attention(self.attention.to_query(state)[:, None], memory, mask)
            read = torch.cat([state, found[:, 0]], 1)
        return state, self.mix(read)


class RecurrentNetwork(Network):
    def __init__(self, vocab_size: int, settings: NetworkSettings) -> None:
        super().__init__(settings, nn.Embedding(vocab_size, settings.embedding))
        self.state_width, self.vector_width = settings.hidden, settings.embedding
        self.decoder = Decoder(self.condition_width, settings)
        self.output = nn.Linear(self.decoder.width, vocab_size)
        nn.init.normal_(self.embedding.weight, std=settings.embedding**-0.5)
        if settings.tied:
            self.output.weight = self.embedding.weight

    def vectors(self, ids: Tensor) -> Tensor:
        return self.embedding(ids)

    def embed(self, ids: Tensor) -> Tensor:
        # On a CPU, a gradient as large as the table costs more than the rest of a large model's embedding.
        vectors = nn.functional.embedding(ids, self.embedding.weight, sparse=ids.is_cpu and not self.settings.tied)
        # Tied vectors must be short to serve as output weights, and are then too faint as inputs.
        return self.dropout(vectors * self.settings.embedding**0.5 if self.settings.tied else vectors)

    def follow(self, targets: Tensor, packing: Packing, condition: Tensor, context: Encoded) -> tuple[Tensor, Tensor]:
        previous = packing.pack(nn.functional.pad(targets[:, :-1], (1, 0), value=START))
        if self.training:
            # PAD is read nowhere else, so its vector is free to stand for a hidden word.
            hidden = torch.rand(previous.shape, device=previous.device) < self.settings.word_dropout
            previous = previous.masked_fill(hidden & (packing.steps > 0), PAD)
        return self.decoder(self.embed(previous), packing, condition, context.memory, context.mask)

    def begin(self, condition: Tensor, context: Encoded) -> Prompt:
        state, hint = self.decoder.begin(condition)
        return Prompt(self._step, (state,), (hint, context.memory, context.mask))

    def _step(self, tokens: Tensor, state: Rows, fixed: Rows) -> tuple[Tensor, Rows]:
        hidden, features = self.decoder.step(self.embed(tokens), *state, *fixed)
        return self.output(features), (hidden,)
