"""What the command does without starting Ray."""

import io
import json
import re

import pytest
from toys import contents, toy_pairs, write_jsonl

from dialaug.cli import main
from dialaug.cluster.session import Cluster
from dialaug.corpus.run_folder import RunFolder
from dialaug.order import place_order
from dialaug.plan import Plan
from dialaug.progress import Observer


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    (tmp_path / "data").mkdir()
    write_jsonl(tmp_path / "data" / "pairs.jsonl", [*toy_pairs(100), ("", "no query")])
    write_jsonl(tmp_path / "two.jsonl", toy_pairs(2))
    (tmp_path / "broken.jsonl").write_text('{"query": "a", "response": "b"}\n{"query": \n')
    (tmp_path / "bad.yaml").write_text("train:\n  epoch: 3\n")
    (tmp_path / "good.yaml").write_text("n: 4\nseed: 5\ndistil:\n  jaccard: 0.5\n")

    def command(line):
        before = contents(tmp_path), set(tmp_path.iterdir())
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        assert (contents(tmp_path), set(tmp_path.iterdir())) == before
        return ending.value.code, *capsys.readouterr()

    return command


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("augment missing.csv -o run", "missing.csv"),
        ("augment broken.jsonl -o run", "broken.jsonl.*line 2"),
        ("augment two.jsonl -o run", "too few different pairs"),
        ("augment data -o run --valid missing.csv", "missing.csv"),
        ("augment data -o run --query-column nope", "nope"),
        ("augment data -o run -n -1", "n must be"),
        ("augment data -o run --size huge", "size must be one of auto, tiny, paper"),
        ("augment data -o run --workers 0", "--workers must be"),
        ("augment data -o run --workers 99999", "--workers 99999 is more than"),
        ("augment data -o run --set jaccard", "--set takes KEY=VALUE"),
        ("augment data -o run --set distil.jaccard=2", "distil.jaccard must be"),
        ("augment data -o run --config bad.yaml", "bad.yaml: unknown setting 'train.epoch'"),
        ("augment data -o run --config missing.yaml", "missing.yaml cannot be read"),
        ("augment data -o run --generator data", "neither a trained run nor its generator folder"),
        ("augment two.jsonl -o data", "is not a dialaug run"),
        ("augment data -o two.jsonl", "cannot be used as the run folder"),
        ("augment data -o gs://bucket/run", "No other URL is supported"),
        ("augment data -o run --model hred --scheme n-n", "scheme must be 1-n for a model that reads earlier turns"),
        ("augment data -o run --turns 3 --scheme n-1", "scheme must be 1-n for --turns"),
        ("augment data -o run --workers 1 --base-model no/such", "cannot be had .* --base-model none"),
        ("tune data -o sweep --space bad.yaml", "bad.yaml: it needs a `space`"),
        ("chat data", "neither a trained run nor its generator folder"),
        ("augment data -o runtime_resources/working_dir_files/pkg/run", "deleted with the Ray job"),
        ("inspect broken.jsonl", "broken.jsonl.*line 2"),
        ("export data -o out.jsonl", "data"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_writes_nothing(command, line, message):
    status, out, err = command(line)
    (line,) = (line for line in err.splitlines() if not line.startswith("Downloading"))
    assert (status, out) == (2, "") and re.match(f"dialaug: .*{message}", line)


def test_a_dry_run_gives_the_recipe_counts_time_and_space(command):
    status, out, _ = command("augment data -o run --size tiny --dry-run")
    assert status == 0
    assert "90 training, 5 validation and 5 test pairs" in out and "900 new pairs" in out
    assert "adversary_weight=0.1" in out
    assert re.search(r"time on this machine: \d+[sm]", out) and re.search(r"disk space: \d+ MB", out)


def test_flags_win_over_set_and_set_over_the_config_file(command):
    line = "augment data -o run --size tiny --dry-run --json --config good.yaml --set n=6 --set seed=6 -n 7"
    recipe = json.loads(command(line)[1])["recipe"]
    assert (recipe["n"], recipe["seed"], recipe["distil"]["jaccard"]) == (7, 6, 0.5)


@pytest.mark.parametrize("gpus", [0, 1])
@pytest.mark.parametrize(("flags", "brief"), [({"size": "tiny"}, True), ({"n": 1_000, "base_model": None}, False)])
def test_only_a_job_that_ray_would_speed_up_is_shared_out(flags, brief, gpus, tmp_path):
    order = place_order(
        {"corpus": toy_pairs(600), "valid": None, "test": None},
        RunFolder(tmp_path / "run"),
        flags,
        None,
        None,
        tmp_path,
    )
    assert Plan(order, Observer()).is_brief(Cluster(gpus or 2, gpus, 2, "bf16", private=True, cuda=False)) == brief


def test_inspect_tells_people_and_programs(command):
    assert re.search(r"Pairs +100\n.*pairs.jsonl, line 101: empty_query", command("inspect data")[1], re.DOTALL)
    found = json.loads(command("inspect data --json")[1])
    assert (found["pairs"], found["first_pair"]) == (100, list(toy_pairs(1)[0]))


@pytest.mark.parametrize(("flags", "shown"), [("", rb"Zo\xeb"), ("--json", "Zoë".encode())])
def test_a_terminal_that_lacks_a_character_is_no_failure(command, flags, shown, tmp_path, monkeypatch):
    write_jsonl(tmp_path / "names.jsonl", [("Who?", "Zoë")])
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii", write_through=True))
    assert command(f"inspect names.jsonl {flags}")[0] == 0
    assert shown in written.getvalue()
