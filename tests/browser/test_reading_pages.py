"""The pages that show finished runs."""

import re
from io import BytesIO
from zipfile import ZipFile

import pytest
from driving import (
    PLOTS,
    appears,
    button,
    chart,
    choose,
    downloaded,
    length,
    press,
    rerun,
    result,
    section,
    settled,
    tab,
    type_into,
)
from playwright.sync_api import expect
from safetensors.torch import load
from support import compare, until

from explorer.analysis import series, threshold_crossings
from explorer.records.trajectories import Point
from explorer.store import library
from explorer.wording.threshold_crossings import verdict


def test_the_whole_tour_on_an_empty_home(serve, visit, tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "empty"))
    page = visit(serve().url)
    sent = []
    plot = chart(page, "Accuracy on the forgotten class")
    appears(page.get_by_text("step 157 of 157"))
    assert page.evaluate(f"{PLOTS}.every(plot => plot.getBoundingClientRect().bottom <= innerHeight)")
    page.context.set_offline(True)
    page.on("request", lambda request: sent.append(request.url))
    press(button(page, "Reset"))
    press(button(page, "Step"))
    assert length(plot) == 2 and not sent
    page.context.set_offline(False)

    steps = [
        ("What is unlearning", "Hard ones first", "Test accuracy of three models"),
        ("Which samples are hard?", "Gradient norm", "Gradient norm"),
        ("does the order matter?", "8", "Accuracy on the forgotten class"),
        ("better, or only slower?", None, "Forgetting against retaining"),
        ("learning rate of 0?", "Nothing is forgotten", "shaded by their share"),
        ("what is left?", "Frozen, Adam", "Accuracy on the forgotten class"),
        ("Do large batches", "Equal steps", "Forget-test accuracy"),
        ("does the order still matter?", "CIFAR-10, ResNet-18", "What each order retains"),
        ("How much can any order do?", "CIFAR-10, automobile", "The best and the worst order found"),
    ]
    for number, (question, choice, title) in enumerate(steps, 1):
        press(button(page, "Next" if number > 1 else "Take the tour"))
        appears(page.get_by_role("heading", name=question))
        settled(page)
        if choice:
            press(page.locator(f".st-key-step-{number} :is(button, label)").get_by_text(choice, exact=True))
            page.wait_for_url("**choice=*")
        chart(page, title)
        assert f"step={number}" in page.url
        expect(page.get_by_role("link", name="Try it yourself")).to_have_attribute(
            "href", re.compile("dataset=cifar10" if number >= 8 else "dataset=digits|runs=s")
        )

    page.goto(page.url.split("?")[0] + "?step=3&choice=8")
    ends = library.experiment_table("digits-classes").query(
        "model == 'cnn' and batchnorm == 'update' and forget_class == 8"
    )
    appears(page.get_by_text(f"Random {ends[ends['order'] == 'random'].forget_test_acc.mean():.0f}%"))
    press(page.get_by_role("link", name="Try it yourself"))
    appears(page.get_by_text("Forgets '8' by Ascent"))


def test_compare(serve, visit, worker):
    runs = compare(seeds="0,1,2", batch_size=4, eval_points=7) + compare(order="random", lr=0)
    page = visit(f"{serve().url}/compare?runs={','.join(run.id for run in runs)}")
    appears(page.get_by_text("These runs have different budgets"))
    expect(page.get_by_text("Page not found")).to_have_count(0)  # though this link was the server's first request
    page.goto(page.url.rsplit(",", 1)[0])
    section(page, "More trajectories")
    player = page.locator(".st-key-board-paths")
    player.get_by_role("slider", name="Ascent step").fill("2")
    last_drawn = "plot => plot.data.filter(trace => trace.uid === 'random-0').map(t => t.customdata[t.x.length - 1])"
    for title in ("Forgetting against retaining", "Paths through weight space", "Gradient norm of each batch"):
        until(lambda title=title: chart(page, title).evaluate(last_drawn) == [10])
    press(player.get_by_role("button", name="Play"))
    appears(player.get_by_text("step 35 of 35"))
    section(page, "Each class")
    chart(page, "What the forgotten samples are taken for")

    tab(page, "Does the order matter?")
    section(page, "Along the run")
    arrivals = threshold_crossings.crossings_by_series(
        series.group(runs[:9]), library.table(Point, [run.id for run in runs]), 50
    )
    appears(page.get_by_text(verdict(arrivals)))
    press(page.get_by_role("button", name=re.compile("Run 12 shuffles")))
    appears(page.get_by_text(re.compile(r"Low → High ends .* from 12 shuffles")))
    page.reload()
    appears(page.get_by_text(verdict(arrivals)))
    appears(chart(page, "Where each seed ends").get_by_text("Random (12)"))
    tab(page, "What did the forgetting?")
    section(page, "What BatchNorm's statistics remember")
    chart(page, "shaded by their share in the statistics")
    section(page, "The scores behind the orders")
    press(page.get_by_role("button", name=re.compile("Score with every proxy")))
    appears(page.get_by_text("Rank correlation"))
    expect(page.locator(".ladder img")).to_have_count(12)

    section(page, "Download")
    assert "Low → High" in downloaded(page, "Table (CSV)").decode()
    assert rb"Low $\rightarrow$ High" in downloaded(page, "Table (LaTeX)")
    assert b"What did the forgetting?" in downloaded(page, "Report (HTML)")
    assert "4-paths-through-weight-space.pdf" in ZipFile(BytesIO(downloaded(page, "Figures (PDF)"))).namelist()
    assert load(downloaded(page, "Weights (safetensors)"))["12.weight"].shape == (10, 128)


