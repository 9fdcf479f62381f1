"""One phase's weights and optimiser, as flat vectors.

The module computes in its own precision; the optimiser keeps fp32 masters. With the parameters
laid end to end, exchanging gradients, clipping, Adam and averaging are each one operation.
"""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim.adamw import adamw

from dialaug.models.objective import Phase
from dialaug.settings import TrainSettings

_ADAM: dict[str, Any] = {"fused": True, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


def add_up(tensor: Tensor) -> Tensor:
    """Sum over the workers, in place."""
    if dist.is_initialized() and dist.get_world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def _trained(parameters: Iterable[nn.Parameter]) -> list[nn.Parameter]:
    return [parameter for parameter in parameters if parameter.requires_grad]


class Weights:
    def __init__(self, phase: Phase, settings: TrainSettings, dtype: torch.dtype) -> None:
        self._settings, self._clip = settings, phase.clip
        gentle = _trained(phase.pretrained)
        self.parameters = [p for p in _trained(phase.module.parameters()) if not any(p is q for q in gentle)] + gentle
        self.master = nn.utils.parameters_to_vector(self.parameters).detach().float()
        self._confine()
        self.average = self.master.clone()
        self.best = self.master.clone()
        self._working = self.master.to(dtype, copy=True)
        self._gradient = torch.zeros_like(self._working)
        self.bind(self._working)
        for parameter, gradient in self._pieces(self._gradient):
            parameter.grad = gradient
        self._master_gradient = torch.zeros_like(self.master)
        self._moments = {
            "step": self.master.new_zeros(()),
            "exp_avg": torch.zeros_like(self.master),
            "exp_avg_sq": torch.zeros_like(self.master),
        }
        border = len(self.master) - sum(map(torch.numel, gentle))
        self._stretches = [(slice(border), settings.learning_rate * phase.pace, settings.weight_decay)]
        if gentle:
            self._stretches.append((slice(border, None), settings.base_learning_rate, 0.0))

    def update(self, step: int, warmth: float) -> None:
        """Apply the gradients that all workers have gathered since the last update, at a share of the full rate."""
        gradient = self._master_gradient.copy_(add_up(self._gradient))
        self._gradient.zero_()
        gradient.mul_((self._settings.clip / gradient.dot(gradient).sqrt()).clamp_max(1))
        steps, *moments = self._moments.values()
        for stretch, rate, decay in self._stretches:
            weights, slopes, means, squares = ([vector[stretch]] for vector in (self.master, gradient, *moments))
            adamw(weights, slopes, means, squares, [], [steps.clone()], lr=rate * warmth, weight_decay=decay, **_ADAM)
        steps += 1
        self._confine()
        # The average forgets faster at first, or it would long hold the untrained weights.
        self.average.lerp_(self.master, 1 - min(self._settings.average, step / (step + 9)))
        self.use(self.master)

    def use(self, values: Tensor) -> None:
        """Make the module compute with a copy of `master` or `average`."""
        self._working.copy_(values)

    def bind(self, values: Tensor) -> None:
        """Make the module's parameters views of a flat vector, in that vector's precision."""
        for parameter, piece in self._pieces(values):
            parameter.grad, parameter.data = None, piece

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs. These are the live tensors: copy into them to restore."""
        return {"master": self.master, "average": self.average, "best": self.best, **self._moments}

    def _confine(self) -> None:
        if self._clip:
            self.master.clamp_(-self._clip, self._clip)

    def _pieces(self, flat: Tensor) -> list[tuple[nn.Parameter, Tensor]]:
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [(p, piece.view_as(p)) for p, piece in zip(self.parameters, pieces, strict=True)]
