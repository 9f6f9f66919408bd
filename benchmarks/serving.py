"""How quickly the app answers, on an empty home: `python benchmarks/serving.py [PART ...] [--beside COMMIT]`.

The parts are `visitor` (one real browser opens each page), `launches` (it launches runs, beside a plain loop),
`sweeps` (the page of a large sweep) and `classroom` (clients that ask what a browser asks watch a live run). With
`--beside`, an older commit is measured after each part, by this same script.
Needs Chromium on PATH; all stays on this machine.
The part `cifar10`, only if named, follows two comparisons on the data and the `quick` base of the present home.
"""

import argparse
import asyncio
import hashlib
import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import older
import plain_loop
import psutil
import websockets
from playwright.sync_api import Page, sync_playwright
from streamlit.proto.Alert_pb2 import Alert
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from explorer.jobs import classroom as classroom_rules
from explorer.jobs import client
from explorer.parsing import options
from explorer.parsing.examples import EXAMPLE
from explorer.records.trajectories import Point, Step
from explorer.spec.request import Request
from explorer.store import local, queue, sweeps
from explorer.ui import watching

STUDENTS, SECONDS, ROUNDS = 100, 30, 5
# When the first point of a new run, its headline and its table are on the page, in seconds from the click.
WATCH_A_LAUNCH = """() => {
  const plot = () => document.querySelector(".js-plotly-plot");
  const before = plot().layout.uirevision;
  const first = () => /[?&]job=/.test(location.search) && plot()?.layout.uirevision !== before &&
    plot()?.data.some(trace => trace.uid === "random-0");
  const signs = {
    first,
    headline: () => [...document.querySelectorAll("h3")].some(heading => /leaves|alike/.test(heading.textContent)) &&
      !document.querySelector(".st-key-result").textContent.includes("Launch runs them"),
    table: () => [...document.querySelectorAll(".figures th")].some(cell => cell.textContent === "Ordering"),
  };
  window.launch = new Promise(resolve => addEventListener("click", () => {
    const [began, seen] = [performance.now(), {}];
    const timer = setInterval(() => {
      for (const [name, isShown] of Object.entries(signs)) {
        if (name in seen || !(name === "first" || "first" in seen) || !isShown()) continue;
        seen[name] = (performance.now() - began) / 1000;
      }
      if (Object.keys(seen).length === 3) clearInterval(timer), resolve([seen.first, seen.headline, seen.table]);
    }, 25);
  }, { once: true, capture: true }));
}"""
LAUNCHES = {"The page's example": EXAMPLE, "The default comparison": {}}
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
        for path in ("run", "", "compare", "sweeps", "theory", "run"):
            opened(page, f"http://{address}/{path}")
        for path in ("", "compare", "sweeps", "theory", "run"):
            waits = [opened(page, f"http://{address}/{path}") for _ in range(ROUNDS)]
            print(f"/{path}, to its first chart: {np.median(waits):.2f} s")


def launches() -> None:
    """Each launch has a new seed. The plain loop takes turns with the app, since the machine's speed drifts."""
    with browser() as page, server() as address:
        opened(page, f"http://{address}/run")
        time.sleep(20)  # the visitor reads, and the worker gets warm
        for name, link in LAUNCHES.items():
            timings = []
            for seed in range(7, 8 + ROUNDS):
                opened(page, f"http://{address}/run?{urlencode(link | {'seeds': seed})}")
                plain = plain_loop.seconds(options.resolve(link))
                page.evaluate(WATCH_A_LAUNCH)
                before = processor_seconds()
                page.get_by_role("button", name="Launch", exact=True).click()
                timings.append([*page.evaluate("window.launch"), plain, *(processor_seconds() - before)])
            first, headline, table, plain, *spent = np.median(timings[1:], 0)
            print(f"{name}: first point {first:.2f} s, headline {headline:.2f} s, table {table:.2f} s")
            print(f"  as shares of a plain loop's {plain:.2f} s: {headline / plain:.2f} and {table / plain:.2f}")
            print("  processor seconds:", ", ".join(map("{} {:.2f}".format, PROGRAMS, spent)))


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


