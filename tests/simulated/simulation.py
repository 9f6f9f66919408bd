"""What runs in the process that has the simulated device. Tests reach it through the `simulated` fixture."""

import os
import time

import simulated_device
import torch

from explorer.engine.runtime import devices
from explorer.jobs import locks, supervision
from explorer.jobs.scheduler import Scheduler


def start():
    torch.set_num_threads(1)
    device = simulated_device.install()
    devices.available = lambda: [device]


def device():
    return devices.available()[0]


def call(environment, function, *arguments, float64=True, **keywords):
    os.environ.clear()
    os.environ.update(environment)
    simulated_device.state = simulated_device.State(supports_float64=float64)
    return function(*arguments, **keywords)


def work_until(is_over):
    """Be the home's worker, until a function of no arguments returns true."""
    name = supervision.worker_name(supervision.pool_id(), 0)
    with locks.try_acquire([name], patience=5):
        scheduler = Scheduler(name, supervision.pool_id(), 0)
        while not is_over():
            if not scheduler.turn():
                time.sleep(0.05)
