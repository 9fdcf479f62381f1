"""HRED, VHRED and D-GAN: the turn encoder, the implicit latent and the critic."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from toys import CPU, objective_of, table_of, tiny, tokens_of, toy_dialogues, vocabulary_of

from dialaug.augmentation.author import NeuralAuthor
from dialaug.models.encoder import Encoder
from dialaug.models.network import FORWARD
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Facts, resolve
from dialaug.stages.start import informed_generator
from dialaug.text.pairs import earlier_turns, sides
from dialaug.training.language_judge import LanguageModel
from dialaug.training.loop import Trainer

DIALOGUES = list(toy_dialogues(330))
VOCABULARY = vocabulary_of(DIALOGUES)


def author_of(objective, recipe):
    stored = StoredGenerator(objective.generator, VOCABULARY, recipe.of_generator())
    return NeuralAuthor(stored, replace(recipe.decode, method="beam", beam=1), CPU)


@given(st.lists(st.integers(2, 40), min_size=1, max_size=5), st.integers(1, 6), st.integers(2, 30))
def test_every_pair_of_an_epoch_has_its_own_turns_before_it(tmp_path_factory, lengths, history, size):
    dialogues = [[f"{number}.{turn}" for turn in range(length)] for number, length in enumerate(lengths)]
    tokens = tokens_of(dialogues, VOCABULARY, tmp_path_factory.getbasetemp(), history=history)
    met = set()
    for rows in tokens.epoch(size, np.random.default_rng(0)):
        batch = tokens.batch(rows)
        texts, width = VOCABULARY.decode(batch.turns.ids.numpy()), batch.turns.paths.shape[1]
        for place, response in zip(batch.turns.asked.tolist(), VOCABULARY.decode(batch.responses.numpy()), strict=True):
            read = [texts[row] for row in batch.turns.paths[place // width, : place % width + 1]]
            number, turn = map(int, response.split("."))
            assert read == dialogues[number][turn - len(read) : turn] and len(read) >= min(turn, history + 1)
            met.add(response)
    assert len(met) == sum(lengths) - len(lengths)


def test_each_turn_is_encoded_once_and_scores_as_it_does_alone(tmp_path, monkeypatch):
    recipe, read, real = tiny({"model": "hred"}), [], Encoder.forward
    objective, table = objective_of(VOCABULARY, recipe).eval(), table_of(DIALOGUES[:5])
    monkeypatch.setattr(Encoder, "forward", lambda self, *given: read.append(len(given[2])) or real(self, *given))
    (together,) = objective.reconstruct(tokens_of(DIALOGUES[:5], VOCABULARY, tmp_path, history=8).batch(np.arange(15)))
    assert read == [5 * 4 + 1]  # and the empty utterance
    apart = author_of(objective, recipe).surprise(*sides(table), earlier_turns(table, 8))[0]
    assert together.loss.item() == pytest.approx(apart.sum(), rel=1e-5)


def test_the_critic_stays_within_its_clip_and_takes_several_steps(tmp_path):
    recipe = tiny({"model": "d-gan", "loss.critic_steps": 3, "train.warmup_steps": 0, "train.weight_decay": 0})
    objective = objective_of(VOCABULARY, recipe)
    trainer, tokens = Trainer(objective, recipe.train, 0, CPU), tokens_of(DIALOGUES, VOCABULARY, tmp_path, history=8)
    for step in range(10):
        trainer.step(tokens, np.arange(30), step)
        assert max(weight.abs().max().item() for weight in objective.discriminators.parameters()) == pytest.approx(0.01)
    assert [weights.state()["step"] for weights in trainer.weights.values()] == [10, 30]


def test_the_prior_and_the_posterior_both_learn_to_close_the_gap_that_the_critic_widens(tmp_path):
    objective = objective_of(VOCABULARY, tiny({"model": "d-gan"})).eval()
    batch, notes = tokens_of(DIALOGUES, VOCABULARY, tmp_path, history=8).batch(np.arange(30)), {}
    generator, critic = objective.phases().values()
    torch.manual_seed(0)
    gap = generator.losses(batch, 0, notes)[1]["adversarial"]
    latent = objective.generator.networks[0].latent
    for network in (latent.prior_network, latent.recognition_network):
        assert all(gradient.any() for gradient in torch.autograd.grad(gap, network.parameters(), retain_graph=True))
    torch.manual_seed(0)
    objective.reconstruct(batch)  # so that the critic meets the same draw from the prior
    assert_close(critic.losses(batch, 0, notes)[0], -gap)


@pytest.mark.parametrize("model", ["hred", "vhred", "d-gan"])
def test_the_earlier_turns_and_the_latent_are_used(model, tmp_path):
    recipe = tiny({"model": model, "train.parts": 1, "train.epochs": 10, "train.patience": 99, "loss.free_nats": 0})
    tokens = [
        tokens_of(part, VOCABULARY, tmp_path / str(len(part)), history=8) for part in (DIALOGUES[:300], DIALOGUES[300:])
    ]
    objective = objective_of(VOCABULARY, recipe)
    Trainer(objective, recipe.train, 0, CPU).fit(*tokens, tmp_path / "saved")
    author = author_of(objective, recipe)
    earlier, queries, responses = zip(*((turns[:2], *turns[2:]) for turns in DIALOGUES[300:]), strict=True)
    own, swapped = (author.surprise(queries, responses, turns)[0].mean() for turns in (earlier, earlier[::-1]))
    assert swapped > own + 0.5
    draws = [author.write(FORWARD, queries, [], seed, earlier=earlier).texts for seed in range(10)]
    different = np.median([len(set(replies)) for replies in zip(*draws, strict=True)])
    assert different == 1 if model == "hred" else different >= 3  # of the four forms that a reply can take


def test_the_language_models_judgement_decides_when_to_stop(tmp_path):
    recipe = tiny({"model": "d-gan", "train.parts": 1, "train.epochs": 3, "train.check_steps": 10})
    tokens = tokens_of(DIALOGUES, VOCABULARY, tmp_path, history=8)
    model, objective = LanguageModel(len(VOCABULARY), recipe.network), objective_of(VOCABULARY, recipe)
    Trainer(model, recipe.train, 0, CPU).fit(tokens, tokens, tmp_path / "model")
    judge = partial(model.judge, objective.generator, 24)
    standing = Trainer(objective, recipe.train, 0, CPU, judge).fit(tokens, tokens, tmp_path / "saved")
    scores = [entry["valid_decoded"] for entry in standing.history]
    assert standing.best_loss == min(scores) < 0.7 * scores[0]


def test_word_vectors_start_the_embeddings(tmp_path):
    (tmp_path / "glove.txt").write_text("tea 3 4\nann 0 -1\n")
    texts = [text for turns in DIALOGUES for text in turns]
    tables = [
        informed_generator(
            VOCABULARY, tiny({"model": "hred", "network.word_vectors": source}), None, texts
        ).both.embedding
        for source in (tmp_path / "glove.txt", "learned")
    ]
    tea, ann, soup, today = (torch.tensor(ids[0]) for ids in VOCABULARY.encode(["tea", "Ann", "soup", "today"]))
    given_ = torch.nn.functional.normalize(tables[0](torch.stack([tea, ann]))[:, :2])
    assert_close(given_, torch.tensor([[0.6, 0.8], [0, -1]]))
    alike = partial(torch.cosine_similarity, tables[1](tea), dim=0)
    assert alike(tables[1](soup)) > alike(tables[1](today)) + 0.1


def test_size_paper_follows_su_et_al():
    recipe = resolve({"model": "d-gan", "size": "paper"}, Facts())
    assert (recipe.text.units, recipe.text.vocab_size, recipe.train.batch) == ("words", 20_000, 128)
    assert (recipe.loss.critic_clip, recipe.train.stop, recipe.network.attention) == (0.01, "language_model", False)
