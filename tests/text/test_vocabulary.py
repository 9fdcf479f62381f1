import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import tokens_of, toy_pairs, vocabulary_of

from dialaug.settings import TextSettings
from dialaug.text.batches import padded
from dialaug.text.vocabulary import CONTROL_IDS, END, PAD, START, Vocabulary

PAIRS = [
    ("Is v2.4.1 out?", "Yes, since 9:30."),
    ("I don't live in the U.K.", "  two  spaces\tand a tab\n"),
    ("你吃饭了吗？", "还 没 有 呢 。"),
    ("お元気ですか？", "하루가 또 가네요."),
] * 5
LEARNED = {units: vocabulary_of(PAIRS, TextSettings(units)) for units in ("subwords", "words")}


def round_trip(vocabulary, texts):
    return vocabulary.decode(padded(vocabulary.encode(texts)).numpy())


@pytest.mark.parametrize("units", LEARNED)
def test_spacing_case_and_script_survive(units):
    texts = [text for pair in PAIRS for text in pair] + ["", " ", "▁ never seen 🦉 नमस्ते"]
    assert round_trip(LEARNED[units], texts) == texts


@pytest.mark.parametrize("units", LEARNED)
@given(st.lists(st.text(), min_size=1))
def test_any_text_survives(units, texts):
    assert round_trip(LEARNED[units], texts) == texts


def test_text_that_looks_like_a_marker_is_only_text():
    markers = "<pad> <s> </s> <unk> [PAD] <|endoftext|> \x00\x01\x02"
    (ids,) = vocabulary_of([(markers, markers)] * 20).encode([markers])
    assert min(ids[:-1]) >= CONTROL_IDS
    assert ids[-1] == END


def test_control_ids_have_no_spelling():
    assert LEARNED["subwords"].decode(np.array([[START, PAD, END]])) == [""]


@pytest.mark.parametrize("units", LEARNED)
def test_a_small_cap_leaves_no_unknown_words(units):
    pairs = [(f"query{chr(97 + i % 26)}{i}x", f"reply{i}") for i in range(200)]
    vocabulary = vocabulary_of(pairs, TextSettings(units, vocab_size=50))
    assert len(vocabulary) <= 50 + 256 + CONTROL_IDS
    assert round_trip(vocabulary, list(pairs[137])) == list(pairs[137])


def test_word_units_are_whole_words_or_single_han_characters():
    assert [len(ids) - 1 for ids in LEARNED["words"].encode(["I don't live", "你吃饭了吗？"])] == [3, 6]


def test_a_cut_text_has_no_end(tmp_path):
    vocabulary = LEARNED["words"]
    whole, cut = vocabulary.encode(["I don't live in", "I don't live in the " * 1000], 4)
    assert (len(whole), whole[-1]) == (5, END)
    assert len(cut) == 5 and END not in cut
    assert tokens_of([("I", "I"), ("I", "I don't live in the")], vocabulary, tmp_path, 4).cut() == 1


def test_learning_repeats_and_survives_saving(tmp_path):
    for name in "ab":
        vocabulary_of(toy_pairs(100)).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    texts = ["Do you like tea?", "unseen"]
    assert Vocabulary.load(tmp_path / "a").encode(texts) == vocabulary_of(toy_pairs(100)).encode(texts)


def test_an_epoch_meets_every_pair_in_full_batches(tmp_path):
    pairs = toy_pairs(50)
    vocabulary = vocabulary_of(pairs)
    tokens = tokens_of(pairs, vocabulary, tmp_path)
    order = tokens.epoch(16, np.random.default_rng(0))
    assert order.shape == (4, 16)
    assert set(order.ravel()) == set(range(50))
    sides = [vocabulary.decode(side.numpy()) for side in tokens.batch(order[0])[:2]]
    assert list(zip(*sides, strict=True)) == [pairs[row] for row in order[0]]
