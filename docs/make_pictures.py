"""Makes the pictures of the README, the tutorial and the findings: `python docs/make_pictures.py [tutorial]
[findings]`.

The tutorial's are of the real app in Chromium, on an empty home. The findings' are drawn from the shipped runs.
"""

import io
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from explorer.analysis import method_table
from explorer.answers import sweep, sweep_view, tour
from explorer.answers.record import Answer
from explorer.charts import printing
from explorer.store import library

PICTURES = Path(__file__).with_name("pictures")
MINE = "Mine=hard then easy then medium"


@contextmanager
def _app() -> Iterator[tuple[Page, str]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, sync_playwright() as playwright:
        command = [sys.executable, "-m", "explorer", "serve", "--port", str(port)]
        server = subprocess.Popen(command, env=os.environ | {"EXPLORER_HOME": home})
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.2)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"))
            page = browser.new_page(viewport={"width": 1280, "height": 860})
            page.set_default_timeout(180_000)
            yield page, f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def _screenshot(page: Page, wait: int = 3000) -> Image.Image:
    page.wait_for_selector("[data-test-script-state=notRunning]")
    page.wait_for_timeout(wait)
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def _press(page: Page, name: str, then: str = "") -> None:
    page.get_by_role("button", name=name).first.click()
    page.wait_for_timeout(2000)
    page.get_by_text(then or name).first.wait_for()


def _save(picture: Image.Image, name: str) -> None:
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(PICTURES / f"{name}.png", optimize=True)


def tutorial() -> None:
    with _app() as (page, address):
        page.goto(f"{address}/run")
        _press(page, "Launch", then="Open in Compare")
        _save(_screenshot(page), "first-result")

        slider, frames = page.get_by_role("slider", name="Ascent step"), []
        for step in range(0, int(slider.get_attribute("max") or 0) + 1, 2):
            slider.fill(str(step))
            frames.append(_screenshot(page, 300))
        durations = [250] * (len(frames) - 1) + [2500]
        frames[0].save(PICTURES / "run.webp", save_all=True, append_images=frames[1:], duration=durations, quality=70)

        page.get_by_role("radio", name="What did the forgetting?").click()
        _press(page, "Again with learning rate 0", then="Against the last result")
        page.get_by_test_id("stMain").evaluate("main => main.scrollTo(0, 0)")
        _save(_screenshot(page), "learning-rate-0")

        page.goto(f"{address}/run?batch_size=4&epochs=1&lr=1e-4&order=random,low-high,high-low,{MINE}")
        _press(page, "Launch", then="Open in Compare")
        _press(page, "Make your own order", then="Close the builder")
        _save(_screenshot(page), "own-order")


def _of_experiment(name: str, **link: str) -> Answer:
    table = library.experiment_table(name)
    if sweep.is_mostly_audited(library, table):
        return sweep.methods(library, sweep.method_tables(method_table.entries_of_table(library, table), link))[0]
    return sweep_view.of_link(library, sweep.finished(table), link).answers[0]


def findings() -> None:
    answers = {
        "one-rate": tour.STEPS[0].show(library, None).answer,
        "frozen": _of_experiment("cifar10-frozen-rates", axis="lr"),
        "equal": _of_experiment("cifar10-equal"),
        "computed": _of_experiment("cifar10-orders", value="8"),
        "exposed": _of_experiment("digits-per-example"),
        "methods": _of_experiment("cifar10-table"),
        "text": _of_experiment("tofu-equal"),
    }
    for name, answer in answers.items():
        with matplotlib.rc_context({"font.size": 8}):
            printing.draw(answer.picture[-1 if name == "methods" else 0]).savefig(PICTURES / f"{name}.png", dpi=150)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["tutorial", "findings"]:
        {"tutorial": tutorial, "findings": findings}[part]()
