"""How quickly the app answers, on an empty home: `python benchmarks/serving.py`. Needs Chromium on PATH.

First one real browser opens each page and launches a run. Then a classroom of websocket clients, which speak
Streamlit's protocol as a browser does, watch live runs. Everything stays on this machine.
"""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import websockets
from playwright.sync_api import sync_playwright
from streamlit.proto.Alert_pb2 import Alert
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from explorer.jobs import client
from explorer.spec import options
from explorer.spec.request import Request
from explorer.store import database

STUDENTS, RUNS, SECONDS = 30, 10, 40
DRAWN = (
    "() => [...document.querySelectorAll('.js-plotly-plot')].some(plot => plot.data.some(t => t.uid === 'random-0'))"
)


@contextmanager
def server(*flags: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "explorer", "serve", "--port", address.split(":")[1], *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            for _ in range(300):
                with suppress(OSError), urllib.request.urlopen(f"http://{address}/_stcore/health"):
                    break
                time.sleep(0.1)
            yield address
        finally:
            process.terminate()


def one_visitor(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        for visit in ("first visit", "second visit"):
            for path in ("", "compare", "sweeps", "theory", "run"):
                began = time.perf_counter()
                page.goto(f"http://{address}/{path}")
                page.wait_for_selector(".js-plotly-plot .main-svg")
                print(f"/{path}, {visit}: first chart after {time.perf_counter() - began:.2f} s")
            time.sleep(10)  # the Run page has started the worker
        for state, seed in (("the base still to train", 7), ("a warm worker", 8), ("a warm worker", 9)):
            page.goto(f"http://{address}/run?seeds={seed}")
            page.wait_for_selector(".js-plotly-plot .main-svg")
            began = time.perf_counter()
            page.get_by_role("button", name="Launch", exact=True).click()
            page.wait_for_function(DRAWN)
            first = time.perf_counter() - began
            page.get_by_role("heading", name="Result").wait_for()
            print(
                f"Launch with {state}: first point after {first:.2f} s, result after "
                f"{time.perf_counter() - began:.2f} s"
            )


async def student(address: str, job: str, waits: list[float], errors: list[str]) -> float:
    """Open a run, then ask for its updates as the page would. Returns how long the page took to open."""
    async with websockets.connect(f"ws://{address}/_stcore/stream", max_size=None) as connection:
        request, interval, opened, end = BackMsg(), 1.0, None, time.monotonic() + SECONDS
        request.rerun_script.page_name, request.rerun_script.query_string = "run", f"job={job}"
        while time.monotonic() < end:
            began = time.monotonic()
            await connection.send(request.SerializeToString())
            while True:
                message = ForwardMsg.FromString(await asyncio.wait_for(connection.recv(decode=False), 60))
                element = message.delta.new_element
                if element.HasField("exception") or element.alert.format == Alert.ERROR:
                    errors.append(element.alert.body or element.exception.message)
                if message.HasField("page_info_changed"):
                    request.rerun_script.query_string = message.page_info_changed.query_string
                if message.HasField("auto_rerun"):
                    request.rerun_script.fragment_id, interval = (
                        message.auto_rerun.fragment_id,
                        message.auto_rerun.interval,
                    )
                    request.rerun_script.is_auto_rerun = True
                if (
                    message.HasField("script_finished")
                    and message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN
                ):
                    break
            took = time.monotonic() - began
            if opened is None:
                opened = took
            else:
                waits.append(took)
            await asyncio.sleep(max(0, interval - took))
        return opened or 0


async def classroom(address: str) -> None:
    """Ten different runs, three students to each: one is being computed and the rest wait their turn."""
    requests = [
        Request(settings=options.resolve({"forget_class": c, "epochs": 10, "seeds": "0,1,2"})) for c in range(RUNS)
    ]
    jobs = client.submit(requests)
    for name, watched in (("all on the run under way", jobs[:1]), (f"spread over {RUNS} runs", jobs[1:] + jobs[-1:])):
        waits: list[float] = []
        errors: list[str] = []
        opened = await asyncio.gather(
            *(student(address, watched[i % len(watched)], waits, errors) for i in range(STUDENTS))
        )
        median, slow = np.percentile(waits, [50, 95])
        print(
            f"{STUDENTS} students, {name}: {len(waits)} updates, median {median:.2f} s, 95% within {slow:.2f} s, "
            f"longest {max(waits):.2f} s; {len(errors)} errors {errors[:1]}; arriving at once, all had the page in "
            f"{max(opened):.1f} s"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["EXPLORER_HOME"]:
        try:
            with server() as local:
                one_visitor(local)
            with server("--classroom") as shared:
                asyncio.run(classroom(shared))
        finally:
            if worker := database.note("pid-0"):
                psutil.Process(int(worker)).kill()
