import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.metrics.distance import jaccard_distance

from dialaug.augmentation.filters import Written, faults
from dialaug.augmentation.jaccard import Siblings, similarities
from dialaug.settings import DistilSettings
from dialaug.text.words import Words

CASES = {
    None: [
        "Yes, since 9:30.",
        "Is v2.4.1 out?",
        "No, no, no.",
        "哈哈哈，太好了",
        "It costs 1,200 dollars in 2019.",
        "@user thanks . come over",
        "see you @ home. Then we eat",
        "Room 101 or 102?",
        "See you on 2024-01-15.",
        "15.01.2024 or 1/15/2024",
        "open 9.30-17.30",
        ":)",
    ],
    "empty": ["", " \u3000\u200b"],
    "looping": [
        "the the the the the the",
        "I don't know. I don't know.",
        "我想我想我想我想",
        "Well, you and I could one day walk to the the the the the park with all of those old friends from school.",
    ],
    "garbled": ["caf\ufffd", "a\x00b"],
    "email": [
        "write to Ann.Lee+x@mail.example.org now",
        "ann @ example . com",
        "a n n @ 1 6 3 . c o m",
        "邮箱ａｎｎ＠ｑｑ．ｃｏｍ吧",
        "ann [at] example.net",
        "josé@correo.es",
        "bob@qq。com",
    ],
    "phone_number": [
        "Call 555-0142.",
        "01.23.45.67.89",
        "2024-01-15 555",
        "+44 (20) 7946 0958",
        "电话13800138000吧",
        "1 3 8 0 0 1 3 8 0 0 0",
        "５５５０１４２",
    ],
    "card_number": ["4111 1111 1111 1111", "It is 3782-822463-10005."],
}


def first_fault(text, ended=True, **settings):
    found = faults(Written([text], np.array([ended])), Words.of([text]), DistilSettings(**settings))
    return next((reason for reason, which in found if which[0]), None)


@pytest.mark.parametrize(("reason", "text"), [(reason, text) for reason in CASES for text in CASES[reason]])
def test_each_fault_has_its_name(reason, text):
    assert first_fault(text) == reason


def test_an_utterance_without_its_end_is_cut_off():
    assert first_fault("I would like to", ended=False) == "cut_off"


def test_filters_can_be_turned_off():
    assert first_fault("Call 555-0142.", private=False) is None
    assert first_fault("the the the the the the", looping=False) is None


def similarity(one, other):
    return similarities(Words.of([one]), Words.of([other]))[0]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("yes", "Yes!", 1),
        ("yes", "no", 0),
        ("a b c d", "a b c d e", 0.8),
        ("我明天下午去北京开会", "我明天下午去北京开会了", 10 / 11),
        ("?", "?", 1),
        ("?", "!", 0),
        ("", "", 1),
        ("", "yes", 0),
    ],
)
def test_jaccard_is_defined_for_every_text(one, other, expected):
    assert similarity(one, other) == expected
    assert Siblings(Words.of([one])).too_alike(Words.of([other]), np.array([0]), 0.8) == [expected > 0.8]


utterances = st.lists(st.sampled_from("abcdef") | st.sampled_from(string.ascii_lowercase), min_size=1, max_size=6)


@given(st.lists(st.tuples(utterances, st.lists(utterances, max_size=3), utterances), min_size=1, max_size=5))
def test_similarity_is_nltks_to_the_closest_sibling_of_the_same_source(sources):
    def words(rows):
        return Words.of([" ".join(row) for row in rows])

    siblings = Siblings(words(own for own, _, _ in sources))
    kept = [(index, row) for index, (_, rows, _) in enumerate(sources) for row in rows]
    siblings.add(words(row for _, row in kept), np.array([index for index, _ in kept], int))
    asked = np.arange(len(sources))[::2]
    expected = [max(1 - jaccard_distance(set(new), set(old)) for old in [own, *rows]) for own, rows, new in sources]
    for limit in (0, 0.201, 0.499, 0.5, 0.799, 1):
        found = siblings.too_alike(words(sources[i][2] for i in asked), asked, limit)
        assert found.tolist() == [highest > limit for highest in expected[::2]]
