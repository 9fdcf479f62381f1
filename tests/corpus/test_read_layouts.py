"""Each layout, clean and as people really save it."""

import gzip
import json

import pytest

from dialaug.corpus.intake import inspect, take_in
from dialaug.corpus.readers import ReadOptions
from dialaug.errors import InputError

TWO = [("Hi there.", "Hello!"), ("Is v2.4.1 out?", "Yes, since 9:30.")]
CHAIN = [("a", "b"), ("b", "c"), ("d", "e")]
CSV = 'question,answer\nHi there.,Hello!\nIs v2.4.1 out?,"Yes, since 9:30."\n'
TSV = "Hi there.\tHello!\nIs v2.4.1 out?\tYes, since 9:30.\n"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def chat(*turns):
    return {"messages": [dict(zip(("role", "content", "weight"), turn, strict=False)) for turn in turns]}


@pytest.fixture
def read(tmp_path):
    """Write a file and return its rows, and its rejected rows as (line, reason)."""

    def read(name, content, **flags):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / name).write_bytes(data)
        intake = take_in(tmp_path / name, ReadOptions(**flags), tmp_path)
        assert (tmp_path / name).read_bytes() == data
        rejected = [(row["line"], row["reason"]) for table in intake.rejected() for row in table.to_pylist()]
        return [row for table in intake.batches() for row in table.to_pylist()], rejected

    return read


def pairs(rows):
    return [(row["query"], row["response"]) for row in rows]


PAIR_FILES = {
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old_mac.csv": CSV.replace("\n", "\r"),
    "titled.csv": "Support chats\nExported, by Ann\n,\n" + CSV.replace("question,answer", "QUESTION , Answer"),
    "gaps.csv": CSV.replace("\n", "\n,\n  \n"),
    "semicolons.csv": "sep=;\nQ;A;\n" + TSV.replace("\t", ";").replace("\n", ";\n"),
    "spaced.csv": CSV.replace(',"', ', "'),
    "tabs.csv": "prompt\tcompletion\n" + TSV,
    "headerless.csv": CSV.partition("\n")[2],
    "headerless.tsv": TSV,
    "headerless.txt": TSV,
    "quoted.tsv": "".join(f'"{query}"\t"{response}"\n' for query, response in TWO),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "rows.jsonl": lines(*({"Query": f" {query}\n", "Response": response} for query, response in TWO)),
    "rows.txt": lines(*({"input": query, "output": response} for query, response in TWO)),
    "list.jsonl": json.dumps(TWO),
    "wrapped.json": json.dumps({"version": 2, "info": {}, "data": [{"q": q, "a": a} for q, a in TWO]}),
}
CHAIN_FILES = {
    "turns.jsonl": ("turns", lines({"turns": list("abc")}, {"turns": list("de")})),
    "lists.jsonl": ("turns", lines(list("abc"), list("de"))),
    "lists.json": ("turns", json.dumps([list("abc"), list("de")], indent=1)),
    "by_id.json": ("turns", json.dumps({"x1": {"dialog": list("abc")}, "x2": {"dialog": list("de")}})),
    "context.jsonl": (
        "turns",
        lines({"context": ["a", "b"], "response": "c"}, {"context": "d", "response": "e"}),
    ),
    "sharegpt.json": (
        "turns",
        json.dumps(
            [
                {"conversations": [{"from": who, "value": text} for who, text in zip("xyx", turns, strict=False)]}
                for turns in ("abc", "de")
            ]
        ),
    ),
    "chatterbot.yml": ("turns", "categories:\n- x\nconversations:\n- - a\n  - b\n  - c\n- [d, e]\n"),
    "pandas.csv": ("turns", "dialog\n\"['a', 'b', 'c']\"\n\"['d', 'e']\"\n"),
    "ragged.tsv": ("turns", "a\tb\tc\nd\te\t\n"),
    "eou.txt": ("eou", "a __eou__ b __eou__ c __eou__\n\nd __eou__ e\n"),
    "blocks.txt": ("blocks", "\na\nb\nc\n\n \n\nd\ne"),
    "subtitles.conv": ("conv", "E\nM a\r\nM b\nM c\nE\nM d\nM e\nE\n"),
    "script.csv": ("utterances", "Dialogue ID,Speaker,Text\n1,x,a\n2,x,d\n1,y,b\n2,y,e\n1,x,c\n"),
    "numbered.csv": ("utterances", "conv_id,turn,text\n1,10,c\n1,2,b\n1,1,a\n2,1,d\n2,2,e\n"),
    "restarted.csv": ("utterances", "conv_id,turn,text\n1,1,a\n1,2,b\n1,3,c\n1,1,d\n1,2,e\n"),
    "id_once.csv": ("utterances", "dialogue_id,text\n1,a\n,b\n,c\n2,d\n,e\n"),
    "no_id.csv": ("utterances", "speaker,text\nx,a\ny,b\nx,c\n,\ny,d\nx,e\n"),
    "forum.csv": ("threads", "id,reply_to,thread_id,text\n1,,t,a\n4,,u,d\n2,1.0,t,b\n5,4,u,e\n3,2,t,c\n"),
}


