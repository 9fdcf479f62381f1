"""The whole job through the Python function."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pytest
import ray.data
import torch
import yaml
from mlflow import MlflowClient
from safetensors.torch import load_file, save_file
from sample_run import AWKWARD, BAD, HELD_OUT, PAIRS, TRAIN
from toys import contents, rows, toy_dialogues, write_jsonl

import dialaug
from dialaug import DialaugError, InputError
from dialaug.cli import main
from dialaug.cluster.data import map_shards
from dialaug.cluster.train import on_every_rank
from dialaug.corpus.intake import take_in
from dialaug.corpus.run_folder import RunFolder
from dialaug.recipe import Facts, checked, resolve
from dialaug.stages.prepare import prepare
from dialaug.stages.split_corpus import SplitCorpus
from dialaug.stages.start import random_generator
from dialaug.stages.train import new_objective, train
from dialaug.stages.work import Work
from dialaug.text.words import Words, pair_keys

DATA = "augmented", "rejected", "valid", "test"


def generated(run):
    return [row for row in rows(run / "augmented") if row["origin"] == "generated"]


def pairs_of(table):
    return [(row["query"], row["response"]) for row in table]


def test_the_folder_holds_what_the_manual_says(run):
    names = {path.name for path in run.iterdir()} - {".lock"}
    assert names == {*DATA, "generator", "config.yaml", "manifest.json", "report.html", "summary.json"}
    assert yaml.safe_load((run / "config.yaml").read_text())["train"]["epochs"] == 15
    assert rows(run / "valid")[0].keys() == rows(run / "augmented")[0].keys()


def test_real_pairs_come_out_once_unchanged_and_last(run):
    assert pairs_of(rows(run / "augmented")[-len(TRAIN) :]) == TRAIN
    assert len(rows(run / "augmented")) == len(TRAIN) + len(generated(run))
    assert {split: pairs_of(rows(run / split)) for split in HELD_OUT} == HELD_OUT


def test_no_row_vanishes(run, summary):
    rejected = rows(run / "rejected")
    assert (summary["real"], summary["requested"]) == (240, 720)
    assert summary["generated"] == len(generated(run)) == 720 - summary["shortfall"] > 600
    assert summary["rejected"] == Counter(row["reason"] for row in rejected)
    assert summary["candidates"] == summary["generated"] + len(rejected) - len(BAD)
    assert [row["line"] for row in rejected if row["file"]] == [241, 242, 243]
    assert summary["input"]["truncated"] >= 1
    assert summary["held_out_in_training"] == {"valid": 0, "test": 1}
    assert summary["seconds"].keys() == {"prepare", "train", "generate", "write"}


def test_each_new_row_traces_to_its_source_and_inherits_its_columns(run, summary):
    new = generated(run)
    assert all(row["code"] == f"{row['source_id']:03}" for row in new)
    assert max(Counter(row["source_id"] for row in new).values()) == 3
    assert min(row["relevance"] for row in new) >= summary["relevance_filter"]["threshold"] - 1e-6


def test_no_row_repeats_another_or_a_held_out_pair_across_shards(run):
    everything = pairs_of(generated(run)) + TRAIN + PAIRS[236:]
    keys = pair_keys(*(Words.of(side) for side in zip(*everything, strict=True)))
    assert len(set(keys.tolist())) == len(everything)
    lost = [row for row in rows(run / "rejected") if row["reason"] == "repeat" and row["relevance"] is not None]
    assert lost, "the corpus must be narrow enough for shards to collide"


def test_mlflow_has_the_settings_curves_counts_and_timings(summary):
    client = MlflowClient()
    logged = client.get_run(summary["mlflow_run_id"])
    assert logged.info.status == "FINISHED"
    assert (logged.data.params["seed"], logged.data.params["loss.adversary_weight"]) == ("7", "0.1")
    assert logged.data.metrics["generated"] == summary["generated"]
    assert logged.data.metrics["rejected.repeat"] == summary["rejected"]["repeat"]
    assert logged.data.metrics["seconds.train"] == summary["seconds"]["train"]
    for name in (
        "reconstruction",
        "kl",
        "adversarial",
        "discriminator_loss",
        "discriminator_accuracy",
        "valid_loss",
    ):
        assert [point.step for point in client.get_metric_history(logged.info.run_id, name)] == [
            25,
            50,
            75,
            100,
            120,
        ]


def test_running_again_changes_nothing(augment, run, summary, corpus, tmp_path):
    def state():
        return contents(run), [path.stat().st_mtime_ns for path in sorted(run.rglob("*"))]

    before = state()
    assert augment(run, workers=1, scheme="n-n", source=shutil.copy(corpus, tmp_path)) == summary
    assert state() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 8}, "seed=7 (now 8)"),
        ({"n": 4}, "with n=3 (now 4)."),
        ({"settings": {"distil.jaccard": 0.5}}, "distil.jaccard=0.8 (now 0.5)"),
        ({"source": TRAIN[:-1]}, "from other pairs"),
        ({"test": PAIRS[270:]}, "from other pairs"),
    ],
)
def test_a_command_that_would_give_other_rows_is_refused(augment, run, change, message):
    before = contents(run)
    with pytest.raises(InputError, match=re.escape(message)):
        augment(run, **change)
    assert contents(run) == before


def test_one_generator_gives_the_same_bytes_with_any_number_of_workers(augment, run, tmp_path):
    """test_s3.py has two workers train it as well."""
    augment(tmp_path, generator=run, workers=3)
    assert contents(tmp_path, *DATA, "generator") == contents(run, *DATA, "generator")


def test_another_seed_gives_other_rows(augment, run, tmp_path):
    augment(tmp_path, generator=run / "generator", seed=8)
    assert len(set(pairs_of(generated(tmp_path))) & set(pairs_of(generated(run)))) < 360


@pytest.mark.parametrize(
    ("scheme", "method", "latent"),
    [("1-n", "beam", "prior"), ("n-1", "sample", "posterior"), ("n-n", "beam", "posterior")],
)
def test_schemes_keep_their_real_side_and_context_follows_the_real_query(
    augment, run, tmp_path, scheme, method, latent
):
    dialogues = [["Hello.", "Hi there.", *pair] for pair in PAIRS[:20]]
    settings = {"decode.method": method, "decode.latent": latent, "distil.relevance": 0}
    augment(tmp_path, settings, dialogues, generator=run, scheme=scheme, n=2)
    real = {row["source_id"]: row for row in rows(tmp_path / "augmented") if row["origin"] == "real"}
    new = [(row, real[row["source_id"]]) for row in generated(tmp_path)]
    assert len(new) >= 5
    assert {row["query"] == source["query"] for row, source in new} == {scheme == "1-n"}
    assert {row["response"] == source["response"] for row, source in new} == {scheme == "n-1"}
    assert all(row["context"] == (source["context"] if scheme == "1-n" else []) for row, source in new)


def test_pairs_a_table_and_a_ray_dataset_give_the_same_run(augment, run, tmp_path):
    table = pa.table(list(zip(*PAIRS[:30], strict=True)), names=["query", "response"])
    for name, source in {"list": PAIRS[:30], "table": table, "dataset": ray.data.from_arrow(table)}.items():
        augment(tmp_path / name, source=source, generator=run, n=1)
        assert contents(tmp_path / name, *DATA) == contents(tmp_path / "list", *DATA)


def test_a_reused_generators_training_pairs_count_as_overlap(augment, run, tmp_path):
    found = augment(tmp_path, source=PAIRS[:20], test=PAIRS[100:105], generator=run, n=1)
    assert found["held_out_in_training"]["test"] == 5


def test_a_reused_generator_cannot_be_given_other_settings(augment, run, tmp_path):
    with pytest.raises(InputError, match=r"network\.latent cannot be 3: .* was trained with 8"):
        augment(tmp_path, {"network.latent": 3}, generator=run)


def test_a_capped_vocabulary_and_length_leave_no_markers_and_a_stated_shortfall(augment, tmp_path):
    words = [f"{a}{b}o" for a in "bcdfghjklm" for b in "abcdefghijklmnopqrst"]
    pairs = [(f"Is {word} in?", f"{word} is" + " not in at all" * (i % 2)) for i, word in enumerate(words)]
    settings = {
        "text.vocab_size": 50,
        "text.max_tokens": 4,
        "train.epochs": 4,
        "loss.free_nats": 0,
        "loss.anneal_steps": 0,
    }
    found = augment(tmp_path, settings, pairs, valid=None, test=None, scheme="1-n", model="cvae", workers=1)
    marker = re.compile(r"(?i)[<\[](unk|pad|/?s|bos|eos)[>\]]|[\x00-\x08\ufffd]")
    assert found["generated"] and not any(marker.search(row["response"]) for row in generated(tmp_path))
    assert found["rejected"]["cut_off"] > 0
    assert len(generated(tmp_path)) + found["shortfall"] == 540


def test_a_dead_mlflow_server_does_not_cost_the_run(augment, run, tmp_path, monkeypatch, capsys):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{unheard.getsockname()[1]}")
        found = augment(tmp_path, source=PAIRS[:20], generator=run, n=1, progress=True)
    assert found["generated"] and found["mlflow_run_id"] is None
    printed = capsys.readouterr().err
    assert printed.count("MLflow cannot be reached") == 1
    assert "secret" not in printed and not any(b"secret" in data for data in contents(tmp_path).values())


def test_a_run_inside_the_corpus_folder_is_not_read_as_data(augment, run, tmp_path):
    write_jsonl(tmp_path / "pairs.jsonl", PAIRS[:20])
    first = augment(tmp_path / "run", source=tmp_path, generator=run, n=1)
    assert augment(tmp_path / "run", source=f"{tmp_path}/**/*", generator=run, n=1) == first


def test_a_run_that_keeps_nothing_still_finishes_and_states_its_shortfall(augment, run, tmp_path):
    everything = " ".join(text for pair in PAIRS for text in pair)  # shares a word with whatever is generated
    settings = {"distil.jaccard": 0, "generate.attempts": 1, "generate.bold_attempts": 0, "decode.method": "beam"}
    found = augment(tmp_path / "run", settings, [(everything, everything)], generator=run, n=2)
    assert (found["generated"], found["shortfall"], found["candidates"]) == (0, 2, 4)
    assert dialaug.export(tmp_path / "run", tmp_path / "out.csv")["rows"] == 1


def test_a_second_job_on_one_folder_is_refused(augment, tmp_path):
    with RunFolder(tmp_path).claimed(), pytest.raises(InputError, match="another job is writing"):
        augment(tmp_path)


def test_more_workers_than_the_cluster_has_is_an_error_and_not_a_wait(augment, tmp_path):
    with pytest.raises(InputError, match="--workers 4 is more than the Ray cluster can run"):
        augment(tmp_path / "run", workers=4)
    assert not (tmp_path / "run").exists()


def test_the_command_ends_with_examples_counts_and_the_next_step(run, corpus, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "few.json").write_text(json.dumps([AWKWARD[1], *PAIRS[:3]]))
    held_out = ["--valid", str(run / "valid"), "--test", str(run / "test")]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["augment", "few.json", "-o", "my run", "-n", "2", "--generator", str(run), *held_out])
    printed = capsys.readouterr().out
    assert r"=SUM(A1) <pad> [red]\x1b[2J" in printed and "\x1b" not in printed
    assert re.search(r"Generated +8 of 8 requested", printed)
    assert printed.endswith("dialaug evaluate 'my run'\n")


@pytest.mark.parametrize("format", ["jsonl", "csv", "tsv", "openai", "sharegpt", "parallel"])
def test_every_export_reads_back_as_the_runs_rows(run, tmp_path, format):
    ending = {"openai": "jsonl", "sharegpt": "json"}.get(format, format)
    files = dialaug.export(run, tmp_path / f"out.{ending}", format=format)["files"]
    read = take_in(files[0], resolve({}, Facts()).input, tmp_path).batches()
    assert pairs_of(row for table in read for row in table.to_pylist()) == pairs_of(rows(run / "augmented"))


def test_the_generator_loads_and_writes_without_ray_mlflow_or_pickle(run):
    program = f"""
