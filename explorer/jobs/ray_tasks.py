"""A Ray task. The node has a scratch home of its own: all that it needs arrives as arguments, and results go back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from explorer.data import datasets
from explorer.engine.experiment import get_scores
from explorer.engine.runtime import devices, precision
from explorer.jobs import originals, scheduler, scratch
from explorer.jobs.execute import execute
from explorer.jobs.stored_results import StoredResults
from explorer.jobs.storing import storing
from explorer.jobs.workspaces import Workspaces, with_users_pieces
from explorer.paths import atomic, home
from explorer.records.keyed import Scores, scores_id
from explorer.records.runs import Record
from explorer.spec.comparison import Comparison
from explorer.spec.origin import OriginalSpec
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import comparisons, local, weights


@dataclass(frozen=True)
class Payload:
    """Something that a task needs or has made."""

    files: dict[str, bytes]  # by path within the home
    records: list[Record]


@dataclass(frozen=True)
class Data:
    info: datasets.Info
    images: datasets.Dataset


def pack(*paths: Path) -> Payload:
    return Payload({path.relative_to(home()).as_posix(): path.read_bytes() for path in paths}, [])


def unpack(payload: Payload) -> None:
    for name, content in payload.files.items():
        folder, file = name.split("/")
        if not (path := home(folder) / file).exists():
            with atomic(path) as unfinished:
                unfinished.write_bytes(content)
    local.write(payload.records)


@cache
def _workspaces() -> Workspaces:
    os.environ["EXPLORER_HOME"] = scratch.folder_for_this_process("explorer-node-")
    return Workspaces("ray")


@contextmanager
def _prepared(spec: OriginalSpec, cores: int, data: Data, payloads: tuple[Payload, ...]) -> Iterator[torch.device]:
    _workspaces()
    torch.set_num_threads(scheduler.threads(spec, cores))
    if not datasets.present(data.info.name, data.info.revision):
        datasets.save(data.info.name, data.images, data.info.revision)
    for payload in payloads:
        unpack(payload)
    with precision.configured(device := devices.available()[0], "float32"):
        yield device


def train(spec: OriginalSpec, cores: int, data: Data, *payloads: Payload) -> Payload:
    with _prepared(spec, cores, data, payloads) as device:
        finish(originals.load_or_train(spec, finish(originals.load_training_data(spec, device))))
    return pack(weights.original_path(spec.id))


def score(settings: Comparison, cores: int, data: Data, *payloads: Payload) -> Payload:
    with _prepared(settings.original, cores, data, payloads) as device:
        shared = finish(_workspaces().get(settings, device))
        with with_users_pieces(shared, settings) as workspace:
            results = StoredResults(workspace)
            finish(storing(get_scores(results.setup, settings, results)))
    scored = local.get(Scores, scores_id(settings, results.setup.provenance.base))
    return Payload({}, [scored] if scored else [])


def perform(request: Request, cores: int, data: Data, *payloads: Payload) -> Payload:
    with _prepared(request.settings.original, cores, data, payloads) as device:
        finish(execute(request, _workspaces(), device))
    return Payload({}, comparisons.all_records([request]))