@pytest.mark.parametrize("name", PAIR_FILES)
def test_a_file_of_pairs_reads_the_same_however_it_was_saved(read, name):
    rows, rejected = read(name, PAIR_FILES[name])
    assert pairs(rows) == TWO
    assert list(rows[0])[6:] == []
    assert rejected == ([(2, "above_header")] if name == "titled.csv" else [])


@pytest.mark.parametrize("name", CHAIN_FILES)
def test_dialogues_keep_their_ends_and_their_context(read, tmp_path, name):
    layout, content = CHAIN_FILES[name]
    rows, rejected = read(name, content)
    assert (pairs(rows), rejected) == (CHAIN, [])
    assert [(row["dialogue_id"], row["context"]) for row in rows] == [(0, []), (0, ["a"]), (1, [])]
    assert inspect(tmp_path / name, ReadOptions())["layout"] == layout


@pytest.mark.parametrize(
    ("name", "content", "flag", "flags"),
    [
        ("a.txt", "a\nb\nc\nd\n", "--layout alternating", {"layout": "alternating"}),
        ("a.txt", "a ||| b\nc ||| d\n", "--separator", {"separator": "|||", "layout": "pairs"}),
        ("a.tsv", "1\ta.\tb\n0\ta\tx\n1\tc\td\n", "--layout labelled", {"layout": "labelled"}),
        ("a.tsv", "7\ta.\tb\n8\tc\td\n", "--query-column", {"query_column": "2", "response_column": "3"}),
        ("a.tsv", "a.\tb\tx\nc\td\tx\n", "--layout turns", {"query_column": "1", "response_column": "2"}),
        (
            "a.csv",
            "Frage,Rat\na,b\nc,d\n",
            "--query-column",
            {"query_column": "frage", "response_column": "Rat"},
        ),
        ("a.tsv", "prompt\tchosen\na\tb\nc\td\n", "--response-column", {"response_column": "chosen"}),
        ("a.csv", "prompt,question,answer\nx,a,b\nx,c,d\n", "--query-column", {"query_column": "question"}),
        ("a.csv", "q,a\na,b\nc,d\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (
            "a.jsonl",
            lines(*({"said": [{"words": text} for text in turns]} for turns in ("ab", "cd"))),
            "--turns-column",
            {"turns_column": "said", "text_column": "words"},
        ),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(read, name, content, flag, flags):
    with pytest.raises(InputError, match=f"{name}.*{flag}"):
        read(name, content)
    rows, _ = read(name, content, **flags)
    assert [(query.rstrip("."), response) for query, response in pairs(rows)] == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("name", "content", "rejected"),
    [
        (
            "a.csv",
            'q,a\n"a\n",b\n,x\ny,  \nz\n',
            [(4, "empty_query"), (5, "empty_response"), (6, "empty_response")],
        ),
        ("a.csv", "q,a\na,b\nwell, yes,no\nq,a\n", [(3, "extra_cells"), (4, "repeated_header")]),
        ("a.csv", "q,a\na,b\nx\0,y\n", [(3, "broken_text")]),
        (
            "a.jsonl",
            lines({"q": "x"}, {"q": "a", "a": "b"}, {"q": None, "a": "y"}, None, {"q": "x", "a": ["y"]}),
            [(1, "empty_response"), (3, "empty_query"), (4, "not_a_dialogue"), (5, "not_text")],
        ),
        (
            "a.json",
            '[\n["a", "b"],\n["x"],\n[],\n["\\ud800", "y"]]',
            [(3, "one_turn"), (4, "no_turns"), (5, "broken_text")],
        ),
        ("a.yml", "- [a, b]\n\n- - x\n  -\n- - x\n  - note: y\n", [(3, "empty_response"), (5, "not_text")]),
        (
            "a.csv",
            "id,reply_to,root,text\n1,,t,a\n2,1,t,b\n3,9,t,x\n4,,u,y\n",
            [(4, "missing_parent"), (5, "one_turn")],
        ),
        ("a.txt", "text:a\tlabels:b|x\tepisode_done:True\n", [(1, "other_label")]),
    ],
)
def test_skipped_rows_have_a_line_and_a_reason(read, name, content, rejected):
    rows, found = read(name, content)
    assert (pairs(rows), found) == ([("a", "b")], rejected)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", lines(["a", "b", " ", "d", "e"])),
        ("a.txt", "a __eou__ b __eou__ __eou__ d __eou__ e __eou__"),
        ("a.csv", "speaker,text\nx,a\ny,b\nx,\ny,d\nx,e\n"),
    ],
)
def test_nothing_reaches_across_an_empty_turn(read, name, content):
    rows, rejected = read(name, content)
    assert pairs(rows) == [("a", "b"), ("d", "e")]
    assert rows[1]["context"] == []
    assert [reason for _, reason in rejected] == ["empty_response", "empty_query"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '["a", "b"]\n["c", oops]\n', "a.jsonl, line 2: .*not valid JSON near .*oops"),
        ("a.json", '[["a", "b"],\n["c", "d"', "a.json, line 2: .*not valid JSON"),
        (
            "a.jsonl",
            lines(*[{"turns": ["a", "b"]}] * 200, {"q": "a", "a": "b"}),
            "line 201: .*another layout",
        ),
        ("a.csv", 'q,a\na,b\n"c,d\ne,f\n', "a.csv, line 3: a quote"),
        ("a.csv", "q,a,a\na,b,c\n", "'a', 'a' could each be the response"),
        ("a.tsv", TSV * 10 + "a\tb\tc\n", "line 21: this row has 3 cells"),
        ("a.txt", "a\nb\n" * 30 + "\n" + "c\nd\n" * 30, "--layout alternating"),
        ("a.yml", "- [a, b\n- c: d: e\n", "a.yml, line 2: .*not valid YAML"),
        ("a.conv", "E\nM a\nM b\nc\n", "line 4"),
        ("a.json", "{}", "No pairs.*1 not_a_dialogue"),
        ("a.csv", "", "No pairs were found in .*a.csv"),
        ("a.csv", "q,a\n,x\n", "No pairs.*1 empty_query.*line 2"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "a.csv.gz cannot be read"),
        ("a.parquet", "q,a\n", "a.parquet cannot be read"),
        ("a.xlsx", "PK", "Save the sheet as CSV"),
        ("a.src", "a\n", "half of a parallel pair"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_one_message_that_says_where(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


ALIAS_BOMB = "a0: &a0 [x, y]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.yml", lambda: ALIAS_BOMB, "aliases expand"),
        ("a.yml", lambda: "[" * 200, "nested"),
        ("a.json", lambda: "[" * 100_000, "nested"),
        ("a.txt", lambda: "x" * 16_000_001, "line 1: the line is longer"),
        ("a.json", lambda: '[["a", "' + "x" * 17_000_000, "the record is longer"),
        ("a.json", lambda: json.dumps([["a"] * 200_001]), "more than 200,000 turns"),
        ("a.jsonl", lambda: lines(*({"q": "a", "a": "b", f"k{n}": 1} for n in range(1001))), "1,000 columns"),
    ],
)
def test_input_past_a_limit_is_refused(read, name, make, message):
    with pytest.raises(InputError, match=message):
        read(name, make())


