"""Faster parts for a transformers model, which compute what its own do. Shapes: B rows, A heads, T tokens, D width."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_ROOM = 8  # tokens by which a cache grows
_TYPICAL_ROWS = 256
MASKED_BY_CACHE = ("gpt2", "llama", "qwen2", "qwen3")
"""Families that are tested to size their attention by the cache. Some others size it by the tokens read."""


def with_quick_gelu(model: Any) -> Any:
    """GPT-2 spells out an approximate GELU. The exact one is within 0.0005 of it, and far quicker on a CPU."""
    _replace(model, lambda child: nn.GELU() if type(child).__name__ == "NewGELUActivation" else None)
    return model


def pack_weights(model: Any) -> None:
    """For writing in bf16 on a CPU. oneDNN would otherwise lay each matrix out anew at every step."""

    def packed(child: Any) -> nn.Module | None:
        if type(child).__name__ == "Conv1D":  # GPT-2's linear layer, transposed
            return _PackedLinear(child.weight.T, child.bias)
        return _PackedLinear(child.weight, child.bias) if type(child) is nn.Linear else None

    _replace(model, packed)


class _PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), _TYPICAL_ROWS)
        self._bias = None if bias is None else bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")


def _replace(model: nn.Module, by: Any) -> None:
    for module in list(model.modules()):
        for name, child in module.named_children():
            if (other := by(child)) is not None:
                setattr(module, name, other)


def roomy_cache(model: Any) -> Any:
    """A cache that writes each new token into spare room, where the library's copies all the tokens before it."""
    from transformers.cache_utils import DynamicCache, DynamicLayer

    made = DynamicCache(config=model.config)
    if model.config.model_type in MASKED_BY_CACHE:
        made.layers = [_roomy_layer()() if type(layer) is DynamicLayer else layer for layer in made.layers]
    return made


@cache
def _roomy_layer() -> type:
    from transformers.cache_utils import DynamicLayer

    class RoomyLayer(DynamicLayer):
        """Attention gets the whole of [B, A, T, D], as a slice of it is slow; the causal mask hides the spare room."""

        used = 0
        keys: Tensor
        values: Tensor

        def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
            if not self.used:
                self.lazy_initialization(keys, values)
                self.keys, self.values = keys[:, :, :0], values[:, :, :0]
            if more := self.get_mask_sizes(keys.shape[2])[0] - self.keys.shape[2]:
                self.keys, self.values = (nn.functional.pad(old, (0, 0, 0, more)) for old in (self.keys, self.values))
            start, self.used = self.used, self.used + keys.shape[2]
            self.keys[:, :, start : self.used], self.values[:, :, start : self.used] = keys, values
            return self.keys, self.values

        def get_mask_sizes(self, new: int) -> tuple[int, int]:
            return -(-(self.used + new) // _ROOM) * _ROOM, 0

        def get_seq_length(self) -> int:
            return self.used

    return RoomyLayer
