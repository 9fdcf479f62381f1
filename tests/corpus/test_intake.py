"""Finding the files, splits, the user's columns, the digest and data in memory."""

import json
from datetime import date
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dialaug.corpus.intake import inspect, take_in
from dialaug.corpus.readers import ReadOptions
from dialaug.errors import InputError

DEFAULT = ReadOptions()


def load(corpus, options=DEFAULT, **held_out):
    with TemporaryDirectory() as spool:
        intake = take_in(corpus, options, Path(spool), **held_out)
        return intake, pa.concat_tables(intake.batches())


def splits(corpus, **held_out):
    """Each query with its split; `write` makes a file's name its one query."""
    table = load(corpus, **held_out)[1]
    return list(zip(table["query"].to_pylist(), table["split"].to_pylist(), strict=True))


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"query,response\n{name},ok\n")
    return [folder / name for name in names]


def test_names_in_a_folder_give_the_splits(tmp_path):
    expected = {
        "DEV.csv": "valid",
        "contest.csv": "train",
        "dialogues_validation.txt": "valid",
        "license_faq.csv": "train",
        "test/a.csv": "test",
        "train-00000-of-00002.csv": "train",
    }
    write(tmp_path / "test", *expected, "README.md", "LICENSE", ".hidden/a.csv")
    assert splits(tmp_path / "test") == list(expected.items())
    assert splits(f"{tmp_path}/test/**/*") == list(expected.items())


def test_one_file_is_training_data_but_several_go_by_name(tmp_path):
    test, train = write(tmp_path, "test.csv", "train.csv")
    assert splits(test) == splits([test, test]) == [("test.csv", "train")]
    assert splits([test, train]) == [("test.csv", "test"), ("train.csv", "train")]


def test_keys_of_a_json_object_give_the_splits(tmp_path):
    path = tmp_path / "all.json"
    path.write_text(json.dumps({"Dev": [["a", "b"]], "train": [["c", "d"], ["x"]], "test": [["e", "f"]]}))
    assert splits(path) == [("a", "valid"), ("c", "train"), ("e", "test")]
    assert {split for _, split in splits([("g", "h")], test=path)[1:]} == {"test"}
    report = json.loads(json.dumps(inspect(path, DEFAULT)))
    assert (report["dialogues"], report["pairs"], report["first_pair"]) == (3, 3, ["a", "b"])
    assert report["splits"]["train"] == {"dialogues": 1, "pairs": 1, "first_pair": ["c", "d"]}
    assert report["rejected_rows"] == [{"file": str(path), "line": 1, "reason": "one_turn"}]
    assert report["files"][0] == {"path": str(path), "layout": "turns", "split": "valid", "pairs": 1}
    with pytest.raises(InputError, match="Leave out --valid"):
        load(path, valid=[("g", "h")])


def test_a_dict_of_splits_does_not_train_on_its_own_test_file(tmp_path):
    _, held = write(tmp_path, "a.csv", "b.csv")
    assert splits({"train": tmp_path, "test": held}) == [("a.csv", "train"), ("b.csv", "test")]


def test_a_held_out_file_inside_the_corpus_is_read_once(tmp_path):
    _, held, test = write(tmp_path, "a.csv", "held.csv", "test.csv")
    (tmp_path / "link.csv").symlink_to(held)
    assert splits(tmp_path, valid=held, test=test) == [
        ("a.csv", "train"),
        ("held.csv", "valid"),
        ("test.csv", "test"),
    ]


@pytest.mark.parametrize(
    ("corpus", "held_out", "message"),
    [
        (".", {"test": "a.csv"}, "test.csv: .*Leave out --test"),
        ("a.csv", {"test": "a.csv"}, "none is left to train on"),
        ("a.csv", {"valid": "test.csv", "test": "test.csv"}, "both --valid and --test"),
        ("a.csv", {"test": []}, "No pairs were found in <test>"),
        ("t*.csv", {}, "No training pairs .* is held out"),
        ("b.csv", {}, "b.csv does not exist"),
        ("*.json", {}, "No file matches"),
        ("gs://bucket/a.csv", {}, "URLs are not read"),
        (7, {}, "not int"),
    ],
)
def test_inputs_that_do_not_add_up_are_refused(tmp_path, monkeypatch, corpus, held_out, message):
    write(tmp_path, "a.csv", "test.csv")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        load(corpus, **held_out)


