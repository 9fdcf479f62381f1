from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from toys import CPU, objective_of, paper_shaped, tiny, tokens_of, toy_pairs, vocabulary_of

from dialaug.augmentation.author import NeuralAuthor
from dialaug.errors import DialaugError
from dialaug.hardware import Compute, best_precision
from dialaug.models.network import BACKWARD, FORWARD
from dialaug.models.stored import StoredGenerator
from dialaug.settings import DecodeSettings
from dialaug.training.loop import Trainer

PAIRS = toy_pairs(360)
VOCABULARY = vocabulary_of(PAIRS)
DEVICES = {
    "fp32": CPU,
    "bf16": Compute(torch.device("cpu"), torch.bfloat16),
    "cuda": Compute(torch.device("cuda"), torch.bfloat16 if best_precision(True) == "bf16" else torch.float32),
}


def fit(folder, recipe, on_step=lambda standing: None, train=PAIRS[:300], valid=PAIRS[300:], compute=CPU):
    objective = objective_of(VOCABULARY, recipe)
    data = tokens_of(train, VOCABULARY, folder / "train"), tokens_of(valid, VOCABULARY, folder / "valid")
    standing = Trainer(objective, recipe.train, recipe.seed, compute).fit(*data, folder / "checkpoint", on_step)
    return objective, standing


def author_of(objective, recipe, compute=CPU, **decode):
    stored = StoredGenerator(objective.generator, VOCABULARY, recipe.of_generator())
    return NeuralAuthor(stored, DecodeSettings(**decode), compute)


@pytest.mark.parametrize("recipe", [tiny({"loss.bag_weight": 1}), paper_shaped()], ids=["auto", "paper"])
def test_every_parameter_moves(recipe, tmp_path):
    training = replace(recipe.train, epochs=1, weight_decay=0)
    recipe = replace(recipe, train=training, loss=replace(recipe.loss, free_nats=0))
    before, (after, _) = objective_of(VOCABULARY, recipe).state_dict(), fit(tmp_path, recipe)
    assert [name for name, value in after.state_dict().items() if torch.equal(value, before[name])] == []


def test_each_phase_moves_only_its_own_weights(tmp_path):
    recipe = tiny()
    trainer = Trainer(objective_of(VOCABULARY, recipe), recipe.train, 0, CPU)
    for name, weights in trainer.weights.items():

        def update(step, rate, name=name, weights=weights, real=weights.update):
            pending = {n for n, w in trainer.weights.items() if any(p.grad.any() for p in w.parameters)}
            seen.append((name, pending))
            real(step, rate)

        weights.update = update
    seen = []
    trainer.step(tokens_of(PAIRS, VOCABULARY, tmp_path), torch.arange(8).numpy(), 0)
    assert seen == [("generator", {"generator"}), ("discriminator", {"discriminator"})]


@pytest.mark.parametrize("device", DEVICES)
def test_it_learns_to_write_and_to_tell_what_belongs_together(device, tmp_path):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if device == "bf16" and best_precision(False) != "bf16":
        pytest.skip("needs bf16 instructions")
    recipe = tiny({"train.epochs": 25, "train.parts": 1, "loss.free_nats": 0.5})
    objective, standing = fit(tmp_path, recipe, compute=DEVICES[device])
    assert standing.best_loss < 0.5 * standing.history[0]["valid_loss"]
    queries, responses = zip(*PAIRS[300:], strict=True)
    for method in ("sample", "beam"):
        author = author_of(objective, recipe, DEVICES[device], method=method)
        assert sum(text.endswith(".") for text in author.write(FORWARD, queries, responses, 0).texts) > 50
        assert sum(text.endswith("?") for text in author.write(BACKWARD, responses, queries, 0).texts) > 50
    true, mismatched = (
        author.relevance(queries, responses),
        author.relevance(queries, responses[1:] + responses[:1]),
    )
    assert (true > mismatched).mean() > 0.8


def test_the_latent_chooses_among_valid_responses_under_greedy_decoding(tmp_path):
    valid = [
        "Yes, I love tea today.",
        "No, rain is dull now.",
        "Only good jazz will do.",
        "Ask Ann about golf.",
    ]
    pairs = [("Do you like tea?", response) for response in valid] * 16
    recipe = tiny({"train.epochs": 100, "train.parts": 1, "train.patience": 99})
    objective, standing = fit(tmp_path, recipe, train=pairs, valid=pairs)
    greedy = author_of(objective, recipe, method="beam", beam=1)
    written = greedy.write(FORWARD, ["Do you like tea?"] * 20, [""] * 20, 0).texts
    assert len(set(written) & set(valid)) >= 2
    assert standing.history[-1]["valid_kl"] > 0.3


def test_resuming_gives_the_weights_of_an_unbroken_run(tmp_path):
    recipe = tiny({"train.epochs": 3, "train.check_steps": 7})
    whole, expected = fit(tmp_path / "whole", recipe)

    def interrupt(standing):
        if standing.step == 17:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "broken", recipe, interrupt)
    steps = []
    resumed, standing = fit(tmp_path / "broken", recipe, lambda standing: steps.append(standing.step))
    assert steps == list(range(15, 31))
    assert standing == expected
    assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_it_stops_early_and_keeps_the_best_weights(tmp_path):
    recipe = tiny({"train": {"epochs": 500, "check_steps": 5, "patience": 2}, "loss.anneal_steps": 0})
    objective, standing = fit(tmp_path, recipe, train=PAIRS[:3])
    losses = [entry["valid_loss"] for entry in standing.history]
    assert standing.step == standing.best_step + 10 < 500
    assert standing.best_loss == min(losses) < losses[-1]
    again = Trainer(objective, recipe.train, recipe.seed, CPU)
    assert again.validate(tokens_of(PAIRS[300:], VOCABULARY, tmp_path))["valid_loss"] == standing.best_loss


def test_divergence_is_an_error_and_not_a_generator(tmp_path):
    recipe = tiny({"train.epochs": 1})
    with pytest.raises(DialaugError, match="diverged"):
        fit(tmp_path, replace(recipe, train=replace(recipe.train, learning_rate=1e30)))
    assert not (tmp_path / "checkpoint").exists()
