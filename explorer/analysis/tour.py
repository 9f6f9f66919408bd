"""The shipped runs that the tour shows."""

from collections.abc import Sequence
from statistics import mean
from typing import Any

import pandas as pd

from explorer.analysis import lookup, series
from explorer.records.library import Library
from explorer.records.runs import Run

# One epoch on digits; every step varies one thing from here.
USUAL = {
    "model": "cnn",
    "batchnorm": "update",
    "optimizer": "sgd-momentum",
    "forget_class": 3,
    "proxy": "mc-dropout",
}
USUAL |= {"batch_size": 4, "lr": 1e-4, "epochs": 1}
SET_UPS: dict[str, dict[str, Any]] = {
    "BatchNorm frozen": {"batchnorm": "frozen"},
    "No BatchNorm": {"model": "vit-micro", "batchnorm": "frozen", "lr": 3e-4},
    "Frozen, Adam": {"batchnorm": "frozen", "optimizer": "adam", "lr": 1e-5},
    "No BatchNorm, Adam": {"model": "vit-micro", "batchnorm": "frozen", "optimizer": "adam", "lr": 1e-4},
}


MATCHED = {
    "Digits, small CNN": ("digits-equal", "cnn", "sgd-momentum"),
    "Digits, transformer": ("digits-equal", "vit-micro", "sgd-momentum"),
    "CIFAR-10, ResNet-18": ("cifar10-equal", "resnet18", "sgd-momentum"),
    "CIFAR-10, ResNet-18, Adam": ("cifar10-equal", "resnet18", "adam"),
}


COMPUTED = {
    "CIFAR-10, ship": ("cifar10-orders", "resnet18", "ship"),
    "CIFAR-10, automobile": ("cifar10-orders", "resnet18", "automobile"),
    "Digits, transformer": ("digits-orders", "vit-micro", "3"),
    "Digits, small CNN": ("digits-orders", "cnn", "3"),
}


CONTEST_SET_UP = "Digits, transformer"
CONTEST = {"model": "vit-micro", "forget_class": 3, "proxy": "loss", "batchnorm": "frozen", "ascent_dropout": False}
CONTEST |= {"match_forget": 10, "batch_size": 4, "epochs": 1, "eval_points": 1, "order_rounds": 4}
CONTEST_SHUFFLES = 6


def computed(library: Library, set_up: str) -> list[Run]:
    name, model, forgotten = COMPUTED[set_up]
    rows = lookup.where(library.experiment_table(name), model=model, forget_class_name=forgotten)
    return library.runs_from_table(rows)


def matched(library: Library, set_up: str) -> list[Run]:
    name, model, optimizer = MATCHED[set_up]
    return library.runs_from_table(lookup.where(library.experiment_table(name), model=model, optimizer=optimizer))


def experiment(library: Library, name: str) -> list[Run]:
    return library.runs(library.experiment_table(name).id.tolist())


def pictured(library: Library) -> list[Run]:
    """Return the shipped runs of the Run page's opening example."""
    table = library.experiment_table("digits-pictures")
    return library.runs_from_table(lookup.where(table, batchnorm="update", lr=USUAL["lr"]))


def of_a_language_model(library: Library) -> list[Run]:
    return library.runs_from_table(library.experiment_table("facts-tour"))


def opening(library: Library) -> list[Run]:
    return experiment(library, "cifar10-table1")


def rows(library: Library, name: str, **changes: Any) -> pd.DataFrame:
    """Return an experiment's runs at the usual settings but for `changes`. A change to None leaves a setting free."""
    wanted = {field: value for field, value in (USUAL | changes).items() if value is not None}
    return lookup.where(library.experiment_table(name), **wanted)


def runs(library: Library, name: str, **changes: Any) -> list[Run]:
    return library.runs(rows(library, name, **changes).id.tolist())


def ends(chosen: Sequence[Run]) -> dict[str, float]:
    """Return each order's final forget-test accuracy, averaged over its seeds."""
    finished = [group for group in series.group(chosen) if group.done]
    return {group.label: mean(run.final.forget for run in group.runs if run.final) for group in finished}


def share_without_weights(usual: Sequence[Run], still: Sequence[Run]) -> float:
    """Return how much of the usual fall in forget accuracy is there at rate 0, as a fraction."""
    start = usual[0].original.forget
    return (start - mean(ends(still).values())) / (start - mean(ends(usual).values()))
