import json
import re
from pathlib import Path

import pytest
import yaml
from mlflow import MlflowClient
from sample_run import HELD_OUT, PAIRS

import dialaug
from dialaug import InputError
from dialaug.cli import main
from dialaug.cluster.tune import search
from dialaug.corpus.s3 import S3Path
from dialaug.corpus.storage import fetched, read_json
from dialaug.recipe import Facts, checked, resolve
from dialaug.settings import Span
from dialaug.tuning.space import Space
from dialaug.tuning.trial import Trials

# A Jaccard threshold of 0 passes no candidate here, so those trials fail.
SPACE = {"space": {"network.latent": [8, 4], "distil": {"jaccard": [0.8, 0]}}}
SETTINGS = {
    "train.epochs": 10,
    "train.parts": 1,
    "train.threads": 1,
    "generate.attempts": 1,
    "generate.bold_attempts": 0,
}
CORPUS = [(f"Say, {query}", f"Say, {response}") for query, response in PAIRS[:150]]
SWEEP = S3Path("dialaug", "sweep")


def tune(space=SPACE):
    options = {"n": 4, "size": "tiny", "workers": 2, "settings": SETTINGS, **HELD_OUT}
    return dialaug.tune(CORPUS, str(SWEEP), space=space, **options)


@pytest.fixture(scope="module")
def sweep(cluster, s3):
    return tune()


def children(sweep):
    client = MlflowClient()
    parent = client.get_run(sweep["mlflow_run_id"]).info
    return client.search_runs([parent.experiment_id], f"tags.mlflow.parentRunId = '{parent.run_id}'")


def test_the_defaults_run_to_the_end_and_a_failed_trial_stops_nothing(sweep):
    assert sweep["default"]["settings"] == {"network.latent": 8, "distil.jaccard": 0.8}
    assert (
        sweep["best"]["valid_loss"]
        == min(t["valid_loss"] or 99 for t in sweep["trials"])
        <= sweep["default"]["valid_loss"]
    )
    failed = [trial for trial in sweep["trials"] if trial["status"] == "failed"]
    assert len(sweep["trials"]) == 4 and [trial["settings"]["distil.jaccard"] for trial in failed] == [0, 0]
    assert failed[0]["error"] == "no candidate passed the filters."
    assert len(list((SWEEP / "generators").iterdir())) == len(list((SWEEP / "draws").iterdir())) == 2


def test_best_yaml_is_a_config_for_augment(sweep, tmp_path):
    best = yaml.safe_load((SWEEP / "best.yaml").read_bytes())
    assert best.items() >= SETTINGS.items()
    found = dialaug.augment(CORPUS, tmp_path, config=str(SWEEP / "best.yaml"), workers=1, n=1)
    assert (
        found["generated"]
        and read_json(tmp_path / "manifest.json")["recipe"].items()
        >= (best | sweep["best"]["settings"] | {"n": 1}).items()
    )


def test_a_resumed_sweep_repeats_no_work_and_no_mlflow_run(sweep):
    before = {run.info.run_id for run in children(sweep)}
    again = tune()
    assert again["default"] == sweep["default"] and again["mlflow_run_id"] == sweep["mlflow_run_id"]
    runs = children(again)
    assert {run.info.run_id for run in runs} == before and len(before) == 4
    assert len({frozenset(run.data.params) for run in runs}) == 1
    logged = {run.info.run_name: run.data.metrics.get("valid_loss") for run in runs}
    assert logged[sweep["best"]["name"]] == sweep["best"]["valid_loss"]


def test_another_space_is_refused_on_a_used_folder(sweep):
    with pytest.raises(InputError, match="holds a sweep of another corpus, space or settings"):
        tune({"space": {"network.latent": [2]}})


def test_the_page_plots_each_parameter(sweep, page):
    with fetched(SWEEP / "report.html") as file:
        page.goto(file.as_uri())
    assert page.locator("figure").count() == 4 and page.locator("figure").last.locator("circle").count() == 2


def test_a_trial_logs_what_follows_from_its_settings(cluster, tmp_path):
    parameters = Trials(tmp_path, {}, Facts(), cluster).parameters
    assert parameters({"model": "cvae"})["loss.adversary_weight"] == 0
    assert parameters({"model": "hred", "scheme": "n-n"})["scheme"] == "n-n"  # which cannot be run


def test_a_poor_trial_stops_early_and_the_first_is_tried_first(cluster, tmp_path):
    def losses(config):
        for rung in range(2):
            (tmp_path / f"{config['x']}-{rung}").touch()
            yield config["x"]

    ended = []
    search(
        losses,
        {"x": Span(100, 110, True)},
        {"x": 1},
        2,
        2,
        0,
        cluster.alone(),
        lambda config, _: ended.append(config["x"]),
    )
    assert ended[0] == 1 and 100 <= ended[1] <= 110
    assert [path.name for path in tmp_path.glob("*-1")] == ["1-1"]


@pytest.mark.parametrize(
    "file", sorted((Path(__file__).parents[2] / "tune_spaces").iterdir()), ids=lambda file: file.name
)
def test_the_shipped_spaces_hold_only_values_that_resolve(file):
    space = Space.read(file)
    assert {"loss.adversary_weight", "distil.jaccard"} <= space.domains.keys()
    for key in space.domains:
        assert [
            resolve(checked({key: value}), Facts()).flat()[key] for value in space.landmarks(key)
        ] == space.landmarks(key)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"space": {"distil.jacard": [0.5]}}, "Did you mean distil.jaccard?"),
        ({"space": {"distil.jaccard": [2]}}, "distil.jaccard must be a number from 0 to 1"),
        ({"space": {"distil.jaccard": 0.5}}, "needs a list of values, or a range"),
        ({"space": {"distil.jaccard": {"low": 0.1, "hihg": 1}}}, "needs a list of values, or a range"),
        ({"space": {"distil.jaccard": {"low": 0.1, "high": 1}}}, "say how many `trials`"),
        ({"trials": 3, "space": {"distil.jaccard": {"low": 0, "high": 1, "log": True}}}, "must lie above 0"),
        ({"trails": 3, "space": {"n": [1]}}, "unknown key 'trails'"),
        ({"space": {"split.share": [0.1]}}, "cannot be searched"),
        ({"space": {"n": [0, 1]}}, "an n of 1 or more"),
        ({"space": {"n": list(range(1, 50)), "network.latent": list(range(1, 50))}}, "2,402 combinations"),
    ],
)
def test_a_bad_space_is_refused_and_writes_nothing(space, message, tmp_path, capsys):
    (tmp_path / "space.yaml").write_text(json.dumps(space))
    with pytest.raises(SystemExit, match=r"^2$"):
        main(["tune", "corpus.csv", "-o", str(tmp_path / "sweep"), "--space", str(tmp_path / "space.yaml")])
    assert re.search(re.escape(message), capsys.readouterr().err) and not (tmp_path / "sweep").exists()
