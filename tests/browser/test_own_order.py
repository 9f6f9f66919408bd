"""Building an order by mouse, finger and keyboard, and seeing what a change did."""

from urllib.parse import parse_qs, urlparse

from driving import appears, button, chart, press, result, said, settled, still, type_into
from playwright.sync_api import expect
from support import until

from explorer.records.trajectories import Visit
from explorer.store import library, local

QUICK = "/run?batch_size=23&epochs=1&eval_points=2&lr=1e-4&order=low-high"


def own_order(page, expected):
    expect(page.get_by_role("textbox", name="In words")).to_have_value(expected)
    assert parse_qs(urlparse(page.url).query)["order"] == [f"low-high,My order={expected}"]
    settled(page)


def block(page, letter):
    return page.get_by_role("button", name=f"Block {letter},")


def middle(control):
    box = control.bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def test_an_order_is_built_by_hand_run_and_changed(serve, visit, worker):
    page = visit(serve().url + QUICK)
    press(button(page, "Make your own order"))
    still(block(page, "C"))
    block(page, "C").drag_to(block(page, "A"), target_position={"x": 2, "y": 9})
    own_order(page, "hard then easy then medium")
    block(page, "B").press("ArrowLeft")
    own_order(page, "hard then medium then easy")
    page.get_by_role("slider", name="Cut between B and C").press("PageUp")
    own_order(page, "hardest:36 then 33-74% then easy")
    picture = page.locator(".builder .samples button").nth(5)
    picture.press("Enter")
    button(page, "To the front").press("Enter")
    sample = int(picture.get_attribute("aria-label").split()[1].rstrip(","))
    own_order(page, f"sample:{sample} then hardest:36 then 33-74% then easy")
    page.reload()
    appears(page.get_by_role("button", name=f"Sample {sample}, place 1", exact=True))

    press(button(page, "Launch"))
    appears(result(page))
    ranked, own = (
        [row for batch in visit.batches for row in batch]
        for visit in sorted(library.rows(Visit, list(local.runs())), key=lambda each: each.batches[0][0] == sample)
    )
    assert own == [sample, *(row for row in ranked[102:] + ranked[46:102] + ranked[:46] if row != sample)]
    expect(page.locator(".walls figcaption")).to_have_text(["Low → High", "My order"])
    assert chart(page, "Difficulty against step").evaluate("plot => plot.data.map(strip => strip.x.length)") == [
        138,
        138,
    ]

    type_into(page, "Batch size", "46")
    press(button(page, "Launch"))
    said(page, r"With batch size 46 \(before: 23\)")
    faint = "plot => plot.data.filter(line => line.name === 'Before').map(line => line.x.at(-1))"
    until(lambda: chart(page, "Accuracy on the forgotten class").evaluate(faint) == [6, 6])
    press(page.get_by_role("button", name="Pin this result"))
    press(page.get_by_role("button", name="Earlier"))
    said(page, r"With batch size 23 \(before: 46\)")
    expect(page.get_by_role("textbox", name="Batch size", exact=True)).to_have_value("23")


def test_a_finger_drags_a_block_and_cuts_the_histogram_on_a_phone(serve, visit, worker):
    page = visit(
        f"{serve().url}{QUICK}&build=yes", viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True
    )
    still(block(page, "A"))
    touches, start, end = page.context.new_cdp_session(page), middle(block(page, "A")), middle(block(page, "C"))
    path = [{"x": x, "y": start["y"]} for x in (start["x"], start["x"] + 40, end["x"], end["x"] + 30)]
    for kind, points in (("touchStart", path[:1]), *(("touchMove", [point]) for point in path[1:]), ("touchEnd", [])):
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    own_order(page, "medium then hard then easy")
    bars = page.locator(".builder .bars")
    bars.tap(position={"x": 0.85 * bars.bounding_box()["width"], "y": 20})  # clear of the cuts, which attract a finger
    appears(block(page, "D"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
