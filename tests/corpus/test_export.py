"""Exports: their order and shape, their refusals, and that dialaug reads them back."""

import csv
import json
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dialaug.corpus.export import FORMATS, export
from dialaug.corpus.intake import take_in
from dialaug.corpus.readers import ReadOptions
from dialaug.errors import InputError

TYPES = {"context": pa.list_(pa.string()), "relevance": pa.float32(), "response_role": pa.string()}


def row(query="a", response="b", **more):
    blank = {"context": [], "origin": "real", "source_id": 0, "dialogue_id": 0, "step": 0, "relevance": None}
    return {"query": query, "response": response, **blank, "response_role": None, **more}


def make_run(folder, real, generated=()):
    run = folder / "run"
    (run / "augmented").mkdir(parents=True)
    rows = [*({**item, "origin": "generated"} for item in generated), *real]
    table = pa.table({name: pa.array([item.get(name) for item in rows], TYPES.get(name)) for name in rows[0]})
    pq.write_table(table[: len(generated)], run / "augmented/generated-00000.parquet")
    pq.write_table(table[len(generated) :], run / "augmented/real-00000.parquet")
    (run / "summary.json").write_text('{"format_version": 1}')
    return run


def read_back(files, folder):
    return pa.concat_tables(take_in(list(files), ReadOptions(), folder).batches()).to_pylist()


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_jsonl_is_readable_with_generated_rows_first(tmp_path):
    made = row("你吃饭了吗？", "还没有呢。", relevance=0.1, when=datetime(2020, 1, 2), score=float("nan"), raw=b"x")
    result = export(make_run(tmp_path, [row()], [made]), "jsonl", tmp_path / "out.jsonl")
    assert (result.files, result.rows, result.left_out, result.changed) == (
        (tmp_path / "out.jsonl",),
        2,
        {},
        {},
    )
    assert "你吃饭了吗？" in result.files[0].read_text(encoding="utf-8")
    first, last = json_lines(result.files[0])
    assert (first["origin"], last["origin"]) == ("generated", "real")
    assert (first["relevance"], first["score"], first["when"][:10]) == (0.1, None, "2020-01-02")


@pytest.mark.parametrize(("format", "separator"), [("csv", ","), ("tsv", "\t")])
def test_only_what_a_spreadsheet_would_run_is_marked(tmp_path, format, separator):
    marked = ["=1+1", "@ann hi", "- yes", "+44 20", "'=x"]
    untouched = ["-5", "'tis so", "a = b", "I don't live in the U.K."]
    run = make_run(tmp_path, [row(text, note="=A1", step=-1) for text in marked + untouched])
    result = export(run, format, tmp_path / f"out.{format}")
    with result.files[0].open(encoding="utf-8-sig", newline="") as file:
        cells = list(csv.DictReader(file, delimiter=separator))
    assert [cell["query"] for cell in cells] == [f"'{text}" for text in marked] + untouched
    assert (cells[0]["note"], cells[0]["step"], result.changed) == ("'=A1", "-1", {"formula_marked": 14})
    back = read_back(result.files, tmp_path)
    assert ([item["query"] for item in back], back[0]["note"]) == (marked + untouched, "=A1")


def test_chats_start_with_the_user_and_never_swap_roles(tmp_path):
    rows = [row("d", "e", context=["a", "b", "c"], system="Be kind."), row(response_role="user")]
    run = make_run(tmp_path, rows)
    result = export(run, "openai", tmp_path / "out.jsonl")
    assert (result.rows, result.left_out) == (1, {"response_is_user_turn": 1})
    assert result.changed == {"first_context_turn_dropped": 1}
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "b"},
        {"role": "assistant", "content": "c", "weight": 0},
        {"role": "user", "content": "d"},
        {"role": "assistant", "content": "e"},
    ]
    assert json_lines(result.files[0]) == [{"messages": messages}]
    (record,) = json.loads(export(run, "sharegpt", tmp_path / "out.json").files[0].read_text())
    assert [message["from"] for message in record["conversations"]] == ["system", *["human", "gpt"] * 2]
    assert record["origin"] == "real"


