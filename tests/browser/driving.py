"""Reading and driving the app's pages."""

import os
import re
import shutil

from playwright.sync_api import expect
from support import until

_PROGRAMS = "chromium-headless-shell", "chromium", "google-chrome"  # the first opens a page in two thirds of the time
CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
PLOTS = "[...document.querySelectorAll('.js-plotly-plot')]"
DRAWN = """() => [...document.querySelectorAll("[class*=st-key-board-], [class*=st-key-walls-]")].every((part) =>
  part.querySelector(".board, canvas") &&
  [...part.querySelectorAll(".board figure > div")].every((plot) => plot.data || plot.inView === false))"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def said(page, pattern):
    expect(page.get_by_text(re.compile(pattern)).first).to_be_visible()


def settled(page):
    """Until a rerun has ended, what it replaces may still stand beside what it has drawn."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def press(control):
    """Once the charts and walls have their room. Until then it may move between the press and the release."""
    control.wait_for()
    control.page.wait_for_function(DRAWN)
    control.click()


def tab(page, name):
    press(page.get_by_role("radio", name=name, exact=True))
    settled(page)


def section(page, name):
    press(page.locator("summary").get_by_text(name, exact=True))
    settled(page)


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
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option).first.click()
    settled(page)


def type_into(page, label, text):
    box = page.get_by_role("textbox", name=label, exact=True)
    box.fill(text)
    box.press("Enter")
    settled(page)


def downloaded(page, name):
    with page.expect_download() as download:
        press(button(page, name))
    return download.value.path().read_bytes()
