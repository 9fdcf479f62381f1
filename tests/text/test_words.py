import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialaug.text.words import Words, pair_keys


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Don't stop, me now!", 4),
        ("我明天去北京", 6),
        ("我 明天 去 北京 。", 6),
        ("买iPhone了", 3),
        ("お元気ですか", 6),
        ("하루가 또 가네요.", 3),
        ("नमस्ते दुनिया", 2),
        ("ok👍👍", 3),
        (":)", 2),
        ("", 0),
    ],
)
def test_what_counts_as_a_word(text, count):
    assert len(Words.of([text]).hashes) == count


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("你吃饭了吗？", "你 吃饭 了 吗 ?"),
        ("I don't know.", "i  DON ’ T know"),
        ("Straße", "STRASSE"),
        ("é", "e\u0301"),
    ],
)
def test_a_respaced_or_recased_copy_has_the_same_key(one, other):
    first, second = Words.of([one, other]).keys
    assert first == second


def test_different_texts_have_different_keys():
    texts = ["ab", "ba", "a", "aa", "?", "!", "", "yes 👍", "yes"]
    assert len(set(Words.of(texts).keys)) == len(texts)


def test_a_swapped_pair_is_another_pair():
    keys = pair_keys(Words.of(["hi", "hello"]), Words.of(["hello", "hi"]))
    assert keys[0] != keys[1]


@given(st.lists(st.text(), max_size=6))
def test_a_text_is_read_the_same_in_any_batch(texts):
    together = Words.of(texts)
    assert len(together.keys) == len(texts)
    for row, text in enumerate(texts):
        for alone, selected in zip(Words.of([text]), together.select(np.arange(len(texts)) == row), strict=True):
            assert alone.tolist() == selected.tolist()