@pytest.mark.parametrize("flags", [{"layout": "csv"}, {"encoding": "rot13"}, {"context_turns": -1}, {"separator": ""}])
def test_bad_options_name_their_flag(flags):
    with pytest.raises(InputError, match=next(iter(flags))):
        ReadOptions(**flags)


def test_no_file_in_a_folder_is_passed_over_except_the_run_itself(tmp_path):
    write(tmp_path, "a.csv", "run/spool/b.csv")
    assert take_in(tmp_path, DEFAULT, tmp_path / "run/spool", output=tmp_path / "run").files == (
        str(tmp_path / "a.csv"),
    )
    (tmp_path / "more.xlsx").touch()
    with pytest.raises(InputError, match=r"more\.xlsx"):
        take_in(tmp_path, DEFAULT, tmp_path / "run/spool")


@pytest.mark.parametrize("names", [("a.src", "a.tgt"), ("a.POST", "a.RESPONSE"), ("src-a.txt", "tgt-a.txt")])
def test_parallel_files_are_read_once_from_either_half(tmp_path, names):
    queries, responses = (tmp_path / name for name in names)
    queries.write_text("a\n\nc\u2028c\n\n\n", encoding="utf-8")
    responses.write_text("b\nx\nd")
    for corpus in (queries, responses, [responses, queries], tmp_path):
        intake, table = load(corpus)
        assert (table["query"].to_pylist(), table["response"].to_pylist()) == (["a", "c\u2028c"], ["b", "d"])
        assert (intake.rejected_counts, intake.files) == ({"empty_query": 1}, (str(queries), str(responses)))
    responses.write_text("b\nd\n")
    with pytest.raises(InputError, match="line 3: the file of responses ends"):
        load(queries)


def test_any_two_files_are_parallel_under_the_flag(tmp_path):
    table = load(write(tmp_path, "x.txt", "y.txt"), ReadOptions(layout="parallel"))[1]
    assert table["response"].to_pylist() == ["query,response", "y.txt,ok"]


def test_cells_stay_text_and_colliding_names_are_prefixed(tmp_path):
    (tmp_path / "a.csv").write_text(",q,a,code,origin,input_origin,Step,blank\n0,a,b,007,web,x,1,\n")
    (row,) = load(tmp_path)[1].to_pylist()
    own = {"code": "007", "input_input_origin": "web", "input_origin": "x", "input_Step": "1"}
    assert dict(list(row.items())[6:]) == own
    assert inspect(tmp_path, DEFAULT)["columns"] == list(own)


def test_parquet_types_stay(tmp_path):
    own = {
        "small": pa.array([1, None], pa.int8()),
        "day": [date(2020, 1, 2), None],
        "time": pa.array([1, 2], pa.timestamp("ns", "UTC")),
        "price": [Decimal("1.50"), Decimal("2.25")],
        "tags": [["x"], []],
        "meta": [{"score": 1.5}, None],
        "raw": [b"\xff", b""],
    }
    pq.write_table(pa.table({"turns": [["a", "b"], ["c", "d"]], **own}), tmp_path / "a.parquet")
    assert load(tmp_path)[1].select(list(own)) == pq.read_table(tmp_path / "a.parquet", columns=list(own))


