"""The fast layers against PyTorch's own."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close

from dialaug.models.layers import Dropout, summed_loss, token_losses
from dialaug.models.packing import Tight, Whole
from dialaug.models.recurrent import GRU


@given(st.lists(st.integers(1, 9), min_size=1, max_size=20), st.sampled_from([Tight, Whole]))
def test_the_gru_and_its_gradients_equal_pytorchs(lengths, kind):
    torch.manual_seed(0)
    ours, theirs = GRU(3, 4).double(), nn.GRU(3, 4, batch_first=True).double()
    twins = [theirs.weight_ih_l0, theirs.bias_ih_l0, theirs.weight_hh_l0, theirs.bias_hh_l0]
    for twin, parameter in zip(twins, ours.parameters(), strict=True):
        twin.data = parameter.data
    inputs = torch.randn(len(lengths), 9, 3, dtype=torch.float64, requires_grad=True)
    first = torch.randn(len(lengths), 4, dtype=torch.float64, requires_grad=True)
    packing = kind(torch.arange(9) < torch.tensor(lengths)[:, None])

    got = packing.unpack(ours(packing.pack(inputs), packing, first))
    packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
    expected, _ = pad_packed_sequence(theirs(packed, first[None])[0], batch_first=True, total_length=9)

    assert_close(got, expected)
    assert_close(ours.step(inputs[:, 0], first), expected[:, 0])
    pull = torch.randn_like(got)
    assert_close(
        torch.autograd.grad(got, [inputs, first, *ours.parameters()], pull),
        torch.autograd.grad(expected, [inputs, first, *twins], pull),
    )


@pytest.mark.parametrize("kind", [Tight, Whole])
def test_mirror_reverses_each_row_and_last_finds_its_end(kind):
    ids = torch.tensor([[1, 2, 0], [3, 4, 5]])
    packing = kind(ids > 0)
    assert packing.unpack(packing.pack(ids)[packing.mirror]).tolist() == [[2, 1, 0], [5, 4, 3]]
    assert packing.pack(ids)[packing.last].tolist() == [2, 5]


def test_the_fused_loss_equals_cross_entropy_across_chunks():
    torch.manual_seed(0)
    output = nn.Linear(8, 5000)
    features, targets = torch.randn(700, 8, requires_grad=True), torch.randint(5000, (700,))
    expected = nn.functional.cross_entropy(output(features), targets, reduction="none")
    got = summed_loss(features, output, targets)
    assert_close(token_losses(features, output, targets), expected.detach())
    assert_close(got, expected.sum())
    leaves = [features, *output.parameters()]
    assert_close(torch.autograd.grad(got / 3, leaves), torch.autograd.grad(expected.sum() / 3, leaves))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropout, ones = Dropout(0.25), torch.ones(333, 301)
    assert abs((dropout(ones) == 0).float().mean() - 0.25) < 0.01
    assert abs(dropout(ones).mean() - 1) < 0.01
    assert dropout.eval()(ones) is ones
