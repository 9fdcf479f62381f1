"""Su et al.'s adversary: a Wasserstein critic on [z, c], their equation 4. Shapes: B rows."""

import torch
from torch import Tensor, nn

from dialaug.models.network import Network, Reconstruction, conditioned
from dialaug.settings import LossSettings


class Critic(nn.Module):
    def __init__(self, network: Network, settings: LossSettings) -> None:
        super().__init__()
        hidden = network.settings.prior_hidden
        self.layers = nn.Sequential(
            nn.Linear(network.condition_width, hidden),
            nn.LeakyReLU(0.2),
            nn.Linear(hidden, hidden),
            nn.LeakyReLU(0.2),
            nn.Linear(hidden, 1, bias=False),  # a bias would cancel out of the gap
        )

    def generator_loss(self, network: Network, result: Reconstruction) -> Tensor:
        """The posterior and the prior network both learn to close the gap."""
        return self._gap(*_both(network, result))

    def own_terms(self, network: Network, result: Reconstruction, pairs: int) -> dict[str, Tensor]:
        with torch.no_grad():
            posterior, prior = _both(network, result)
        return {"discriminator_loss": -self._gap(posterior, prior)}

    def _gap(self, posterior: Tensor, prior: Tensor) -> Tensor:
        """The estimate of the Wasserstein distance, from two batches of [z, c]."""
        return (self.layers(posterior).float() - self.layers(prior).float()).mean()


def _both(network: Network, result: Reconstruction) -> tuple[Tensor, Tensor]:
    """[z, c] with the posterior's z, and with a new one from the prior. The encoder cannot close the gap through c."""
    latent, summary = result.condition.tensor_split([network.latent.size], 1)
    summary = summary.detach()
    return conditioned(latent, summary), conditioned(network.latent.prior(summary).draw(), summary)
