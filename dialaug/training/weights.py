"""One phase's weights and optimiser, as flat vectors.

The module computes in its own precision; the optimiser keeps fp32 masters. With the parameters
laid end to end, exchanging gradients, clipping, Adam and averaging are each one operation.
"""

import torch
import torch.distributed as dist
from torch import Tensor, nn

from dialaug.settings import TrainSettings


def add_up(tensor: Tensor) -> Tensor:
    """Sum over the workers, in place."""
    if dist.is_initialized() and dist.get_world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


class Weights:
    def __init__(self, module: nn.Module, settings: TrainSettings, dtype: torch.dtype) -> None:
        self._settings = settings
        self.parameters = list(module.parameters())
        self.master = nn.utils.parameters_to_vector(self.parameters).detach().float()
        self.average = self.master.clone()
        self.best = self.master.clone()
        self._working = self.master.to(dtype, copy=True)
        self._gradient = torch.zeros_like(self._working)
        self.bind(self._working)
        for parameter, gradient in self._pieces(self._gradient):
            parameter.grad = gradient
        self.master.grad = torch.zeros_like(self.master)
        self._adam = torch.optim.AdamW([self.master], weight_decay=settings.weight_decay, fused=True)
        self._moments = self._adam.state[self.master] = {
            "step": self.master.new_zeros(()),
            "exp_avg": torch.zeros_like(self.master),
            "exp_avg_sq": torch.zeros_like(self.master),
        }

    def update(self, step: int, learning_rate: float) -> None:
        """Apply the gradients that all workers have gathered since the last update."""
        assert self.master.grad is not None
        gradient = self.master.grad.copy_(add_up(self._gradient))
        self._gradient.zero_()
        gradient.mul_((self._settings.clip / gradient.dot(gradient).sqrt()).clamp_max(1))
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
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

    def _pieces(self, flat: Tensor) -> list[tuple[nn.Parameter, Tensor]]:
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [(p, piece.view_as(p)) for p, piece in zip(self.parameters, pieces, strict=True)]
