"""The GRUs that read an utterance and a conversation. Shapes: B rows, T tokens, N real tokens, E embedding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dialaug.models.layers import Dropout
from dialaug.models.packing import Packing
from dialaug.models.recurrent import GRU
from dialaug.settings import NetworkSettings
from dialaug.text.batches import Turns
from dialaug.text.vocabulary import PAD

_FADING = 0.7  # of a turn's trace, for each turn since


class Encoded(NamedTuple):
    summary: Tensor  # [B, 2 x encoder_hidden], the paper's h: both directions' last states
    memory: Tensor  # [B, T, E], what attention reads; [B, T, 0] without attention
    ids: Tensor  # [B, T], what was read
    words: Tensor  # [B, E], the sum of its word vectors over the root of their number; [B, 0] if not needed

    @property
    def mask(self) -> Tensor:
        """True at real tokens."""
        return self.ids != PAD

    def select(self, rows: Tensor) -> "Encoded":
        return Encoded(*(part.index_select(0, rows) for part in self))


class Encoder(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.width, self._traced = 2 * settings.encoder_hidden, settings.history > 0
        self.forwards = GRU(settings.embedding, settings.encoder_hidden)
        self.backwards = GRU(settings.embedding, settings.encoder_hidden)
        self.to_memory = nn.Linear(self.width, settings.embedding) if settings.attention else None
        self.dropout = Dropout(settings.dropout)

    def forward(self, embedded: Tensor, packing: Packing, ids: Tensor) -> Encoded:
        """Read packed embeddings [N, E]."""
        ahead = self.forwards(embedded, packing)
        behind = self.backwards(embedded.index_select(0, packing.mirror), packing)
        summary = self.dropout(torch.cat([way.index_select(0, packing.last) for way in (ahead, behind)], 1))
        if self.to_memory is None:
            return Encoded(summary, summary.new_empty(*ids.shape, 0), ids, summary[:, :0])
        states = torch.cat([ahead, behind.index_select(0, packing.mirror)], 1)
        words = summary[:, :0]
        if self._traced:
            words = packing.unpack(embedded).sum(1) * packing.lengths[:, None].rsqrt().to(embedded.dtype)
        # With the embeddings in it, attention can echo a word of the context that it has seldom seen.
        return Encoded(summary, packing.unpack(self.to_memory(states) + embedded), ids, words)


class TurnEncoder(nn.Module):
    """Serban et al.'s context encoder: a GRU over the summaries of a conversation's utterances."""

    def __init__(self, width: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.gru = GRU(width, width)
        self.dropout = Dropout(settings.dropout)

    def forward(self, encoded: Encoded, turns: Turns) -> Encoded:
        """The encoded `turns.ids` -> each pair's query, with the state after it as its summary."""
        packing, queries = Packing.of(turns.paths >= 0), encoded.select(turns.rows())
        states = self.gru(encoded.summary.index_select(0, packing.pack(turns.paths).clamp_min(0)), packing)
        summary = self.dropout(packing.unpack(states).flatten(0, 1).index_select(0, turns.asked))
        # A small corpus does not teach two GRUs to carry words across turns, so attention also finds a trace of them.
        places = torch.arange(turns.paths.shape[1], device=summary.device)
        age = places[:, None] - places
        fading = torch.where(age > 0, _FADING ** (age - 1.0), 0).to(summary.dtype)  # [L, L]
        trace = (fading @ encoded.words[turns.paths]).flatten(0, 1).index_select(0, turns.asked)
        return queries._replace(summary=summary, memory=queries.memory + trace[:, None])