@pytest.mark.parametrize(
    ("name", "template"), [("a.csv", 'q,a\n"{}",b\n'), ("a.tsv", "{}\tb\n"), ("a.json", '[["{}", "b"]]')]
)
def test_a_very_long_turn_is_read_unchanged(read, name, template):
    long = "well, " * 100_000 + "yes"
    assert pairs(read(name, template.format(long))[0]) == [(long, "b")]


def test_json_larger_than_the_buffer_keeps_every_record_and_line(read):
    records = [[f"问 {n} " * 20, n + 0.5] for n in range(5000)]
    rows, rejected = read("a.json", json.dumps([*records, ["x"]], indent=1))
    assert pairs(rows) == [(query.strip(), str(response)) for query, response in records]
    assert rejected == [(20_002, "one_turn")]


def test_many_interleaved_dialogues_are_gathered(read):
    table = "".join(f"{number},{text}{number}\n" for text in "ab" for number in range(20_000))
    rows, _ = read("a.csv", "dialogue_id,text\n" + table)
    assert pairs(rows) == [(f"a{number}", f"b{number}") for number in range(20_000)]


def test_quotes_in_a_tsv_that_no_spreadsheet_wrote_are_text(read):
    rows, _ = read("a.tsv", '"Hi."\tHe said "no"\n"Unclosed\tyes\n')
    assert pairs(rows) == [('"Hi."', 'He said "no"'), ('"Unclosed', "yes")]


