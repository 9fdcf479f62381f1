import json
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, corpus_bleu, sentence_bleu
from pytest import approx
from sacrebleu.metrics import BLEU

import dialaug
from dialaug.cli import main
from dialaug.evaluation.text_metrics import smoothed_bleu, tokenized


def test_bleu_worked_by_hand():
    found = dialaug.score(["we can go now"], ["we can go home"])
    assert [found[f"bleu_{n}"] for n in (1, 2, 3, 4)] == approx([75, 70.711, 62.996, 0], abs=1e-3)
    assert dialaug.score(["one two three four five"], ["one two three four five"])["bleu_4"] == 100
    assert {"scale:0-100", "smooth:none", "tok:13a", "distinct:pooled-over-ngrams"} < set(found["signature"].split("|"))


@given(st.text(" \t\u3000一丁我\u9fa5\u9fa6\u9fff\u3400。，😀a1.,-["))
def test_chinese_is_cut_as_sacrebleu_cuts_it(text):
    assert tokenized([text], "zh") == [BLEU(tokenize="zh").tokenizer(text).split()]


def test_distinct_is_pooled_and_no_bigram_spans_two_outputs():
    found = dialaug.score(["i am fine", "i am fine"], ["a", "b"])
    assert [found[f"distinct_{n}"] for n in (1, 2, 3, 4)] == [50, 50, 50, 0]


@pytest.mark.parametrize("seed", range(5))
def test_bleu_agrees_with_sacrebleu_and_nltk(seed):
    rng = random.Random(seed)
    ours, theirs = ([rng.choices("abc", k=rng.randint(4, 9 + extra)) for _ in range(130)] for extra in (0, seed))
    hypotheses, references = ([" ".join(row) for row in rows] for rows in (ours, theirs))
    found = dialaug.score(hypotheses, references)
    for n in (1, 2, 3, 4):
        by_sacrebleu = BLEU(max_ngram_order=n, smooth_method="none").corpus_score(hypotheses, [references]).score
        assert (
            found[f"bleu_{n}"]
            == approx(by_sacrebleu)
            == approx(100 * corpus_bleu([[r] for r in theirs], ours, [1 / n] * n))
        )
    smoothed = [
        sentence_bleu([r], h, [0.5, 0.5], SmoothingFunction().method7) for h, r in zip(ours, theirs, strict=True)
    ]
    assert smoothed_bleu(hypotheses, references)["smoothed_bleu_2"] == approx(100 * sum(smoothed) / 130)


@pytest.mark.parametrize(
    ("hypothesis", "reference", "tokenizer", "bleu_1"),
    [
        ("我 明天去 上海", "我明天去北京", "zh", 400 / 6),
        ("お元気です", "お天気です", "char", 80),
        ("Yes, sir.", "Yes , madam .", "13a", 75),
    ],
)
def test_the_tokenizer_follows_the_script(hypothesis, reference, tokenizer, bleu_1):
    found = dialaug.score([hypothesis], [reference])
    assert found["bleu_1"] == approx(bleu_1) and f"|tok:{tokenizer}|" in found["signature"]


@given(st.lists(st.tuples(st.text(), st.text("ab ", min_size=1).map("a".__add__)), min_size=1, max_size=5))
def test_scores_are_always_finite(pairs):
    texts = list(zip(*pairs, strict=True))
    numbers = [
        value for value in (dialaug.score(*texts) | smoothed_bleu(*texts)).values() if not isinstance(value, str)
    ]
    assert len(numbers) == 12 and all(math.isfinite(value) and value >= 0 for value in numbers)


def test_files_as_people_save_them_keep_their_lines_in_step(tmp_path, capsys):
    (tmp_path / "h").write_bytes("\ufeffwe can go now\r\n\r\nfine\u2028thanks\r\n\r\n\r\n".encode())
    (tmp_path / "r").write_bytes(b"we can go home\nno\nfine thanks")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["score", str(tmp_path / "h"), str(tmp_path / "r"), "--json"])
    expected = dialaug.score(["we can go now", "", "fine thanks"], ["we can go home", "no", "fine thanks"])
    assert json.loads(capsys.readouterr().out) == expected


def test_several_references_for_a_line_are_refused():
    with pytest.raises(dialaug.InputError, match="item 1 of a list is a list"):
        dialaug.score(["a"], [["a", "b"]])


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\n", "h has 1 lines and .*r has 2"), (b"", "h has 0 lines"), (b"\xe9\na", "--encoding")],
)
def test_files_that_cannot_be_scored_are_explained(tmp_path, content, message):
    (tmp_path / "h").write_bytes(content)
    (tmp_path / "r").write_text("a\nb\n")
    with pytest.raises(dialaug.InputError, match=message):
        dialaug.score(tmp_path / "h", tmp_path / "r")
