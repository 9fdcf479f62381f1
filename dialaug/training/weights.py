"""One phase's weights and optimiser, as flat vectors.

The module computes in its own precision; the optimiser keeps fp32 masters. With the parameters
laid end to end, exchanging gradients is one operation, and an update is one pass over memory.
"""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim.adamw import adamw

from dialaug.models.objective import Phase
from dialaug.recording import Recordings
from dialaug.settings import TrainSettings

_ADAM: dict[str, Any] = {"fused": True, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
_CHUNK = {"cpu": 2**17, "cuda": 2**27}  # weights whose whole update is done while they are in the cache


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
        self._confine(self.master)
        self.average = self.master.clone()
        self.best = self.master.clone()
        self._working = self.master.to(dtype, copy=True)
        self._gradient = torch.zeros_like(self._working)
        self.bind(self._working)
        for parameter, gradient in self._pieces(self._gradient):
            parameter.grad = gradient
        self._moments = {
            "step": self.master.new_zeros(()),
            "exp_avg": torch.zeros_like(self.master),
            "exp_avg_sq": torch.zeros_like(self.master),
        }
        # Tensors, so that a recorded update reads each step's values.
        self._warmth, self._forgetting = self.master.new_zeros(()), self.master.new_zeros(())
        self._recordings = Recordings(self.master.device)
        border = len(self.master) - sum(map(torch.numel, gentle))
        vectors = self.master, self.average, self._working, self._gradient, *list(self._moments.values())[1:]
        kinds = [(slice(border), settings.learning_rate * phase.pace, settings.weight_decay)]
        kinds += [(slice(border, None), settings.base_learning_rate, 0.0)] if gentle else []
        size = _CHUNK[self.master.device.type]
        self._chunks = [
            (chunks, rate, decay)
            for stretch, rate, decay in kinds
            for chunks in zip(*(vector[stretch].split(size) for vector in vectors), strict=True)
        ]

    def update(self, step: int, warmth: float) -> None:
        """Apply the gradients that all workers have gathered since the last update, at a share of the full rate."""
        add_up(self._gradient)
        self._warmth.fill_(warmth)
        # The average forgets faster at first, or it would long hold the untrained weights.
        self._forgetting.fill_(1 - min(self._settings.average, step / (step + 9)))
        self._recordings("update", self._descend)

    def _descend(self) -> None:
        exact = (chunk.float() for chunk in self._gradient.split(_CHUNK[self.master.device.type]))
        scale = (self._settings.clip / torch.stack([chunk.dot(chunk) for chunk in exact]).sum().sqrt()).clamp_max(1)
        steps = self._moments["step"]
        for (weights, average, working, gradient, means, squares), rate, decay in self._chunks:
            tensors = [weights], [gradient.float().mul_(scale)], [means], [squares]
            adamw(*tensors, [], [steps.clone()], lr=rate * self._warmth, weight_decay=decay, **_ADAM)
            self._confine(weights)
            if self._settings.average:
                average.lerp_(weights, self._forgetting)
            working.copy_(weights)
            gradient.zero_()
        steps += 1

    def averaged(self) -> Tensor:
        return self.average if self._settings.average else self.master

    def forget(self) -> None:
        """Drop the gradients gathered so far."""
        self._gradient.zero_()

    def use(self, values: Tensor) -> None:
        """Make the module compute with a copy of `master` or `averaged()`."""
        self._working.copy_(values)

    def bind(self, values: Tensor) -> None:
        """Make the module's parameters views of a flat vector, in that vector's precision."""
        for parameter, piece in self._pieces(values):
            parameter.grad, parameter.data = None, piece

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs. These are the live tensors: copy into them to restore."""
        return {"master": self.master, "average": self.average, "best": self.best, **self._moments}

    def _confine(self, weights: Tensor) -> None:
        if self._clip:
            weights.clamp_(-self._clip, self._clip)

    def _pieces(self, flat: Tensor) -> list[tuple[nn.Parameter, Tensor]]:
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [(p, piece.view_as(p)) for p, piece in zip(self.parameters, pieces, strict=True)]
