from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialaug.corpus.intake import take_in
from dialaug.corpus.splits import TEST, TRAIN, UNSAMPLED, VALID, hold_out
from dialaug.errors import InputError
from dialaug.recipe import Facts, resolve
from dialaug.settings import SplitSettings
from dialaug.stages.split_corpus import SplitCorpus
from dialaug.text.words import mix

DIALOGUES = [[f"dialogue {d} turn {t}" for t in range(2 + d % 5)] for d in range(200)]  # 600 pairs


@pytest.fixture
def split(tmp_path_factory):
    def split(corpus=DIALOGUES, valid=None, test=None, **request):
        recipe = resolve(request, Facts())
        found = SplitCorpus.of(take_in(corpus, recipe.input, tmp_path_factory.mktemp("spool"), valid, test), recipe)
        return [
            [query for table in found.tables(found.splits == part) for query in table["query"].to_pylist()]
            for part in (TRAIN, VALID, TEST, UNSAMPLED)
        ]

    return split


@given(st.lists(st.integers(1, 40), min_size=3, max_size=60))
def test_every_split_gets_whole_dialogues(sizes):
    dialogues = np.repeat(np.arange(len(sizes)), sizes)
    splits = hold_out(np.full(len(dialogues), TRAIN), dialogues, mix(np.arange(len(dialogues))), SplitSettings())
    assert set(splits) == {TRAIN, VALID, TEST}
    assert len(set(zip(dialogues, splits, strict=True))) == len(sizes)


def test_a_twentieth_is_held_out_whatever_the_seed_or_the_order(split):
    _, valid, test, _ = split()
    assert 30 <= len(valid) < 35 and 30 <= len(test) < 35
    assert split(seed=9, max_pairs=50)[1:3] == [valid, test]
    assert sorted(split(DIALOGUES[::-1])[2]) == sorted(test)


def test_copies_of_a_dialogue_stay_together(split):
    train, valid, test, _ = split(DIALOGUES + [[turn.upper() for turn in turns] for turns in DIALOGUES])
    assert not {query.lower() for query in train} & {query.lower() for query in valid + test}


def test_a_given_split_is_kept_whole_and_the_other_is_taken(split):
    given = [(f"held {i}", "out") for i in range(70)]
    train, valid, test, unsampled = split(test=given, max_pairs=40)
    assert test == [query for query, _ in given]
    assert len(train) == 40 and len(valid) >= 30 and len(train + valid + unsampled) == 600


def test_samples_are_seeded_nested_and_of_whole_dialogues(split):
    small, large, other = split(max_pairs=100)[0], split(max_pairs=250)[0], split(max_pairs=100, seed=1)[0]
    assert (len(small), len(large)) == (100, 250)
    assert set(small) < set(large) and set(small) != set(other)
    left = {query.split()[1] for query in split(max_pairs=100)[3]}
    assert len({query.split()[1] for query in small} & left) <= 1


def test_one_huge_dialogue_is_not_held_out(split):
    train, *_ = split([[f"long {i}" for i in range(500)], *DIALOGUES[:4]])
    assert len(train) >= 499


@pytest.mark.parametrize("logs", [1, 2, 4])
def test_a_few_long_logs_are_split_by_stretch(split, logs):
    train, valid, test, _ = split([[f"{log} {i}" for i in range(400 // logs + 1)] for log in range(logs)])
    assert (len(train), len(valid), len(test)) == (360, 20, 20)


def test_pairs_cut_from_conversations_are_split_as_conversations(split):
    rows = [pair for turns in DIALOGUES for pair in pairwise(turns)]
    assert split(rows) == split()
    sampled, *_, left = ({query.split()[1] for query in part} for part in split(rows, max_pairs=100))
    assert len(sampled & left) <= 1


def test_too_few_pairs_is_an_error(split):
    with pytest.raises(InputError, match="too few different pairs"):
        split([("a", "b"), ("c", "d")])
