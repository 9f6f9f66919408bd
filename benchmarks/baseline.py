"""The same work in plain PyTorch, as a researcher would write it. It uses nothing of the explorer."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision import transforms


class Pictures(Dataset[tuple[Tensor, int]]):
    def __init__(self, images: np.ndarray, labels: np.ndarray, size: int, mean: Sequence[float], std: Sequence[float]):
        self.images, self.labels = np.array(images), np.array(labels)
        steps = [transforms.Resize(size), transforms.ToTensor(), transforms.Normalize(mean, std)]
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), int(self.labels[index])


def batches(model: nn.Module, data: Dataset[tuple[Tensor, int]], size: int) -> Iterator[tuple[Tensor, Tensor]]:
    device = next(model.parameters()).device
    for x, y in DataLoader(data, size):
        yield x.to(device), y.to(device)


@torch.no_grad()
def mc_dropout(model: nn.Module, data: Pictures, passes: int = 30) -> np.ndarray:
    freeze_statistics(model.train())
    scores = []
    for x, _ in batches(model, data, 128):
        mean = torch.stack([model(x).softmax(1) for _ in range(passes)]).mean(0)
        scores.append(-(mean * mean.clamp_min(1e-12).log()).sum(1))
    return torch.cat(scores).cpu().numpy()


def gradient_norms(model: nn.Module, data: Pictures) -> np.ndarray:
    model.eval()
    norms = []
    for x, y in batches(model, data, 1):
        model.zero_grad()
        F.cross_entropy(model(x), y).backward()
        norms.append(float(nn.utils.get_total_norm([p.grad for p in model.parameters() if p.grad is not None])))
    return np.array(norms)


def freeze_statistics(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()


def ascend(
    base: nn.Module, data: Pictures, order: np.ndarray, lr: float, batch_size: int, frozen: bool = False
) -> nn.Module:
    """One epoch, logging what the explorer logs: each step's loss, gradient norm and drift."""
    model, log = copy.deepcopy(base).train(), []
    if frozen:
        freeze_statistics(model)
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.9)
    for x, y in batches(model, Subset(data, order.tolist()), batch_size):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        (-loss).backward()
        grad_norm = nn.utils.get_total_norm([p.grad for p in model.parameters() if p.grad is not None])
        optimizer.step()
        with torch.no_grad():
            moves = [(p - start).norm() for p, start in zip(model.parameters(), base.parameters(), strict=True)]
        log.append((loss.item(), grad_norm.item(), torch.stack(moves).norm().item()))
    return model


@torch.no_grad()
def accuracy(model: nn.Module, data: Pictures) -> float:
    model.eval()
    return 100 * sum(int((model(x).argmax(1) == y).sum()) for x, y in batches(model, data, 128)) / len(data)


def bisect(
    base: nn.Module, data: Pictures, order: np.ndarray, batch_size: int, target: float, within: float
) -> tuple[nn.Module, int, float]:
    """Halve the range of rates from 1e-6 to 1e-2 on a log scale. Returns the last model, the trials and its rate."""
    low, high, trials = 1e-6, 1e-2, 0
    while True:
        lr, trials = (low * high) ** 0.5, trials + 1
        model = ascend(base, data, order, lr, batch_size, frozen=True)
        if abs((left := accuracy(model, data)) - target) <= within or trials == 14:
            return model, trials, lr
        low, high = (lr, high) if left > target else (low, lr)
