"""A base model as the decoder. The models are tiny and random, and built here."""

import json
from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.testing import assert_close
from toys import CPU, batch_of, tiny, tokens_of, toy_base_model, toy_pairs, vocabulary_of

from dialaug.augmentation.author import NeuralAuthor
from dialaug.decoding.beam import beam_search
from dialaug.errors import InputError
from dialaug.hardware import Compute, best_precision
from dialaug.models import pretrained
from dialaug.models.base import BaseModel
from dialaug.models.latent import Gaussian
from dialaug.models.network import BACKWARD, FORWARD
from dialaug.models.speedups import MASKED_BY_CACHE
from dialaug.models.stored import StoredGenerator
from dialaug.stages.start import check_fit, informed_generator
from dialaug.stages.train import new_objective
from dialaug.text.batches import padded
from dialaug.text.vocabulary import CONTROL_IDS, END, PAD, START
from dialaug.training.loop import Trainer

PAIRS = [("Tea?", "No."), *toy_pairs(200)]
TEXTS = [text for pair in PAIRS for text in pair]


def started(folder, settings=None):
    recipe, base = tiny({"base_model": folder, **(settings or {})}), BaseModel(str(folder), pytest.fail)
    generator = informed_generator(base.vocabulary, recipe, base, TEXTS)
    return StoredGenerator(generator.eval(), base.vocabulary, recipe.of_generator()), recipe


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return toy_base_model(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="module", params=[*MASKED_BY_CACHE, "mistral", "opt", "bloom", "gpt_neox", "cohere"])
def any_family(request, tmp_path_factory):
    return toy_base_model(tmp_path_factory.mktemp(request.param), request.param)


@torch.no_grad()
def test_stepping_gives_the_likelihood_that_training_sees(any_family, monkeypatch):
    monkeypatch.setattr(Gaussian, "draw", lambda self, rng=None: self.mean)
    monkeypatch.setitem(pretrained._GROUP_TOKENS, "cpu", 50)
    stored, _ = started(any_family)
    generator, (contexts, targets, _) = stored.generator, batch_of(PAIRS[:12], stored.vocabulary)
    step, state, fixed = generator.prompt(FORWARD, contexts, None, torch.Generator())
    columns, total = torch.full((len(targets),), START), 0
    for wanted in generator.networks[0].columns(targets).T:
        logits, state = step(columns, state, fixed)
        total += torch.nn.functional.cross_entropy(logits, wanted, reduction="none", ignore_index=PAD)
        columns = wanted
    assert_close(total, generator.surprise(FORWARD, contexts, targets), atol=1e-3, rtol=1e-4)


@torch.no_grad()
def test_without_its_prefix_it_starts_as_the_librarys_model(any_family):
    stored, _ = started(any_family, {"text.vocab_size": 100})
    network, (query,) = stored.generator.networks[0], stored.vocabulary.encode([PAIRS[1][0]])
    for parameter in network.to_prefix.parameters():
        parameter.zero_()
    step, state, fixed = stored.generator.prompt(FORWARD, padded([query]), None, torch.Generator())
    ours = step(torch.tensor([START]), state, fixed)[0][0, CONTROL_IDS:]
    newline = stored.vocabulary.encode(["\n"])[0][0]
    ids = torch.tensor([[CONTROL_IDS, *query[:-1], newline, newline]]) - CONTROL_IDS
    theirs = transformers.AutoModelForCausalLM.from_pretrained(any_family)(ids).logits[0, -1]
    assert len(ours) == 100
    assert_close(
        ours.log_softmax(0), theirs[network.id_of_column[CONTROL_IDS:] - CONTROL_IDS].log_softmax(0), atol=5e-3, rtol=0
    )


@torch.no_grad()
def test_a_row_is_searched_alike_alone_and_in_a_batch(gpt2, monkeypatch):
    monkeypatch.setattr(Gaussian, "draw", lambda self, rng=None: self.mean)
    stored, _ = started(gpt2)
    stored.generator.networks[0].output.bias[END] += 2
    rows = stored.vocabulary.encode(TEXTS[:8])

    def searched(rows):
        return beam_search(stored.generator.prompt(FORWARD, padded(rows), None, torch.Generator()), 12, 3).tolist()

    assert searched(rows) == [searched([row])[0] for row in rows]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_it_learns_keeps_its_word_vectors_and_is_stored_whole(gpt2, tmp_path, precision):
    if precision == "bf16" and best_precision(False) != "bf16":
        pytest.skip("needs bf16 instructions")
    compute = CPU if precision == "fp32" else Compute(CPU.device, torch.bfloat16)
    settings = {"train.epochs": 20, "train.parts": 1, "train.base_learning_rate": 0.01, "loss.free_nats": 0}
    stored, recipe = started(gpt2, settings)
    before = {name: value.clone() for name, value in stored.generator.named_parameters()}
    tokens = tokens_of(PAIRS, stored.vocabulary, tmp_path)
    Trainer(new_objective(stored.generator, recipe), recipe.train, 0, compute).fit(tokens, tokens, tmp_path / "saved")
    still = {name for name, value in stored.generator.named_parameters() if torch.equal(value, before[name])}
    frozen = {"base.wte.weight", "output.weight", "output.bias", "id_of_column", "column_of_id"}
    assert {name.removeprefix("both.") for name in still if "to_memory" not in name} == frozen

    stored.save(tmp_path / "generator")
    loaded = StoredGenerator.load(tmp_path / "generator")
    assert_close(loaded.generator.state_dict(), stored.generator.state_dict(), rtol=0, atol=0)
    author = NeuralAuthor(loaded, replace(recipe.decode, temperature=0.3), compute)
    queries, responses = zip(*PAIRS[1:41], strict=True)
    assert sum(text.endswith(".") for text in author.write(FORWARD, queries, [], 0).texts) > 30
    assert sum(text.endswith("?") for text in author.write(BACKWARD, responses, [], 0).texts) > 30


