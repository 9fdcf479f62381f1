"""The generator: a network for each direction, or one for all. Shapes: B rows, T tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dialaug.hardware import Compute
from dialaug.models.decoder import RecurrentNetwork
from dialaug.models.encoder import Encoded
from dialaug.models.guidance import guided
from dialaug.models.network import BOTH, FORWARD, Contexts, Network, Prompt, Reconstruction, conditioned, silence
from dialaug.settings import NetworkSettings
from dialaug.text.batches import Batch


class Generator(nn.Module):
    def __init__(self, networks: Sequence[Network]) -> None:
        super().__init__()
        self.networks, self.settings = list(networks), networks[0].settings
        # A conversation is never read backwards.
        self.directions: Sequence[int] = [FORWARD] if self.settings.history else BOTH
        for name, network in zip(["both"] if len(networks) == 1 else ["forwards", "backwards"], networks, strict=True):
            self.add_module(name, network)

    @classmethod
    def recurrent(cls, vocab_size: int, settings: NetworkSettings) -> "Generator":
        """One that knows nothing yet."""
        count = 1 if settings.shared or settings.history else 2
        generator = cls([RecurrentNetwork(vocab_size, settings) for _ in range(count)])
        initialise(generator, settings)
        return generator

    def ready(self, compute: Compute) -> "Generator":
        """For writing. Unlike `to`, this leaves buffers alone: a base model's position angles need fp32."""
        for parameter in self.to(compute.device).parameters():
            if parameter.is_floating_point():
                parameter.data = parameter.data.to(compute.dtype)
        for network in self.networks:
            network.settle()
        return self.eval()

    def _network(self, direction: int) -> Network:
        return self.networks[direction % len(self.networks)]

    def reconstruct(self, batch: Batch, directions: Sequence[int]) -> list[Reconstruction]:
        """One result for each network at work."""
        if len(self.networks) == 1:
            return [self.networks[0].reconstruct(batch, directions)]
        return [self.networks[direction].reconstruct(batch, [direction]) for direction in directions]

    def prompt(
        self, direction: int, contexts: Contexts, examples: Tensor | None, rng: torch.Generator, guidance: float = 0
    ) -> Prompt:
        """Draw z from the prior, or from the posterior if there are examples [B, T] of the target."""
        network = self._network(direction)
        context = network.read(contexts, direction)
        if examples is None:
            latent = network.latent.prior(context.summary)
        else:
            latent = network.latent.posterior(network.encode(examples).summary, context.summary)
        drawn = latent.draw(rng)
        heard = network.begin(conditioned(drawn, context.summary), context)
        if not guidance:
            return heard
        nothing = self._nothing(direction, context.ids)
        return guided(heard, network.begin(conditioned(drawn, nothing.summary), nothing), guidance)

    def spelt(self, columns: Tensor) -> Tensor:
        """The ids of what a search has written."""
        return self.networks[0].spelt(columns)

    def surprise(self, direction: int, contexts: Contexts, targets: Tensor) -> Tensor:
        """-log p(x | c) in nats, [B]. It is exact where there is no latent."""
        network = self._network(direction)
        return network.surprise(targets, network.read(contexts, direction))

    def information(self, direction: int, contexts: Contexts, targets: Tensor) -> Tensor:
        """log p(x | c) - log p(x): how many nats likelier each target is for its context, [B]."""
        alone = self._network(direction).surprise(targets, self._nothing(direction, targets))
        return alone - self.surprise(direction, contexts, targets)

    def _nothing(self, direction: int, like: Tensor) -> Encoded:
        """An empty context for each row of `like` [B, T]."""
        return self._network(direction).read(silence(like)[:, :1], direction).select(like.new_zeros(len(like)))


def initialise(module: nn.Module, settings: NetworkSettings) -> None:
    """Apply the paper's uniform initialisation, if it is asked for."""
    if settings.init_range is not None:
        for parameter in module.parameters():
            nn.init.uniform_(parameter, -settings.init_range, settings.init_range)
