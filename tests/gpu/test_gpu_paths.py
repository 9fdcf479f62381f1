"""What a GPU does differently. Its logic is tested anywhere; with a GPU, so is the real thing."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from toys import CPU, objective_of, tiny, tokens_of, toy_pairs, vocabulary_of

from dialaug.augmentation.author import NeuralAuthor
from dialaug.decoding import replay
from dialaug.decoding.beam import beam_search
from dialaug.decoding.replay import Replays, cuda_graphs
from dialaug.decoding.sampling import sample
from dialaug.errors import DialaugError
from dialaug.hardware import Compute
from dialaug.models import recurrent
from dialaug.models.network import FORWARD, Network
from dialaug.models.stored import StoredGenerator
from dialaug.settings import DecodeSettings
from dialaug.text.batches import padded
from dialaug.training.loop import Trainer

PAIRS = toy_pairs(100)
QUERIES, RESPONSES = zip(*PAIRS, strict=True)
VOCABULARY = vocabulary_of(PAIRS)
RECIPE = tiny()
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.fixture
def stretched(monkeypatch):
    monkeypatch.setitem(replay.STRETCH, "cpu", replay.STRETCH["cuda"])


def prompter(device):
    generator = objective_of(VOCABULARY, RECIPE).generator.ready(Compute(torch.device(device), torch.float32))
    generator.networks[0].output.bias.data[2] += 3  # so that rows end at all lengths

    def prompt(rows, seed=0):
        rng = torch.Generator(device).manual_seed(seed)
        return generator.prompt(FORWARD, padded(VOCABULARY.encode(QUERIES[:rows])).to(device), None, rng, 0.5), rng

    return prompt


class Unwatched(TorchDispatchMode):
    """Fails at whatever a CUDA graph cannot hold: a look at a value, a shape that depends on one, a random draw."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        banned = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape, torch.Tag.nondeterministic_seeded}
        assert not banned & set(function.tags), function
        return function(*args, **(kwargs or {}))


def rerunning(work, inputs):
    def again():
        with Unwatched():
            return work(*inputs)

    return again


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_replayed_sampling_writes_what_plain_sampling_does(device, stretched):
    prompt, recorded = prompter(device), []
    recorder = cuda_graphs() if device == "cuda" else rerunning
    replays = Replays(lambda *given: recorded.append(None) or recorder(*given))
    for rows, seed, temperature in [(100, 0, 1.0), (90, 1, 1.0), (90, 1, 0.5), (7, 2, 1.0), (100, 0, 1.0)]:
        settings, before = DecodeSettings(temperature=temperature), len(recorded)
        (one, one_rng), (other, other_rng) = prompt(rows, seed), prompt(rows, seed)
        plain, replayed = sample(one, 20, settings, one_rng), sample(other, 20, settings, other_rng, replays)
        assert (plain == replayed).all(1).float().mean() > 0.95  # a product's last bit may follow its number of rows
    assert len(recorded) == before > 0
    assert len(set((plain > 0).sum(1).tolist())) > 5


@torch.no_grad()
def test_a_beam_that_is_looked_at_less_often_finds_the_same(request):
    prompt = prompter("cpu")
    expected = beam_search(prompt(30)[0], 20, 3)
    request.getfixturevalue("stretched")
    assert torch.equal(beam_search(prompt(30)[0], 20, 3), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_the_fused_gru_equals_ours(device, monkeypatch):
    torch.manual_seed(0)
    gru, packing = (
        recurrent.GRU(8, 16).to(device),
        recurrent.Packing(torch.arange(6)[:, None].to(device) >= torch.arange(6).to(device)),
    )
    inputs, state = (torch.randn(shape, device=device, requires_grad=True) for shape in ((21, 8), (6, 16)))

    def results(fused_on):
        monkeypatch.setattr(recurrent, "_FUSED_ON", fused_on)
        states = gru(inputs, packing, state)
        slopes = torch.autograd.grad(states.square().sum(), [inputs, state, *gru.parameters()])
        return states, gru.step(inputs[:6], state), *slopes

    assert_close(results((device,)), results(()), atol=5e-3, rtol=5e-3)  # cuDNN multiplies in TF32


def running_out(monkeypatch, method, rows_of, most):
    """Make a method of the network fail as a full GPU does, above `most` rows. Returns the sizes that fitted."""
    real, fitted = getattr(Network, method), []

    def limited(network, given, *rest):
        if rows_of(given) > most:
            raise torch.OutOfMemoryError
        fitted.append(rows_of(given))
        return real(network, given, *rest)

    monkeypatch.setattr(Network, method, limited)
    return fitted


def author():
    stored = StoredGenerator(objective_of(VOCABULARY, RECIPE).generator, VOCABULARY, RECIPE.of_generator())
    return NeuralAuthor(stored, DecodeSettings(batch=128), CPU)


def test_writing_and_scoring_halve_their_batches_until_they_fit(monkeypatch):
    expected = author().relevance(QUERIES, RESPONSES)
    fitted = running_out(monkeypatch, "read", len, 20)
    assert len(author().write(FORWARD, QUERIES, [], 0).texts) == sum(fitted) == 100
    assert max(fitted) > 10
    assert_close(author().relevance(QUERIES, RESPONSES), expected, atol=1e-3, rtol=1e-3)


def test_training_in_pieces_takes_the_same_step(monkeypatch, tmp_path):
    """With nothing random in the network, only the order of the sums differs."""
    plain = {"network": {"dropout": 0, "word_dropout": 0, "context_dropout": 0}, "distil.relevance": 0}
    recipe, pairs = tiny(plain | {"model": "s2s"}), tokens_of(PAIRS, VOCABULARY, tmp_path)

    def gradient():
        trainer = Trainer(objective_of(VOCABULARY, recipe), replace(recipe.train, clip=1e6), 0, CPU)
        trainer.step(pairs, np.arange(30), 0)
        return trainer.weights["generator"].state()["exp_avg"], trainer.validate(pairs)

    expected = gradient()
    fitted = running_out(monkeypatch, "reconstruct", lambda batch: len(batch.queries), 4)
    assert_close(gradient(), expected, atol=1e-3, rtol=1e-3)
    assert fitted[:8] == [4, 4, 4, 3] * 2


def test_a_model_that_never_fits_is_an_error(monkeypatch, tmp_path):
    running_out(monkeypatch, "encode", len, 0)
    trainer = Trainer(objective_of(VOCABULARY, RECIPE), RECIPE.train, 0, CPU)
    with pytest.raises(DialaugError, match="GPU's memory"):
        trainer.step(tokens_of(PAIRS, VOCABULARY, tmp_path), np.arange(30), 0)
    with pytest.raises(DialaugError, match="GPU's memory"):
        author().write(FORWARD, QUERIES, [], 0)