def test_yaml_scalars_stay_text_and_aliases_resolve(read):
    rows, _ = read("a.yaml", "- &x [&y no, 007, 9:30]\n- *x\n- [*y, '~']\n")
    assert pairs(rows) == [("no", "007"), ("007", "9:30")] * 2 + [("no", "~")]


def test_parlai_pairs_run_through_an_episode(read):
    rows, _ = read("a.txt", "text:a\\nb\tlabels:c\ntext:d\tlabels:e\tepisode_done:True\ntext:f\tlabels:g\n")
    assert pairs(rows) == [("a\nb", "c"), ("c", "d"), ("d", "e"), ("f", "g")]


def test_alternating_lines_that_fall_out_of_step_are_refused(read):
    with pytest.raises(InputError, match="blank line 3"):
        read("a.txt", "a\nb\n\nd\ne\nf\n", layout="alternating")


def test_alpaca_input_joins_the_query_and_history_is_context(read):
    record = {
        "instruction": "Add",
        "input": "1 2",
        "output": 3,
        "history": [["x", "y"]],
        "system": "Be brief.",
    }
    (row,), _ = read("a.json", json.dumps([record]))
    assert pairs([row]) == [("Add\n\n1 2", "3")]
    assert (row["context"], row["system"]) == (["x", "y"], "Be brief.")


def test_a_passage_called_context_is_a_column_unless_the_flag_names_it(read):
    content = "context,question,answer\nSome text.,a,b\n"
    assert read("a.csv", content)[0][0]["input_context"] == "Some text."
    assert read("a.csv", content, context_column="context")[0][0]["context"] == ["Some text."]


def test_chat_messages_give_roles_and_a_system_column(read):
    parts = [{"type": "text", "text": "b"}]
    record = chat(("system", "Be kind."), ("User", "a"), ("user", parts), ("tool", "42"), ("assistant", "c"))
    record["messages"].append({"role": "user", "content": "d"})
    rows, rejected = read("a.jsonl", lines(record))
    assert pairs(rows) == [("a b", "c"), ("c", "d")]
    assert [(row["response_role"], row["system"]) for row in rows] == [
        ("assistant", "Be kind."),
        ("user", "Be kind."),
    ]
    assert rejected == [(1, "tool_message")]


