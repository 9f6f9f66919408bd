"""Tunes every method with the same effort, on CIFAR-10: `python benchmarks/tune_methods.py FORGET [METHOD…]`.

Each method gets three trials of one setting, with a seed that the table does not use. The first is at its published
value. A trial that forgets less than the retrained model, and is otherwise sound, is followed by a stronger one, and
any other by a weaker one. The trial that ends nearest to the retrained model is printed as a grid. Trials are judged on
the forget set and on retain training samples that no table reports on.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import worker_like

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.runtime.devices import CPU
from explorer.engine.search import trials
from explorer.engine.setup import Setup
from explorer.jobs import bases
from explorer.jobs.workspaces import Workspaces
from explorer.spec import catalog, options
from explorer.tasks import finish

TRIALS, FACTOR = 3, 5
EPOCHS = 1  # for every method: a third of what retraining takes
RETAIN_SAMPLES = 1000
DAMAGE = 10  # points of retain accuracy below the retrained model's
ASCENT_LR = 1e-5  # the paper's
SHARED = {
    "dataset": "cifar10",
    "model": "resnet18",
    "recipe": "quick",
    "input_size": 32,
    "base_seed": 2,
    "order": "random",
    "seeds": [3],
}


class Outcome(NamedTuple):
    forget: float
    retain: float


def settings_at(method: str, strength: float) -> dict[str, Any]:
    """Return a method's settings at a multiple of its published strength."""
    usual = options.resolve(SHARED | {"method": method})
    if method == "ssd":
        weighting = usual.configured_method.model_dump()["selection_weighting"] / strength
        return {"method": method, "param": f"selection_weighting={weighting:.2g}"}
    lr = (ASCENT_LR if method == catalog.ASCENT else usual.lr) * strength
    return {"method": method, "lr": float(f"{lr:.2g}"), "epochs": EPOCHS}


def measure(setup: Setup, model: ModelAdapter) -> Outcome:
    judged_on = setup.splits.forget, setup.splits.unreported_retain.stratified(RETAIN_SAMPLES)
    return Outcome(*(finish(setup.evaluator.predict(model, samples)).accuracy for samples in judged_on))


def tune(setup: Setup, method: str, forget: str, retrained: Outcome) -> dict[str, Any]:
    too_weak, too_strong, strength, tried = 0.0, math.inf, 1.0, []
    for _ in range(TRIALS):
        given = {"forget": forget} | settings_at(method, strength)
        (spec,) = options.resolve(SHARED | given).runs()
        ascended = finish(trials.ascend(setup, spec, np.zeros(len(setup.splits.forget)), to_the_end=True))
        outcome = measure(setup, ascended.model) if ascended.forget else Outcome(-math.inf, -math.inf)
        tried.append((abs(outcome.forget - retrained.forget) + abs(outcome.retain - retrained.retain), given))
        print(f"# {given}: forget {outcome.forget:.1f}, retain {outcome.retain:.1f}", flush=True)
        if outcome.retain > retrained.retain - DAMAGE and outcome.forget > retrained.forget:
            too_weak = strength
        else:
            too_strong = strength
        if too_weak and math.isfinite(too_strong):
            strength = math.sqrt(too_weak * too_strong)
        else:
            strength = strength * FACTOR if too_weak else strength / FACTOR
    return min(tried, key=lambda trial: trial[0])[1]


def main(forget: str, *methods: str) -> None:
    settings = options.resolve(SHARED | {"forget": forget, "method": "finetune"})
    workspace = finish(Workspaces().get(settings, CPU))
    retrained = measure(workspace.setup, finish(bases.load_or_train(settings.retrained, workspace.materials)).model)
    print(f"# Retrained: forget {retrained.forget:.1f}, retain {retrained.retain:.1f}")
    for method in methods or catalog.METHODS:
        best = tune(workspace.setup, method, forget, retrained)
        print("[[grid]]", *(f"{name} = {value!r}" for name, value in best.items()), "", sep="\n", flush=True)


if __name__ == "__main__":
    worker_like.run(main)
