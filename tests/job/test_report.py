"""report.html in a real browser."""

import json

import pytest
from sample_run import AWKWARD

from dialaug.report.charts import ticks


def test_before_evaluation_it_says_so_and_shows_the_funnel_and_curves(page, run, summary):
    page.goto((run / "report.html").as_uri())
    assert page.locator("h2").first.inner_text() == "Not evaluated yet"
    funnel = page.locator("#funnel > span").all_inner_texts()
    counts = [int(text.replace(",", "")) for text in funnel[1::2]]
    assert (counts[0], counts[-1]) == (summary["requested"], summary["generated"])
    assert counts[1] - sum(counts[2:-1]) == counts[-1]
    for title in ("Loss", "KL", "Discriminator"):
        assert page.locator("figure", has_text=title).locator("polyline").count() == 2


def test_the_verdict_comes_first_with_error_bars_and_fits_a_phone(page, evaluated):
    verdict = json.loads((evaluated / "verdict.json").read_text())
    page.goto((evaluated / "report.html").as_uri())
    assert verdict["reason"] in page.locator("section").first.inner_text()
    assert page.locator("section").first.bounding_box()["y"] < 200
    widths = [bar.bounding_box()["width"] for bar in page.locator(".span").all()]
    assert len(widths) == 10 and min(widths) > 1
    assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.parametrize(("typed", "shown"), [("ONERROR", AWKWARD[3]), ("你 吃饭", AWKWARD[2])])
def test_search_finds_users_text_which_stays_text(page, run, typed, shown):
    page.goto((run / "report.html").as_uri())
    page.fill("#search", typed)
    assert tuple(page.locator(".sample:visible").first.locator(".pair").first.locator("p").all_inner_texts()) == shown
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    page.fill("#search", "no such words")
    assert page.locator(".sample:visible").count() == 0


def test_more_of_the_sample_can_be_shown(page, run):
    page.goto((run / "report.html").as_uri())
    assert page.locator(".sample:visible").count() == 5
    page.click("#more")
    assert page.locator(".sample:visible").count() == 25


@pytest.mark.parametrize(("low", "high"), [(0, 0), (0.971, 0.974), (-3, 41), (79, 1422), (5000, 50000)])
def test_ticks_are_few_and_span_the_data(low, high):
    found = ticks(low, high)
    assert found[0] <= low and found[-1] >= high and 2 <= len(found) <= 6
