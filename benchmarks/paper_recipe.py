"""A few steps of the `paper` recipe at its real size of 224 px: `python benchmarks/paper_recipe.py MODEL [DEVICE]`.

It fine-tunes on CIFAR-10 from the pretrained weights, and ascends. The pace of the last step gives the forecast.
"""

import time
from itertools import islice

import numpy as np
import worker_like

from explorer.engine.models.finetune import fine_tune
from explorer.engine.runtime import devices, precision
from explorer.engine.setup import make_setup
from explorer.engine.splits import make_splits
from explorer.engine.unlearning import Unlearning
from explorer.jobs import estimate, originals
from explorer.parsing import options
from explorer.records.runs import Provenance
from explorer.spec.request import Request
from explorer.steps import Steps, Work, finish
from explorer.tasks.images.task import IMAGES

STEPS = 2


def last_step_seconds(task: Steps[None]) -> float:
    ends = [time.perf_counter() for _ in islice((event for event in task if isinstance(event, Work)), STEPS)]
    return ends[-1] - ends[-2]


def main(name: str, device_name: str = "cpu") -> None:
    settings = options.resolve({"dataset": "cifar10", "model": name, "recipe": "paper", "lr": 1e-5})
    device, recipe = devices.resolve(device_name), settings.training
    with precision.configured(device, settings.precision):
        data = finish(originals.load_training_data(settings.original, device))
        (model, source), train = finish(data.starting_model(settings.original)), data.train
        training = last_step_seconds(fine_tune(model, train.on(device), recipe, 0, settings.precision))
        splits = make_splits(train, data.test, data.classes, settings.forget_set, settings.sample_sizes, device)
        setup = make_setup(IMAGES, model, splits, settings.precision, Provenance.model_construct())
        ascent = last_step_seconds(Unlearning(setup, settings.runs()[0], np.zeros(len(splits.forget))).fit())
    whole_training = training * recipe.epochs * len(train) / recipe.batch_size
    print(f"{name} from {source}, at {recipe.size} px on {devices.describe(device)}")
    print(f"Fine-tuning: {training:.1f} s a step, {estimate.format_duration(whole_training)} in all")
    print(f"Ascent: {ascent:.1f} s a step, {estimate.format_duration(ascent * sum(setup.epoch_steps(settings)))} a run")
    print(f"Peak host memory: {worker_like.peak_gigabytes():.1f} GB. {estimate.forecast(Request(settings=settings))}")


if __name__ == "__main__":
    worker_like.run(main)
