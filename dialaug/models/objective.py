"""What a generator minimises: Li et al.'s equations 1 and 7, alternating with its adversary's loss.

Losses are in nats for each utterance. Shapes: B rows, T tokens, V vocabulary.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dialaug.models.critic import Critic
from dialaug.models.discriminator import Discriminator
from dialaug.models.generator import Generator, initialise
from dialaug.models.network import Reconstruction
from dialaug.settings import LossSettings
from dialaug.text.batches import Batch
from dialaug.text.vocabulary import PAD

Terms = dict[str, Tensor]
Step = Tensor | int  # a recording must read it from a tensor
_CRITIC_PACE = 0.05  # at the generator's rate, one step would carry a weight across the whole clip


class Phase(NamedTuple):
    """One kind of update in a training step."""

    module: nn.Module
    """The weights that this phase moves; all others stay frozen."""
    losses: Callable[[Batch, Step, dict[str, Any]], tuple[Tensor, Terms]]
    """(batch, step, notes) -> (the loss, named values to log). `notes` passes from phase to phase."""
    pretrained: Sequence[nn.Parameter] = ()
    repeats: int = 1
    pace: float = 1.0  # times the learning rate
    clip: float | None = None  # every weight stays within ± this


def kl_penalty(kl: Tensor, step: Step, settings: LossSettings) -> Tensor:
    """The KL term with our two guards against collapse: a weight that rises to 1, and a free allowance."""
    weight = torch.as_tensor((step + 1) / max(1, settings.anneal_steps)).clamp_max(1)
    return weight * kl.mean().clamp_min(settings.free_nats)


def bag_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Zhao et al.'s bag-of-words loss: logits [B, V] must foretell the targets [B, T] in any order."""
    return -(logits.log_softmax(1).gather(1, targets).float() * (targets != PAD)).sum(1).mean()


class Objective(nn.Module):
    """The generator, with the modules that exist only to train it."""

    def __init__(self, generator: Generator, settings: LossSettings, directions: Sequence[int] | None = None) -> None:
        super().__init__()
        self.generator, self.settings, self._directions = generator, settings, directions or generator.directions
        networks = generator.networks
        self.bags = nn.ModuleList(
            nn.Linear(network.condition_width, network.output.out_features)
            for network in networks
            if settings.bag_weight
        )
        self._has_critic = generator.settings.latent_kind == "implicit"
        kind = Critic if self._has_critic else Discriminator
        self._adversaries = [kind(network, settings) for network in networks if settings.adversary_weight]
        self.discriminators = nn.ModuleList(self._adversaries)
        initialise(self.discriminators, generator.settings)

    def phases(self) -> dict[str, Phase]:
        pretrained = [parameter for network in self.generator.networks for parameter in network.pretrained()]
        phases = {"generator": Phase(nn.ModuleList([self.generator, self.bags]), self._generator_losses, pretrained)}
        if self._adversaries:
            phase = Phase(self.discriminators, self._adversary_losses)
            if self._has_critic:
                steps, clip = self.settings.critic_steps, self.settings.critic_clip
                phase = phase._replace(repeats=steps, pace=_CRITIC_PACE, clip=clip)
            phases["discriminator"] = phase
        return phases

    def reconstruct(self, batch: Batch) -> list[Reconstruction]:
        return self.generator.reconstruct(batch, self._directions)

    def validation_sums(self, batch: Batch) -> Tensor:
        """[reconstruction, KL, tokens, utterances], summed so that workers can add them up."""
        results = self.reconstruct(batch)
        sums = [[r.loss, r.kl.sum(), r.packing.lengths.sum(), r.kl.new_tensor(len(r.kl))] for r in results]
        return torch.stack([torch.stack(row) for row in sums]).sum(0)

    def _generator_losses(self, batch: Batch, step: Step, notes: dict[str, Any]) -> tuple[Tensor, Terms]:
        """Minus equation 7."""
        results = self.reconstruct(batch)
        notes["results"] = [result.detached() for result in results]
        each = []
        for index, (network, result) in enumerate(zip(self.generator.networks, results, strict=True)):
            terms = {"reconstruction": result.loss / len(result.kl), "kl": result.kl.mean()}
            loss = terms["reconstruction"] + kl_penalty(result.kl, step, self.settings)
            if self.bags:
                terms["bag"] = bag_loss(self.bags[index](result.condition), network.columns(result.targets))
                loss = loss + self.settings.bag_weight * terms["bag"]
            if self._adversaries:
                terms["adversarial"] = self._adversaries[index].generator_loss(network, result)
                loss = loss + self.settings.adversary_weight * terms["adversarial"]
            each.append(terms | {"loss": loss})
        return _averaged(each, "loss")

    def _adversary_losses(self, batch: Batch, step: Step, notes: dict[str, Any]) -> tuple[Tensor, Terms]:
        at_work = zip(self._adversaries, self.generator.networks, notes["results"], strict=True)
        each = [adversary.own_terms(network, result, len(batch.queries)) for adversary, network, result in at_work]
        return _averaged(each, "discriminator_loss")


def _averaged(each: list[Terms], loss: str) -> tuple[Tensor, Terms]:
    terms = {name: torch.stack([one[name] for one in each]).mean() for name in each[0]} if each[1:] else each[0]
    return terms[loss], terms