def test_sweeps(serve, visit, worker):
    url = serve().url + "/sweeps"
    page = visit(url + "?experiment=digits-batches")
    plot = chart(page, "Forget-test accuracy")
    appears(plot.get_by_text("(35 steps)"))
    plot.locator(".scatterlayer .point").nth(3).click(force=True)
    page.wait_for_url("**/compare?runs=s*")
    chart(page, "Accuracy on the forgotten class")

    page.goto(url + "?experiment=cifar10-epochs")
    plot = chart(page, "Accuracy on the forgotten class")
    assert length(plot) == 41
    section(page, "Ends of epochs only")
    assert length(chart(page, "Accuracy on the other classes")) == 11

    page.goto(url + "?view=find")
    appears(page.get_by_text("These settings are in the shipped cache."))
    type_into(page, "Learning rate", "1.2e-5")
    appears(page.get_by_text("the nearest has Learning rate 1e-5"))

    press(button(page, "Launch"))
    page.wait_for_url("**/run?*job=*")
    appears(result(page))
    expect(page.get_by_role("textbox", name="Learning rate")).to_have_value("1.2e-5")

    page.goto(url + "?view=paper")
    section(page, "The counts behind each verdict")
    expect(page.locator(".figures tr", has_text="High → Low forgets most").nth(1)).to_contain_text("of 3 seeds")
    tab(page, "The paper's tables")
    choose(page, "Table", "Table 7")
    appears(page.get_by_text("resembles this table's 1e-6 row"))


def test_charts_are_first_drawn_at_the_width_they_keep(serve, visit):
    page = visit("about:blank")
    page.add_init_script("""window.widths = new Set();
        new MutationObserver(() => {
            const drawn = document.querySelector(".st-key-board-sweep-0 figure:first-child .main-svg[width]");
            if (drawn) widths.add(drawn.getBoundingClientRect().width);
        }).observe(document, { subtree: true, childList: true, attributeFilter: ["width"] });""")
    page.goto(serve().url + "/sweeps?experiment=digits-batches")
    cell = chart(page, "Forget-test accuracy").bounding_box()
    assert page.evaluate("[...widths]") == [pytest.approx(cell["width"], abs=1)]


def test_a_link_brings_back_an_open_section_and_a_chosen_picture(serve, visit):
    page = visit(serve().url + "/compare")
    section(page, "Each sample")
    with rerun(page):
        press(page.locator(".walls canvas").first)
    chosen = page.locator(".card b").inner_text()
    page.wait_for_url(f"**picture={chosen.split()[-1]}*")
    expect(visit(page.url).locator(".card b")).to_have_text(chosen)


def test_theory(serve, visit):
    url = serve().url + "/theory"
    page = visit(url + "?quartic=0.0")
    appears(page.get_by_text("misses by 0.0%"))
    for view, title in (
        ("A whole epoch (11)", "Gap between the ends"),
        ("Retain loss (12)", "The change in retain loss"),
        ("Uncertainty (A.1.5)", "Gradient norm against"),
    ):
        tab(page, view)
        chart(page, title)


def test_each_page_opens_on_a_claim_beside_a_picture_and_draws_only_what_is_in_view(serve, visit, worker):
    url, page = serve().url, visit("about:blank")
    for path in ("", "run", "compare", "sweeps", "theory"):
        page.goto(f"{url}/{path}")
        expect(page.get_by_role("heading", level=3).first).to_be_in_viewport(ratio=1)
        expect(page.locator(".js-plotly-plot").first).to_be_in_viewport(ratio=1)
        settled(page)
        assert page.evaluate(f"{PLOTS}.every(plot => plot.getBoundingClientRect().top < innerHeight + 50)")
