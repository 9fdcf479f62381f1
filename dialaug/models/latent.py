"""The Gaussian latent of Li et al., equations 1 to 3. Shapes: B rows, C summary width, Z latent size."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dialaug.settings import NetworkSettings


class Gaussian(NamedTuple):
    mean: Tensor  # [B, Z]
    log_variance: Tensor  # [B, Z]

    @classmethod
    def of(cls, both: Tensor) -> "Gaussian":
        """Split a layer's output [B, 2Z]. Always fp32: KL is a small difference of such numbers."""
        mean, log_variance = both.float().chunk(2, 1)
        return cls(mean, log_variance.clamp(-20, 20))

    def draw(self, rng: torch.Generator | None = None) -> Tensor:
        noise = torch.randn(self.mean.shape, generator=rng, device=self.mean.device)
        return self.mean + noise * (0.5 * self.log_variance).exp()

    def kl_from(self, prior: "Gaussian") -> Tensor:
        """KL(self || prior) in nats, [B]."""
        log_ratio = self.log_variance - prior.log_variance
        distance = (self.mean - prior.mean).square() * (-prior.log_variance).exp()
        return 0.5 * (log_ratio.exp() + distance - 1 - log_ratio).sum(1)


class GaussianLatent(nn.Module):
    def __init__(self, width: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.recognition_network = nn.Linear(2 * width, 2 * settings.latent)
        self.prior_network = nn.Sequential(
            nn.Linear(width, settings.prior_hidden),
            nn.Tanh(),
            nn.Linear(settings.prior_hidden, 2 * settings.latent),
        )

    def posterior(self, target: Tensor, context: Tensor) -> Gaussian:
        """q(z | x, c), equation 2, from two summaries [B, C]."""
        return Gaussian.of(self.recognition_network(torch.cat([target, context], 1)))

    def prior(self, context: Tensor) -> Gaussian:
        """p(z | c), equation 3."""
        return Gaussian.of(self.prior_network(context))
