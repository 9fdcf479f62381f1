"""Li et al.'s CNN on the interaction matrix, equations 4 and 5.

Shapes: B rows, T target tokens, S context tokens, E embedding, H decoder width, F channels.
"""

import torch
from torch import Tensor, nn

from dialaug.models.generator import initialise
from dialaug.settings import NetworkSettings

_KERNEL, _STRIDE = 5, 2


class Discriminator(nn.Module):
    def __init__(self, channels: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.to_embedding = nn.Linear(settings.hidden, settings.embedding)
        self.convolution = nn.Conv2d(1, channels, _KERNEL, _STRIDE, padding=_KERNEL // 2)
        self.score = nn.Linear(channels, 1)
        initialise(self, settings)

    def align(self, states: Tensor) -> Tensor:
        """Equation 4: make decoder states [..., H] stand in for word vectors [..., E]."""
        return self.to_embedding(states).relu()

    def forward(self, targets: Tensor, target_mask: Tensor, contexts: Tensor, context_mask: Tensor) -> Tensor:
        """Vectors [B, T, E] and [B, S, E] -> the logit of the matching score m, [B]."""
        inside = (target_mask[:, :, None] & context_mask[:, None, :])[:, None]  # [B, 1, T, S]
        features = self.convolution((targets @ contexts.mT)[:, None] * inside)  # [B, F, T/2, S/2]
        outside = torch.where(inside[..., ::_STRIDE, ::_STRIDE], 0, -torch.inf).to(features.dtype)
        pooled = (features + outside).flatten(2).max(2).values.relu()
        return self.score(pooled)[:, 0].float()
