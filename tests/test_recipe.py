import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialaug.errors import InputError
from dialaug.recipe import KEYS, Facts, Recipe, checked, overridden, read_config, resolve


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distil.jacard": 0.5}, "unknown setting 'distil.jacard'. Did you mean distil.jaccard?"),
        ({"jaccard": 0.5}, "Did you mean distil.jaccard?"),
        ({"decode": {"zzz": 1}}, "That section has decode.method, "),
        ({"zzz": 1}, "Valid keys: n, scheme, "),
        ({"n": -1}, "n must be a whole number from 0 to 1,000, not -1."),
        ({"n": 2.5}, "n must be a whole number"),
        ({"n": True}, "n must be a whole number"),
        ({"n": None}, "n must be a whole number"),
        ({"distil.jaccard": "nan"}, "distil.jaccard must be a number from 0 to 1, not 'nan'."),
        ({"distil.jaccard": [1]}, "not a list."),
        ({"scheme": "2-n"}, "scheme must be one of n-n, 1-n, n-1, not '2-n'."),
        ({"network.tied": "maybe"}, "network.tied must be true or false"),
        ({"model": "cvae", "loss.adversary_weight": 1}, "must be 0.0 for --model cvae"),
        ({"train.parts": 9, "train.batch": 8}, "train.parts (9) cannot exceed train.batch (8)"),
        ({"network.context_dropout": 0}, "distil.relevance needs"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve(checked(settings), Facts())


def test_text_is_converted_by_its_key():
    given = {
        "train.learning_rate": "1e-3",
        "network.tied": "No",
        "max_pairs": "null",
        "input.query_column": "007",
    }
    assert list(checked(given).values()) == [0.001, False, None, "007"]


def test_the_user_wins_over_the_size_and_defaults_follow():
    recipe = resolve(checked({"size": "paper", "network.latent": 7, "train.batch": 100}), Facts(1000))
    assert (recipe.network.latent, recipe.network.hidden) == (7, 500)
    assert recipe.train.check_steps == 10


def test_a_runs_config_cannot_be_relabelled_as_another_model_or_size():
    config = resolve({"model": "cvae"}, Facts()).flat()
    assert overridden(config, {"n": 99, "model": "cvae"})["n"] == 99
    assert overridden({"model": "cvae"}, {"model": "nae"}) == {"model": "nae"}
    with pytest.raises(InputError, match="spells out the settings for --base-model none"):
        overridden(config, {"base_model": "gpt2"})
    for flags in ({"model": "cvae-gan"}, {"size": "paper"}):
        with pytest.raises(InputError, match="the --config file is for"):
            overridden(config, flags)


@given(
    st.sampled_from(["auto", "tiny", "paper"]),
    st.integers(1, 10**8),
    st.integers(0, 1024),
    st.integers(0, 64),
)
def test_any_resolved_recipe_reads_back_from_its_config(tmp_path_factory, size, pairs, long_turn, gpus):
    recipe = resolve({"size": size, "input.separator": "\t"}, Facts(pairs, long_turn, gpus))
    path = tmp_path_factory.getbasetemp() / "config.yaml"
    path.write_text(recipe.to_yaml())
    assert resolve(read_config(path), Facts()) == recipe == Recipe.of(recipe.flat())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n: [", "not valid YAML"),
        ("[" * 5000, "not valid YAML"),
        ("- n", "must hold `key: value` settings"),
        ("train:\n  epoch: 3", "unknown setting 'train.epoch'"),
        ("n: &a [*a]", "not valid YAML|not a list"),
        ("#" * 70_000, "larger than"),
    ],
    ids=range(6),
)
def test_a_bad_config_names_its_file(text, message, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=f"bad.yaml.*({message})"):
        read_config(tmp_path / "bad.yaml")


TALK = Facts(precision="bf16", english=True, conversational=True)


@pytest.mark.parametrize(
    ("request_", "facts"),
    [
        ({"base_model": "none"}, TALK),
        ({"size": "tiny"}, TALK),
        ({"size": "paper"}, TALK),
        ({"train.epochs": 5}, TALK),
        ({"scheme": "n-n"}, TALK),
        ({"generate.turns": 1}, TALK),
        ({}, replace(TALK, english=False)),
        ({"generate.turns": 3}, replace(TALK, conversational=False)),
        ({}, replace(TALK, pairs=100_000)),
    ],
)
def test_a_base_model_is_chosen_only_where_it_pays_and_fits_in_an_hour(request_, facts):
    assert resolve({}, TALK).base_model == "distilbert/distilgpt2"
    assert resolve(checked(request_), facts).base_model is None


def test_a_base_models_batches_shrink_for_long_turns_unless_a_gpu_can_shrink_them_itself():
    def batches(**facts):
        recipe = resolve({"base_model": "any"}, replace(TALK, **facts))
        return recipe.train.batch, recipe.decode.batch

    assert (batches(long_turn=30), batches(long_turn=500)) == ((32, 320), (12, 125))
    assert batches(long_turn=500, gpus=1) == batches(long_turn=30, gpus=1)


def test_the_manual_lists_exactly_the_settings_that_exist():
    manual = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    rows = [line.split("|")[1] for line in manual.splitlines() if line.startswith("| `")]
    assert {key for row in rows for key in re.findall("`(.+?)`", row)} == set(KEYS)


def test_a_tilde_is_yamls_nothing_but_also_a_separator():
    assert checked({"max_pairs": "~", "input.separator": "~"}) == {"max_pairs": None, "input.separator": "~"}
