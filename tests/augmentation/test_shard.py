"""Schemes, distillation and topping up, with scripted authors."""

import uuid
from collections import Counter

import numpy as np
import pyarrow as pa
from pytest import approx
from toys import Scripted, toy_pairs

from dialaug.augmentation.distil import JUDGED, Distiller, Screens
from dialaug.augmentation.memory import Remembering
from dialaug.augmentation.relevance import calibrate
from dialaug.augmentation.rounds import Rounds
from dialaug.augmentation.schemes import Proposer
from dialaug.augmentation.shard import fill
from dialaug.corpus.storage import write_array, write_table
from dialaug.models.network import FORWARD
from dialaug.settings import DistilSettings, GenerateSettings
from dialaug.text.words import Words, pair_keys

NO_DIGITS = str.maketrans("0123456789", "ghijklmnop")


def keys_of(pairs):
    return np.sort(pair_keys(*(Words.of([pair[side] for pair in pairs]) for side in (0, 1))))


def filled(pairs, author, n, attempts, scheme="1-n", chain=9, corpus=(), held_out=(), least=None, turns=1):
    queries, responses = map(list, zip(*pairs, strict=True))
    screens = Screens(keys_of([*pairs, *corpus]), keys_of(held_out), least)
    distiller = Distiller((queries, responses), screens, author, DistilSettings())
    proposer = Proposer(
        author, scheme, GenerateSettings(chain=chain, turns=turns), (queries, responses), [[]] * len(pairs)
    )
    return fill(
        proposer, distiller, np.full(len(pairs), n), (attempts - attempts // 4, attempts // 4), 0, lambda kept: None
    ).to_pylist()


def reasons(responses, source=("Is it?", "Perhaps"), score=lambda query, response: 1, **screens):
    author = Scripted(lambda direction, context, call: responses[call], score)
    return [row["reason"] for row in filled([source], author, 99, len(responses), **screens)]


def tracer():
    return Scripted(lambda direction, context, call: f"{'r' if direction == FORWARD else 'q'}{call}of{context}")


def rows_of(rows):
    return [(row["query"], row["response"], row["step"]) for row in rows]


def test_one_to_many_keeps_the_query_and_many_to_one_the_response():
    assert rows_of(filled([("Q", "R")], tracer(), 2, 9, "1-n")) == [("Q", "r0ofQ", 1), ("Q", "r1ofQ", 1)]
    assert rows_of(filled([("Q", "R")], tracer(), 2, 9, "n-1")) == [("q0ofR", "R", 1), ("q1ofR", "R", 1)]


def test_many_to_many_is_a_chain_that_returns_to_its_source():
    assert rows_of(filled([("Q", "R")], tracer(), 3, 9, "n-n", chain=2)) == [
        ("q1ofr0ofQ", "r0ofQ", 1),
        ("q3ofr2ofq1ofr0ofQ", "r2ofq1ofr0ofQ", 2),
        ("q5ofr4ofQ", "r4ofQ", 1),
    ]


def test_a_conversation_goes_on_from_kept_turns_only_and_then_starts_again():
    author = Scripted(lambda direction, context, call: "Call 555-0142" if call == 1 else f"r{call}")
    rows = filled([("Q", "R")], author, 4, 9, turns=3)
    assert [(row["added"], *one) for row, one in zip(rows, rows_of(rows), strict=True) if not row["reason"]] == [
        ([], "Q", "r0", 1),
        (["Q"], "r0", "r2", 2),
        (["Q", "r0"], "r2", "r3", 3),
        ([], "Q", "r4", 1),
    ]


def test_a_conversation_at_a_dead_end_starts_again():
    author = Scripted(lambda direction, context, call: "" if context == "r0" else f"r{call}")
    assert [row["query"] for row in filled([("Q", "R")], author, 2, 9, turns=5)] == ["Q", "r0", "r0", "r0", "Q"]


def test_remembered_draws_are_shared_and_only_new_ones_cost(tmp_path):
    def drawn(n):
        author = Scripted(lambda direction, context, call: f"r{uuid.uuid4().hex[::2].translate(NO_DIGITS)}")
        remembering = Remembering(author, tmp_path)
        rows = filled([("Q", "R"), ("Q", "R")], remembering, n, 9, least=0)
        remembering.save()
        return rows, author.calls

    (first, calls), (second, more_calls) = drawn(2), drawn(3)
    assert (calls, more_calls, second[:4]) == (2, 1, first)
    assert len({row["response"] for row in second}) == 6


def test_short_duplicates_go():
    assert reasons(["yes", "no", "yes"]) == [None, None, "repeat"]


def test_near_copies_of_a_sibling_or_of_the_source_go():
    assert reasons(["我明天下午去北京开会", "我明天下午去北京开会了"]) == [None, "similar"]
    assert reasons(["e d c b a", "a b c d"], source=("Is it?", "a b c d e")) == ["similar", None]


def test_a_rejected_candidate_is_no_sibling():
    score = {"a b c d e f": -1, "a b c d e": 1}
    assert reasons(list(score), score=lambda query, response: score[response], least=0) == ["unrelated", None]


def test_copies_of_real_rows_go_even_if_respaced():
    screens = {"corpus": [("你吃饭了吗？", "还没有呢。")], "held_out": [("你吃饭了吗？", "吃了。")]}
    found = reasons(["还 没有 呢 。", "吃 了", "好饿"], ("你吃饭了吗？", "嗯"), **screens)
    assert found == ["repeat", "held_out_copy", None]


def test_a_real_side_is_not_filtered():
    assert reasons(["Thanks"], source=("Call 555-0142 no no no no no no", "Fine")) == [None]


def test_either_new_side_can_fail_a_pair():
    author = Scripted(lambda direction, context, call: ["fine", "Call 555-0142", "a a a a a a", "why"][call])
    assert [row["reason"] for row in filled([("Q", "R")], author, 1, 2, "n-n")] == ["phone_number", "looping"]


def test_two_sources_cannot_keep_the_same_pair():
    rows = filled([("Hi", "Hello"), ("Hi", "Hey")], Scripted(lambda *_: "Morning"), 1, 1)
    assert [row["reason"] for row in rows] == [None, "repeat"]


def test_a_generator_with_two_answers_falls_short_and_no_copy_fills_the_gap():
    pairs = [("Hi", "Hello"), *((f"Question {i}", f"Answer {i}") for i in range(19))]
    author = Scripted(lambda direction, context, call: ["Hello", "Goodbye"][call % 2])
    rows = filled(pairs, author, 5, 12)
    assert author.boldness == [False] * 9 + [True] * 3
    assert Counter(row["reason"] for row in rows) == {None: 39, "repeat": 20 * 12 - 39}
    kept = {(row["query"], row["response"]) for row in rows if row["reason"] is None}
    assert len(kept) == 39 and not kept & set(pairs)


def test_each_source_gets_exactly_n_and_then_costs_nothing():
    author = Scripted(lambda direction, context, call: "" if context == "slow" and call < 4 else f"reply{call}")
    rows = filled([("quick", "a"), ("slow", "b")], author, 3, 99)
    assert Counter((row["source"], row["reason"]) for row in rows) == {
        (0, None): 3,
        (1, None): 3,
        (1, "empty"): 4,
    }


def test_the_threshold_rejects_the_asked_share_of_mismatched_pairs():
    pairs = toy_pairs(500)
    table = pa.table(list(zip(*pairs, strict=True)), names=["query", "response"])
    noise = np.random.default_rng(0)
    author = Scripted(None, lambda *pair: noise.random() + 0.5 * (pair in pairs))
    found = calibrate(author, table, table.slice(0, 0), 0.8, 0)
    expected = {"threshold": 0.8, "mismatched_rejected": 0.8, "real_rejected": 0.3, "validation_pairs": 500}
    assert found == approx(expected, abs=0.06)


def test_a_pair_kept_by_two_shards_stays_with_the_first(tmp_path):
    write_array(tmp_path / "real.npy", np.array([5], np.uint64))
    rounds = Rounds(tmp_path, tmp_path / "real.npy")
    big = 2**64 - 1
    shards = [
        [(1, None), (2, "looping"), (big, None)],
        [(2, None)],
        [(big, None), (1, "empty"), (2, None), (9, None)],
    ]
    for shard, rows in enumerate(shards):
        records = [{"source": i, "key": key, "reason": reason} for i, (key, reason) in enumerate(rows)]
        write_table(rounds.candidates(0, shard), pa.Table.from_pylist(records, JUDGED))
    assert rounds.settle(0, [0, 1, 2]).tolist() == [2, 2]
    assert rounds.lost(0, 2).tolist() == [0, 2]
    assert rounds.judged(2, 3)["reason"].to_pylist() == ["repeat", "empty", "repeat", None]
    assert rounds.judged(0, 3)["reason"].to_pylist() == [None, "looping", None]
    assert rounds.corpus_keys(1).tolist() == sorted(rounds.corpus_keys(1).tolist())
    assert set(rounds.corpus_keys(1).tolist()) == {1, 2, 5, 9, big}
