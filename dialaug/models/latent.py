"""Where a generator's z comes from. Shapes: B rows, C summary width, Z latent size.

Each kind gives a posterior, from the summaries of a target and its context, and a prior, from the
context alone.
"""

import math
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
        mean, log_variance = both.float().tensor_split(2, 1)
        return cls(mean, log_variance.clamp(-20, 20))

    def draw(self, rng: torch.Generator | None = None) -> Tensor:
        noise = torch.randn(self.mean.shape, generator=rng, device=self.mean.device)
        return self.mean + noise * (0.5 * self.log_variance).exp()

    def kl_from(self, prior: "Gaussian") -> Tensor:
        """KL(self || prior) in nats, [B]."""
        log_ratio = self.log_variance - prior.log_variance
        distance = (self.mean - prior.mean).square() * (-prior.log_variance).exp()
        return 0.5 * (log_ratio.exp() + distance - 1 - log_ratio).sum(1)


class Implicit(NamedTuple):
    """Su et al.'s: a network turns noise into z, so z can have any distribution and no density.

    Their equation 4 also adds noise to the result. With z bounded, that limits what it can tell the decoder.
    """

    network: nn.Module
    given: Tensor  # [B, ...], the network's input besides the noise
    size: int
    spread: float

    @property
    def mean(self) -> Tensor:
        """z where all noise is zero."""
        return self._shaped(self.given.new_zeros(len(self.given), self.size))

    def draw(self, rng: torch.Generator | None = None) -> Tensor:
        inner, outer = torch.randn((2, len(self.given), self.size), generator=rng, device=self.given.device)
        return self._shaped(inner.to(self.given.dtype)) + self.spread * outer

    def _shaped(self, noise: Tensor) -> Tensor:
        return self.network(torch.cat([self.given, noise], 1)).float().tanh()


Distribution = Gaussian | Implicit


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


class Latent(nn.Module):
    """No latent, as in a plain seq2seq model: z has no dimensions."""

    def __init__(self, width: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.size = 0

    def posterior(self, target: Tensor, context: Tensor) -> Distribution:
        return self.prior(context)

    def prior(self, context: Tensor) -> Distribution:
        return Gaussian.of(context.new_zeros(len(context), 2 * self.size))

    def kl(self, posterior: Distribution, context: Tensor) -> Tensor:
        """The term that ties the posterior to the prior, [B]."""
        return torch.zeros(len(context), device=context.device)


class NoisyLatent(Latent):
    """Kurata et al.'s noising autoencoder: the encoded target plus noise, with nothing to tie it to a prior."""

    def __init__(self, width: int, settings: NetworkSettings) -> None:
        super().__init__(width, settings)
        self.size, self._log_variance = settings.latent, 2 * math.log(settings.noise)
        self.code = nn.Linear(width, self.size)

    def posterior(self, target: Tensor, context: Tensor) -> Gaussian:
        mean = self.code(target).float().tanh()  # bounded, or the code would outgrow the noise
        return Gaussian(mean, torch.full_like(mean, self._log_variance))


class GaussianLatent(Latent):
    """Li et al.'s, equations 1 to 3."""

    def __init__(self, width: int, settings: NetworkSettings) -> None:
        super().__init__(width, settings)
        self.size = settings.latent
        self.recognition_network = nn.Linear(2 * width, 2 * settings.latent)
        self.prior_network = _perceptron(width, settings.prior_hidden, 2 * settings.latent)

    def posterior(self, target: Tensor, context: Tensor) -> Gaussian:
        """q(z | x, c), equation 2, from two summaries [B, C]."""
        return Gaussian.of(self.recognition_network(torch.cat([target, context], 1)))

    def prior(self, context: Tensor) -> Gaussian:
        """p(z | c), equation 3."""
        return Gaussian.of(self.prior_network(context))

    def kl(self, posterior: Distribution, context: Tensor) -> Tensor:
        assert isinstance(posterior, Gaussian)
        return posterior.kl_from(self.prior(context))


class ImplicitLatent(Latent):
    """Su et al.'s f and G. A critic, not a KL term, ties them together."""

    def __init__(self, width: int, settings: NetworkSettings) -> None:
        super().__init__(width, settings)
        self.size, self._spread = settings.latent, settings.noise
        self.recognition_network = _perceptron(2 * width + self.size, settings.prior_hidden, self.size)
        self.prior_network = _perceptron(width + self.size, settings.prior_hidden, self.size)

    def posterior(self, target: Tensor, context: Tensor) -> Implicit:
        return Implicit(self.recognition_network, torch.cat([target, context], 1), self.size, self._spread)

    def prior(self, context: Tensor) -> Implicit:
        return Implicit(self.prior_network, context, self.size, self._spread)


LATENTS = {"gaussian": GaussianLatent, "noise": NoisyLatent, "implicit": ImplicitLatent, "none": Latent}
