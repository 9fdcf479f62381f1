import json
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from toys import batch_of, objective_of, paper_shaped, tiny, toy_pairs, vocabulary_of

from dialaug.errors import InputError
from dialaug.models.generator import Generator
from dialaug.models.latent import Gaussian
from dialaug.models.network import BACKWARD, FORWARD, silence
from dialaug.models.objective import Objective
from dialaug.models.stored import StoredGenerator
from dialaug.recipe import Facts, resolve
from dialaug.text.batches import Batch
from dialaug.text.vocabulary import PAD, START

PAIRS = toy_pairs(12)
VOCABULARY = vocabulary_of(PAIRS)
BATCH = batch_of(PAIRS, VOCABULARY)
each_shape = pytest.mark.parametrize("recipe", [tiny(), paper_shaped()], ids=["auto", "paper"])


def all_terms(objective, batch):
    torch.manual_seed(1)
    notes = {}
    return {name: phase.losses(batch, 0, notes)[1] for name, phase in objective.phases().items()}


@each_shape
def test_padding_changes_no_loss(recipe):
    objective = objective_of(VOCABULARY, recipe).eval()
    wider = Batch(*(torch.nn.functional.pad(side, (0, 5), value=PAD) for side in BATCH[:2]))
    assert_close(all_terms(objective, wider), all_terms(objective, BATCH))


@each_shape
@torch.no_grad()
def test_guidance_leans_each_step_away_from_the_one_with_no_context(recipe):
    generator = objective_of(VOCABULARY, replace(recipe, network=replace(recipe.network, latent_kind="none"))).generator

    def logits(contexts, guidance):
        step, state, fixed = generator.eval().prompt(BACKWARD, contexts, None, torch.Generator(), guidance)
        for tokens in BATCH.queries.T[:3]:
            found, state = step(tokens, state, fixed)
        return found

    heard, unheard = logits(BATCH.responses, 0), logits(silence(BATCH.responses).expand_as(BATCH.responses), 0)
    assert not torch.allclose(heard, unheard, atol=1e-3)
    assert_close(logits(BATCH.responses, 0.5), heard + 0.5 * (heard - unheard))


@each_shape
def test_the_adversarial_loss_reaches_the_generators_weights(recipe):
    def gradients(weight):
        objective = objective_of(VOCABULARY, replace(recipe, loss=replace(recipe.loss, adversary_weight=weight)))
        terms = all_terms(objective, BATCH)["generator"]
        names, parameters = zip(*objective.generator.named_parameters(), strict=True)
        return [
            dict(
                zip(
                    names,
                    torch.autograd.grad(terms[t], parameters, None, True, materialize_grads=True),
                    strict=True,
                )
            )
            for t in ("adversarial", "loss")
        ]

    (adversarial, light), (_, heavy) = gradients(1.0), gradients(11.0)
    for part in ("encoder.forwards", "encoder.backwards", "recognition_network", "to_state", "decoder.gru"):
        reached = [gradient.abs().sum() > 0 for name, gradient in adversarial.items() if part in name]
        assert reached and all(reached), part
    assert_close({name: heavy[name] - light[name] for name in light}, {n: 10 * g for n, g in adversarial.items()})


@each_shape
@pytest.mark.parametrize("direction", [FORWARD, BACKWARD])
def test_stepping_gives_the_likelihood_that_training_sees(recipe, direction, monkeypatch):
    monkeypatch.setattr(Gaussian, "draw", lambda self, rng=None: self.mean)
    generator = objective_of(VOCABULARY, recipe).generator.eval()
    contexts, targets = BATCH[direction], BATCH[1 - direction]
    step, state, fixed = generator.prompt(direction, contexts, None, torch.Generator())
    tokens, total = torch.full((len(targets),), START), 0
    for wanted in targets.T:
        logits, state = step(tokens, state, fixed)
        total += torch.nn.functional.cross_entropy(logits, wanted, reduction="none", ignore_index=PAD)
        tokens = wanted
    assert_close(total, generator.surprise(direction, contexts, targets))


