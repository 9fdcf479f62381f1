"""The searches, on Markov chains whose answers are known."""

import itertools
import math

import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dialaug.decoding.beam import beam_search
from dialaug.decoding.blocks import draw, heaviest
from dialaug.decoding.sampling import sample
from dialaug.models.network import Prompt
from dialaug.settings import DecodeSettings
from dialaug.text.vocabulary import END, PAD, START


def chains(logits, sizes=None):
    """A prompt for B chains, from logits [B, V, V] by last token. `sizes` collects each step's batch size."""

    def step(tokens, state, fixed):
        assert torch.equal(state[0], fixed[0]), "state and fixed tensors must stay in line"
        if sizes is not None:
            sizes.append(len(tokens))
        return logits[fixed[0], tokens].clone(), state

    rows = torch.arange(len(logits))
    return Prompt(step, (rows,), (rows,))


def rng(seed=0):
    return torch.Generator().manual_seed(seed)


def test_draws_follow_their_weights_across_blocks():
    weights = torch.zeros(150)
    weights[[0, 63, 64, 149]] = torch.tensor([1.0, 2, 3, 4])
    shares = draw(weights.expand(40_000, -1), torch.rand(40_000, 2, generator=rng())).bincount() / 40_000
    assert shares.nonzero().flatten().tolist() == [0, 63, 64, 149]
    assert shares[[0, 63, 64, 149]].tolist() == approx([0.1, 0.2, 0.3, 0.4], abs=0.01)


@given(st.integers(1, 400), st.integers(1, 9), st.integers(0, 10**6))
def test_the_heaviest_columns_are_those_of_topk(width, count, seed):
    weights, count = torch.rand(5, width, generator=rng(seed)), min(count, width)
    assert all(map(torch.equal, heaviest(weights, count), weights.topk(count)))
    assert torch.equal(heaviest(weights.bfloat16(), count)[0], weights.bfloat16().topk(count).values)


def test_a_repetition_penalty_lowers_each_token_said_once_however_often_it_was_said():
    logits = torch.full((20_000, 5, 5), -torch.inf)
    logits[:, :, 3:] = 0
    written = sample(chains(logits), 2, DecodeSettings(temperature=1, min_p=0, repetition=math.log(3)), rng())
    twice = written[:, 0] == written[:, 1]
    assert twice.float().mean() == approx(1 / 4, abs=0.01)
    assert (written[twice, 2] == written[twice, 0]).float().mean() == approx(1 / 4, abs=0.02)


def test_temperature_and_min_p_shape_the_first_token():
    # At temperature 1/2 the odds 4:2:1 become 16:4:1, and the last is under a tenth of the first.
    logits = torch.tensor([99, 99, 0, 4, 2, 1.0]).log().expand(20_000, 6, 6)
    written = sample(chains(logits), 0, DecodeSettings(temperature=0.5, min_p=0.1), rng())
    assert (written[:, 0].bincount(minlength=6) / 20_000).tolist() == approx([0, 0, 0, 0.8, 0.2, 0], abs=0.01)


def test_sampling_drops_finished_rows_and_pads_after_the_end():
    logits = torch.full((200, 9, 9), -torch.inf)
    own = 3 + torch.arange(200) % 6
    logits[torch.arange(200), :, own], logits[:, :, END] = 1, 0
    sizes = []
    written = sample(chains(logits, sizes), 7, DecodeSettings(temperature=1, min_p=0), rng())
    for row, token in zip(written.tolist(), own.tolist(), strict=True):
        length = row.count(token)
        assert row == ([token] * length + [END] + [PAD] * 8)[:8]
    assert sizes[0] == 200 and sizes[-1] < 50
    assert 0 < (written != END).all(1).sum() < 50


def test_a_seed_repeats_its_sample_and_rows_draw_apart():
    prompt = chains(torch.zeros(30, 40, 40))
    first, again, other = (sample(prompt, 9, DecodeSettings(), rng(seed)) for seed in (7, 7, 8))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert len(first.unique(dim=0)) > 25


def likelihood(logits, path):
    scores = logits.index_fill(1, torch.tensor([PAD, START]), -torch.inf).log_softmax(1)
    return sum(scores[a, b].item() for a, b in itertools.pairwise((START, *path)) if b != PAD)


@given(st.integers(0, 10**6))
def test_a_wide_beam_finds_the_likeliest_utterance(seed):
    logits = torch.full((4, 32, 32), -1e4)
    logits[:, :5, :5] = 2 * torch.randn(4, 5, 5, generator=rng(seed))
    paths = [(*words, END, PAD, PAD, PAD)[:4] for size in range(5) for words in itertools.product((3, 4), repeat=size)]
    for chain, found in zip(logits, beam_search(chains(logits), 3, 32).tolist(), strict=True):
        assert tuple(found) in paths
        assert likelihood(chain, found) == approx(max(likelihood(chain, path) for path in paths), abs=1e-4)


def test_a_beam_sees_past_the_greedy_choice():
    table = torch.zeros(5, 5)
    table[START, 3:] = torch.tensor([0.6, 0.4])
    table[3, END:] = torch.tensor([0.4, 0.3, 0.3])
    table[[PAD, END, 4], END] = 1
    prompt = chains(table.log()[None])
    assert beam_search(prompt, 3, 1).tolist() == [[3, END, PAD, PAD]]
    assert beam_search(prompt, 3, 2).tolist() == [[4, END, PAD, PAD]]
