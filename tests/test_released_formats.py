"""Run folders stored by a release must open in every later one. Never regenerate tests/data."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

import pytest
from toys import CPU, rows, toy_pairs

import dialaug
from dialaug.augmentation.author import NeuralAuthor
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import FORMAT_VERSION, read_json, write_json
from dialaug.errors import InputError
from dialaug.models.stored import StoredGenerator
from dialaug.order import place_order
from dialaug.recipe import Facts, Recipe, read_config, resolve
from dialaug.report.run_report import write_report
from dialaug.settings import DecodeSettings

DATA = Path(__file__).parent / "data"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def run(request, tmp_path):
    return RunFolder(shutil.copytree(DATA / f"format_{request.param}", tmp_path / "run"))


def test_its_settings_rows_and_report_open(run, tmp_path):
    summary = run.read_summary()
    stored = read_json(run.manifest)["recipe"]
    assert stored.items() <= resolve(read_config(run.config), Facts()).flat().items()
    assert stored.items() <= Recipe.of(stored).flat().items()
    assert dialaug.export(run.path, tmp_path / "out.jsonl")["rows"] == summary["real"] + summary["generated"]
    write_report(run, summary)
    assert "From requested to kept" in run.report.read_text()


def test_its_generator_gives_the_scores_that_it_gave_then(run):
    new = [row for row in rows(run.path / "augmented") if row["origin"] == "generated"]
    author = NeuralAuthor(StoredGenerator.load(run.generator), DecodeSettings(), CPU)
    scores = author.relevance(*([row[column] for row in new] for column in ("query", "response", "context")))
    assert len(new) > 50 and scores.tolist() == pytest.approx([row["relevance"] for row in new], abs=1e-3)


def test_its_generator_serves_a_new_run_and_a_chat(run, tmp_path):
    assert dialaug.augment(toy_pairs(30), tmp_path / "new", generator=run.path, n=1, workers=1)["generated"]
    assert dialaug.chat(run.path).say("Do you like tea today?")


def test_a_run_that_was_given_no_base_model_keeps_none(tmp_path):
    """Whatever a later release would choose for that corpus."""
    run = RunFolder(shutil.copytree(DATA / "format_1_unfinished", tmp_path / "run"))
    manifest = read_json(run.manifest)
    manifest["facts"] |= {"english": True, "conversational": True}
    write_json(run.manifest, manifest | {"request": {}})
    sources = {"corpus": toy_pairs(100), "valid": None, "test": None}
    assert resolve({}, Facts(**manifest["facts"])).base_model
    for request in ({}, {"base_model": None}):
        assert place_order(sources, run, request, 1, None, Path(mkdtemp(dir=tmp_path))).manifest
    with pytest.raises(InputError, match="base_model=None"):
        place_order(sources, run, {"base_model": "gpt2"}, 1, None, tmp_path)


def test_a_run_of_format_1_that_stopped_in_training_goes_on_from_its_weights(tmp_path):
    run = RunFolder(shutil.copytree(DATA / "format_1_unfinished", tmp_path / "run"))
    summary = dialaug.augment(toy_pairs(100), run.path, settings=read_json(run.manifest)["request"], workers=1)
    losses = [entry["valid_loss"] for entry in read_json(run.generator / "history.json")["history"]]
    assert summary["generated"] and losses[1] == pytest.approx(3.1194, abs=1e-3) and losses[2] < losses[1]