def test_line_breaks_never_shift_parallel_files(tmp_path):
    result = export(make_run(tmp_path, [row("a\r\nb\u2028c", "d"), row("e", "f\rg")]), "parallel", tmp_path / "o")
    assert {path.name: path.read_text() for path in result.files} == {
        "o.src": "a b c\ne\n",
        "o.tgt": "d\nf g\n",
    }
    assert result.changed == {"line_breaks_replaced": 2}


@pytest.mark.parametrize(
    ("summary", "format", "output", "message"),
    [
        (None, "csv", "out", "not finished"),
        ("[]", "csv", "out", "no format_version"),
        ('{"format_version": 99}', "csv", "out", "newer dialaug"),
        ('{"format_version": 1}', "xml", "out", "Choose from: jsonl"),
        ('{"format_version": 1}', "csv", "run/out", "inside the run folder"),
        ('{"format_version": 1}', "csv", ".", "is a folder"),
        ('{"format_version": 1}', "parallel", "mine", "mine.tgt exists. Give --overwrite"),
        ('{"format_version": 1}', "csv", "mine.tgt/out", "cannot be written"),
    ],
)
def test_refusals_write_nothing(tmp_path, summary, format, output, message):
    run = make_run(tmp_path, [row()])
    (run / "summary.json").unlink()
    if summary:
        (run / "summary.json").write_text(summary)
    (tmp_path / "mine.tgt").write_text("mine")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        export(run, format, tmp_path / output)
    assert set(tmp_path.rglob("*")) == before


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        export(tmp_path / "nothing", "csv", tmp_path / "out")


def test_overwriting_is_all_or_nothing(tmp_path):
    run, output = make_run(tmp_path, [row()], [row("c")]), tmp_path / "out.jsonl.gz"
    output.write_text("old")
    export(run, "jsonl", output, overwrite=True)
    assert [item["query"] for item in read_back([output], tmp_path)] == ["c", "a"]
    written, before = output.read_bytes(), set(tmp_path.iterdir())
    (run / "augmented/real-00000.parquet").write_text("damaged")
    with pytest.raises(InputError, match="real-00000"):
        export(run, "jsonl", output, overwrite=True)
    assert (output.read_bytes(), set(tmp_path.iterdir())) == (written, before)


TEXT = st.text("ab5 \t\r\n\"',;|=-@[\\你😀\u2028", min_size=1, max_size=8).map(str.strip).filter(bool)


@pytest.mark.parametrize("format", FORMATS)
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.tuples(TEXT, TEXT, st.lists(TEXT, max_size=3)), min_size=1, max_size=4))
def test_an_export_reads_back_as_the_same_pairs(format, triples):
    rows = [row(query, response, context=context, conversation_id="x") for query, response, context in triples]
    with TemporaryDirectory() as name:
        folder = Path(name)
        suffix = {"openai": "jsonl", "sharegpt": "json"}.get(format, format)
        back = read_back(export(make_run(folder, rows), format, folder / f"out.{suffix}").files, folder)
    if format == "parallel":
        triples = [(" ".join(query.splitlines()), " ".join(reply.splitlines()), []) for query, reply, _ in triples]
    elif format in ("openai", "sharegpt"):
        triples = [(query, reply, context[len(context) % 2 :]) for query, reply, context in triples]
    assert [(item["query"], item["response"], item["context"]) for item in back] == triples


@pytest.mark.parametrize(("generated", "repeats"), [(0, 1), (4, 1), (20, 2), (50, 5)])
def test_the_stages_are_the_rows_that_a_student_trains_on(tmp_path, generated, repeats):
    run = make_run(tmp_path, [row(), row("c")], [row("new")] * generated)
    (run / "summary.json").write_text(json.dumps({"format_version": 1, "generated": generated, "real": 2}))

    def queries(stage):
        return [line["query"] for line in json_lines(*export(run, "jsonl", tmp_path / stage, stage=stage).files)]

    assert (queries("first"), queries("last")) == (["new"] * generated + ["a", "c"] * repeats, ["a", "c"])
    with pytest.raises(InputError, match="first or last"):
        queries("second")
