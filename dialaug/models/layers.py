"""Faster forms of two standard layers. Shapes: N tokens, E features, V vocabulary."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

_CHUNK_LOGITS = {"cpu": 2**20, "cuda": 2**27}


class Dropout(nn.Module):
    """Dropout from one random byte a value, so the rate is rounded to 1/256.

    PyTorch draws a float for each, which on a CPU costs more than the layers in between.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._kept = 256 - round(rate * 256)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or self._kept == 256:
            return values
        if values.is_cuda:
            return nn.functional.dropout(values, 1 - self._kept / 256)
        words = values.new_empty(-(-values.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        noise = words.view(torch.uint8)[: values.numel()].view(values.shape)
        return values * noise.lt_(self._kept).to(values.dtype).mul_(256 / self._kept)


def _softmax_chunks(features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Yield features [n, E], their probabilities [n, V], and the targets' flat places among those.

    Every chunk reuses one buffer: fresh memory of this size costs more than the softmax.
    """
    size = max(256, _CHUNK_LOGITS[features.device.type] // len(weight) // 256 * 256)
    buffer = features.new_empty(min(size, len(features)), len(weight))
    places = torch.arange(len(targets), device=targets.device) % size * len(weight) + targets
    for rows, own in zip(features.split(size), places.split(size), strict=True):
        logits = torch.addmm(bias, rows, weight.T, out=buffer[: len(rows)])
        yield rows, torch.softmax(logits, 1, out=logits), own


def weights_of(output: nn.Linear, features: Tensor) -> tuple[Tensor, Tensor]:
    """In the features' precision: a frozen layer stays in fp32 while the rest is trained."""
    return output.weight.to(features.dtype), output.bias.to(features.dtype)


def _surprise(probabilities: list[Tensor]) -> Tensor:
    return -torch.cat(probabilities).float().clamp_min(1e-35).log()


@torch.no_grad()
def token_losses(features: Tensor, output: nn.Linear, targets: Tensor) -> Tensor:
    """-log p(target) for each token, [N], for scoring: it carries no gradient."""
    chunks = _softmax_chunks(features, *weights_of(output, features), targets)
    return _surprise([probabilities.take(places) for _, probabilities, places in chunks])


def _total(losses: Tensor, real: Tensor | None) -> Tensor:
    return losses.sum() if real is None else (losses * real).sum()


class _SummedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, real: Any) -> Tensor:
        grad_features, hits, done = [], [], 0
        learns = ctx.needs_input_grad[1]  # a base model's output layer does not
        grad_weight, grad_bias = (torch.zeros_like(part) if learns else None for part in (weight, bias))
        for rows, error, places in _softmax_chunks(features, weight, bias, targets):
            hits.append(error.take(places))
            error.put_(places, hits[-1] - 1)
            if real is not None:
                error *= real[done : (done := done + len(rows)), None]
            grad_features.append(error @ weight)
            if grad_weight is not None and grad_bias is not None:
                grad_weight.addmm_(error.T, rows)
                grad_bias += error.sum(0)
        ctx.save_for_backward(torch.cat(grad_features), grad_weight, grad_bias)
        return _total(_surprise(hits), real)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if saved is None else saved.mul_(grads[0]) for saved in ctx.saved_tensors), None, None


def summed_loss(features: Tensor, output: nn.Linear, targets: Tensor, real: Tensor | None = None) -> Tensor:
    """The output layer and cross-entropy in one, summed over the tokens, or over those that are `real`.

    The [N, V] logits are the largest thing in training. Each chunk of them gives its gradients
    while it is still in the cache, and is never stored.
    """
    if not torch.is_grad_enabled():
        return _total(token_losses(features, output, targets), real)
    return _SummedLoss.apply(features, *weights_of(output, features), targets, real)
