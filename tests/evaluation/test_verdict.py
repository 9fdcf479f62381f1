import random

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from dialaug.evaluation.held_out import groupings, rival_queries, unseen
from dialaug.evaluation.intervals import Measure, around, estimate, wilson
from dialaug.evaluation.noise import noisy_copies
from dialaug.evaluation.verdict import decide
from dialaug.text.pairs import keys_of

UP, DOWN = {"mean": 2, "low": 1, "high": 3}, {"mean": -2, "low": -3, "high": -1}
FLAT_UP, FLAT_DOWN = {"mean": 1, "low": -1, "high": 3}, {"mean": -1, "low": -3, "high": 1}


def against(raw, noise):
    names = ("loss_per_character", "recall_at_1")
    return {"raw": dict(zip(names, raw, strict=True)), "noise": dict(zip(names, noise, strict=True))}


@pytest.mark.parametrize(
    ("raw", "noise", "verdict"),
    [
        ((DOWN, UP), (DOWN, FLAT_UP), "helps"),
        ((DOWN, UP), (FLAT_DOWN, UP), "no_gain"),
        ((DOWN, UP), (DOWN, FLAT_DOWN), "no_gain"),
        ((DOWN, FLAT_UP), (DOWN, UP), "no_gain"),
        ((FLAT_DOWN, UP), (DOWN, UP), "no_gain"),
        ((DOWN, DOWN), (DOWN, UP), "no_gain"),
        ((FLAT_UP, FLAT_DOWN), (UP, DOWN), "no_gain"),
        ((UP, FLAT_UP), (DOWN, UP), "hurts"),
        ((FLAT_DOWN, DOWN), (DOWN, UP), "hurts"),
        ((UP, DOWN), (UP, DOWN), "hurts"),
    ],
)
def test_the_rule(raw, noise, verdict):
    assert decide(against(raw, noise), 100).verdict == verdict


def test_too_little_evidence_is_no_gain_with_the_reason():
    few = decide(against((DOWN, UP), (DOWN, UP)), 99)
    assert few.verdict == "no_gain" and "Too few test pairs" in few.reason
    unknown = {"mean": -9, "low": None, "high": None}
    one = decide(against((unknown, unknown), (unknown, unknown)), 999)
    assert one.verdict == "no_gain" and "One seed" in one.reason


def test_a_t_interval_worked_by_hand():
    # Standard error 1 / sqrt(3), and t = 4.302653 for two degrees of freedom.
    assert around(2, [np.array([1.0, 2, 3])]) == approx({"mean": 2, "low": -0.484138, "high": 4.484138}, abs=1e-5)


@pytest.mark.parametrize(("seed_spread", "dialogue_spread"), [(1, 0), (0, 5), (0.5, 5)])
def test_the_interval_covers_a_true_zero_whether_luck_comes_from_seeds_or_dialogues(seed_spread, dialogue_spread):
    rng = np.random.default_rng(0)
    dialogues = np.arange(300) // 6

    def arm():
        by_seed, by_dialogue = rng.normal(0, seed_spread, (3, 1)), rng.normal(0, dialogue_spread, 50)[dialogues]
        return Measure(by_seed + by_dialogue + rng.normal(0, 0.1, (3, 300)), np.ones(300), [dialogues])

    found = [estimate(arm(), arm()) for _ in range(600)]
    assert 0.92 < np.mean([one["low"] < 0 < one["high"] for one in found]) < 0.99


def test_the_interval_covers_a_true_zero_when_a_post_has_many_replies():
    rng, posts = np.random.default_rng(0), np.arange(600) % 30
    found = groupings(pa.table({"query": posts.astype(str), "response": ["r"] * 600, "dialogue_id": range(600)}))

    def arm():
        return Measure(rng.normal(0, 1, 30)[posts] + rng.normal(0, 1, (3, 600)), np.ones(600), found)

    assert 0.92 < np.mean([one["low"] < 0 < one["high"] for one in (estimate(arm(), arm()) for _ in range(600))]) < 0.99


def test_a_wilson_interval_worked_by_hand():
    # With no misses, its lower end is n / (n + z ** 2).
    assert wilson(1, 10) == approx({"mean": 1, "low": 10 / 13.8415, "high": 1}, abs=1e-4)


def test_pairs_seen_in_training_are_left_out_and_counted():
    def table(*names):
        return pa.table({"query": names, "response": ["reply"] * len(names)})

    found = unseen(table("a", "b"), table("A", "b", "c", "d", "e"), [table("a")], [keys_of(table("e"))], (9, 9))
    assert found == [(table("b"), 1), (table("c", "d"), 3)]


def test_a_long_response_that_is_a_training_query_is_left_out():
    held_out = pa.table({"query": ["a", "b"], "response": ["Yes.", "I will be there at nine."]})
    real = pa.table({"query": held_out["response"], "response": ["c", "d"]})
    assert unseen(held_out[:0], held_out, [real], [], (9, 9))[1] == (held_out[:1], 1)


def test_one_long_test_log_is_cut_into_stretches_for_the_interval():
    def sizes(dialogues):
        test = pa.table({"query": ["q"] * 100, "response": ["r"] * 100, "dialogue_id": dialogues})
        return set(np.bincount(groupings(test)[0]))

    assert (sizes([0] * 100), sizes(np.arange(100) // 4)) == ({5}, {4})


def test_rivals_are_nine_different_other_queries():
    queries = [f"query {i % 12}" for i in range(50)]
    for own, rows in zip(queries, rival_queries(queries), strict=True):
        assert len({own, *(queries[row] for row in rows)}) == 10
    assert rival_queries(queries[:9] * 5) is None


@pytest.mark.parametrize("text", ["one two three four five six seven eight nine ten", "一二三四五六七八九十"])
def test_noise_changes_about_one_word_in_ten_in_any_script(text):
    copies = list(noisy_copies([text] * 500 + ["solo"] * 50, random.Random(0)))
    assert 0.3 < copies.count(text) / 500 < 0.45  # 0.9 ** 10, and a few changes that change nothing
    assert all(copies) and any(len(copy) < len(text) for copy in copies[:500])
    assert any(" " in copy for copy in noisy_copies([text] * 100, random.Random(0))) == (" " in text)
