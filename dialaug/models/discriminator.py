"""Li et al.'s adversary: a CNN on the interaction matrix, equations 4 to 6.

Shapes: B rows, T target tokens, S context tokens, E embedding, H decoder width, F channels.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from dialaug.models.network import Network, Reconstruction
from dialaug.settings import LossSettings
from dialaug.text.vocabulary import PAD

_KERNEL, _STRIDE = 5, 2


def adversarial_loss(generated: Tensor) -> Tensor:
    """log(1 - m_g) from logits: the part of equation 6 that the generator can lower."""
    return logsigmoid(-generated).mean()


def discriminator_loss(real: Tensor, *false: Tensor) -> Tensor:
    """Minus equation 6, from logits. Several kinds of false pair share its second term equally."""
    return -logsigmoid(real).mean() - adversarial_loss(torch.cat(false))


class Discriminator(nn.Module):
    def __init__(self, network: Network, settings: LossSettings) -> None:
        super().__init__()
        self._mismatched = settings.mismatched
        self.to_embedding = nn.Linear(network.state_width, network.vector_width)
        self.convolution = nn.Conv2d(1, settings.channels, _KERNEL, _STRIDE, padding=_KERNEL // 2)
        self.score = nn.Linear(settings.channels, 1)

    def generator_loss(self, network: Network, result: Reconstruction) -> Tensor:
        return adversarial_loss(self._generated(result.states, result, _read(network, result.contexts)))

    def own_terms(self, network: Network, result: Reconstruction, pairs: int) -> dict[str, Tensor]:
        """Judges the states that the generator's phase made, which saves decoding the batch again."""
        contexts = _read(network, result.contexts)
        real = self(*_read(network, result.targets), *contexts)
        false = [self._generated(result.states, result, contexts)]
        terms = {"discriminator_accuracy": torch.cat([real > 0, false[0] < 0]).float().mean()}
        if self._mismatched:
            # Each context gets its neighbour's target, from among the rows of its own direction.
            others = result.targets.unflatten(0, (-1, pairs)).roll(1, 1).flatten(0, 1)
            false.append(self(*_read(network, others), *contexts))
            # Above a half only if the discriminator reads. A tie counts as half right.
            terms["discriminator_ranking"] = ((real - false[1]).sign().mean() + 1) / 2
        return terms | {"discriminator_loss": discriminator_loss(real, *false)}

    def _generated(self, states: Tensor, result: Reconstruction, contexts: tuple[Tensor, Tensor]) -> Tensor:
        return self(result.packing.unpack(self.align(states)), result.targets != PAD, *contexts)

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


@torch.no_grad()
def _read(network: Network, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Word vectors are read, not trained, here: otherwise the generator could win by spoiling them."""
    return network.vectors(ids), ids != PAD
