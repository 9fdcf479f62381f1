"""What a GPU does differently. Its logic is tested anywhere; with a GPU, so is the real thing."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from toys import CPU, objective_of, paper_shaped, table_of, tiny, tokens_of, toy_dialogues, toy_pairs, vocabulary_of

from dialaug import recording
from dialaug.augmentation.author import NeuralAuthor
from dialaug.decoding import replay
from dialaug.decoding.beam import beam_search
from dialaug.decoding.replay import Replays
from dialaug.decoding.sampling import sample
from dialaug.errors import DialaugError
from dialaug.evaluation.arms import RAW
from dialaug.evaluation.bench import Bench, student_recipe
from dialaug.hardware import Compute
from dialaug.models import packing, recurrent
from dialaug.models.network import FORWARD, Network
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Facts
from dialaug.settings import DecodeSettings
from dialaug.text.batches import padded
from dialaug.training import loop
from dialaug.training.loop import Trainer

PAIRS = toy_pairs(100)
QUERIES, RESPONSES = zip(*PAIRS, strict=True)
VOCABULARY = vocabulary_of(PAIRS)
RECIPE = tiny()
NOTHING_RANDOM = {"network": {"dropout": 0, "word_dropout": 0, "context_dropout": 0}, "distil.relevance": 0}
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
    """Fails at whatever a CUDA graph cannot hold: a look at a value, a shape that depends on one."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        banned = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        if function == torch.ops.aten.index.Tensor:
            assert all(index is None or index.dtype != torch.bool for index in args[1])
        else:
            assert not banned & set(function.tags), function
        return function(*args, **(kwargs or {}))


def rerunning(work):
    def again():
        with Unwatched():
            return work()

    return again


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Has any device pad and record. Returns a list that grows with each recording."""
    recorded = []

    def counted(record):
        return lambda work: recorded.append(None) or record(work)

    monkeypatch.setitem(recording.RECORDERS, "cuda", lambda: counted(recording.cuda_graphs()))
    monkeypatch.setitem(recording.RECORDERS, "cpu", lambda: counted(rerunning))
    for module in (packing, recurrent):
        monkeypatch.setattr(module, "WHOLE_ON", ("cpu", "cuda"))
    return recorded


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_replayed_sampling_writes_what_plain_sampling_does(device, stretched, as_on_a_gpu):
    prompt, recorded, replays = prompter(device), as_on_a_gpu, Replays(torch.device(device))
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


def stepped(recipe, pairs, device):
    """The first moments of every phase after some steps, which hold their gradients; and the validation terms."""
    trainer = Trainer(objective_of(VOCABULARY, recipe), recipe.train, 0, Compute(torch.device(device), torch.float32))
    for step, rows in enumerate(np.tile(pairs.epoch(16, np.random.default_rng(0))[:4], (3, 1))):
        trainer.step(pairs, rows, step)
    return [weights.state()["exp_avg"].cpu() for weights in trainer.weights.values()], trainer.validate(pairs)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", ["s2s", "hred"])
def test_padded_and_recorded_training_takes_the_steps_that_a_cpu_does(model, device, request, tmp_path):
    recipe = tiny(NOTHING_RANDOM | {"model": model})
    pairs = tokens_of([*PAIRS[:20], *toy_dialogues(20)], VOCABULARY, tmp_path, history=recipe.network.history)
    expected = stepped(recipe, pairs, "cpu")
    recorded = request.getfixturevalue("as_on_a_gpu")
    assert_close(stepped(recipe, pairs, device), expected, atol=2e-3, rtol=2e-2)  # cuDNN multiplies in TF32
    assert recorded


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recipe", [tiny(), tiny({"model": "d-gan"}), paper_shaped()], ids=["auto", "d-gan", "paper"])
def test_recorded_phases_take_the_steps_that_plain_ones_do(recipe, device, as_on_a_gpu, monkeypatch, tmp_path):
    pairs = tokens_of([*PAIRS[:20], *toy_dialogues(20)], VOCABULARY, tmp_path, history=recipe.network.history)
    found = stepped(recipe, pairs, device)
    assert as_on_a_gpu
    monkeypatch.setitem(recording.RECORDERS, device, lambda: lambda work: work)
    assert_close(found, stepped(recipe, pairs, device), atol=2e-3, rtol=2e-2)


@pytest.mark.parametrize("device", DEVICES)
def test_a_process_that_has_written_can_go_on_to_train_a_student(device, as_on_a_gpu, monkeypatch, tmp_path):
    monkeypatch.setitem(loop._SAVING_SECONDS, device, 3_600)
    writer = author(Compute(torch.device(device), torch.float32))
    writer.write(FORWARD, QUERIES, [], 0)
    assert as_on_a_gpu
    recipe = student_recipe("tiny", Facts(100, gpus=1))
    bench = Bench(tmp_path, replace(recipe, train=replace(recipe.train, epochs=10)), device == "cuda")
    bench.set_up(VOCABULARY, [table_of(PAIRS[:80])], table_of(PAIRS[80:]), table_of(PAIRS[80:]))
    assert bench.trial(RAW, 0, 0.1)["valid_loss"] < np.log(len(VOCABULARY)) / 2
    assert any(writer.write(FORWARD, QUERIES, [], 0).texts)


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_the_fused_cell_equals_ours(device, request):
    torch.manual_seed(0)
    gru, inputs, state = recurrent.GRU(8, 16), torch.randn(6, 8), torch.randn(6, 16)
    expected = gru.step(inputs, state)
    request.getfixturevalue("as_on_a_gpu")
    assert_close(gru.to(device).step(inputs.to(device), state.to(device)).cpu(), expected, atol=1e-4, rtol=1e-4)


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


def author(compute=CPU):
    stored = StoredGenerator(objective_of(VOCABULARY, RECIPE).generator, VOCABULARY, RECIPE.of_generator())
    return NeuralAuthor(stored, DecodeSettings(batch=128), compute)


def test_writing_and_scoring_halve_their_batches_until_they_fit(monkeypatch):
    expected = author().relevance(QUERIES, RESPONSES)
    fitted = running_out(monkeypatch, "read", len, 20)
    assert len(author().write(FORWARD, QUERIES, [], 0).texts) == sum(fitted) == 100
    assert max(fitted) > 10
    assert_close(author().relevance(QUERIES, RESPONSES), expected, atol=1e-3, rtol=1e-3)


def test_training_in_pieces_takes_the_same_step(monkeypatch, tmp_path):
    """With nothing random in the network, only the order of the sums differs."""
    recipe, pairs = tiny(NOTHING_RANDOM | {"model": "s2s"}), tokens_of(PAIRS, VOCABULARY, tmp_path)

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
