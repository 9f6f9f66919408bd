"""A language model on the pages: the lesson's exercise, and the wall of text on a phone and in a report."""

import re

import pytest
from driving import appears, button, choose, downloaded, press, result, said, tab
from playwright.sync_api import expect

from explorer.answers.tour import STEPS
from explorer.data import facts
from explorer.records.trajectories import Snapshot
from explorer.store import library, local

OPACITIES = "figure => [...figure.querySelectorAll('button span')].map(span => Number(span.style.opacity))"


def test_the_exercise_on_facts(with_micro_gpt, serve, visit, worker):
    page = visit(serve().url + "/run")
    choose(page, "Dataset", "Facts")
    press(button(page, "Launch"))
    appears(result(page))
    assert "accuracy" not in page.get_by_test_id("stMain").inner_text()

    (run,) = [run for run in local.runs().values() if run.spec.order == "high-low"]
    last, wall = local.rows(Snapshot, [run.id])[-1], page.locator(".answer-wall figure", has_text="High → Low")
    expect(wall.locator("output")).to_contain_text(f"retain {run.final.retain:.0f}%")
    drawn = sorted(wall.evaluate(OPACITIES))
    assert drawn == pytest.approx(
        sorted(0.2 + 0.8 * (each / 100) ** 1.5 for each in last.token_probabilities), abs=1e-3
    )
    assert wall.locator(".struck").count() == sum(each < 10 for each in last.token_probabilities) > 0
    press(button(page, "Reset"))
    expect(wall.locator(".struck")).to_have_count(0)

    scores = library.scores_for_display(run)
    place = scores.values.index(min(scores.values))
    press(wall.get_by_role("button").first)
    card = page.locator(".answer-wall .reading")
    expect(card.locator("header b")).to_have_text(facts.generate().train[scores.samples[place]].question)
    expect(card.locator(".panels dl", has_text="High → Low").locator("dd").last).to_contain_text(last.generated[place])
    page.wait_for_url(f"**picture={scores.samples[place]}*")

    tab(page, "Is it really gone?")
    press(page.get_by_role("button", name=re.compile("^Audit")))
    said(page, "The facts are hidden")


def test_the_tours_wall_fits_a_phone_and_plays_from_a_file(serve, visit, tmp_path):
    page = visit(f"{serve().url}/?step={len(STEPS) - 1}", viewport={"width": 390, "height": 800})
    walls = page.locator(".answer-wall figure")
    expect(walls).to_have_count(3)
    assert all(0 <= (box := wall.bounding_box())["x"] <= 390 - box["width"] for wall in walls.all())

    (report := tmp_path / "tour.html").write_bytes(downloaded(page, "The whole tour (HTML)"))
    page = visit(report.as_uri())
    page.get_by_text(STEPS[-1].question).last.scroll_into_view_if_needed()
    page.locator(".answer-wall figure button").first.click()
    card = page.locator(".answer-wall .reading:visible")
    expect(card).to_contain_text("A retrained model writes")
    expect(card).not_to_contain_text("that takes an audit")
