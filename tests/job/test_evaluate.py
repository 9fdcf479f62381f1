import json
import shutil

import pyarrow.parquet as pq
import pytest
from mlflow import MlflowClient
from sample_run import TRAIN
from toys import contents, rows

import dialaug
from dialaug.cli import main
from dialaug.corpus.run_folder import RunFolder
from dialaug.evaluation.description import describe
from dialaug.evaluation.set_up import noise_pairs, open_bench
from dialaug.recipe import Facts


@pytest.fixture(scope="module")
def verdict(evaluated):
    return json.loads((evaluated / "verdict.json").read_text())


def test_every_arm_and_seed_has_every_score(verdict):
    texts = {f"{kind}_{n}" for kind in ("bleu", "distinct") for n in (1, 2, 3, 4)} | {"greedy", "average", "extrema"}
    assert list(verdict["arms"]) == ["raw", "noise", "augmented", "random"]
    for name, arm in verdict["arms"].items():
        expected = texts if name == "random" else texts | {"loss_per_character", "perplexity", "recall_at_1"}
        assert [set(seed) for seed in arm["seeds"]] == [expected] * 2
    assert verdict["arms"]["raw"]["recall_at_1"] > 30
    assert verdict["reason"].startswith("Against the real pairs alone")


def test_a_pair_in_training_and_test_stays_in_training_and_out_of_the_score(verdict, evaluated):
    assert (verdict["held_out"]["test"], verdict["held_out"]["test_left_out"]) == (130, 1)
    assert TRAIN[10] not in [(row["query"], row["response"]) for row in rows(evaluated / "evaluation/test.parquet")]


def test_the_runs_rows_are_untouched_and_no_work_is_left(evaluated, run):
    assert contents(evaluated, "augmented", "generator") == contents(run, "augmented", "generator")
    assert not (evaluated / "evaluation" / "work").exists()


def test_each_arm_is_an_mlflow_run_under_the_augment_run(verdict, summary):
    client = MlflowClient()
    parent = client.get_run(summary["mlflow_run_id"]).info
    children = client.search_runs([parent.experiment_id], f"tags.mlflow.parentRunId = '{parent.run_id}'")
    logged = {child.data.params["arm"]: child.data.metrics["bleu_2"] for child in children}
    assert logged == {name: arm["bleu_2"] for name, arm in verdict["arms"].items()}


def test_evaluating_again_only_prints_the_verdict(evaluated, verdict, capsys):
    before = contents(evaluated)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["evaluate", str(evaluated), "--seeds", "2"])
    assert f"Verdict: {verdict['verdict']}. {verdict['reason']}\n{verdict['advice']}" in capsys.readouterr().out
    assert contents(evaluated) == before


def test_an_interrupted_evaluation_redoes_only_what_is_missing_with_the_same_result(evaluated, verdict, tmp_path):
    copy = shutil.copytree(evaluated, tmp_path / "copy")
    (copy / "verdict.json").unlink()
    (copy / "evaluation/scores/augmented-1.parquet").unlink()
    kept = (copy / "evaluation/scores/raw-1.parquet").stat().st_mtime_ns
    assert dialaug.evaluate(copy, seeds=2, workers=1)["arms"] == verdict["arms"]
    assert (copy / "evaluation/scores/raw-1.parquet").stat().st_mtime_ns == kept


def test_changed_rows_do_not_keep_an_old_verdict(evaluated, tmp_path):
    copy = shutil.copytree(evaluated, tmp_path / "copy")
    for file in (copy / "augmented").glob("generated-*"):
        pq.write_table(pq.read_table(file).slice(0, 0), file)
    found = dialaug.evaluate(copy, seeds=2)
    assert (found["verdict"], found["reason"], found["arms"]) == ("no_gain", "The run has no generated rows.", {})


def test_scores_from_another_schedule_are_not_built_on(evaluated, tmp_path):
    run = RunFolder(shutil.copytree(evaluated, tmp_path / "copy"))
    record = run.evaluation / "bench.json"
    assert open_bench(run.evaluation, [run], Facts())[0].scores_file("raw", 0).exists()
    record.write_text(json.dumps({k: v for k, v in json.loads(record.read_text()).items() if k != "schedule"}))
    assert not open_bench(run.evaluation, [run], Facts())[0].scores_file("raw", 0).exists()


def test_the_noise_arm_has_as_many_rows_as_were_generated(run):
    assert sum(map(len, noise_pairs(RunFolder(run), 701))) == 701


def test_copies_of_the_source_have_no_novelty(run, verdict, tmp_path):
    copy = RunFolder(shutil.copytree(run, tmp_path / "copy"))
    for shard, file in enumerate(copy.files("augmented")):
        shutil.copyfile(file, copy.shard("generated", shard))
    found = describe(copy, "n-n", len(TRAIN))
    assert (found["novelty"], found["copied_from_training"], found["real"]) == (0, 1, found["generated"])
    assert verdict["corpus"]["novelty"] > 0.3


def test_relevance_by_step_counts_the_rejected_candidates_too(verdict, run):
    first = [row for row in rows(run / "augmented") + rows(run / "rejected") if row["step"] == 1]
    scores = [row["relevance"] for row in first if row["relevance"] is not None]
    found = verdict["corpus"]["by_step"][0]
    assert found["kept"] + found["rejected"] == len(first)
    assert found["relevance"] == pytest.approx(sum(scores) / len(scores))


def test_relevance_by_step_is_measured_on_the_rows_if_the_filter_was_off(evaluated, tmp_path):
    copy = shutil.copytree(evaluated, tmp_path / "copy")
    (copy / "verdict.json").unlink()
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["recipe"]["distil.relevance"] = 0
    (copy / "manifest.json").write_text(json.dumps(manifest))
    scores = [row["relevance"] for row in rows(copy / "augmented") if row["step"] == 1]
    first = dialaug.evaluate(copy, seeds=2, workers=2)["corpus"]["by_step"][0]
    assert first["relevance"] == pytest.approx(sum(scores) / len(scores), abs=1e-3)
