import os
import shutil
import signal

import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings
from support import CPU, stop_workers

from explorer.jobs.setups import Setups
from explorer.spec import options
from explorer.tasks import finish

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
torch.set_num_threads(1)
# A shell's background job ignores Ctrl-C, nohup a hang-up, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory):
    """A home that holds the digits and their two bases, for each test to copy. Parallel processes train one each."""
    process, root = os.environ.get("PYTEST_XDIST_WORKER"), tmp_path_factory.getbasetemp()
    os.environ["EXPLORER_HOME"] = str(shared := (root.parent if process else root) / "trained")
    for model in sorted(("cnn", "vit-micro"), reverse=process == "gw1"):
        with FileLock(shared.with_name(f"{model}.lock")):
            finish(Setups().get(options.resolve({"model": model}), CPU))
    return shutil.copytree(shared, root / "kept", ignore=shutil.ignore_patterns("store.sqlite*", "locks"))


@pytest.fixture(autouse=True)
def home(trained_home, tmp_path, monkeypatch):
    folder = shutil.copytree(trained_home, tmp_path / "home")
    monkeypatch.setenv("EXPLORER_HOME", str(folder))
    torch.manual_seed(0)
    yield folder
    stop_workers(folder)


@pytest.fixture
def setups():
    return Setups()


@pytest.fixture
def problem(setups):
    """The small CNN, forgetting the digit 3."""
    return finish(setups.get(options.resolve({}), CPU)).problem
