import json

import pytest
from sample_run import PAIRS
from toys import contents, toy_dialogues

import dialaug
from dialaug import InputError
from dialaug.studies import paper


@pytest.fixture(scope="module")
def reproduce(hasty_students, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    (folder / "quick.yaml").write_text(
        "train:\n  epochs: 12\n  parts: 1\n  threads: 1\ngenerate:\n  attempts: 1\n  bold_attempts: 0\n"
    )

    def reproduce(study, max_pairs=100, corpus=PAIRS, out="out"):
        options = {"n": 2, "size": "tiny", "workers": 1, "config": folder / "quick.yaml"}
        return dialaug.reproduce(study, corpus, folder / out, max_pairs=max_pairs, **options)

    reproduce.folder = folder / "out"
    return reproduce


def test_table_3_has_every_cell_beside_the_papers_and_resumes(reproduce):
    found = reproduce("table3")
    assert set(found["sizes"][0]["arms"]) == {*paper.TABLE_3, "noise", "random", "stock"}
    assert found["sizes"][0]["arms"]["stock"]["distinct_1"] < found["sizes"][0]["arms"]["random"]["distinct_1"]
    ours = found["sizes"][0]["arms"]["cvae-gan_n-n"]["smoothed_bleu_1"]
    assert f"| cvae-gan n-n | {ours:.2f} (9.71) |" in (reproduce.folder / "table3.md").read_text()
    weights = {path.read_bytes() for path in reproduce.folder.glob("*/*/generator/model.safetensors")}
    assert len(weights) == len(paper.MODELS)
    before = contents(reproduce.folder)
    assert reproduce("table3") == found and contents(reproduce.folder) == before


def test_the_ablation_turns_only_the_jaccard_rule_off(reproduce):
    assert len(reproduce("distillation")["sizes"][0]["arms"]) == 10
    on, off = (
        json.loads((reproduce.folder / "100-pairs" / name / "manifest.json").read_text())["recipe"]
        for name in ("cvae-gan_1-n", "cvae-gan_1-n_undistilled")
    )
    assert {key: (on[key], off[key]) for key in on if on[key] != off[key]} == {"distil.jaccard": (0.8, 1)}


def test_the_curve_plots_the_gain_at_each_size(reproduce, page):
    assert [group["real"] for group in reproduce("curve", [100, 50])["sizes"]] == [50, 100]
    page.goto((reproduce.folder / "curve.html").as_uri())
    assert page.locator("figure", has_text="BLEU-3").locator("circle").count() == 2


def test_table_1_has_each_model_beside_the_papers_and_random_replies(reproduce):
    arms = reproduce("table1", None, list(toy_dialogues(100)), "su")["sizes"][0]["arms"]
    assert list(arms) == [*paper.TABLE_1, "random"]
    assert (
        f"| d-gan | {arms['d-gan']['greedy']:.3f} (0.537) |" in (reproduce.folder.parent / "su/table1.md").read_text()
    )
    assert arms["hred"]["different_replies"] <= 1 < arms["vhred"]["different_replies"]


@pytest.mark.parametrize(
    ("study", "message"), [("table9", "must be one of"), ("curve", "several sizes"), ("table3", "other files")]
)
def test_a_bad_request_writes_nothing(tmp_path, study, message):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(InputError, match=message):
        dialaug.reproduce(study, PAIRS, tmp_path)
    assert list(contents(tmp_path)) == ["mine.txt"]
