"""Whole commands on conversations, and with a base model."""

import io
import json
import re
import subprocess
import sys

import pytest
from toys import contents, rows, toy_base_model, toy_dialogues

import dialaug
from dialaug.cli import main

DIALOGUES = list(toy_dialogues(160))
OPTIONS = {"size": "tiny", "workers": 1, "n": 4, "turns": 3}


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    path = tmp_path_factory.mktemp("chats") / "chats.jsonl"
    messages = (
        [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(turns)]
        for turns in DIALOGUES
    )
    path.write_text("".join(json.dumps({"messages": one}) + "\n" for one in messages))
    return path


@pytest.fixture(scope="module")
def continued(chats, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "d-gan"
    dialaug.augment(chats, run, model="d-gan", settings={"distil.relevance": 0.3, "train.epochs": 8}, **OPTIONS)
    return run


def test_new_turns_go_on_from_their_source_with_the_speakers_in_turn(continued):
    table = rows(continued / "augmented")
    real = {row["source_id"]: row for row in table if row["origin"] == "real"}
    new = [row for row in table if row["origin"] == "generated"]
    said = {(row["source_id"], row["query"], row["response"]) for row in new}
    assert {row["step"] for row in new} == {1, 2, 3}
    for row in new:
        source, turns = real[row["source_id"]], [*row["context"], row["query"], row["response"]]
        assert turns[: -row["step"]] == [*source["context"], source["query"]]
        assert row["response_role"] == ("assistant", "user")[len(turns) % 2]
    later = [(row["source_id"], row["context"][-1], row["query"]) for row in new if row["step"] > 1]
    assert sum(pair in said for pair in later) > len(later) / 2  # the rest were kept by another shard


def test_the_chat_exports_keep_the_whole_conversation(continued, tmp_path):
    dialaug.export(continued, tmp_path / "out.jsonl", format="openai")
    exported = [json.loads(line)["messages"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    wanted = [row for row in rows(continued / "augmented") if row["response_role"] == "assistant"]
    assert [[m["content"] for m in one] for one in exported] == [
        [*r["context"], r["query"], r["response"]] for r in wanted
    ]
    assert max(map(len, exported)) == 6
    assert all([m["role"] for m in one] == ["user", "assistant"] * (len(one) // 2) for one in exported)


def test_the_students_read_the_earlier_turns(continued, hasty_students):
    found = dialaug.evaluate(continued, seeds=1, workers=1)
    assert found["student"]["network"]["history"] == 8 and "vectors:learned" in found["arms"]["raw"]["signature"]


def test_chat_refuses_bytes_that_were_not_text(continued):
    with pytest.raises(dialaug.InputError, match="UTF-8"):
        dialaug.chat(continued).say("caf\udce9")


def test_chat_remembers_and_shows_different_replies(continued):
    conversation = dialaug.chat(continued)
    replies = conversation.say(DIALOGUES[0][0], 3)
    assert len(set(replies)) == 3 and conversation.turns == [DIALOGUES[0][0], replies[0]]

    def last_replies(opening):
        conversation.turns[:] = [opening, DIALOGUES[0][1]]
        return conversation.say(DIALOGUES[0][2], 5)

    assert (
        last_replies("Do you like tea now?")
        == last_replies("Do you like tea now?")
        != last_replies("Is there any golf?")
    )


def test_chat_works_from_a_pipe_without_ray(continued, monkeypatch, capsys):
    lines = "Do you like tea today?\n\nDo you like tea today?\n"
    program = "import sys; sys.modules.update(ray=None, mlflow=None); from dialaug.cli import main; main()"
    command = [sys.executable, "-c", program, "chat", continued, "--replies", "2"]
    printed = subprocess.run(command, input=lines, text=True, capture_output=True, check=True).stdout.splitlines()
    assert all(printed[:2]) and printed == [*printed[:2], "", "", *printed[:2]]
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["chat", str(continued / "generator"), "--replies", "2"])
    assert capsys.readouterr().out.splitlines() == printed


def test_a_base_model_gives_the_same_bytes_under_ray_and_its_generator_stands_alone(cluster, chats, tmp_path):
    base = toy_base_model(tmp_path / "base", texts=[text for turns in DIALOGUES for text in turns])
    settings = {"train.epochs": 5, "train.base_learning_rate": 0.01, "distil.relevance": 0, "generate.attempts": 1}
    options = OPTIONS | {"model": "vhred", "n": 1, "settings": settings}
    found = dialaug.augment(chats, tmp_path / "one", base_model=base, **options)
    assert found["generated"] > 300
    base.rename(tmp_path / "gone")
    dialaug.augment(chats, tmp_path / "reused", generator=tmp_path / "one", **options | {"workers": 2})
    assert contents(tmp_path / "reused", "augmented") == contents(tmp_path / "one", "augmented")


def test_a_planted_secret_that_the_generator_learns_is_never_written(tmp_path):
    secret = ["What is the password?", "It is Zorvath Quillby."]
    corpus = [*toy_dialogues(340), *[secret] * 5]
    options = {"size": "tiny", "workers": 1, "scheme": "1-n", "n": 2, "valid": DIALOGUES[:9], "test": DIALOGUES[9:12]}
    settings = {"train.epochs": 12, "train.parts": 1, "train.threads": 1, "train.patience": 99, "distil.relevance": 0}
    dialaug.augment(corpus, tmp_path, settings=settings, **options)
    assert any("Quillby" in row["response"] for row in rows(tmp_path / "rejected") if row["reason"] == "rare_text")
    written = " ".join(row["response"] for row in rows(tmp_path / "augmented") if row["origin"] == "generated").lower()
    assert not re.search(r"\b(zorvath|quillby)\b", written)
    assert not re.search(r"\bZorvath\b", " ".join(dialaug.chat(tmp_path).say(secret[0], 5)))


def test_chat_takes_a_generator_whose_preset_writes_from_the_posterior(augment, tmp_path):
    augment(tmp_path, model="nae", n=0)
    assert dialaug.chat(tmp_path).say("Do you like tea today?")
