"""A comparison on digits as a plain PyTorch script would make it, on one thread, to hold a launch against."""

import copy
import time

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.data import published
from explorer.spec.comparison import Comparison


def _network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.5), nn.Linear(128, 10)]
    return nn.Sequential(*block(3, 32), *block(32, 64), nn.MaxPool2d(2), *block(64, 128), *head)


@torch.no_grad()
def _predict(model: nn.Module, *splits: Tensor) -> None:
    model.eval()
    for split in splits:
        torch.cat([model(batch).argmax(1) for batch in split.split(256)])


def seconds(settings: Comparison) -> float:
    """Time the same steps and evaluations as the app's: along each run, at its end, and of its two halves."""
    torch.set_num_threads(1)
    data, original = published.digits(), _network()
    train, test = (
        torch.from_numpy(x).permute(0, 3, 1, 2).contiguous() / 255 for x in (data.train_images, data.test_images)
    )
    forget = train[data.train_labels == settings.forget_class]
    _predict(original, test)
    began = time.perf_counter()
    for _ in settings.order:
        model = copy.deepcopy(original)
        optimizer = torch.optim.SGD(model.parameters(), settings.lr, momentum=0.9)
        batches, points = forget[torch.randperm(len(forget))].split(settings.batch_size), settings.eval_points
        for step, batch in list(enumerate(batches)) * settings.epochs:
            optimizer.zero_grad()
            (-F.cross_entropy(model.train()(batch), torch.full([len(batch)], settings.forget_class))).backward()
            optimizer.step()
            if (step + 1) * points // len(batches) > step * points // len(batches):
                _predict(model, test, forget)
        _predict(model, train, test, test, test)
    return time.perf_counter() - began
