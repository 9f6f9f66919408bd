"""What a worker keeps warm between jobs: data on the device, base models, and what is known of them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch

from explorer.data import scorefile
from explorer.engine import audit, devices, footprint, models, precision, proxies
from explorer.engine.problem import Problem
from explorer.jobs import bases
from explorer.records import Provenance, Report, Scores, scores_id
from explorer.reports import Original
from explorer.spec import catalog
from explorer.spec.identity import ENGINE_VERSION, digest
from explorer.spec.recipes import sample_sizes
from explorer.spec.settings import Settings
from explorer.store import local, weights
from explorer.tasks import Task

KEPT = 3


@dataclass
class Setup:
    materials: bases.Materials
    base: bases.Base
    problem: Problem
    # By the user's weights for the retrained model, if any.
    references: dict[str | None, audit.References] = field(default_factory=dict)


class Setups:
    def __init__(self, backend: Literal["local", "ray"] = "local") -> None:
        self.backend = backend
        self._kept: dict[tuple[object, ...], Setup] = {}

    def get(self, settings: Settings, device: torch.device) -> Task[Setup]:
        where = settings.base.id, devices.describe(device)
        key = (*where, settings.forget_set, settings.precision, settings.alpha > 0)
        setup = self._kept.pop(key, None)
        if setup is None:
            sibling = next((kept for other, kept in self._kept.items() if other[:2] == where), None)
            materials, base = (sibling.materials, sibling.base) if sibling else (yield from _load(settings, device))
            setup = Setup(materials, base, self._problem(settings, materials, base))
        self._kept[key] = setup
        while len(self._kept) > KEPT:
            del self._kept[next(iter(self._kept))]
        return setup

    def clear(self) -> None:
        self._kept.clear()

    def _problem(self, settings: Settings, materials: bases.Materials, base: bases.Base) -> Problem:
        provenance = Provenance(
            data_source=materials.info.source,
            fingerprint=str(materials.info.fingerprint),
            subset=materials.info.subset(settings.training),
            weights_source=base.source,
            base=base.digest,
            backend=self.backend,
            device=devices.describe(materials.device),
            engine=ENGINE_VERSION,
            versions=devices.VERSIONS,
            arithmetic=precision.arithmetic(materials.device, settings.precision),
        )
        splits, caps = (materials.train, materials.test), sample_sizes(settings.model)
        forgotten, rehearsed = settings.forget_set, settings.alpha > 0
        return Problem(
            base.model, *splits, materials.classes, forgotten, settings.precision, caps, provenance, rehearsed
        )


def _load(settings: Settings, device: torch.device) -> Task[tuple[bases.Materials, bases.Base]]:
    materials = yield from bases.load_materials(settings.base, device)
    if settings.batchnorm == "update" and not weights.base_path(settings.base.id).exists():
        # An untrained model shows as well as a trained one whether the batches can be run.
        untrained = models.place(models.build(materials.plan), device)
        footprint.measure(untrained, materials.train[:2].on(device)).check(
            settings, settings.forget_set.sizes(materials.info.counts(settings.training)[0])
        )
    return materials, (yield from bases.load_or_train(settings.base, materials))


def scores(problem: Problem, settings: Settings) -> Task[np.ndarray]:
    """The forget set's scores: from the store, or computed and yielded for it."""
    wanted = scores_id(settings, problem.provenance.base)
    found = local.scores(wanted)
    if found is None:
        samples = problem.forget.ids.tolist()
        if settings.proxy == catalog.OWN_SCORES:
            values = scorefile.load(str(settings.scores), samples)
        else:
            values = (yield from proxies.score(problem, settings)).tolist()
        found = Scores(id=wanted, proxy=str(settings.proxy), samples=samples, values=values)
        yield found
    return np.array(found.values)


def original(problem: Problem, settings: Settings) -> Task[Original]:
    """The base's evaluation, likewise. A worker that has been idle would otherwise start with seconds of it."""
    facts = settings.base.id, problem.provenance, str(settings.forget_set), problem.precision, problem.sizes
    if found := local.report(wanted := f"original-{digest(*facts)}"):
        problem.known = Original(**found.body)
    known = yield from problem.original()
    if not found:
        yield Report(id=wanted, body=known.model_dump())
    return known
