"""What a worker keeps warm between jobs: data on the device, base models, and what is known of them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch

from explorer import catalog
from explorer.data import scorefile
from explorer.engine import audit, devices, footprint, models, proxies
from explorer.engine.problem import Problem
from explorer.jobs import bases
from explorer.recipes import sample_sizes
from explorer.records import Provenance, Scores, scores_id
from explorer.spec import ENGINE_VERSION, Settings
from explorer.store import local, weights
from explorer.tasks import Task

KEPT = 3


@dataclass
class Setup:
    stock: bases.Materials
    base: bases.Base
    problem: Problem
    references: list[audit.Findings] = field(default_factory=list)  # of the original and the retrained model


class Workbench:
    def __init__(self, backend: Literal["local", "ray"] = "local") -> None:
        self.backend = backend
        self._setups: dict[tuple[object, ...], Setup] = {}
        devices.be_exact()

    def setup(self, settings: Settings, device: torch.device) -> Task[Setup]:
        where = settings.base.id, devices.describe(device)
        key = (*where, settings.forget_class, settings.precision)
        setup = self._setups.pop(key, None)
        if setup is None:
            sibling = next((kept for other, kept in self._setups.items() if other[:2] == where), None)
            stock, base = (sibling.stock, sibling.base) if sibling else (yield from _load(settings, device))
            setup = Setup(stock, base, self._problem(settings, stock, base))
        self._setups[key] = setup
        while len(self._setups) > KEPT:
            del self._setups[next(iter(self._setups))]
        return setup

    def _problem(self, settings: Settings, stock: bases.Materials, base: bases.Base) -> Problem:
        provenance = Provenance(
            data_source=stock.info.source,
            fingerprint=str(stock.info.fingerprint),
            subset=stock.info.subset(settings.training),
            weights_source=base.source,
            base=base.digest,
            backend=self.backend,
            device=devices.describe(stock.train.device),
            engine=ENGINE_VERSION,
            versions=devices.VERSIONS,
        )
        splits, caps = (stock.train, stock.test), sample_sizes(settings.model)
        return Problem(base.model, *splits, stock.classes, settings.forget_class, settings.precision, caps, provenance)


def _load(settings: Settings, device: torch.device) -> Task[tuple[bases.Materials, bases.Base]]:
    stock = yield from bases.materials(settings.base, device)
    if settings.batchnorm == "update" and not weights.base_path(settings.base.id).exists():
        # An untrained model shows as well as a trained one whether the batches can be run.
        untrained = models.place(models.build(stock.plan), device)
        footprint.measure(untrained, stock.train).check(
            settings, int(np.sum(stock.train.labels == settings.forget_class))
        )
    return stock, (yield from bases.base(settings.base, stock))


def scores(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    """The forget set's scores: from the store, or computed and yielded for it."""
    wanted = scores_id(settings, problem.provenance.base)
    found = local.scores(wanted)
    if found is None:
        samples = problem.forget.ids.tolist()
        if settings.proxy == catalog.OWN_SCORES:
            values = scorefile.kept(str(settings.scores), samples)
        else:
            values = (yield from proxies.score(problem, settings)).tolist()
        found = Scores(id=wanted, proxy=str(settings.proxy), samples=samples, values=values)
        yield found
    return np.array(found.values)
