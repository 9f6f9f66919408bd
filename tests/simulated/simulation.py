"""What runs in the process that has the simulated device. Tests reach it through the `simulated` fixture."""

import os

import simulated_device
import torch

from explorer.engine import devices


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
