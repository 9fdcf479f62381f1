"""The rating studies, from the page to the tally. The answers here are made up by the tests."""

import json

import pytest
from pytest import approx

import dialaug
from dialaug import InputError
from dialaug.cli import main


def systems(study):
    return json.loads((study / "key.json").read_text())["systems"]


def answer(study, rater, answers):
    key = json.loads((study / "key.json").read_text())
    saved = {"format_version": 1, "study": key["study"], "rater": rater, "answers": dict(enumerate(answers))}
    (study / f"answers-{rater}.json").write_text(json.dumps(saved))


def test_a_rater_can_leave_come_back_save_and_be_tallied(page, run, tmp_path, capsys):
    dialaug.rate_quality(run, tmp_path, items=2)
    page.goto((tmp_path / "page.html").as_uri())
    page.fill("#rater", "Ann")
    for number in range(4):
        assert page.is_disabled("#next")
        value = "3" if systems(tmp_path)[page.evaluate("state.order[state.place]")] == ["real"] else "1"
        for question in ("relevance", "diversity", "readability"):
            page.check(f"[name={question}][value='{value}']")
        page.reload()
        assert page.locator(":checked").count() == 3
        if number < 3:
            page.click("#next")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    with page.expect_download() as saving:
        page.click("#save")
    saving.value.save_as(tmp_path / saving.value.suggested_filename)
    found = dialaug.rate_tally(tmp_path)
    assert {name: scores["overall"]["mean"] for name, scores in found["systems"].items()} == {"first": 1, "real": 3}
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["rate", "tally", str(tmp_path)])
    assert "3.00 (3.00 to 3.00)" in capsys.readouterr().out
    page.fill("#rater", "Bob")
    assert "0 rated" in page.inner_text("#progress")


def test_the_page_is_blind_and_shuffled_and_users_text_stays_text(page, run, tmp_path):
    dialaug.rate_quality(run, tmp_path, items=240)
    source = (tmp_path / "page.html").read_text()
    assert '"real"' not in source and '"first"' not in source
    assert 30 < systems(tmp_path)[:100].count(["real"]) < 70
    page.goto((tmp_path / "page.html").as_uri())
    page.fill("#rater", "Ann")
    page.evaluate("state.place = state.order.findIndex(i => items[i][0][1].includes('onerror')); show()")
    assert "<img src=x onerror=alert(1)>" in page.inner_text("#texts") and page.locator("img").count() == 0


def test_preferences_are_unblinded_with_an_interval_and_agreement(evaluated, tmp_path):
    dialaug.rate_preference(evaluated, tmp_path, items=4)
    order = systems(tmp_path)
    assert order.count(["raw", "augmented"]) == order.count(["augmented", "raw"]) == 2
    choices = {"Ann": ["augmented"] * 3 + ["raw"], "Bob": ["augmented"] * 2 + ["raw"] * 2}
    for rater, chosen in choices.items():
        answer(tmp_path, rater, [{"better": str(pair.index(arm))} for pair, arm in zip(order, chosen, strict=True)])
    found = dialaug.rate_tally(tmp_path)
    # Items at 100, 100, 50 and 0: Wilson's interval for 62.5% of 4.
    assert found["systems"]["augmented"]["preferred"] == approx({"mean": 62.5, "low": 21.94, "high": 90.81}, abs=0.01)
    # Disagreement is 2/8 within items and 30/56 among all votes.
    assert found["agreement"]["better"] == approx(1 - (2 / 8) / (30 / 56))


def test_mistakes_are_explained_and_lose_nothing(run, tmp_path):
    study, other = tmp_path / "study", tmp_path / "other"
    for folder in (study, other):
        dialaug.rate_quality([run], folder, items=1)
    with pytest.raises(InputError, match="key must not be lost"):
        dialaug.rate_quality(run, study)
    with pytest.raises(InputError, match="Run `dialaug evaluate`"):
        dialaug.rate_preference(run, tmp_path / "new")
    with pytest.raises(InputError, match="no answers to tally"):
        dialaug.rate_tally(study)
    answer(study, "Ann", [{"relevance": "2"}])
    with pytest.raises(InputError, match="another study"):
        dialaug.rate_tally(other, str(study / "answers-Ann.json"))
    with pytest.raises(InputError, match="both by 'Ann'"):
        dialaug.rate_tally(study, [study / "answers-Ann.json"] * 2)
    answer(study, "Bob", [{"relevance": "7"}])
    with pytest.raises(InputError, match=r"answers-Bob\.json is not as the rating page saved it"):
        dialaug.rate_tally(study)
