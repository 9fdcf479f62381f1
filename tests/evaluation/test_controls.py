"""The instrument itself, on data whose worth is known. The students are really trained."""

import json
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from toys import tiny, vocabulary_of

from dialaug.evaluation.arms import NOISE, RAW
from dialaug.evaluation.bench import Bench, student_recipe
from dialaug.evaluation.noise import noisy_copies
from dialaug.evaluation.results import Results
from dialaug.evaluation.schedule import tuned, waves
from dialaug.evaluation.verdict import decide, differences
from dialaug.recipe import Facts
from dialaug.text.tokens import open_tokens

SEEDS = 3
TOPICS = [f"{a}{b}" for a in "bdfgklmnps" for b in ("ar", "en", "ix", "ot", "um", "ay")]
FILLERS = ["well", "so", "now", "then", "say", "look", "right", "hey"]


def exchanges(count, seed):
    """A reply names the topic after its query's. With sixty topics, a small sample misses many."""
    rng = random.Random(seed)
    for _ in range(count):
        topic = rng.randrange(len(TOPICS))
        yield f"{' '.join(rng.sample(FILLERS, 2))} {TOPICS[topic]}?", f"{TOPICS[topic - 1]} {rng.choice(FILLERS)}."


def table(pairs):
    queries, responses = zip(*pairs, strict=True)
    return pa.table({"query": queries, "response": responses, "dialogue_id": range(len(queries))})


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    real, more = list(exchanges(100, 0)), list(exchanges(1000, 1))
    rng = random.Random(0)
    arms = {
        NOISE: zip(*(noisy_copies(list(side) * 10, rng) for side in zip(*real, strict=True)), strict=True),
        "identical": real * 10,
        "shuffled": zip((query for query, _ in more), rng.sample([reply for _, reply in more], 1000), strict=True),
        "more_real": more,
    }
    bench = Bench(tmp_path_factory.mktemp("bench"), student_recipe("tiny", Facts(100)), gpu=False)
    vocabulary = vocabulary_of(real * 4, tiny().text)
    bench.set_up(vocabulary, [table(real)], table(exchanges(64, 2)), table(exchanges(200, 3)))
    for arm, pairs in arms.items():
        bench.add_arm(arm, [table(pairs)])
    for tasks in waves(bench, list(arms), SEEDS):
        for task in tasks:
            task()
    return bench


def verdict_on(bench, arm):
    return decide(differences(Results(bench, SEEDS), arm), 200).verdict


def test_identical_data_shows_no_gain(bench):
    assert verdict_on(bench, "identical") == "no_gain"
    assert differences(Results(bench, SEEDS), "identical")[RAW]["loss_per_character"]["high"] > 0


def test_shuffled_responses_do_not_help(bench):
    assert verdict_on(bench, "shuffled") != "helps"


def test_more_real_pairs_help(bench):
    assert verdict_on(bench, "more_real") == "helps"


def test_the_seeds_differ_and_their_spread_is_shown(bench):
    row = Results(bench, SEEDS).row(RAW)
    assert len({seed["loss_per_character"] for seed in row["seeds"]}) == SEEDS
    interval = row["intervals"]["loss_per_character"]
    assert interval["low"] < row["loss_per_character"] < interval["high"]


def test_raw_is_tuned_as_much_as_any_arm_and_its_best_trial_is_used(bench):
    def trials(pattern):
        return [json.loads(path.read_text()) for path in (bench.folder / "trials").glob(pattern)]

    assert len(trials("raw-0-*")) == len(trials("more_real-0-*")) == 3
    best = min(trials("raw-0-*"), key=lambda trial: trial["valid_loss"])
    assert [trial["dropout"] for trial in trials("raw-1-*")] == [best["dropout"]]


@pytest.mark.parametrize(
    ("pairs", "best", "tried"),
    [(10_000, 0.9, [0.65, 0.5, 0.35]), (10_000, 0.3, [0.35, 0.2, 0.5]), (100_000, 0, [0.1, 0.2, 0.35])],
)
def test_the_search_for_dropout_follows_the_validation_loss(pairs, best, tried):
    asked = set()

    def trial(arm, seed, dropout):
        asked.add(dropout)
        return {"dropout": dropout, "valid_loss": abs(dropout - best)}

    bench = SimpleNamespace(recipe=student_recipe("auto", Facts(pairs)), trial=trial)
    assert [one["dropout"] for one in tuned(bench, RAW)] == tried and asked == set(tried)
    assert [one["dropout"] for one in tuned(bench, NOISE)] == [rate for rate in tried if rate < 0.65]


def test_the_first_stage_has_one_real_row_for_five_others(bench, monkeypatch):
    def spelt(pairs):
        return Counter(tuple(row[row > 0].tolist()) for row in pairs.batch(np.arange(len(pairs))).queries)

    monkeypatch.setattr(Bench, "_fit", lambda bench, folder, pairs, *_: spelt(pairs))
    own, real = (spelt(open_tokens(bench.work / "tokens" / name)) for name in ("more_real", "real"))
    assert bench.pretrain("more_real", 9) == own + real + real


def test_nothing_is_done_twice_and_a_new_seed_adds_only_its_own_work(bench):
    assert not any(waves(bench, [NOISE], SEEDS))
    assert [len(tasks) for tasks in waves(bench, [NOISE], SEEDS + 1)] == [1, 2]
