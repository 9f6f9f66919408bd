"""What a round of the search for an order costs: `python benchmarks/orders.py DATASET MODEL [EPOCHS ...]`.

Time is the processor's on one thread, in ascents of the same run. Memory is the most that the backward pass holds of
the path, in copies of the weights. More epochs give more steps.
"""

import time
import weakref
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import worker_like

from explorer.engine.runtime.devices import CPU
from explorer.engine.unlearning import Unlearning
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options
from explorer.steps import Steps, finish
from explorer.tasks.images.order_search import ascent_path, order
from explorer.tasks.images.order_search.order_objective import make_objective

ROUNDS = 2


def seconds(task: Steps[object]) -> float:
    began = time.process_time()
    finish(task)
    return time.process_time() - began


def measure(given: dict[str, object]) -> str:
    settings = options.resolve(given | {"order": "optimized", "order_rounds": ROUNDS, "ascent_dropout": False})
    setup, (wanted,) = finish(Workspaces().get(settings, CPU)).setup, settings.searches()
    searcher = order.OrderSearch(finish(make_objective(setup)), wanted)
    places = np.random.RandomState(0).permutation(len(setup.splits.forget))
    best, found_order = finish(searcher.begin([order.Start("random", places, settings.lr)]))
    ascent = seconds(Unlearning(setup, wanted.run.replace(lr=best.lr), places).fit())

    alive: weakref.WeakValueDictionary[object, ascent_path.State] = weakref.WeakValueDictionary()
    counts, make_state = [], ascent_path.State

    def counted(*fields: Any) -> ascent_path.State:
        alive[object()] = state = make_state(*fields)
        counts.append(len(alive))
        return state

    with patch.object(ascent_path, "State", counted):
        each_round = seconds(searcher.improve(best, found_order)) / ROUNDS
    kept = sum(search_round.kept for search_round in found_order.rounds[1:])
    return (
        f"{sum(setup.epoch_steps(settings))} steps: an ascent {ascent:.1f} s, "
        f"a round {each_round / ascent:.1f} ascents "
        f"({kept} of {ROUNDS} kept); {2 * max(counts)} copies of the weights; "
        f"peak {worker_like.peak_gigabytes():.1f} GB"
    )


def main(dataset: str, model: str, *epochs: str) -> None:
    torch.set_num_threads(1)
    for count in epochs or ["1"]:
        print(measure({"dataset": dataset, "model": model, "epochs": count}), flush=True)


if __name__ == "__main__":
    worker_like.run(main)
