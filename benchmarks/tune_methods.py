"""Tunes every method with the same effort, on CIFAR-10: `python benchmarks/tune_methods.py FORGET [METHOD…]`.

Each method gets three trials of one setting, on base seed 2, which a table should then not use. The first is at its
published value. A trial that forgets less than the retrained model, and is otherwise sound, is followed by a stronger
one, and any other by a weaker one. The trial whose three accuracies are nearest to the retrained model's is printed as
a grid.
"""

import math
from typing import Any

import worker_like

from explorer.engine.runtime.devices import CPU
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.records import Accuracies, Run
from explorer.spec import catalog, options
from explorer.spec.request import Request
from explorer.store import comparisons, library
from explorer.tasks import finish

TRIALS, FACTOR = 3, 5
MAX_EPOCHS = 3  # those of the recipe: no method may take more passes than retraining does
DAMAGE = 10  # points of test accuracy below the retrained model's
ASCENT_LR = 1e-5  # the paper's
SHARED = {
    "dataset": "cifar10",
    "model": "resnet18",
    "recipe": "quick",
    "input_size": 32,
    "base_seed": 2,
    "order": "random",
    "eval_points": 1,
}


def settings_at(method: str, strength: float) -> dict[str, Any]:
    """Return a method's settings at a multiple of its published strength."""
    usual = options.resolve(SHARED | {"method": method})
    if method == "ssd":
        weighting = usual.configured_method.model_dump()["selection_weighting"] / strength
        return {"method": method, "param": f"selection_weighting={weighting:.2g}"}
    lr = (ASCENT_LR if method == catalog.ASCENT else usual.lr) * strength
    return {"method": method, "lr": float(f"{lr:.2g}"), "epochs": min(usual.epochs, MAX_EPOCHS)}


def carry_out(given: dict[str, Any], workspaces: Workspaces) -> Run:
    settings = options.resolve(SHARED | given)
    finish(execute(Request(settings=settings), workspaces, CPU))
    return comparisons.results([settings])[0]


def retrained_accuracies(forget: str, workspaces: Workspaces) -> Accuracies:
    run = carry_out({"forget": forget} | settings_at(catalog.ASCENT, 1), workspaces)
    if library.audit(run.id) is None:
        finish(execute(Request(kind="audit", settings=run.spec.comparison()), workspaces, CPU))
    audit = library.audit(run.id)
    assert audit and audit.retrained
    return audit.retrained


def accuracy_gap(run: Run, retrained: Accuracies) -> float:
    names = ("forget_train_acc", "retain_train_acc", "retain_test_acc")
    return sum(abs(getattr(run.final, n) - getattr(retrained, n)) for n in names) / 3 if run.final else math.inf


def tune(method: str, forget: str, retrained: Accuracies, workspaces: Workspaces) -> dict[str, Any]:
    too_weak, too_strong, strength, tried = 0.0, math.inf, 1.0, []
    for _ in range(TRIALS):
        run = carry_out({"forget": forget} | (given := settings_at(method, strength)), workspaces)
        tried.append((accuracy_gap(run, retrained), given))
        print(f"# {given}: gap {tried[-1][0]:.1f}, {run.final.as_dict() if run.final else run.status}", flush=True)
        is_sound = run.final and run.final.retain_test_acc > retrained.retain_test_acc - DAMAGE
        if is_sound and run.final and run.final.forget_train_acc > retrained.forget_train_acc:
            too_weak = strength
        else:
            too_strong = strength
        if too_weak and math.isfinite(too_strong):
            strength = math.sqrt(too_weak * too_strong)
        else:
            strength = strength * FACTOR if too_weak else strength / FACTOR
    return min(tried, key=lambda trial: trial[0])[1]


def main(forget: str, *methods: str) -> None:
    workspaces = Workspaces()
    retrained = retrained_accuracies(forget, workspaces)
    print(f"# Retrained: {retrained.as_dict()}")
    for method in methods or catalog.METHODS:
        best = {"forget": forget} | tune(method, forget, retrained, workspaces)
        print("[[grid]]", *(f"{name} = {value!r}" for name, value in best.items()), "", sep="\n", flush=True)


if __name__ == "__main__":
    worker_like.run(main)
