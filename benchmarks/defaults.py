"""What the methods' default rates on digits do: `python benchmarks/defaults.py [--search] [METHOD ...]`.

For Random (seed 0) with every other setting at its default, it prints forget-train / retain-test accuracy. With
`--search` it is at the rate that leaves 30% of the forget set, whose multiple of ascent's is what the catalog holds.
"""

import argparse
from itertools import product

import numpy as np
import torch

from explorer.engine import runs, search
from explorer.engine.ascent import Ascent
from explorer.jobs.setups import Setups
from explorer.reports import Search
from explorer.spec import catalog, options
from explorer.tasks import finish

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("methods", nargs="*", default=list(catalog.METHODS)[1:])
parser.add_argument("--search", action="store_true")
asked, setups = parser.parse_args(), Setups()
torch.set_num_threads(1)
MODES = ("cnn", "update"), ("cnn", "frozen"), ("vit-micro", "frozen")

for method, (model, batchnorm), optimizer in product(asked.methods, MODES, ("sgd-momentum", "adam")):
    usual = {"model": model, "batchnorm": batchnorm, "optimizer": optimizer, "order": "random"}
    settings = options.resolve(usual | {"method": method})
    problem = finish(setups.get(settings, torch.device("cpu"))).problem
    spec, scores, known = settings.runs()[0], np.zeros(len(problem.forget)), dict[str, Search]()
    if asked.search:
        spec = spec.replace(
            lr=finish(search.find(problem, settings.replace(match_forget=30).searches()[0], scores, known)).lr
        )
    finish(runs.climb(ascent := Ascent(problem, spec, scores)))
    end = finish(problem.evaluate(ascent.model))
    tried = [f"{t.lr:g}: {t.forget_acc or 0:.0f}" for each in known.values() for t in each.trials]
    figures = f"{spec.lr / options.resolve(usual).lr:.3g}×, {end.forget_train_acc:.0f} / {end.retain_test_acc:.0f}"
    print(method, model, batchnorm, optimizer, figures, *tried, sep=", ", flush=True)
