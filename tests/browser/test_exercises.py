"""The exercises of docs/teaching.md, as they are written, and the walls that they begin with."""

import re

from driving import (
    appears,
    button,
    chart,
    choose,
    come_back_when_done,
    press,
    reached,
    result,
    said,
    section,
    tab,
    type_into,
)
from playwright.sync_api import expect
from support import until

from explorer.analysis import sample_history
from explorer.store import library, local

PALE = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, at) => at % 4 === 0 && red > 200 && data[at + 1] > 170 && data[at + 2] < 150).length;
}"""


def test_the_three_exercises_on_run(serve, visit, worker):
    page = visit("about:blank")
    sheets = []  # the JSON of every message that holds pictures

    def note(message):
        sheets.extend(re.findall(rb'\{".*data:image.*"\}', message, re.S))

    page.on("websocket", lambda socket: socket.on("framereceived", note))
    page.goto(serve().url + "/run")
    said(page, "These are shipped runs")
    wall = page.locator(".walls figure", has_text="High → Low")
    appears(wall)

    press(button(page, "Launch"))
    appears(result(page))
    assert len(set(sheets)) == 2  # of the shipped runs and of these, however many updates there were
    (own,) = sample_history.load(library, [run for run in local.runs().values() if run.spec.order == "high-low"])
    for frame in (own.snapshots[-1], own.snapshots[12]):
        page.get_by_role("slider", name="Ascent step").fill(str(own.steps.index(frame.step)))
        expect(wall.locator("output")).to_contain_text(f"{sum(each != 3 for each in frame.predicted)} of 138 wrong")
        until(lambda step=frame.step: reached(chart(page, "Accuracy on the forgotten class")) == step)
    page.get_by_role("slider", name="Ascent step").fill("18")
    assert wall.locator("canvas").evaluate(PALE) > 5000
    press(button(page, "Reset"))
    assert wall.locator("canvas").evaluate(PALE) < 500
    hardest = f"Sample {own.visits[0].batches[0][0]}"
    press(page.locator(".scores button").last)
    expect(page.locator(".card", has_text=hardest).locator("polyline")).to_have_count(3)
    wall.locator("canvas").press("Escape")
    wall.locator("canvas").press("ArrowRight")
    wall.locator("canvas").press("ArrowRight")
    expect(page.locator(".card b")).to_have_text(f"Sample {own.visits[0].batches[0][1]}")

    sent = len(sheets)
    tab(page, "What did the forgetting?")
    assert len(sheets) == sent  # a browser that has them does not get them again
    press(button(page, "Again with learning rate 0"))
    page.wait_for_url("**lr=0.0&*")
    said(page, r"It is [\d.]+ with the new statistics alone and (9|100)[\d.]* with the new weights alone")
    tab(page, "Is it really gone?")
    press(page.get_by_role("button", name=re.compile("^Audit")))
    said(page, r"The class is hidden, not gone.*recalibrating BatchNorm gives \d+% \(retrained: 0%\)")
    said(page, r"Linear probe \(uninformative\)")
    appears(page.get_by_role("button", name=re.compile("^Audit each sample")))
    section(page, "Which layers changed")
    chart(page, "Against the retrained model, on forget samples")
    maps = visit(result(page).evaluate("link => link.href") + "&view=pictures")
    expect(maps.locator(".maps figcaption").last).to_have_text("Retrained: features")
    said(maps, r"one linear projection, which keeps \d+%")
    chart(maps, "High → Low: who was hurt")
    tab(page, "What did the forgetting?")
    press(button(page, "Again with BatchNorm frozen"))
    said(page, "The weights did most of the forgetting")
    appears(button(page, "Again with learning rate 0 and BatchNorm updating"))

    tab(page, "Does the order matter?")
    press(button(page, "Compare at 50% forget accuracy"))
    said(page, r"Random retains .*\(1 shuffle\)")
    press(button(page, "Run 5 seeds, to tell it from luck"))
    page.wait_for_url("**seeds=0%2C1*")
    come_back_when_done(page)
    said(page, r"5 shuffles; ± is the range that luck.*acts like Random at")
    type_into(page, "Batch size", "8")
    said(page, "The settings have changed.*batch size 4")


def test_the_exercise_on_theory(serve, visit, worker):
    page = visit(serve().url + "/theory")
    breaks = []
    tab(page, "Two samples (9, 10)")
    for network, parameters in (
        ("Small CNN (ReLU, with kinks)", "Small CNN with"),
        ("Micro ViT (smooth)", "Micro ViT with"),
    ):
        tab(page, network)
        said(page, parameters)
        text = page.get_by_text(re.compile(r"slope of (2\.0|1\.9)")).inner_text()
        breaks.append(float(re.search(r"breaks at η = (\S+)\.", text)[1]))
    assert breaks[0] < breaks[1]
    appears(chart(page, "of number 1 and number 138").get_by_text("Predicted by equation 9"))
    choose(page, "Sample i", "number 137")
    press(page.get_by_role("button", name=re.compile("Measure this pair")))
    chart(page, "of number 137 and number 138")
    said(page, r"slope of (2\.0|1\.9)")
