"""The product's main job, from the Run page to a device that is not the CPU."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import simulation
import timm
from driving import button, chart, press, reached, result, said
from playwright.sync_api import expect
from safetensors.torch import save_file
from support import image_folder, until

from explorer.data import datasets, hub, sources
from explorer.jobs import locks, supervision
from explorer.store import local
from explorer.tasks import finish


def work_with_stand_in_weights(weights, stop_file):
    def download(_repository, _file):
        yield from ()
        return weights

    with patch.object(hub, "download", download):
        simulation.work_until(stop_file.exists)


def test_a_cifar10_comparison_with_resnet18_streams_from_the_simulated_device(serve, visit, simulated, tmp_path):
    """Ten tiny classes stand in for the images, and random weights for the pretrained ones."""
    finish(sources.add("cifar10", image_folder(tmp_path / "images", datasets.describe("cifar10").classes, 6, 2)))
    save_file(timm.create_model("resnet18").state_dict(), weights := tmp_path / "model.safetensors")
    with ThreadPoolExecutor() as pool:
        working = pool.submit(simulated, work_with_stand_in_weights, weights, stop_file := tmp_path / "stop")
        try:
            until(lambda: locks.is_held(supervision.worker_name(supervision.pool_id(), 0)))
            page = visit(serve().url + "/run?dataset=cifar10&model=resnet18&batch_size=2&lr=1e-5&eval_points=3")
            press(button(page, "Launch"))
            expect(result(page)).to_be_visible()
            said(page, "Device: sim")
            until(lambda: reached(chart(page, "Accuracy on the forgotten class")) == 3)
        finally:
            stop_file.touch()
    working.result()
    runs = local.runs().values()
    assert [(run.status, run.steps, run.provenance.arithmetic) for run in runs] == [("done", 3, "fast")] * 3
    assert all(run.drift > 0 and "resnet18.a1_in1k" in run.provenance.weights_source for run in runs)
