"""Everything on s3://, against moto's server on loopback."""

import json
import os
import threading
import time
from pathlib import Path

import boto3
import pytest
from mlflow import MlflowClient
from sample_run import PAIRS
from toys import contents, write_jsonl

import dialaug
from dialaug import DialaugError, InputError
from dialaug.corpus import claims
from dialaug.corpus.s3 import S3Path
from dialaug.corpus.storage import fetched, remove, remove_drafts, replacing
from dialaug.stages.generate import Generation

DATA = "augmented", "valid", "test", "generator"
BUCKET = S3Path("dialaug", "")


@pytest.fixture(scope="module")
def remote(s3, augment, corpus):
    """The shared run made again on S3, by two Ray workers."""
    (BUCKET / "in/pairs.jsonl").upload(corpus)
    return augment("s3://dialaug/in/run/", source="s3://dialaug/in", workers=2)


@pytest.fixture
def quick_beats(monkeypatch):
    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.2)


def test_a_run_on_s3_is_the_run_on_disk(remote, run, augment):
    with fetched(BUCKET / "in/run") as copy:
        assert contents(copy, *DATA) == contents(run, *DATA)
        assert {path.name for path in copy.iterdir()} == {path.name for path in run.iterdir()} - {".lock"}
    assert remote["input"]["files"] == ["s3://dialaug/in/pairs.jsonl"]
    assert augment("s3://dialaug/in/run", source="s3://dialaug/in/*.jsonl") == remote


def test_no_credential_is_stored_or_logged(remote):
    with fetched(BUCKET / "in/run") as copy:
        stored = b"".join(contents(copy).values()) + repr(MlflowClient().get_run(remote["mlflow_run_id"])).encode()
    assert not any(os.environ[name].encode() in stored for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))


def test_export_and_chat_read_it_and_export_writes_there(remote, run, tmp_path):
    dialaug.export(run, tmp_path / "out.csv")
    assert dialaug.export("s3://dialaug/in/run", "s3://dialaug/out.csv")["files"] == ("s3://dialaug/out.csv",)
    assert (BUCKET / "out.csv").read_bytes() == (tmp_path / "out.csv").read_bytes()
    for target, message in (("out.csv", "--overwrite"), ("in/run/out.csv", "inside the run folder")):
        with pytest.raises(InputError, match=message):
            dialaug.export("s3://dialaug/in/run", f"s3://dialaug/{target}")
    assert dialaug.chat("s3://dialaug/in/run").say("Any tea?") == dialaug.chat(run).say("Any tea?")


def test_a_reused_generator_an_outage_and_a_resume_lose_and_double_nothing(s3, remote, run, augment, monkeypatch):
    real, filled = Generation.fill_shard, []

    def troubled(self, round_, shard):
        filled.append((round_, shard))
        if len(filled) == 1:
            s3.stop()
            threading.Timer(2, s3.start).start()
        if len(filled) == 2:
            raise KeyboardInterrupt
        real(self, round_, shard)

    monkeypatch.setattr(Generation, "fill_shard", troubled)
    with pytest.raises(KeyboardInterrupt):
        augment("s3://dialaug/resumed", generator="s3://dialaug/in/run")
    augment("s3://dialaug/resumed", generator="s3://dialaug/in/run")
    assert filled[:4] == [(0, 0), (0, 1), (0, 1), (0, 2)]
    with fetched(BUCKET / "resumed") as copy:
        assert contents(copy, *DATA) == contents(run, *DATA)


def test_more_than_a_thousand_objects_are_all_listed_read_and_removed(s3):
    from moto.s3.models import s3_backends

    store = s3_backends["123456789012"]["aws"]  # straight in: a request for each would take long
    for number in range(1_010):
        line = json.dumps({"query": f"q{number}", "response": f"r{number}"})
        store.put_object("dialaug", f"many/{number:04}.jsonl", line.encode())
    assert len(list((BUCKET / "many").glob("*.jsonl"))) == 1_010
    assert dialaug.inspect("s3://dialaug/many/???9.jsonl")["pairs"] == 101
    remove(BUCKET / "many")
    assert not (BUCKET / "many").exists()


def test_a_folder_whose_upload_was_cut_short_is_not_there(s3, monkeypatch):
    real = S3Path.upload

    def upload(self, source):
        real(self, source)
        if source.is_file():
            raise KeyboardInterrupt

    monkeypatch.setattr(S3Path, "upload", upload)
    with pytest.raises(KeyboardInterrupt), replacing(BUCKET / "cut/folder") as draft:
        draft.mkdir()
        (draft / "a").touch()
    assert not (BUCKET / "cut/folder").exists() and (BUCKET / "cut/folder/a").exists()
    remove_drafts(BUCKET / "cut")
    assert not (BUCKET / "cut").objects()


def test_a_second_job_is_refused_and_a_dead_jobs_claim_is_not(s3, augment, run, quick_beats):
    with claims.claimed(BUCKET / "claimed"), pytest.raises(InputError, match="another job is writing"):
        augment("s3://dialaug/claimed")
    (BUCKET / "claimed/.lock").put(b"a killed job")
    assert augment("s3://dialaug/claimed", source=PAIRS[:20], generator=run, n=1)["generated"]


def test_a_job_that_loses_its_claim_stops(s3, quick_beats):
    with pytest.raises(DialaugError, match="another job took"), claims.claimed(BUCKET / "lost"):
        (BUCKET / "lost/.lock").put(b"another")
        for _ in range(600):
            time.sleep(0.1)
        pytest.fail("the job went on")
    assert (BUCKET / "lost/.lock").read_bytes() == b"another"


def test_failures_are_explained_before_any_work(s3, augment, tmp_path, monkeypatch):
    def refused(message, output="s3://dialaug/new", **options):
        with pytest.raises(InputError, match=message) as caught:
            augment(output, **options)
        assert "secret" not in str(caught.value) and "dialaug-" not in str(caught.value)

    (BUCKET / "mine/notes.jsonl").put(b'{"query": "a", "response": "b"}\n{')
    (BUCKET / "odd/../../up.csv").put(b"a,b")
    refused("no such bucket", "s3://nowhere/run")
    refused("Credentials belong in the environment", "s3://key:secret@dialaug/run")
    refused("given as text", Path("s3://dialaug/run"))
    refused("holds other files", "s3://dialaug/mine")
    refused("s3://dialaug/nothing.csv does not exist", source="s3://dialaug/nothing.csv")
    refused("s3://dialaug/mine/notes.jsonl, line 2", source="s3://dialaug/mine")
    refused(r"has an empty, \. or \.\. part", source="s3://dialaug/odd")
    boto3.client("s3").create_bucket(Bucket="read-only")
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:PutObject", "Resource": "arn:aws:s3:::read-only/*"}
    boto3.client("s3").put_bucket_policy(Bucket="read-only", Policy=json.dumps({"Statement": [denial]}))
    refused(
        "cannot be written: S3 denies access", "s3://read-only/run", source=write_jsonl(tmp_path / "a.jsonl", PAIRS)
    )
    s3.stop()
    try:
        refused("S3 does not answer")
    finally:
        s3.start()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    refused("no AWS credentials were found")
