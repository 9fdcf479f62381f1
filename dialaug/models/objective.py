"""What the CVAE-GAN minimises: Li et al.'s equations 1, 6 and 7, as two alternating phases.

Losses are in nats for each utterance. Shapes: B rows, T tokens, N real tokens, V vocabulary.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from dialaug.models.discriminator import Discriminator
from dialaug.models.generator import BOTH, Generator, Network, Reconstruction
from dialaug.settings import LossSettings, NetworkSettings
from dialaug.text.batches import Batch
from dialaug.text.vocabulary import PAD

Terms = dict[str, Tensor]


class Phase(NamedTuple):
    """One update of a training step."""

    module: nn.Module
    """The weights that this phase moves; all others stay frozen."""
    losses: Callable[[Batch, int, dict[str, Any]], tuple[Tensor, Terms]]
    """(batch, step, notes) -> (the loss, named values to log). `notes` passes from phase to phase."""


def kl_penalty(kl: Tensor, step: int, settings: LossSettings) -> Tensor:
    """The KL term with our two guards against collapse: a weight that rises to 1, and a free allowance."""
    weight = min(1.0, (step + 1) / max(1, settings.anneal_steps))
    return weight * kl.mean().clamp_min(settings.free_nats)


def bag_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Zhao et al.'s bag-of-words loss: logits [B, V] must foretell the targets [B, T] in any order."""
    return -(logits.log_softmax(1).gather(1, targets).float() * (targets != PAD)).sum(1).mean()


def adversarial_loss(generated: Tensor) -> Tensor:
    """log(1 - m_g) from logits: the part of equation 6 that the generator can lower."""
    return logsigmoid(-generated).mean()


def discriminator_loss(real: Tensor, *false: Tensor) -> Tensor:
    """Minus equation 6, from logits. Several kinds of false pair share its second term equally."""
    return -logsigmoid(real).mean() - adversarial_loss(torch.cat(false))


class Objective(nn.Module):
    """The generator, with the modules that exist only to train it."""

    def __init__(
        self,
        vocab_size: int,
        network: NetworkSettings,
        settings: LossSettings,
        directions: Sequence[int] = BOTH,
    ) -> None:
        super().__init__()
        self.settings, self._directions = settings, directions
        self.generator = Generator(vocab_size, network)
        networks = self.generator.networks
        self.bags = nn.ModuleList(nn.Linear(n.condition_width, vocab_size) for n in networks if settings.bag_weight)
        self.discriminators = nn.ModuleList(
            Discriminator(settings.channels, network) for _ in networks if settings.adversary_weight
        )

    def phases(self) -> dict[str, Phase]:
        phases = {"generator": Phase(nn.ModuleList([self.generator, self.bags]), self._generator_losses)}
        if self.discriminators:
            phases["discriminator"] = Phase(self.discriminators, self._discriminator_losses)
        return phases

    def validation_sums(self, batch: Batch) -> Tensor:
        """[reconstruction, KL, tokens, utterances], summed so that workers can add them up."""
        results = self.generator.reconstruct(batch, self._directions)
        sums = [[r.loss, r.kl.sum(), r.packing.lengths.sum(), r.kl.new_tensor(len(r.kl))] for r in results]
        return torch.stack([torch.stack(row) for row in sums]).sum(0)

    def _generator_losses(self, batch: Batch, step: int, notes: dict[str, Any]) -> tuple[Tensor, Terms]:
        """Minus equation 7."""
        notes["results"] = results = self.generator.reconstruct(batch, self._directions)
        each = []
        for index, (network, result) in enumerate(zip(self.generator.networks, results, strict=True)):
            terms = {"reconstruction": result.loss / len(result.kl), "kl": result.kl.mean()}
            loss = terms["reconstruction"] + kl_penalty(result.kl, step, self.settings)
            if self.bags:
                terms["bag"] = bag_loss(self.bags[index](result.condition), result.targets)
                loss = loss + self.settings.bag_weight * terms["bag"]
            if self.discriminators:
                judge = _Judge(self.discriminators[index], network, result)
                terms["adversarial"] = adversarial_loss(judge.generated(result.states))
                loss = loss + self.settings.adversary_weight * terms["adversarial"]
            each.append(terms | {"loss": loss})
        return _averaged(each, "loss")

    def _discriminator_losses(self, batch: Batch, step: int, notes: dict[str, Any]) -> tuple[Tensor, Terms]:
        """Judges the states that the generator's phase made, which saves decoding the batch again."""
        each = []
        for discriminator, network, result in zip(
            self.discriminators, self.generator.networks, notes["results"], strict=True
        ):
            judge = _Judge(discriminator, network, result)
            real = judge.real(result.targets)
            false = [judge.generated(result.states.detach())]
            terms = {"discriminator_accuracy": torch.cat([real > 0, false[0] < 0]).float().mean()}
            if self.settings.mismatched:
                # Each context gets its neighbour's target, from among the rows of its own direction.
                others = result.targets.unflatten(0, (-1, len(batch.queries))).roll(1, 1).flatten(0, 1)
                false.append(judge.real(others))
                # Above a half only if the discriminator reads. A tie counts as half right.
                terms["discriminator_ranking"] = ((real - false[1]).sign().mean() + 1) / 2
            each.append(terms | {"discriminator_loss": discriminator_loss(real, *false)})
        return _averaged(each, "discriminator_loss")


class _Judge:
    """Scores targets against a reconstruction's contexts.

    Word vectors are read, not trained, here: otherwise the generator could win by spoiling them.
    """

    def __init__(self, discriminator: Any, network: Network, result: Reconstruction) -> None:
        self._discriminator, self._result = discriminator, result
        self._vectors = network.embedding.weight.detach()
        self._contexts = nn.functional.embedding(result.contexts, self._vectors), result.contexts != PAD

    def real(self, targets: Tensor) -> Tensor:
        return self._discriminator(nn.functional.embedding(targets, self._vectors), targets != PAD, *self._contexts)

    def generated(self, states: Tensor) -> Tensor:
        aligned = self._result.packing.unpack(self._discriminator.align(states))
        return self._discriminator(aligned, self._result.targets != PAD, *self._contexts)


def _averaged(each: list[Terms], loss: str) -> tuple[Tensor, Terms]:
    terms = {name: torch.stack([one[name] for one in each]).mean() for name in each[0]}
    return terms[loss], terms
