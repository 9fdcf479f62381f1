"""A network whose decoder is a pretrained causal language model.

The model reads [opening, context, prefix, target], where the prefix is one vector made from [z, c].
Its word vectors and output layer stay frozen, so it does not unlearn the words that the corpus lacks.
Shapes: B rows, S context tokens, T target tokens, L = 1 + S + T, N real tokens, W vector width, K columns.
"""

from typing import Any, Self

import torch
from torch import Tensor, nn

from dialaug.models.encoder import Encoded
from dialaug.models.layers import weights_of
from dialaug.models.network import Network, Prompt, Rows
from dialaug.models.packing import Packing
from dialaug.models.speedups import pack_weights, roomy_cache
from dialaug.settings import NetworkSettings
from dialaug.text.vocabulary import CONTROL_IDS, PAD, START

_OPENING = PAD  # no text has it, so its vector is free to open every sequence
_GROUP_TOKENS = {"cpu": 400, "cuda": 16_384}  # enough for a product to run at full speed


class _Past:
    """The model's keys and values, as rows that a search can pick from."""

    def __init__(self, cache: Any) -> None:
        self.cache = cache

    def index_select(self, _: int, rows: Tensor) -> Self:
        self.cache.reorder_cache(rows)
        return self


class PretrainedNetwork(Network):
    def __init__(self, base: Any, vocab_size: int, columns: int, settings: NetworkSettings) -> None:
        """`base` is a transformers model without its output layer. Ours has `columns` of its rows."""
        super().__init__(settings)
        self.base = base
        table = base.get_input_embeddings().requires_grad_(False)
        with torch.no_grad():
            probe = table(torch.arange(min(1_000, vocab_size - CONTROL_IDS)))
            self._scale = float(probe.std())
            self.vector_width = probe.shape[1]
            self.state_width = self._states(probe[None, :1]).shape[2]
        self.controls = nn.Parameter(torch.zeros(CONTROL_IDS, self.vector_width))
        self.to_encoder = nn.Linear(self.vector_width, settings.embedding)
        self.to_prefix = nn.Linear(self.condition_width, self.vector_width)
        self.output = nn.Linear(self.state_width, columns).requires_grad_(False)
        # Parameters, so that they are stored. An id that has no column is given PAD's, which is never written.
        self.id_of_column = nn.Parameter(torch.zeros(columns, dtype=torch.long), requires_grad=False)
        self.column_of_id = nn.Parameter(torch.zeros(vocab_size, dtype=torch.long), requires_grad=False)

    def train(self, mode: bool = True) -> Self:
        """The model's own dropout stays off: it sees each pair too few times to overfit, and it is slow on a CPU."""
        super().train(mode)
        self.base.eval()
        return self

    def pretrained(self) -> list[nn.Parameter]:
        return list(self.base.parameters())

    def settle(self) -> None:
        if (self.controls.device.type, self.controls.dtype) == ("cpu", torch.bfloat16):
            pack_weights(self.base)

    def columns(self, ids: Tensor) -> Tensor:
        return self.column_of_id[ids]

    def spelt(self, columns: Tensor) -> Tensor:
        return self.id_of_column[columns]

    def vectors(self, ids: Tensor) -> Tensor:
        words = self.base.get_input_embeddings()((ids - CONTROL_IDS).clamp_min(0)).to(self.controls.dtype)
        controls = nn.functional.embedding(ids.clamp_max(CONTROL_IDS - 1), self.controls)
        return words.where(ids[..., None] >= CONTROL_IDS, controls)

    def embed(self, ids: Tensor) -> Tensor:
        return self.dropout(self.to_encoder(self.vectors(ids) / self._scale))

    def follow(self, targets: Tensor, packing: Packing, condition: Tensor, context: Encoded) -> tuple[Tensor, Tensor]:
        # Each row is closed up and padded on the right, where a causal model needs no mask.
        opening, start = (targets.new_full((len(targets), 1), control) for control in (_OPENING, START))
        ids = torch.cat([opening, context.ids, start, targets[:, :-1]], 1)  # [B, L]
        real = torch.cat([start != PAD, context.mask, targets != PAD], 1)
        ids, lengths = ids.gather(1, (~real).argsort(dim=1, stable=True)), real.sum(1)
        prefix, order = self._prefix(condition), lengths.argsort(stable=True)
        # Rows of like length go together, since the model's cost counts padding too.
        count = min(len(ids), max(1, int(lengths.sum()) // _GROUP_TOKENS[ids.device.type]))
        states, firsts, done = [], torch.empty_like(lengths), 0
        for rows in order.tensor_split(count):
            own = ids[rows, : int(lengths[rows[-1]])]
            states.append(
                self._states(self.vectors(own) + (own == START)[..., None] * prefix[rows, None]).flatten(0, 1)
            )
            firsts[rows] = done + own.shape[1] * torch.arange(len(rows), device=ids.device)
            done += own.numel()
        places = (firsts + lengths - packing.lengths)[packing.rows] + packing.steps  # [N]
        packed = torch.cat(states).index_select(0, places.clamp_max(done - 1))  # which padding may pass
        return packed, packed

    def begin(self, condition: Tensor, context: Encoded) -> Prompt:
        # Here rows are padded on the left, so that all go on from the same place.
        ids = nn.functional.pad(context.ids, (1, 0), value=_OPENING)
        real = nn.functional.pad(context.mask, (1, 0), value=True)
        order = real.argsort(dim=1, stable=True)[:, -int(real.sum(1).max()) :]
        ids, real = ids.gather(1, order), real.gather(1, order)
        past = _Past(roomy_cache(self.base))
        self._go_on(self.vectors(ids), real, past)
        return Prompt(self._step, (real, past), (self._prefix(condition),))

    def _step(self, columns: Tensor, state: Rows, fixed: Rows) -> tuple[Tensor, Rows]:
        real, past = nn.functional.pad(state[0], (0, 1), value=True), state[1]
        vectors = self.vectors(self.spelt(columns)) + (columns == START)[:, None] * fixed[0]
        hidden = self._go_on(vectors[:, None], real, past)[:, 0]
        return nn.functional.linear(hidden, *weights_of(self.output, hidden)), (real, past)

    def _go_on(self, vectors: Tensor, real: Tensor, past: _Past) -> Tensor:
        """Read more vectors into `past`. `real` marks the tokens that are no padding, old and new."""
        places = (real.cumsum(1) - 1).clamp_min(0)[:, -vectors.shape[1] :]
        read = self.base(
            inputs_embeds=vectors, attention_mask=real, position_ids=places, cache=past.cache, use_cache=True
        )
        return read.last_hidden_state

    def _prefix(self, condition: Tensor) -> Tensor:
        """What [z, c] adds to START's vector, [B, W]."""
        return self.to_prefix(condition) * self._scale

    def _states(self, vectors: Tensor) -> Tensor:
        return self.base(inputs_embeds=vectors, use_cache=False).last_hidden_state