import pathlib, pickle, sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "nltk", "pydantic", "boto3"]))
import dialaug.stages.generate, dialaug.stages.train
from dialaug import hardware, settings
from dialaug.augmentation.author import NeuralAuthor
from dialaug.models.stored import StoredGenerator
pickle.load = pickle.loads = pickle.Unpickler = None
stored = StoredGenerator.load(pathlib.Path({str(run / "generator")!r}))
author = NeuralAuthor(stored, settings.DecodeSettings(method="beam"), hardware.claim(False, "fp32", 1))
print(author.write(0, ["Do you like tea today?"], [], 0).texts[0])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip().endswith(".")


@pytest.mark.parametrize(("private", "model"), [(True, "cvae-gan"), (False, "d-gan")], ids=["own Ray", "a cluster"])
def test_two_train_workers_end_with_identical_weights_though_one_is_killed(cluster, tmp_path, private, model):
    settings = {"size": "tiny", "model": model, "train.epochs": 5, "train.weight_decay": 0}
    recipe = resolve(checked(settings), Facts(360))
    corpus = SplitCorpus.of(take_in(list(toy_dialogues(130)), recipe.input, tmp_path), recipe)
    vocabulary, run = corpus.learn_vocabulary(recipe.text), RunFolder(tmp_path / "run")
    prepare(corpus, vocabulary, recipe, run)

    def work(rank):
        def die_after_a_checkpoint():
            while not Work(run).checkpoint.exists():
                time.sleep(0.01)
            (tmp_path / "killed").touch()
            os._exit(1)

        if private and rank and not (tmp_path / "killed").exists():
            threading.Thread(target=die_after_a_checkpoint).start()
        assert torch.distributed.get_world_size() == 2
        weights = {name: value.clone() for name, value in train(run, recipe, False, rank).state_dict().items()}
        save_file(weights, tmp_path / f"{rank}-{os.getpid()}.weights")

    on_every_rank(work, 2, 64, replace(cluster, private=private))  # more threads than any node can reserve
    first, second = map(load_file, sorted(tmp_path.glob("*.weights")))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    untrained = new_objective(random_generator(vocabulary, recipe), recipe).state_dict()
    moved = {name.split(".")[0] for name in first if not torch.equal(first[name], untrained[name])}
    assert moved - {"bags"} == {"generator", "discriminators"} and (tmp_path / "killed").exists() == private


def test_a_shard_whose_worker_dies_is_retried_but_not_for_ever(cluster, tmp_path):
    def work(deaths, shard):
        marks = tmp_path / f"{deaths}-{shard}"
        marks.mkdir(exist_ok=True)
        if shard == 1 and len(list(marks.iterdir())) < deaths:
            (marks / str(os.getpid())).touch()
            os._exit(1)
        return shard * 10

    assert sorted(map_shards(partial(work, 1), [0, 1, 2], cluster, tmp_path)) == [(0, 0), (1, 10), (2, 20)]
    with pytest.raises(DialaugError, match="shard 1 lost its worker 3 times"):
        list(map_shards(partial(work, 99), [1], cluster, tmp_path))


def test_a_run_without_the_rare_text_filter_does_not_pass_for_one_with_it(augment, run, tmp_path):
    augment(tmp_path, {"distil.rare": False}, generator=run, n=0)
    with pytest.raises(InputError, match=r"distil\.rare=False \(now True\)"):
        augment(tmp_path, generator=run, n=0)
