"""Measuring in a process that is set up as a worker is."""

import os
import resource
import subprocess
import sys
from collections.abc import Callable

import torch

from explorer.jobs.supervision import WORKER_ENVIRONMENT


def run(main: Callable[..., None]) -> None:
    """Call a script's main function with its arguments, starting the script again if the environment must change."""
    if WORKER_ENVIRONMENT.keys() <= os.environ.keys():
        torch.optim.SGD([torch.zeros(1)]).step()  # the first step of any optimizer spends a second on imports
        main(*sys.argv[1:])
    else:
        subprocess.run([sys.executable, *sys.argv], env=WORKER_ENVIRONMENT | dict(os.environ), check=True)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
