"""One Ray and one trained run, shared by the tests of whole commands."""

import json
import logging
import os
import shutil
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlsplit

import boto3
import pytest
from moto.server import ThreadedMotoServer
from playwright.sync_api import sync_playwright
from sample_run import BAD, OPTIONS, SETTINGS, TRAIN
from toys import contents

import dialaug
from dialaug.cluster.session import connected


@pytest.fixture(scope="session")
def cluster():
    with connected(3) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "pairs.jsonl"
    records = [{"query": q, "response": r, "code": f"{i:03}"} for i, (q, r) in enumerate(TRAIN + BAD)]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="session")
def augment(cluster, corpus):
    def augment(output, settings=None, source=corpus, **options):
        options = {"workers": 1} | OPTIONS | options
        return dialaug.augment(source, output, settings=SETTINGS | (settings or {}), **options)

    return augment


@pytest.fixture(scope="session")
def run(augment, corpus, tmp_path_factory):
    before = contents(corpus.parent)
    run = tmp_path_factory.mktemp("runs") / "first"
    assert augment(run) == json.loads((run / "summary.json").read_text())
    assert contents(corpus.parent) == before
    return run


@pytest.fixture(scope="session")
def summary(run):
    return json.loads((run / "summary.json").read_text())


@pytest.fixture(scope="session")
def evaluated(run, tmp_path_factory):
    """A copy of the run, with its verdict."""
    copy = shutil.copytree(run, tmp_path_factory.mktemp("runs") / "evaluated")
    assert dialaug.evaluate(copy, seeds=2, workers=2) == json.loads((copy / "verdict.json").read_text())
    return copy


@pytest.fixture(scope="module")
def hasty_students():
    """Of a few steps each, for tests that work in this process and ask nothing of their quality."""
    with patch.multiple("dialaug.evaluation.bench", _MORE_EPOCHS=0.05, _FIRST_STEPS=1):
        yield


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def page(browser):
    """A phone's screen. The test fails if a page throws, opens a dialog or asks for anything but itself."""
    context = browser.new_context(viewport={"width": 375, "height": 700})
    page, troubles = context.new_page(), []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda trouble: troubles.append(trouble))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))
    yield page
    context.close()
    assert troubles == []


@pytest.fixture(scope="session")
def s3():
    """A server with the bucket `dialaug`. What it holds outlasts a stop."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    port = urlsplit(os.environ["AWS_ENDPOINT_URL_S3"]).port
    running = []

    def start():
        running.append(ThreadedMotoServer("127.0.0.1", port, verbose=False))
        running[-1].start()

    def stop():
        server = running.pop()
        server.stop()
        server._server.server_close()

    start()
    boto3.client("s3").create_bucket(Bucket="dialaug")
    yield SimpleNamespace(start=start, stop=stop)
    stop()