def test_a_system_that_answers_is_a_speaker(read):
    (row,), _ = read("a.jsonl", lines(chat(("USER", "a"), ("SYSTEM", "b"))))
    assert (row["response"], row["response_role"], "system" in row) == ("b", "assistant", False)


def test_an_answer_of_weight_zero_is_only_context(read):
    record = chat(("user", "a"), ("assistant", "b", 0), ("user", "c"), ("assistant", "d"))
    rows, rejected = read("a.jsonl", lines(record))
    assert (pairs(rows), rows[0]["context"], rejected) == ([("c", "d")], ["a", "b"], [(1, "zero_weight")])


def test_an_answer_of_weight_zero_is_not_learned_by_joining_the_one_before(read):
    record = chat(("user", "a"), ("assistant", "b"), ("assistant", "bad", 0), ("user", "c"), ("assistant", "d"))
    assert pairs(read("a.jsonl", lines(record))[0]) == [("c", "d")]


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "user", "text": "a", "bot": False}, {"role": "assistant", "text": "b", "bot": True}],
        [{"agent": "agent_1", "message": "a"}, {"agent": "agent_2", "message": "b"}],
        [{"message": "a", "reply": "b", "author": "Ann"}],
    ],
)
def test_what_describes_a_message_is_not_its_response(read, messages):
    assert pairs(read("a.json", json.dumps({"messages": messages}))[0]) == [("a", "b")]


def test_a_column_that_may_describe_each_turn_is_not_guessed_to_be_the_response(read):
    content = "dialogue_id,speaker,text,agent\n1,customer,a,Ann\n1,staff,b,Ann\n"
    with pytest.raises(InputError, match=r"'agent' may hold responses.*--layout utterances"):
        read("a.csv", content)
    assert pairs(read("a.csv", content, layout="utterances")[0]) == [("a", "b")]
    assert pairs(read("a.csv", content, layout="pairs")[0]) == [("a", "Ann"), ("b", "Ann")]


@pytest.mark.parametrize(("window", "stride"), [(9, 1), (9, 2), (2, 1), (3, 2)])
def test_a_record_for_each_response_reads_as_the_whole_dialogues_do(read, window, stride):
    dialogues = [[f"{name} {turn}" for turn in range(8)] for name in "abc"]
    records = [
        {"context": turns[max(0, at - window) : at], "response": turns[at]}
        for turns in dialogues
        for at in range(1, 8, stride)
    ]
    found, wanted = (read("a.jsonl", lines(*given))[0] for given in (records, dialogues))
    assert pairs(found) == pairs(wanted)
    assert [row["dialogue_id"] for row in found] == [row["dialogue_id"] for row in wanted]


def test_several_responses_to_one_context_share_its_pairs(read):
    rows, _ = read("a.jsonl", lines(*({"context": ["a", "b"], "response": response} for response in "cd")))
    assert pairs(rows) == [("a", "b"), ("b", "c"), ("b", "d")]


def test_a_member_with_the_name_of_metadata_is_read_if_it_holds_dialogues(read):
    rows, _ = read("a.yml", "categories: [small, talk]\ngreetings: [[a, b]]\ninfo: [[c, d]]\n")
    assert pairs(rows) == [("a", "b"), ("c", "d")]


def test_an_overfull_utterance_spoils_its_own_place_in_its_own_dialogue(read):
    content = "dialogue_id,text,turn\n1,c,3\n1,a,1\n2,x,1\n1,b, more,2\n2,y,2\n1,d,4\ndialogue_id,text,turn\n"
    rows, rejected = read("a.csv", content)
    assert pairs(rows) == [("c", "d"), ("x", "y")]
    assert set(rejected) == {(5, "extra_cells"), (8, "repeated_header")}
