from collections import Counter

import pytest

from dialaug.recipe import Recipe
from dialaug.settings import DistilSettings
from dialaug.stages.summary import warnings

HEALTHY = {
    "real": 10_000,
    "requested": 100_000,
    "shortfall": 100,
    "valid": 500,
    "held_out_in_training": {"valid": 20},
    "training": {"valid_kl": 2.0},
    "relevance_filter": {"real_rejected": 0.3, "mismatched_rejected": 0.8},
}


def test_a_healthy_run_has_no_warning():
    assert warnings(HEALTHY, Counter(repeat=5), Recipe()) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"training": {"valid_kl": 0.01}}, "KL is near zero"),
        ({"shortfall": 6_000}, "fell to: repeat (9), looping (2)"),
        ({"real": 200}, "too few"),
        ({"relevance_filter": {"real_rejected": 0.78, "mismatched_rejected": 0.8}}, "hardly tell"),
        ({"held_out_in_training": {"valid": 500}}, "not a held-out one"),
    ],
)
def test_each_trouble_has_its_warning(change, words):
    (warning,) = warnings(HEALTHY | change, Counter(looping=2, repeat=9), Recipe())
    assert words in warning


def test_a_corpus_too_small_for_the_full_rare_text_filter_is_told_its_limit():
    found = warnings(HEALTHY | {"real": 300}, Counter(), Recipe(distil=DistilSettings(rare=True)))
    assert "3 or more conversations" in found[-1]


@pytest.mark.parametrize(("truncated", "advice"), [(9_000, "text.max_tokens (50)"), (10, "generate.attempts")])
def test_a_shortfall_blames_the_length_limit_only_if_real_turns_pass_it_too(truncated, advice):
    summary = HEALTHY | {"shortfall": 90_000, "input": {"truncated": truncated}}
    (warning,) = warnings(summary, Counter(cut_off=9, looping=2), Recipe())
    assert advice in warning
