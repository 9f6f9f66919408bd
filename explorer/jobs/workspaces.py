"""What a worker keeps warm between jobs: data on the device, original models, and what is known of them."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import torch

from explorer.engine.audit.report import References
from explorer.engine.models import zoo
from explorer.engine.runtime import devices, precision
from explorer.engine.runtime.memory import profile_memory
from explorer.engine.setup import Setup, choose_hardest, make_setup
from explorer.engine.splits import make_splits
from explorer.identity import ENGINE_VERSION
from explorer.jobs import bases
from explorer.records.runs import Provenance
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import sample_sizes
from explorer.spec.settings import OriginalSpec, Settings
from explorer.steps import Steps, with_progress
from explorer.store import base_digests, comparisons, weights
from explorer.user_files.kept_data import sample_lists

MAX_KEPT = 3
BUILT_TRAINED = "the model's code builds it with trained weights, which may have seen the forget set"


@dataclass
class Workspace:
    data: bases.TrainingData
    base: bases.Base
    setup: Setup
    # By the digest of the user's weights for the retrained model, or None for ours.
    references: dict[str | None, References] = field(default_factory=dict)

    def retrained_spec(self, settings: Settings) -> OriginalSpec:
        """Return the model that lacks the forget set. The hardest samples depend on the weights, so they are listed."""
        if not (forget_set := self.setup.splits.forget_set).hardest:
            return settings.retrained
        sample_lists.save(list(forget_set.rows))
        return settings.retrained_without(forget_set.rows)

    def is_built_trained(self, settings: Settings) -> Steps[bool]:
        data = self.data
        if not data.blueprint.user_model:
            return False
        untrained = zoo.build(data.blueprint, settings.base_seed).to(data.device)
        accuracy = (yield from self.setup.evaluator.predict(untrained, self.setup.splits.test)).accuracy
        largest_class = 100 * np.bincount(data.test.labels).max() / len(data.test)
        return accuracy > (100 + largest_class) / 2

    def retrained(
        self, settings: Settings, user_weights: str | None = None
    ) -> Steps[tuple[bases.Base | None, str | None]]:
        """Return the model without the forget set or, where our recipe cannot give one, None and perhaps the reason."""
        if user_weights:
            given = settings.retrained.model_copy(update={"weights": user_weights, "weights_key": settings.weights_key})
            return (yield from bases.load_or_train(given, self.data)), None
        if settings.weights:
            return None, None
        if (yield from self.is_built_trained(settings)):
            return None, BUILT_TRAINED
        return (yield from bases.load_or_train(self.retrained_spec(settings), self.data)), None


class Workspaces:
    """The workspaces that were used last."""

    def __init__(self, backend: Literal["local", "ray"] = "local") -> None:
        self.backend = backend
        self._kept: dict[tuple[object, ...], Workspace] = {}

    def get(self, settings: Settings, device: torch.device) -> Steps[Workspace]:
        base_key = settings.base.id, devices.describe(device)
        weights_now = base_digests.current(settings.base)
        self._kept = {  # the original may have been removed or trained again
            key: kept for key, kept in self._kept.items() if key[:2] != base_key or kept.base.digest == weights_now
        }
        key = (*base_key, settings.forget_set, settings.precision, settings.uses_retain_samples)
        workspace = self._kept.pop(key, None)
        if workspace is None:
            sibling = next((kept for other, kept in self._kept.items() if other[:2] == base_key), None)
            data, base = (sibling.data, sibling.base) if sibling else (yield from _load(settings, device))
            choosing = choose_hardest(settings.forget_set, base.model, data.train)
            forget_set = yield from with_progress(choosing, "score", len(data.train))
            workspace = Workspace(data, base, self._make_setup(settings, forget_set, data, base))
        self._kept[key] = workspace
        while len(self._kept) > MAX_KEPT:
            del self._kept[next(iter(self._kept))]
        return workspace

    def clear(self) -> None:
        self._kept.clear()

    def _make_setup(
        self, settings: Settings, forget_set: ForgetSet, data: bases.TrainingData, base: bases.Base
    ) -> Setup:
        provenance = Provenance(
            data_source=data.info.source,
            fingerprint=str(data.info.fingerprint),
            subset=data.info.subset(settings.training),
            weights_source=base.source,
            base=base.digest,
            backend=self.backend,
            device=devices.describe(data.device),
            engine=ENGINE_VERSION,
            versions=devices.VERSIONS,
            arithmetic=precision.arithmetic(data.device, settings.precision),
        )
        splits = make_splits(
            data.train,
            data.test,
            data.classes,
            forget_set,
            sample_sizes(settings.model),
            data.device,
            settings.uses_retain_samples,
        )
        setup = make_setup(base.model, splits, settings.precision, provenance)
        return replace(setup, run_id=lambda spec: comparisons.run_ids([spec], base.digest)[0])


def _load(settings: Settings, device: torch.device) -> Steps[tuple[bases.TrainingData, bases.Base]]:
    data = yield from bases.load_training_data(settings.base, device)
    if settings.batchnorm == "update" and not weights.base_path(settings.base.id).exists():
        # An untrained model shows as well as a trained one whether the batches can be run.
        memory = profile_memory(zoo.build(data.blueprint).to(device), data.train[:2].on(device))
        memory.check(settings, settings.data_sizes(data.info.counts(settings.training)[0]))
    base = yield from bases.load_or_train(settings.base, data)
    base_digests.record(settings.base, base.digest)
    return data.with_preprocessing(base.preprocessing), base