@pytest.mark.parametrize("rows", [1, 9000], ids=["within a chunk", "across chunks"])
def test_columns_unify_and_conflicts_become_json_text(rows):
    first = {"q": "a", "a": "b", "mixed": 1, "number": 1, "tags": [], "odd": {}}
    last = {"q": "c", "a": "d", "mixed": {"k": "é"}, "number": 0.5, "tags": ["x"], "late": "\ud800"}
    table = load([*[first] * rows, last])[1].drop_columns(["context", "dialogue_id", "split", "response_role"])
    assert [list(row.values()) for row in table.take([0, rows]).to_pylist()] == [
        ["a", "b", "1", 1.0, [], "{}", None],
        ["c", "d", '{"k": "é"}', 0.5, ["x"], None, "\\ud800"],
    ]


def test_every_kind_of_data_in_memory_gives_the_same_digest():
    records = [{"query": "a", "response": "b"}, {"query": "c", "response": "d"}]
    table = pa.Table.from_pylist(records)

    class Dataset:
        def iter_batches(self, batch_format):
            assert batch_format == "pyarrow"
            return iter([table[:1], table[1:]])

    pairs = [("a", "b"), ["c", "d"]]
    kinds = [records, table, table.to_reader(), Dataset(), pairs, iter(pairs), {"train": pairs}]
    assert len({load(kind)[0].digest for kind in kinds}) == 1


def test_the_digest_follows_the_content_and_not_the_files(tmp_path):
    (tmp_path / "1.csv").write_text("q,a,tag\na,b,x\n")
    (tmp_path / "2.jsonl").write_text('{"q": "c", "a": "d", "tag": "y"}')
    one, two = {"q": "a", "a": "b", "tag": "x"}, {"q": "c", "a": "d", "tag": "y"}
    digest = load(tmp_path)[0].digest
    assert digest == load([one, two])[0].digest
    others = [
        load([two, one]),
        load([one], test=[two]),
        load([one, two | {"tag": "z"}]),
        load([one, two | {"a": "e"}]),
    ]
    assert len({digest, *(intake.digest for intake, _ in others)}) == 5


def test_no_dialogue_straddles_two_tables_and_context_is_bounded(tmp_path):
    intake = take_in((list("abcdefgh") for _ in range(3000)), ReadOptions(context_turns=2), tmp_path)
    ids = [table["dialogue_id"].to_pylist() for table in intake.batches()]
    assert len(ids) > 1
    assert [number for table in ids for number in table] == [n for n in range(3000) for _ in range(7)]
    assert all(before[-1] != after[0] for before, after in pairwise(ids))
    assert next(intake.batches())["context"][6].as_py() == ["e", "f"]


@pytest.mark.parametrize(("flags", "ids"), [({}, [0, 0, 1, 2]), ({"dialogue_column": "chat_id"}, [0, 0, 0, 1])])
def test_rows_of_pairs_with_one_id_are_one_dialogue(flags, ids):
    table = load([{"q": "a", "a": "b", "chat_id": key} for key in "xxyx"], ReadOptions(**flags))[1]
    assert table["dialogue_id"].to_pylist() == ids


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.lists(st.none() | st.text("ab \n\0", max_size=3), max_size=5), max_size=6))
def test_every_adjacent_pair_is_kept_or_counted(dialogues):
    dialogues = [["x", "y"], *dialogues]
    intake, table = load(dialogues)
    adjacent = [pair for turns in dialogues for pair in pairwise((turn or "").strip() for turn in turns)]
    kept = [pair for pair in adjacent if all(pair) and "\0" not in "".join(pair)]
    assert list(zip(table["query"].to_pylist(), table["response"].to_pylist(), strict=True)) == kept
    assert intake.pairs + sum(intake.rejected_counts.values()) == sum(max(1, len(t) - 1) for t in dialogues)


def test_a_fixed_size_list_column_may_have_nulls(tmp_path):
    vectors = pa.array([[1.0, 2.0], None], pa.list_(pa.float32(), 2))
    table = pa.table({"query": ["a", "b"], "response": ["c", "d"], "vector": vectors})
    assert next(take_in(table, DEFAULT, tmp_path).batches())["vector"].combine_chunks() == vectors
