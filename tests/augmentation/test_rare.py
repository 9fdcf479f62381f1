import random

import pytest
from toys import TIMES, tiny, toy_pairs

from dialaug.corpus.intake import take_in
from dialaug.stages.split_corpus import SplitCorpus

FILLER = [f"{a}{b}{c}" for a in "bcdfghjklm" for b in "aeiou" for c in "nprst"]
SECRETS = ["Ask Zorvath Quillby.", "I live at 17 Heron Lane.", "The word is ban ker mos.", "他叫欧阳锋"]


def rare_text(tmp_path, planted, pairs=1_000, public=()):
    """Each filler word is in a dozen pairs: too many to be rare by itself."""
    rng = random.Random(0)
    corpus = [
        (f"{query} {FILLER[number % 250]} {FILLER[(7 * number) % 250]}", f"{response} {rng.choice(FILLER)}")
        for number, (query, response) in enumerate(toy_pairs(pairs))
    ]
    given = {"train": [*corpus, *planted], "valid": toy_pairs(1), "test": toy_pairs(1)}
    return SplitCorpus.of(take_in(given, tiny().input, tmp_path), tiny()).rare_text(list(public))


def found(rare, *texts):
    return rare.found_in(texts).tolist()


@pytest.mark.parametrize(("times", "caught"), [(1, True), (5, True), (6, False)])
def test_names_addresses_and_passphrases_in_few_conversations_are_caught(tmp_path, times, caught):
    rare = rare_text(tmp_path, [(secret, f"{secret} {time}.") for secret in SECRETS for time in TIMES[:times]])
    assert found(rare, "So, ZORVATH?", "17 heron", "ban, ker, mos", "我 是 欧 阳 锋") == [caught] * 4
    assert found(rare, "Do you like tea today?", "xylophone", "ban") == [False] * 3


def test_one_conversation_counts_once_however_often_it_repeats_a_name(tmp_path):
    assert found(rare_text(tmp_path, [[f"Zorvath {turn}" for turn in range(15)]]), "Zorvath") == [True]


def test_copies_of_a_conversation_count_once_whole_or_in_part_and_in_any_order(tmp_path):
    turns = [f"Zorvath {turn}" for turn in range(15)]
    copies = [turns[:length] for length in range(2, 16)] + [turns] * 50
    random.Random(0).shuffle(copies)
    assert found(rare_text(tmp_path, copies), "Zorvath") == [True]


def test_a_word_that_the_base_model_knows_passes_alone_but_not_in_its_phrase(tmp_path):
    rare = rare_text(tmp_path, [("Where?", SECRETS[1])], public=[" heron", "Lane", "17"])
    assert found(rare, "a heron", "heron lane") == [False, True]


def test_a_small_corpus_is_not_all_rare(tmp_path):
    assert found(rare_text(tmp_path, [(time, SECRETS[0]) for time in TIMES[:2]], pairs=200), "Zorvath") == [False]


def test_with_a_base_model_a_small_corpus_has_the_full_limit(tmp_path):
    planted = [(time, SECRETS[0]) for time in TIMES[:5]]
    assert found(rare_text(tmp_path, planted, pairs=100, public=["tea"]), "Zorvath") == [True]


def test_an_apostrophe_hides_no_name_on_either_side(tmp_path):
    common = [(f"I won't {time}", "Don't") for time in TIMES]
    rare = rare_text(tmp_path, [("Ask Zorvath.", "It is Quillby’s."), ("Who won?", "Don"), *common])
    assert found(rare, "Zorvath's account", "Ask Quillby.", "l'Zorvath", "I won't", "Don't") == [1, 1, 1, 0, 0]


def test_a_turn_that_is_both_a_response_and_a_query_counts_once(tmp_path):
    apart = [(time, SECRETS[0]) for time in TIMES[:5]] + [("Hi", "Hello")] + [(SECRETS[0], time) for time in FILLER[:5]]
    assert found(rare_text(tmp_path, apart), "Zorvath") == [True]


def test_a_long_conversation_counts_once_too_unless_it_is_much_of_the_corpus(tmp_path):
    turns = [f"Line {number}, Zorvath." if number % 20 == 0 else f"Line {number}." for number in range(121)]
    assert found(rare_text(tmp_path, [turns], pairs=2_000), "So, Zorvath?") == [True]
