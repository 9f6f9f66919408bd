"""The report as its reader gets it: one file, opened from disk."""

import base64
import gzip
import re

import pytest
from driving import appears, button, chart, length, press
from playwright.sync_api import expect
from support import command, compare, image_folder

from explorer.analysis import tour
from explorer.data import sources
from explorer.records.runs import ids
from explorer.steps import finish
from explorer.store import library


@pytest.fixture
def report(visit, tmp_path):
    def write_and_open(*words):
        path = tmp_path / "report.html"
        assert command("export", *words, "--output", path).returncode == 0
        page, asked = visit("about:blank"), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert path.stat().st_size < 8e6 and [url for url in asked if not url.startswith("data:")] == [path.as_uri()]
        return page, path

    return write_and_open


def test_a_comparison_has_its_answer_a_playable_wall_the_table_and_the_command(report):
    runs = tour.pictured(library)
    page, _ = report(*ids(runs))
    expect(page.get_by_role("heading", name="High → Low leaves 7% forget accuracy")).to_be_in_viewport()
    assert length(chart(page, "Accuracy on the forgotten class")) == 19
    wall = page.locator(".walls figure", has_text="High → Low").locator("output")
    expect(wall).to_contain_text("134 of 138 wrong")
    press(page.locator(".pictures").get_by_role("button", name="Reset"))
    expect(wall).to_contain_text("wrong at step 0")
    appears(page.get_by_role("heading", name="The class is hidden, not gone."))
    expect(page.locator(".figures tr", has_text="Low → High").filter(has_text="32.6")).to_have_count(1)
    expect(page.locator("pre")).to_contain_text("--batch-size 4 --lr 0.0001 --epochs 1")


def test_a_click_on_an_exposed_sample_shows_its_two_distributions(report):
    runs = library.runs(library.experiment_table("digits-per-example").query("method == 'ascent'").id.tolist())
    page, _ = report(*ids(runs))
    found = library.audit(next(run.id for run in runs if run.spec.order == "random")).per_example.samples
    wall = page.locator(".walls figure", has_text="have an AUC").first
    expect(wall).to_contain_text(f"{sum(auc >= 0.75 for auc in found.auc)} of 54 have an AUC of 0.75")
    wall.locator("canvas").click(position={"x": 5, "y": 5})
    place = found.rows.index(int(page.locator(".card b").inner_text().split()[1]))
    expect(page.locator(".fits").first).to_contain_text(
        f"AUC {found.auc[place]:.2f}, margin {found.margins[place]:.1f}"
    )
    expect(page.locator(".fits").first.locator("polyline")).to_have_count(2)


def test_users_text_stays_text_and_their_pictures_go_in_only_when_asked_for(report, tmp_path):
    name = "<img src=x onerror=alert(1)> <!-- {{ 7*7 }} **b**"
    finish(sources.add("<script>mine", image_folder(tmp_path / "images", (name, "other"))))
    runs = compare(dataset="<script>mine", forget_class=0, input_size=8, batch_size=4)

    def contents(path):
        packed = re.findall(r'data-component="\w+" data-payload="([^"]+)"', text := path.read_text("utf-8"))
        return text + "".join(gzip.decompress(base64.b64decode(each)).decode() for each in packed)

    page, path = report(*ids(runs))
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Small CNN on <script>mine, forgetting '{name}'")
    expect(page.locator(".walls canvas")).to_have_count(3)
    assert page.locator("img").count() == 0 and not re.search(r"data:image/\w+;base64|003\.png", contents(path))
    asked_for = contents(report(*ids(runs), "--own-pictures")[1])
    assert "data:image/jpeg" in asked_for and "003.png" in asked_for


def test_a_sweep_and_the_tour(report):
    page, _ = report("--sweep", "digits-batches")
    appears(chart(page, "Forget-test accuracy").get_by_text("(35 steps)"))
    page, _ = report("--tour")
    expect(page.get_by_role("heading", name="of the forgetting still happens")).to_have_count(0)
    press(button(page, "Nothing is forgotten"))
    appears(page.get_by_role("heading", name="of the forgetting still happens"))
    chart(page, "shaded by their share")
