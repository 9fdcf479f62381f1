import gzip

import pytest
from pytest import approx

import dialaug
from dialaug import InputError
from dialaug.evaluation.embedding_metrics import TextScorer

GLOVE = "a 1 0\nb 0 1\nc 3 4\nd -4 3\n"


def scores(tmp_path, replies, references, content=GLOVE):
    (tmp_path / "vectors.txt").write_text(content)
    found = dialaug.score(replies, references, vectors=tmp_path / "vectors.txt")
    return [found[name] for name in ("greedy", "average", "extrema")]


def test_by_hand(tmp_path):
    # Cosines: a.c 0.6, a.d -0.8, b.c 0.8, b.d 0.6. Greedy: ((0.6 + 0.8) / 2 + (0.8 + 0.6) / 2) / 2.
    # Sums (1, 1) and (-1, 7): 6 / 10. Extremes (1, 1) and (-4, 4): 0.
    assert scores(tmp_path, ["a b"], ["c d"]) == approx([0.7, 0.6, 0], abs=1e-6)
    # One way 0.6, the other (0.6 - 0.8) / 2. Sums (1, 0) and (-1, 7). Extremes (1, 0) and (-4, 4).
    assert scores(tmp_path, ["a"], ["c d"]) == approx([0.25, -(50**-0.5), -(2**-0.5)])


def test_a_word_with_no_vector_is_passed_over_and_a_line_with_none_scores_zero(tmp_path):
    assert scores(tmp_path, ["A zebra"], ["c!"]) == approx([0.6] * 3)
    assert scores(tmp_path, ["a", "zebra", ""], ["a", "a", "a"]) == approx([1 / 3] * 3)


@pytest.mark.parametrize(
    "content", ["4 2\n" + GLOVE, "\ufeff" + GLOVE.replace("\n", " \r\n\r\n"), GLOVE.replace(" ", "\t") + "a b 9 9\n"]
)
def test_files_as_they_are_saved_score_alike(tmp_path, content):
    assert scores(tmp_path, ["a b"], ["c d"], content) == scores(tmp_path, ["a b"], ["c d"])


def test_a_file_is_not_read_again_for_texts_that_were_expected(tmp_path):
    (file := tmp_path / "vectors.txt").write_text("a 1 0\nb 0 1\n")
    scorer = TextScorer(file)
    scorer.expect(["a", "b"], ["a"])
    file.unlink()
    assert [scorer([reply], ["a"])["greedy"] for reply in "ab"] == [1, 0]


def test_a_compressed_file_is_read_and_named_in_the_signature(tmp_path):
    (tmp_path / "glove.txt.gz").write_bytes(gzip.compress(GLOVE.encode()))
    assert dialaug.score(["a"], ["a"], vectors=tmp_path / "glove.txt.gz")["signature"].endswith("|vectors:glove.txt.gz")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 0\nb 1\n", "line 2: this is not a word and its vector"),
        ("a 1 nan\n", "line 1"),
        ("hello there\n", "line 1"),
        ("", "holds no word vectors"),
        ("x 1 0\n", "for none of the words"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"vectors.txt.*{message}"):
        scores(tmp_path, ["a"], ["b"], content)


def test_binary_vectors_are_told_from_a_wrong_encoding(tmp_path):
    (tmp_path / "vectors.bin").write_bytes(b"1 1\na \x00\x00\x80\xbf\n")
    with pytest.raises(InputError, match="in the text format"):
        dialaug.score(["a"], ["a"], vectors=tmp_path / "vectors.bin")
