"""The product's main job: three orders on CIFAR-10 with ResNet-18, from the Run page to its table.

With EXPLORER_TEST_DATA, the images and the pretrained weights are real. Without it, both have stand-ins.
"""

import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from unittest.mock import patch

import pytest
import simulation
import timm
import warm_start
from driving import appears, button, chart, press, reached, result, said
from playwright.sync_api import expect
from safetensors.torch import save_file
from support import REAL_DATA, image_folder, until

from explorer.data import datasets, hub, sources
from explorer.jobs import locks, supervision
from explorer.records.trajectories import Point
from explorer.steps import finish
from explorer.store import local

IMAGES_PER_CLASS, BATCH_SIZE = 16, 2
STEPS = IMAGES_PER_CLASS // BATCH_SIZE
FORGETTING = "Accuracy on the forgotten class"


def is_midway():
    return len({point.run for point in local.rows(Point, list(local.runs())) if point.step > 0}) == 3


def work(folder):
    """Be the worker. It waits midway for the file `seen`, so that the page must draw a run that has not ended."""

    def download_stand_in(_repository, _file):
        yield from ()
        save_file(timm.create_model("resnet18").state_dict(), folder / "model.safetensors")
        return folder / "model.safetensors"

    def is_over():
        if is_midway():
            until(lambda: (folder / "seen").exists() or (folder / "stop").exists())
        return (folder / "stop").exists()

    with nullcontext() if REAL_DATA else patch.object(hub, "download", download_stand_in):
        simulation.work_until(is_over)


@pytest.fixture
def subset(request, tmp_path):
    if REAL_DATA:
        return request.getfixturevalue("cifar10_subset")(IMAGES_PER_CLASS, 5)
    return image_folder(tmp_path / "images", datasets.describe("cifar10").classes, IMAGES_PER_CLASS, 5)


@pytest.fixture(params=["CPU", "sim"])
def device(request, tmp_path):
    """The name of the device, whose worker is at work in another process."""
    with ThreadPoolExecutor() as thread, ProcessPoolExecutor(1, warm_start.CONTEXT) as process:
        if request.param == "sim":
            working = thread.submit(request.getfixturevalue("simulated"), work, tmp_path)
        else:
            working = process.submit(simulation.call, dict(os.environ), work, tmp_path)
        until(lambda: locks.is_held(supervision.worker_name(supervision.pool_id(), 0)))
        yield request.param
        (tmp_path / "stop").touch()
        working.result()


def test_three_orders_stream_to_their_table(serve, visit, subset, device, tmp_path):
    finish(sources.add("cifar10", subset))
    page = visit(serve().url + f"/run?dataset=cifar10&model=resnet18&batch_size={BATCH_SIZE}&eval_points=4")
    press(button(page, "Launch"))

    until(is_midway)
    until(lambda: 0 < reached(chart(page, FORGETTING)) < STEPS)
    assert {run.status for run in local.runs().values()} == {"running"} and not result(page).is_visible()
    (tmp_path / "seen").touch()
    appears(result(page))
    said(page, f"Device: {device}")
    assert [run.steps for run in local.runs().values()] == [STEPS] * 3
    until(lambda: reached(chart(page, FORGETTING)) == STEPS)

    runs = {run.spec.order: run for run in local.runs().values()}
    for order, label in {"random": "Random", "low-high": "Low → High", "high-low": "High → Low"}.items():
        run = runs.pop(order)
        assert (run.status, run.steps, run.spec.dataset, run.spec.model) == ("done", STEPS, "cifar10", "resnet18")
        assert run.drift > 0 and "resnet18.a1_in1k" in run.provenance.weights_source
        assert run.provenance.arithmetic == {"CPU": "strict", "sim": "fast"}[device]
        row = page.get_by_role("row").filter(has_text=label).first
        expect(row).to_contain_text(f"{run.final.forget_test_acc:.1f}")
        expect(row).to_contain_text(f"{run.final.retain_test_acc:.1f}")
    assert not runs
