"""How well recipes learn a few thousand 28 px images, beside a plain script: `python benchmarks/own_images.py`.

The images are scikit-learn's digits, enlarged, and each turned, shifted and made noisy twice. That gives 2,694 to train
on, and 900 from other digits to test on. The plain script is two convolutions and two linear layers, with 10 epochs.
"""

import sys
import time

import numpy as np
import older
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

from explorer.data import datasets
from explorer.engine.runtime.devices import CPU
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.steps import finish


def make_images() -> datasets.Images:
    digits, stream = load_digits(), np.random.RandomState(0)

    def distorted(pixels: np.ndarray) -> np.ndarray:
        canvas = Image.new("L", (28, 28))
        large = Image.fromarray((pixels * 255 / 16).astype(np.uint8)).resize((20, 20), Image.Resampling.BICUBIC)
        canvas.paste(large, tuple(stream.randint(2, 7, 2).tolist()))
        turned = np.array(canvas.rotate(stream.uniform(-15, 15), Image.Resampling.BILINEAR))
        return (turned + stream.normal(0, 12, (28, 28))).clip(0, 255).astype(np.uint8)[..., None].repeat(3, 2)

    rows = np.repeat(np.arange(len(digits.target)), 2)
    images, labels, test = np.stack([distorted(digits.images[row]) for row in rows]), digits.target[rows], rows % 4 == 0
    return datasets.Images("digits", [*"0123456789"], images[~test], labels[~test], images[test], labels[test])


def plain_script(images: datasets.Images) -> float:
    torch.manual_seed(0)
    convolutions = nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10))
    train, test = (torch.tensor(x).permute(0, 3, 1, 2) / 127.5 - 1 for x in (images.train_images, images.test_images))
    optimizer, labels = torch.optim.Adam(model.parameters(), 1e-3), torch.tensor(images.train_labels)
    for _ in range(10):
        for rows in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(train[rows]), labels[rows]).backward()
            optimizer.step()
    return 100 * float((model(test).argmax(1).numpy() == images.test_labels).mean())


def by_recipe(recipe: str) -> float:
    setup = finish(Workspaces().get(options.resolve({"dataset": "distorted", "recipe": recipe}), CPU)).setup
    return finish(setup.original.evaluate()).evaluation.test_acc


if __name__ == "__main__":
    with older.scratch_home():
        datasets.select(datasets.save("distorted", made := make_images()))
        for name in sys.argv[1:] or ["plain", "quick", "adaptive"]:
            began = time.perf_counter()
            accuracy = plain_script(made) if name == "plain" else by_recipe(name)
            print(f"{name}: {accuracy:.1f}% in {time.perf_counter() - began:.0f} s", flush=True)
