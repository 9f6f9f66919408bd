"""How quickly the app answers, on an empty home: `python benchmarks/serving.py [PART ...] [--beside COMMIT]`.

The parts are `visitor` (one real browser opens each page and launches a run), `sweeps` (the page of a large sweep) and
`classroom` (websocket clients, which speak Streamlit's protocol as a browser does, watch a live run). With `--beside`,
an older commit is measured after each part, by this same script. Needs Chromium on PATH; all stays on this machine.
"""

import argparse
import asyncio
import compileall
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
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import websockets
from playwright.sync_api import Page, sync_playwright
from streamlit.proto.Alert_pb2 import Alert
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from explorer.jobs import client
from explorer.store import database, local, queue, sweeps

# 070d564 had these two at the top of the package.
_SPEC = "explorer.spec" if hasattr(import_module("explorer.spec"), "__path__") else "explorer"
options, Request = import_module(f"{_SPEC}.options"), import_module(f"{_SPEC}.request").Request
STUDENTS, SECONDS, ROUNDS = 100, 30, 3
ENDED = "() => [...document.querySelectorAll('h3')].some(heading => heading.textContent === 'Result')"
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


@contextmanager
def browser() -> Iterator[Page]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


def opened(page: Page, url: str) -> float:
    began = time.perf_counter()
    page.goto(url)
    page.wait_for_selector(".js-plotly-plot .main-svg", timeout=300_000)
    return time.perf_counter() - began


def visitor() -> None:
    firsts = []
    for _ in range(ROUNDS):
        with browser() as page, server() as address:
            firsts.append(opened(page, f"http://{address}/"))
    print(f"A new server's first page, empty browser cache: {np.median(firsts):.2f} s")
    with browser() as page, server() as address:
        launches: list[tuple[float, float]] = []
        for seed in range(7, 8 + ROUNDS):
            opened(page, f"http://{address}/run?seeds={seed}")
            time.sleep(1 if launches else 20)  # the visitor reads
            began = time.perf_counter()
            page.get_by_role("button", name="Launch", exact=True).click()
            page.wait_for_url("**job=*")
            while not local.points([run.id for run in options.resolve({"seeds": seed}).runs()]):
                time.sleep(0.05)
            page.wait_for_function(DRAWN)
            first = time.perf_counter() - began
            page.wait_for_function(ENDED, polling=50)
            launches.append((first, time.perf_counter() - began))
        print(f"The first Launch, after 20 s on the page, to the first point: {launches[0][0]:.2f} s")
        print("Launch with a warm worker: first point {:.2f} s, result {:.2f} s".format(*np.median(launches[1:], 0)))
        for path in ("", "compare", "sweeps", "theory", "run"):
            print(f"/{path}, to its first chart: {opened(page, f'http://{address}/{path}'):.2f} s")


def large_sweeps() -> None:
    """The runs are copies of three real ones under other settings, since only the page is timed."""
    short = {"batch_size": 46, "epochs": 1, "eval_points": 1}
    list(client.follow(client.submit([Request(settings=options.resolve(short))])))
    real = {run.spec.order: run for run in local.runs().values()}
    with browser() as page, server() as address:
        opened(page, f"http://{address}/sweeps")
        for size in (500, 5000):
            cells = (
                {"lr": size * (1 + cell // 3 % 14) * 1e-9, "seeds": cell % 3, "batch_size": 1 + cell // 42}
                for cell in range(size // 3)
            )
            requests = [Request(settings=options.resolve(short | cell)) for cell in cells]
            specs = [spec for request in requests for spec in request.settings.runs()]
            local.write([real[spec.order].model_copy(update={"id": spec.id, "spec": spec}) for spec in specs])
            queue.add(jobs := client.jobs_for(requests, "auto", True), client.OWNER)
            url = f"http://{address}/sweeps?axis=lr&experiment={sweeps.add(str(size), [job.id for job in jobs])}"
            first, *later = (opened(page, url) for _ in range(1 + ROUNDS))
            print(f"A sweep of {len(specs):,} runs: {first:.2f} s the first time, then {np.median(later):.2f} s")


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
                if message.metadata.cacheable and message.hash not in request.rerun_script.cached_message_hashes:
                    request.rerun_script.cached_message_hashes.append(message.hash)
                    del request.rerun_script.cached_message_hashes[:-20]  # a browser drops what it no longer meets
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


def classroom() -> None:
    async def watch(address: str, job: str) -> list[float]:
        return await asyncio.gather(*(student(address, job, waits, errors) for _ in range(STUDENTS)))

    waits: list[float] = []
    errors: list[str] = []
    (job,) = client.submit([Request(settings=options.resolve({"epochs": 10, "seeds": "0,1,2,3,4,5"}))])
    with server("--classroom") as address:
        while not local.runs():
            time.sleep(0.1)
        arrivals = asyncio.run(watch(address, job))
    median, slow = np.percentile(waits or [np.nan], [50, 95])
    print(
        f"{STUDENTS} viewers of a live run: {len(waits)} updates, median {median:.2f} s, 95% within {slow:.2f} s; "
        f"{len(errors)} errors {errors[:1]}; arriving at once, all had the page in {max(arrivals):.1f} s"
    )


PARTS = {"visitor": visitor, "sweeps": large_sweeps, "classroom": classroom}


def on_an_empty_home(part: str) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as os.environ["EXPLORER_HOME"]:
        try:
            PARTS[part]()
        finally:
            if worker := database.note("pid-0"):
                psutil.Process(int(worker)).kill()


def at_commit(commit: str, part: str) -> None:
    with tempfile.TemporaryDirectory() as tree:
        archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
        compileall.compile_dir(tree, quiet=1)
        print(f"At {commit}:", flush=True)
        subprocess.run(
            [sys.executable, Path(__file__).resolve(), part], cwd=tree, env=os.environ | {"PYTHONPATH": tree}
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--beside", metavar="COMMIT")
    asked = parser.parse_args()
    for name in asked.parts:
        if asked.beside:
            print("Now:", flush=True)
        on_an_empty_home(name)
        if asked.beside:
            at_commit(asked.beside, name)
