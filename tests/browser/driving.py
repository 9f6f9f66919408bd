"""Reading and driving the app's pages."""

import os
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect
from support import until

from explorer.store import queue

_PROGRAMS = "chromium-headless-shell", "chromium", "google-chrome"  # the first opens a page in two thirds of the time
CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
PLOTS = "[...document.querySelectorAll('.js-plotly-plot')]"
DRAWN = """() => [...document.querySelectorAll("[class*=st-key-board-], [class*=st-key-walls-]")].every((part) =>
  part.querySelector(".board, canvas, .answer-wall figure, .pictures[hidden]") &&
  [...part.querySelectorAll(".board figure > div")].every((plot) => plot.data || plot.inView === false))"""
# A busy browser may draw a short rerun's start and end at once, so only the app's own state shows that there was one.
SCRIPT_RUN_ID = """() => {
  const app = document.querySelector("[data-testid=stApp]");
  let fiber = app[Object.keys(app).find((key) => key.startsWith("__reactFiber"))];
  while (!fiber.stateNode?.state?.scriptRunId) fiber = fiber.return;
  return fiber.stateNode.state.scriptRunId;
}"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def appears(element):
    """Wait until it is visible exactly once. `to_be_visible` would fail at once on the copy that a rerun replaces."""
    expect(element.filter(visible=True)).to_have_count(1)


def said(page, pattern):
    expect(page.get_by_text(re.compile(pattern)).first).to_be_visible()


def settled(page):
    """Until a rerun has ended, what it replaces may still stand beside what it has drawn."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


@contextmanager
def rerun(page):
    """Wait for the rerun that a block causes. Just after a click it has not begun, so the page still looks settled."""
    settled(page)
    before = page.evaluate(SCRIPT_RUN_ID)
    yield
    page.wait_for_function(f"before => ({SCRIPT_RUN_ID})() !== before", arg=before)
    settled(page)


def still(control):
    """Wait until a control is in view and has stopped moving. A click can miss it, and a scroll closes its list."""
    control.wait_for()
    control.page.wait_for_function(DRAWN)
    control.scroll_into_view_if_needed()
    control.page.wait_for_function(DRAWN)


def press(control):
    still(control)
    control.click()


def tab(page, name):
    control = page.get_by_role("radio", name=name, exact=True)
    if not control.is_checked():
        with rerun(page):
            press(control)


def section(page, name):
    with rerun(page):
        press(page.locator("summary").get_by_text(name, exact=True))


def result(page):
    """What the Run page has only once its runs have ended."""
    return page.get_by_role("link", name="Open in Compare")


def chart(page, title):
    """A chart is not drawn until it is in view."""
    figure = page.locator(".board figure", has=page.locator("figcaption").get_by_text(title)).first
    found = figure.locator(".js-plotly-plot")
    in_view = "figure => (figure.scrollIntoView({block: 'nearest'}), !!figure.querySelector('.main-svg'))"
    until(lambda: figure.evaluate(in_view) or page.wait_for_timeout(100), 90)
    return found


def length(plot, line="high-low-0"):
    """How many points of a line are drawn."""
    return plot.evaluate("(plot, uid) => plot.data.find(trace => trace.uid === uid)?.x.length ?? 0", line)


def reached(plot):
    """The last step that is drawn. A long line is thinned, so its length stops growing."""
    return plot.evaluate("plot => plot.data.find(trace => trace.uid === 'high-low-0')?.x.at(-1) ?? 0")


def choose(page, label, option):
    box = page.get_by_role("combobox", name=label)
    settled(page)
    press(box)
    box.fill(option)
    with rerun(page):
        page.get_by_role("option", name=option).first.click()


def type_into(page, label, text):
    box = page.get_by_role("textbox", name=label, exact=True)
    box.fill(text)
    with rerun(page):
        box.press("Enter")


def downloaded(page, name):
    with page.expect_download() as download:
        press(button(page, name))
    return download.value.path().read_bytes()


def come_back_when_done(page):
    """Leave a page while its jobs run. Watching them would take more of the processor than they do."""
    until(queue.active_batches)
    settled(page)
    address = page.url
    page.goto("about:blank")
    until(lambda: not queue.active_batches())
    page.goto(address)