def test_the_base_model_learns_at_its_own_rate(gpt2, tmp_path):
    stored, recipe = started(gpt2, {"train.base_learning_rate": 1e-4, "train.warmup_steps": 0})
    network = stored.generator.networks[0]
    weights = network.base.h[0].mlp.c_fc.weight, network.to_prefix.bias
    before = [weight.clone() for weight in weights]
    trainer = Trainer(new_objective(stored.generator, recipe), recipe.train, 0, CPU)
    trainer.step(tokens_of(PAIRS, stored.vocabulary, tmp_path), torch.arange(8).numpy(), 0)
    # Adam's first step is its learning rate.
    moved = [(new - old).abs().max().item() for new, old in zip(weights, before, strict=True)]
    assert moved == pytest.approx([1e-4, 0.01], rel=0.05)


def test_the_adversarial_loss_reaches_the_base_model_and_the_latent(gpt2):
    stored, recipe = started(gpt2)
    network, batch = stored.generator.networks[0], batch_of(PAIRS[:8], stored.vocabulary)
    terms = new_objective(stored.generator, recipe).phases()["generator"].losses(batch, 0, {})[1]
    reached = network.base.h[0].mlp.c_fc.weight, network.latent.recognition_network.weight
    assert all(gradient.any() for gradient in torch.autograd.grad(terms["adversarial"], reached))


def test_a_marker_in_a_users_text_is_text_and_the_real_one_is_never_written(gpt2, tmp_path):
    stored, _ = started(gpt2, {"text.vocab_size": 200})
    stored.save(tmp_path)
    for vocabulary in (stored.vocabulary, StoredGenerator.load(tmp_path).vocabulary):
        ids = padded(vocabulary.encode(["a <|endoftext|> b"]))
        assert CONTROL_IDS not in ids and vocabulary.decode(ids.numpy()) == ["a <|endoftext|> b"]
    assert CONTROL_IDS not in stored.generator.networks[0].id_of_column


def test_a_vocabulary_for_another_language_is_refused(gpt2):
    base, chinese = BaseModel(str(gpt2), print), [("你吃饭了吗？", "还没有呢。")] * 10
    check_fit(base, vocabulary_of(PAIRS), TEXTS)
    with pytest.raises(InputError, match=r"fits this corpus badly: it needs \d+\.\d times as many tokens"):
        check_fit(base, vocabulary_of(chinese), list(chinese[0]))
    with pytest.raises(InputError, match="tokens for each character"):  # too few pairs to learn a vocabulary from
        check_fit(base, vocabulary_of(chinese[:1]), list(chinese[0]))


def test_a_line_break_ends_a_turn_unless_many_turns_have_one(gpt2):
    base, recipe = BaseModel(str(gpt2), print), tiny({"base_model": gpt2, "text.vocab_size": 200})
    newline = base.vocabulary.encode(["\n"])[0][-2]

    def can_write_one(count):
        return newline in base.network([*TEXTS, *["Tea?\nNo."] * count], recipe.text, recipe.network).id_of_column

    assert (can_write_one(1), can_write_one(100)) == (False, True)


def test_a_mistyped_folder_is_not_looked_for_on_the_hub():
    with pytest.raises(InputError, match="is not a folder"):
        BaseModel("./nowhere", pytest.fail)


def test_pickled_weights_are_not_read(tmp_path):
    weights = toy_base_model(tmp_path) / "model.safetensors"
    torch.save(load_file(weights), tmp_path / "pytorch_model.bin")
    weights.unlink()
    with pytest.raises(InputError, match="has no safetensors weights"):
        started(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architectures": ["BertForMaskedLM"]}, "not a causal language model"),
        ({"n_layer": 100, "n_embd": 2048}, "the limit is 2,000,000,000"),
        ({"n_positions": 16}, "needs text.max_tokens of 6 at most"),
        ({"n_layer": 3}, "lacks some of its weights"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "cannot be had"),
    ],
)
def test_an_unfit_model_is_refused_and_none_of_its_code_runs(tmp_path, change, message):
    config = toy_base_model(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match=message):
        started(tmp_path)
    assert not (tmp_path / "ran").exists()
