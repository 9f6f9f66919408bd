"""What a worker keeps warm between jobs: data on the device, original models, and what is known of them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Literal, NamedTuple

import torch

from explorer.engine import importing
from explorer.engine.runtime import devices, precision
from explorer.engine.setup import Setup, choose_hardest, make_setup
from explorer.engine.splits import make_splits
from explorer.engine.task import Original
from explorer.engine.users_code.user_functions import with_functions
from explorer.identity import ENGINE_VERSION
from explorer.jobs import originals
from explorer.records.runs import Provenance
from explorer.spec.forget import ForgetSet
from explorer.spec.settings import Settings
from explorer.steps import Steps, with_progress
from explorer.store import comparisons, original_digests, weights
from explorer.tasks.lookup import task_of

MAX_KEPT = 3


class Workspace(NamedTuple):
    original: Original
    setup: Setup


@contextmanager
def with_users_pieces(workspace: Workspace, settings: Settings) -> Iterator[Workspace]:
    """Load the proxy, orders and metrics that come from a user's files. A method is loaded for each run."""
    with ExitStack() as loaded:
        functions = {
            (kept.kind, name): loaded.enter_context(importing.kept_function(kept.kind, name))
            for kept, name in settings.user_code
            if kept.kind not in ("model", "method")
        }
        setup = workspace.setup
        yield workspace._replace(setup=replace(setup, pieces=with_functions(setup.pieces, functions)))


class Workspaces:
    """The workspaces that were used last."""

    def __init__(self, backend: Literal["local", "ray"] = "local") -> None:
        self.backend = backend
        self._kept: dict[tuple[object, ...], Workspace] = {}

    def get(self, settings: Settings, device: torch.device) -> Steps[Workspace]:
        base_key = settings.original.id, devices.describe(device)
        weights_now = original_digests.current(settings.original)
        self._kept = {  # the original may have been removed or trained again
            key: kept for key, kept in self._kept.items() if key[:2] != base_key or kept.original.digest == weights_now
        }
        key = (*base_key, settings.forget_set, settings.precision, settings.uses_retain_samples)
        workspace = self._kept.pop(key, None)
        if workspace is None:
            sibling = next((kept for other, kept in self._kept.items() if other[:2] == base_key), None)
            original = sibling.original if sibling else (yield from _load(settings, device))
            choosing = choose_hardest(settings.forget_set, original.model, original.data.train)
            forget_set = yield from with_progress(choosing, "score", len(original.data.train))
            workspace = Workspace(original, self._make_setup(settings, forget_set, original))
        self._kept[key] = workspace
        while len(self._kept) > MAX_KEPT:
            del self._kept[next(iter(self._kept))]
        return workspace

    def clear(self) -> None:
        self._kept.clear()

    def _make_setup(self, settings: Settings, forget_set: ForgetSet, original: Original) -> Setup:
        data = original.data
        provenance = Provenance(
            data_source=data.info.source,
            fingerprint=str(data.info.fingerprint),
            subset=data.info.subset(settings.training),
            weights_source=original.source,
            base=original.digest,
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
            settings.sample_sizes,
            data.device,
            settings.uses_retain_samples,
            settings.task,
            data.further,
        )
        setup = make_setup(task_of(settings), original.model, splits, settings.precision, provenance)
        return replace(setup, run_id=lambda spec: comparisons.run_ids([spec], original.digest)[0])


def _load(settings: Settings, device: torch.device) -> Steps[Original]:
    data = yield from originals.load_training_data(settings.original, device)
    if settings.batchnorm == "update" and not weights.original_path(settings.original.id).exists():
        # An untrained model shows as well as a trained one whether the batches can be run.
        sizes = settings.data_sizes(data.info.counts(settings.training)[0])
        task_of(settings).check_batches(data.build(), data.train[:2].on(device), settings, sizes)
    original = yield from originals.load_or_train(settings.original, data)
    original_digests.record(settings.original, original.digest)
    return original
