import gc
import os
import shutil
import signal
import sys
import tarfile
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import simulated_device
import simulation
import stand_in_hub
import torch
import warm_start
from hypothesis import HealthCheck, settings
from support import CPU, REAL_DATA, stop_workers

from explorer.jobs import isolation, locks, originals, supervision
from explorer.jobs.scheduler import Scheduler
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.steps import finish
from explorer.store import database, inspection

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
torch.set_num_threads(1)
# A shell's background job ignores Ctrl-C, nohup a hang-up, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_the_main_job.py")  # a check ends with it


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks the million objects of torch, timm and streamlit


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory):
    """A home that holds the digits, their two bases and one to audit against. Parallel processes share the training."""
    process, root = os.environ.get("PYTEST_XDIST_WORKER"), tmp_path_factory.getbasetemp()
    os.environ["EXPLORER_HOME"] = str(shared := (root.parent if process else root) / "trained")
    cnn, vit = options.resolve({}), options.resolve({"model": "vit-micro"})
    for spec in (
        (vit.original, cnn.retrained, cnn.original) if process == "gw1" else (cnn.original, cnn.retrained, vit.original)
    ):
        finish(originals.load_or_train(spec, finish(originals.load_training_data(spec, CPU))))
    return shutil.copytree(shared, root / "kept", ignore=shutil.ignore_patterns("store.sqlite*", "locks"))


@pytest.fixture(autouse=True)
def warm_processes(monkeypatch):
    """Start workers and inspections from a process that has done their imports.

    Streamlit's test driver leaves app.py as `__main__`. A server that was started afterwards would first run that
    outside Streamlit, and then never serve plotly's script. So `__main__` is put back.
    """
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(supervision, "_spawn_worker", warm_start.spawn_worker)
    monkeypatch.setattr(isolation, "_spawn_child", warm_start.spawn_child)
    monkeypatch.setattr(inspection, "_run_module", warm_start.run_module)


@pytest.fixture(autouse=True)
def home(trained_home, tmp_path, monkeypatch):
    folder = shutil.copytree(trained_home, tmp_path / "home")
    monkeypatch.setenv("EXPLORER_HOME", str(folder))
    torch.manual_seed(0)
    yield folder
    stop_workers(folder)


@pytest.fixture
def worker(home):
    """The home's worker as a thread of this process, since a new process spends longer on imports than on most jobs.

    A test that only watches a job sets `rest`, the seconds between two turns, to leave the cores to the browser.
    """
    name, over = supervision.worker_name(supervision.pool_id(), 0), threading.Event()
    scheduler, pace = Scheduler(name, supervision.pool_id(), 0), SimpleNamespace(rest=0)

    def serve():
        while not over.is_set():
            over.wait(pace.rest if scheduler.turn() else 0.05)
        for job in scheduler.open:
            job.steps.close()
        scheduler.isolation.release()

    with locks.try_acquire([name]), database.connect(), ThreadPoolExecutor() as pool:
        serving = pool.submit(serve)
        yield pace
        over.set()
        serving.result()


@pytest.fixture(scope="session")
def cifar10_subset(tmp_path_factory):
    """Gives a folder with the first training and test images of each class of the real CIFAR-10."""

    def unpack(train, test):
        folder, limits = tmp_path_factory.mktemp("cifar10"), {"train": train, "test": test}
        with tarfile.open(Path(REAL_DATA, "cifar10-jpeg.tar.xz")) as archive:
            images = ((member, Path(member.name)) for member in archive if member.isfile())
            wanted = (member for member, path in images if int(path.stem) < limits[path.parts[-3]])
            archive.extractall(folder, wanted, filter="data")
        return folder / "cifar10-jpeg"

    return unpack


@pytest.fixture
def local_hub(tmp_path, monkeypatch):
    with stand_in_hub.serving(tmp_path, monkeypatch) as server:
        yield server


@pytest.fixture(scope="session")
def trained_text_home(tmp_path_factory):
    """A home with the micro GPT, trained on the facts with and without the usual forget set."""
    root = tmp_path_factory.getbasetemp()
    shared = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "trained-text"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXPLORER_HOME", str(shared))
        settings = options.resolve({"dataset": "facts"})
        for spec in (settings.original, settings.retrained):
            finish(originals.load_or_train(spec, finish(originals.load_training_data(spec, CPU))))
    return shared


@pytest.fixture
def with_micro_gpt(trained_text_home, home):
    shutil.copytree(trained_text_home / "bases", home / "bases", dirs_exist_ok=True)


@pytest.fixture
def micro_gpt(with_micro_gpt, workspaces):
    """The trained micro GPT as a plain model of transformers, with its tokenizer and its sets as the API takes them."""
    setup = finish(workspaces.get(options.resolve({"dataset": "facts"}), CPU)).setup
    splits = setup.splits
    forget, retain, holdout = (
        [
            {
                "question": each.question,
                "answer": each.answer,
                "paraphrase": each.paraphrase,
                "wrong_answers": each.wrong_answers,
            }
            for each in samples.questions
        ]
        for samples in (splits.forget, splits.retain, splits.further["holdout"])
    )
    tokenizer = splits.forget.corpus.prompter.tokenizer
    return SimpleNamespace(
        model=setup.original.model.module,
        tokenizer=tokenizer,
        forget=forget,
        retain=retain,
        holdout=holdout,
        setup=setup,
    )


@pytest.fixture
def workspaces():
    return Workspaces()


@pytest.fixture
def setup(workspaces):
    """The small CNN, forgetting the digit 3."""
    return finish(workspaces.get(options.resolve({}), CPU)).setup


@pytest.fixture
def cnn(setup):
    """The original model of `setup`, as a plain module."""
    return setup.original.model.module


@pytest.fixture(scope="session")
def simulated_process():
    if not simulated_device.IS_POSSIBLE:
        pytest.skip("The simulated device needs torch 2.10 or newer")
    with ProcessPoolExecutor(1, warm_start.CONTEXT, simulation.start) as process:
        yield process


@pytest.fixture
def simulated(simulated_process, home):
    """Call a function in a process whose only accelerator is the simulated device, and return its result."""

    def call(function, *arguments, **keywords):
        return simulated_process.submit(simulation.call, dict(os.environ), function, *arguments, **keywords).result()

    return call