@pytest.mark.parametrize("shared", [True, False])
def test_each_direction_rebuilds_the_other_side(shared):
    recipe = tiny({"model": "s2s", "network.shared": shared})
    generator = objective_of(VOCABULARY, recipe).generator.eval()
    expected = [generator.surprise(d, BATCH[d], BATCH[1 - d]).sum() for d in (FORWARD, BACKWARD)]
    for directions in ([FORWARD], [BACKWARD], [FORWARD, BACKWARD]):
        total = sum(result.loss for result in generator.reconstruct(BATCH, directions))
        assert_close(total, sum(expected[d] for d in directions))


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        ("s2s", set()),
        ("nae", {"code"}),
        ("dagan", {"code", "convolution"}),
        ("cvae", {"recognition_network", "prior_network"}),
        ("cvae-gan", {"recognition_network", "prior_network", "convolution"}),
    ],
)
def test_a_preset_is_a_choice_of_parts(model, parts):
    objective = objective_of(VOCABULARY, tiny({"model": model}))
    names = {piece for name, _ in objective.named_parameters() for piece in name.split(".")}
    assert names & {"code", "convolution", "recognition_network", "prior_network"} == parts
    terms = all_terms(objective, BATCH)
    assert ("discriminator" in terms) == ("convolution" in parts)
    assert (terms["generator"]["kl"] > 0) == ("prior_network" in parts)


def test_the_posterior_reads_the_example_and_the_prior_does_not():
    generator = objective_of(VOCABULARY, tiny()).generator.eval()

    def first_state(examples):
        return generator.prompt(FORWARD, BATCH.queries, examples, torch.Generator().manual_seed(0)).state[0]

    assert torch.equal(first_state(None), first_state(None))
    assert not torch.equal(first_state(BATCH.responses), first_state(BATCH.responses.roll(1, 0)))


def test_size_paper_is_the_papers_model():
    recipe = resolve({"size": "paper"}, Facts())
    objective = Objective(Generator.recurrent(1000, recipe.network), recipe.loss)
    shapes = {name: tuple(p.shape) for name, p in objective.named_parameters()}
    for direction in ("forwards", "backwards"):
        own = {name.split(".", 2)[2]: s for name, s in shapes.items() if name.startswith(f"generator.{direction}")}
        assert {name: shape for name, shape in own.items() if name.endswith("weight")} == {
            "embedding.weight": (1000, 500),
            **{
                f"encoder.{d}.from_{x}.weight": (1500, 500)
                for d in ("forwards", "backwards")
                for x in ("input", "state")
            },
            "latent.recognition_network.weight": (600, 2000),
            "latent.prior_network.0.weight": (400, 1000),
            "latent.prior_network.2.weight": (600, 400),
            "decoder.to_state.weight": (500, 1300),
            "decoder.gru.from_input.weight": (1500, 500),
            "decoder.gru.from_state.weight": (1500, 500),
            "output.weight": (1000, 500),
        }
    convolution = objective.discriminators[0].convolution
    assert (convolution.kernel_size, convolution.stride) == ((5, 5), (2, 2))
    assert 0.079 < max(parameter.abs().max() for parameter in objective.parameters()) <= 0.08
    assert (recipe.text.vocab_size, recipe.text.max_tokens, recipe.loss.adversary_weight) == (40_000, 50, 0.1)
    assert (recipe.train.batch, recipe.train.clip, recipe.decode.method, recipe.decode.beam) == (
        64,
        5,
        "beam",
        5,
    )


@each_shape
def test_a_stored_generator_loads_whole(recipe, tmp_path):
    generator = Generator.recurrent(len(VOCABULARY), recipe.network)
    StoredGenerator(generator, VOCABULARY, recipe.of_generator()).save(tmp_path)
    assert_close(StoredGenerator.load(tmp_path).generator.state_dict(), generator.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", "cut short", "not a whole dialaug generator"),
        ("tokenizer.json", "{", "tokenizer.json cannot be read"),
        ("config.json", "[]", "no format_version"),
        ("config.json", json.dumps({"format_version": 99}), "newer dialaug"),
    ],
)
def test_a_damaged_generator_is_explained(name, content, message, tmp_path):
    StoredGenerator(Generator.recurrent(len(VOCABULARY), tiny().network), VOCABULARY, tiny().of_generator()).save(
        tmp_path
    )
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        StoredGenerator.load(tmp_path)
