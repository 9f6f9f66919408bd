"""How quickly the app answers, on an empty home: `python benchmarks/serving.py [PART ...] [--beside COMMIT]`.

The parts are `visitor` (one real browser opens each page and launches a run), `sweeps` (the page of a large sweep) and
`classroom` (websocket clients, which speak Streamlit's protocol as a browser does, watch a live run). With `--beside`,
an older commit is measured after each part, by this same script. Needs Chromium on PATH; all stays on this machine.
The part `cifar10`, only if named, follows two comparisons on the data and the `quick` base of the present home.
"""

import argparse
import asyncio
import hashlib
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import older
import psutil
import websockets
from playwright.sync_api import Page, sync_playwright
from streamlit.proto.Alert_pb2 import Alert
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from explorer.jobs import client
from explorer.parsing import options
from explorer.records.trajectories import Point, Step
from explorer.spec.request import Request
from explorer.store import local, queue, sweeps

STUDENTS, SECONDS, ROUNDS = 100, 30, 5
ENDED = """() => document.body.textContent.includes("Open in Compare")"""
DRAWN = """() => !/Press Launch|Launch runs them/.test(document.body.textContent) &&
  [...document.querySelectorAll(".js-plotly-plot")].some(plot => plot.data.some(trace => trace.uid === "random-0"))"""
WHEN_SHOWN = """window.shown = {};
new MutationObserver(() => {
  for (const part of ["h2", ".board"]) if (document.querySelector(part)) shown[part] ??= performance.now() / 1000;
}).observe(document, { childList: true, subtree: true });"""
PROGRAMS = {"worker": "explorer.jobs.worker", "server": "explorer serve", "browser": "chromium"}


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
        chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def opened(page: Page, url: str) -> float:
    began = time.perf_counter()
    page.goto(url)
    # Waiting for a selector would look only every half second.
    page.wait_for_function("document.querySelector('.js-plotly-plot .main-svg')", polling=20, timeout=300_000)
    return time.perf_counter() - began


def processor_seconds() -> np.ndarray:
    """So far, for each of PROGRAMS."""
    spent = np.zeros(len(PROGRAMS))
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            spent += [
                sum(process.cpu_times()[:2]) * (word in " ".join(process.cmdline())) for word in PROGRAMS.values()
            ]
    return spent


def visitor() -> None:
    firsts = []
    for _ in range(ROUNDS):
        with browser() as page, server() as address:
            page.add_init_script(WHEN_SHOWN)
            firsts.append([opened(page, f"http://{address}/"), *page.evaluate("[shown.h2, shown['.board']]")])
    whole, text, figures = np.median(firsts, 0)
    print(f"A new server's first page, empty browser cache: {whole:.2f} s")
    print(f"  its text at {text:.2f} s, its figures received at {figures:.2f} s")
    with browser() as page, server() as address:
        launches: list[list[float]] = []
        for seed in range(7, 8 + ROUNDS):
            opened(page, f"http://{address}/run?seeds={seed}")
            time.sleep(1 if launches else 20)  # the visitor reads
            before, began = processor_seconds(), time.perf_counter()
            page.get_by_role("button", name="Launch", exact=True).click()
            page.wait_for_url("**job=*")
            while not local.rows(Point, [run.id for run in options.resolve({"seeds": seed}).runs()]):
                time.sleep(0.05)
            page.wait_for_function(DRAWN)
            first = time.perf_counter() - began
            page.wait_for_function(ENDED, polling=50)
            launches.append([first, time.perf_counter() - began, *(processor_seconds() - before)])
        print(f"The first Launch, after 20 s on the page, to the first point: {launches[0][0]:.2f} s")
        first, whole, *spent = np.median(launches[1:], 0)
        print(f"Launch with a warm worker: first point {first:.2f} s, result {whole:.2f} s")
        print("  processor seconds:", ", ".join(map("{} {:.1f}".format, PROGRAMS, spent)))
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


def cifar10() -> None:
    """The second comparison has a new worker, as after a few idle minutes."""
    for seed in (0, 1):
        settings = options.resolve({"dataset": "cifar10", "model": "resnet18", "recipe": "quick", "seeds": seed})
        wanted, began, marks = [run.id for run in settings.runs()], time.perf_counter(), dict[str, float]()
        for _ in client.follow(client.submit([Request(settings=settings)])):
            runs = local.runs(wanted)
            if runs:
                marks.setdefault("first point", time.perf_counter() - began)
            if [run.status for run in runs.values()] == ["done"] * len(wanted):
                marks.setdefault("result", time.perf_counter() - began)
        marks["all"] = time.perf_counter() - began
        print(f"CIFAR-10, seed {seed}:", ", ".join(f"{name} {seconds:.0f} s" for name, seconds in marks.items()))
        parts = "original", "final", "weights_only", "statistics_only"
        figures = [[runs[run].summary()[part] for part in parts] for run in wanted]
        figures += [local.rows(Step, wanted), [point[:5] for point in local.rows(Point, wanted)]]
        print("  digest of its accuracies and steps:", hashlib.sha256(repr(figures).encode()).hexdigest()[:12])
        older.end_worker()


PARTS = {"visitor": visitor, "sweeps": large_sweeps, "classroom": classroom, "cifar10": cifar10}


def at_commit(commit: str, part: str) -> None:
    with older.tree(commit) as tree:
        print(f"At {commit}:", flush=True)
        command = [sys.executable, str(Path(__file__).resolve()), part]
        subprocess.run(command, cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(PARTS)[:3])
    parser.add_argument("--beside", metavar="COMMIT")
    asked = parser.parse_args()
    for name in asked.parts:
        if asked.beside:
            print("Now:", flush=True)
        with older.scratch_home(*(["data", "bases"] if name == "cifar10" else [])):
            PARTS[name]()
        if asked.beside:
            at_commit(asked.beside, name)
