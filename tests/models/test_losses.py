"""Each loss term against a value worked out by hand."""

from math import log

import torch
from pytest import approx
from torch import nn, tensor
from toys import tiny

from dialaug.models.discriminator import Discriminator, adversarial_loss, discriminator_loss
from dialaug.models.generator import Generator
from dialaug.models.latent import Gaussian
from dialaug.models.layers import summed_loss
from dialaug.models.objective import Objective, bag_loss, kl_penalty
from dialaug.settings import LossSettings, NetworkSettings
from dialaug.text.batches import Batch
from dialaug.text.vocabulary import END, PAD


def logit(*scores):
    return tensor(scores).logit()


def test_reconstruction():
    # Probabilities 1/8, 2/8, 5/8 and the targets 2, 1: -log(5/8) - log(2/8) = log 6.4.
    output = nn.Linear(1, 3)
    output.weight.data, output.bias.data = tensor([[0], [log(2)], [log(5)]]), torch.zeros(3)
    assert summed_loss(torch.ones(2, 1), output, tensor([2, 1])).item() == approx(1.856298)


def test_kl():
    # N(1, 4) from N(0, 1): (4 + 1 - 1 - log 4) / 2 = 1.306853.
    # N(0, 1) from N(2, 4): (1/4 + 4/4 - 1 + log 4) / 2 = 0.818147.
    posterior = Gaussian(tensor([[1.0, 0]]), tensor([[log(4), 0]]))
    prior = Gaussian(tensor([[0, 2.0]]), tensor([[0, log(4)]]))
    assert posterior.kl_from(prior).tolist() == approx([2.125])
    assert prior.kl_from(prior).tolist() == [0]


def test_kl_is_annealed_and_has_a_free_allowance():
    settings = LossSettings(free_nats=2, anneal_steps=10)
    assert kl_penalty(tensor([3.0, 5]), 4, settings) == approx(0.5 * 4)
    assert kl_penalty(tensor([3.0, 5]), 99, settings) == approx(4)
    assert kl_penalty(tensor([0.5, 1.5]), 99, settings) == approx(2)


def test_bag_of_words():
    # Words of probability 1/2 and 1/4, and padding that must not count: log 8.
    logits = tensor([[1.0, 1, 2, 4]]).log()
    assert bag_loss(logits, tensor([[3, 2, PAD]])).item() == approx(2.079442)


def test_discriminator_loss():
    # -log 0.8 - log(1 - 0.4) = 0.733969; with a mismatched pair at 0.9, -log 0.8 - (log 0.6 + log 0.1) / 2.
    assert discriminator_loss(logit(0.8), logit(0.4)).item() == approx(0.733969)
    assert discriminator_loss(logit(0.8), logit(0.4), logit(0.9)).item() == approx(1.629849)


def test_adversarial_loss():
    # (log 0.5 + log 0.25) / 2
    assert adversarial_loss(logit(0.5, 0.75)).item() == approx(-1.039721)


def test_the_matching_score():
    # M = [[1, 2], [0, 6]] fits under one window of ones: 9. Then ReLU(9 - 1) x 0.5 - 3 = 1.
    discriminator = Discriminator(Generator.recurrent(10, NetworkSettings()).networks[0], LossSettings(channels=1))
    for parameter, value in zip(list(discriminator.parameters())[2:], [1, -1, 0.5, -3], strict=True):
        nn.init.constant_(parameter, value)
    targets, contexts = tensor([[[1.0, 0], [0, 2], [9, 9]]]), tensor([[[1.0, 0], [2, 3], [9, 9]]])
    mask = tensor([[True, True, False]])
    assert discriminator(targets, mask, contexts, mask).tolist() == approx([1])


def test_the_terms_add_up_as_in_equation_7():
    """With every weight zero, each of 10 tokens has probability 1/10 and every score is 1/2."""
    recipe = tiny({"loss": {"adversary_weight": 0.1, "bag_weight": 0.5, "free_nats": 0, "anneal_steps": 0}})
    objective = Objective(Generator.recurrent(10, recipe.network), recipe.loss)
    for parameter in objective.parameters():
        nn.init.zeros_(parameter)
    objective.generator.networks[0].latent.recognition_network.bias.data[0] = 2  # KL = 2^2 / 2
    batch = Batch(tensor([[5, 6, 7, END]]), tensor([[8, END, PAD, PAD]]))  # 3 tokens an utterance
    phases, notes = objective.phases(), {}

    loss, terms = phases["generator"].losses(batch, 0, notes)
    expected = {
        "reconstruction": 6.907755,
        "kl": 2,
        "bag": 6.907755,
        "adversarial": -0.693147,
        "loss": 12.292318,
    }
    assert {name: value.item() for name, value in terms.items()} == approx(expected)
    assert loss.item() == approx(6.907755 + 2 + 0.5 * 6.907755 + 0.1 * -0.693147)
    assert phases["discriminator"].losses(batch, 0, notes)[0].item() == approx(1.386294)
    assert objective.validation_sums(batch).tolist() == approx([13.81551, 4, 6, 2])
