"""Workers and servers that are forked from a process which has done their imports, and so start seconds sooner.

The tests of signals, of the classroom and of the installed wheel start them as users do.
"""

import gc
import importlib
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

if "forkserver" in multiprocessing.get_all_start_methods():
    CONTEXT = multiprocessing.get_context("forkserver")
    # An optimizer's first step imports torch._dynamo.
    imports = [
        "explorer.jobs.scheduler",
        "explorer.cli",
        "explorer.charts.screen",
        "sklearn.svm",
        "explorer.web.reports",
        "torch._dynamo",
        "streamlit.web.cli",
    ]
    CONTEXT.set_forkserver_preload(imports)
else:
    CONTEXT = multiprocessing.get_context("spawn")
_workers = []


def _take_over(environment):
    gc.freeze()  # a collection would touch, and so copy, every page that is shared with the parent
    os.environ.clear()
    os.environ.update(environment)


def _run_module(module, arguments, environment):
    _take_over(environment)
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


def start(module, *arguments):
    """Do what `python -m MODULE ARGUMENTS` does."""
    process = CONTEXT.Process(target=_run_module, args=[module, list(map(str, arguments)), dict(os.environ)])
    process.start()
    return process


def _run_captured(module, arguments, environment, folder):
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(Path(folder, str(stream.fileno())), os.O_WRONLY), stream.fileno())
    sys.modules.pop(module, None)
    _run_module(module, arguments, environment)


def run_module(module, *arguments):
    """Do what `subprocess.run` does with `python -m MODULE ARGUMENTS`, capturing its output."""
    with tempfile.TemporaryDirectory() as folder:
        for output in (outputs := [Path(folder, "1"), Path(folder, "2")]):
            output.touch()
        process = CONTEXT.Process(target=_run_captured, args=[module, list(arguments), dict(os.environ), folder])
        process.start()
        process.join()
        return subprocess.CompletedProcess(module, process.exitcode, *(output.read_text("utf-8") for output in outputs))


def spawn_worker(slot):
    _workers.append((os.environ["EXPLORER_HOME"], start("explorer.jobs.worker", slot)))


def _serve_jobs(pipe, environment):
    _take_over(environment)
    importlib.import_module("explorer.jobs.isolation")._serve(pipe)


def spawn_child(pipe):
    """Start the process in which a worker runs a user's code."""
    process = CONTEXT.Process(target=_serve_jobs, args=[pipe, dict(os.environ)], daemon=True)
    process.start()
    return process


def workers(home):
    alive = []
    for own, process in _workers:
        with suppress(psutil.NoSuchProcess):  # it has ended, and its parent has not said so yet
            alive += [psutil.Process(process.pid)] if own == str(home) and process.is_alive() else []
    return alive