async def _run_page(connection: websockets.ClientConnection, request: BackMsg, errors: list[str]) -> str:
    """Have the server run a page or its fragment, as a browser does. Returns the address of its feed."""
    await connection.send(request.SerializeToString())
    feed = ""
    while True:
        raw = await asyncio.wait_for(connection.recv(decode=False), 60)
        message = ForwardMsg.FromString(raw)
        feed = named[0].decode() if (named := re.search(rb"component/[\w.]+feeds/\w+", raw)) else feed
        element = message.delta.new_element
        if element.HasField("exception") or element.alert.format == Alert.ERROR:
            errors.append(element.alert.body or element.exception.message)
        if message.HasField("page_info_changed"):
            request.rerun_script.query_string = message.page_info_changed.query_string
        if message.HasField("auto_rerun"):
            request.rerun_script.fragment_id, request.rerun_script.is_auto_rerun = message.auto_rerun.fragment_id, True
        if message.HasField("script_finished") and message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
            return feed


async def _fetch(stream: tuple[asyncio.StreamReader, asyncio.StreamWriter], path: str) -> Any:
    reader, writer = stream
    writer.write(f"GET /{path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    return json.loads(await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0])))


async def student(address: str, job: str, waits: list[float], errors: list[str], all_in: asyncio.Barrier) -> float:
    """Open a run, then follow it as the page would. Returns how long the page took to open.

    A wait is the time from one update's arrival to the next one's.
    """
    async with websockets.connect(f"ws://{address}/_stcore/stream", max_size=None) as connection:
        request, began = BackMsg(), time.monotonic()
        request.rerun_script.page_name, request.rerun_script.query_string = "run", f"job={job}"
        feed, opened = await _run_page(connection, request, errors), time.monotonic() - began

        async def heartbeats() -> None:
            await asyncio.sleep(random.uniform(0, watching.HEARTBEAT_SECONDS))
            while True:
                await _run_page(connection, request, errors)
                await asyncio.sleep(watching.HEARTBEAT_SECONDS)

        beating = asyncio.create_task(heartbeats())
        await all_in.wait()
        stream = await asyncio.open_connection(*address.split(":"))
        version = (await _fetch(stream, f"{feed}/whole.json"))["version"]
        end = (updated := time.monotonic()) + SECONDS
        while time.monotonic() < end:
            before = version
            while await _fetch(stream, f"{feed}/after-{version}.json"):
                version += 1
            if version > before:
                waits.append(time.monotonic() - updated)
                updated = time.monotonic()
            await asyncio.sleep(classroom_rules.FEED_SECONDS)
        beating.cancel()
        return opened


def classroom() -> None:
    async def watch(address: str, job: str) -> list[float]:
        all_in = asyncio.Barrier(STUDENTS)
        return await asyncio.gather(*(student(address, job, waits, errors, all_in) for _ in range(STUDENTS)))

    waits: list[float] = []
    errors: list[str] = []
    (job,) = client.submit([Request(settings=options.resolve({"epochs": 10, "seeds": "0-19"}))])
    with server("--classroom") as address:
        while not local.runs():
            time.sleep(0.1)
        arrivals = asyncio.run(watch(address, job))
    median, slow = np.percentile(waits or [np.nan], [50, 95])
    print(
        f"{STUDENTS} viewers of a live run: {len(waits)} updates, every {median:.2f} s, 95% within {slow:.2f} s; "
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


PARTS = {"visitor": visitor, "launches": launches, "sweeps": large_sweeps, "classroom": classroom, "cifar10": cifar10}


def at_commit(commit: str, part: str) -> None:
    with older.tree(commit) as tree:
        print(f"At {commit}:", flush=True)
        command = [sys.executable, str(Path(__file__).resolve()), part]
        subprocess.run(command, cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(PARTS)[:4])
    parser.add_argument("--beside", metavar="COMMIT")
    asked = parser.parse_args()
    for name in asked.parts:
        if asked.beside:
            print("Now:", flush=True)
        with older.scratch_home(*(["data", "bases"] if name == "cifar10" else [])):
            PARTS[name]()
        if asked.beside:
            at_commit(asked.beside, name)
