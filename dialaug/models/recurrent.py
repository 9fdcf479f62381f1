"""A GRU that, on a CPU, does no work on padding.

Shapes: B rows, T tokens, N real tokens in all, E input width, H state width.
"""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from dialaug.models.packing import WHOLE_ON, Packing, Tight

_ROW_STEP = 16


def _cell(from_input: Tensor, from_state: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """One step of PyTorch's GRU equations: the new state, the reset and update gates, the candidate."""
    width = state.shape[1]
    gates = (from_input[:, : 2 * width] + from_state[:, : 2 * width]).sigmoid_()
    candidate = torch.addcmul(from_input[:, 2 * width :], gates[:, :width], from_state[:, 2 * width :]).tanh_()
    return torch.lerp(candidate, state, gates[:, width:]), gates, candidate


def _rounded(rows: Tensor, start: int, count: int) -> Tensor:
    """At least `count` rows. A product of a shape not seen lately must first be compiled."""
    return rows[start : start + count + -count % _ROW_STEP]


class _Recurrence(torch.autograd.Function):
    """The time loop, differentiated by hand.

    Autograd would record a dozen operations a step and form the weight gradient at each. Here
    the backward loop only carries the state's gradient; all else is done once, over N tokens.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, state: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        width, training = state.shape[1], any(ctx.needs_input_grad)
        states = torch.cat([state, state.new_zeros(len(inputs) + _ROW_STEP, width)])  # the first, then the rest
        trace = []
        read, write = 0, len(state)
        for from_input in inputs.split(sizes):
            size = len(from_input)
            from_state = torch.addmm(bias, _rounded(states, read, size), weight.T)[:size]
            before = states[read : read + size]
            states[write : write + size], gates, candidate = _cell(from_input, from_state, before)
            read, write = write, write + size
            if training:
                trace.append((before, from_state[:, -width:], gates, candidate))
        ctx.sizes = sizes
        ctx.save_for_backward(weight, *(torch.cat(column) for column in zip(*trace, strict=True)))
        return states[len(state) : write]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        weight, before, recalled, gates, candidate = ctx.saved_tensors
        reset, update = gates.chunk(2, 1)
        # Slopes of a new state with respect to each pre-activation; [N, H] each.
        by_candidate = torch.ops.aten.tanh_backward(1 - update, candidate)
        by_reset = torch.ops.aten.sigmoid_backward(by_candidate * recalled, reset)
        by_update = torch.ops.aten.sigmoid_backward(before - candidate, update)
        start = len(before)
        roomy = before.new_zeros(start + _ROW_STEP, len(weight))
        flat = torch.cat([by_reset, by_update, by_candidate * reset], 1, out=roomy[:start])
        to_state = flat.unflatten(1, (3, -1))  # [N, 3, H]
        total = grads[0].clone(memory_format=torch.contiguous_format)
        carried = total[:0]
        steps = zip(total.split(ctx.sizes), to_state.split(ctx.sizes), update.split(ctx.sizes), strict=True)
        for grad, slopes, keep in reversed(list(steps)):
            start -= len(grad)
            grad[: len(carried)] += carried
            slopes.mul_(grad[:, None])
            carried = (_rounded(roomy, start, len(grad)) @ weight)[: len(grad)].addcmul_(grad, keep)
        grad_weight, grad_bias = flat.T @ before, flat.sum(0)
        # The input's gradient differs from the state's only in that the reset gate does not scale it.
        torch.mul(by_candidate, total, out=to_state[:, 2])
        return flat, carried, grad_weight, grad_bias, None


class GRU(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, 3 * hidden)
        self.from_state = nn.Linear(hidden, 3 * hidden)

    def forward(self, inputs: Tensor, packing: Packing, state: Tensor | None = None) -> Tensor:
        """Packed inputs [N, E] and first states [B, H] -> packed states [N, H]."""
        if state is None:
            state = inputs.new_zeros(packing.shape[0], self.from_state.in_features)
        if not isinstance(packing, Tight):
            return packing.pack(self._fused(inputs.unflatten(0, packing.shape), state))
        weight, bias = self.from_state.weight, self.from_state.bias
        return _Recurrence.apply(self.from_input(inputs), state[packing.order], weight, bias, packing.sizes)

    def step(self, inputs: Tensor, state: Tensor) -> Tensor:
        """[B, E], [B, H] -> [B, H]"""
        if inputs.device.type in WHOLE_ON:
            return torch.gru_cell(inputs, state, *self._weights())
        return _cell(self.from_input(inputs), self.from_state(state), state)[0]

    def _fused(self, inputs: Tensor, state: Tensor) -> Tensor:
        """[B, T, E] -> [B, T, H], by a GPU's kernels for the whole time loop."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "RNN module weights")  # they are copied into cuDNN's layout, cheaply
            learns = torch.is_grad_enabled()
            return torch.gru(inputs, state[None], self._weights(), True, 1, 0.0, learns, False, True)[0]

    def _weights(self) -> list[Tensor]:
        return [self.from_input.weight, self.from_state.weight, self.from_input.bias, self.from_state.bias]
