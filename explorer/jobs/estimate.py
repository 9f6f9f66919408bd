"""What a request needs first and roughly how long it takes: a cost model, corrected by this machine's last runs."""

import math
from collections.abc import Sequence
from typing import get_args

from explorer import catalog
from explorer.data import datasets
from explorer.recipes import sample_sizes
from explorer.records import audit_id
from explorer.request import Request
from explorer.spec import Settings
from explorer.store import database, local, queue, weights
from explorer.tasks import Phase, Progress

DEVICES = "devices"  # the note in which the first worker names them
CPU_GFLOPS, GPU_GFLOPS, DOWNLOAD_MB_PER_SECOND = 200, 8000, 5
TRAINING_COST = 3.3  # of an image, in forward passes


def on_gpu() -> bool:
    return not (database.note(DEVICES) or "CPU").startswith("CPU")


def _pace_note(settings: Settings) -> str:
    return f"pace-{settings.model}-{settings.training.size}-{settings.precision}"


def _pace(settings: Settings) -> float:
    return float(database.note(_pace_note(settings)) or 1)


def _plan(request: Request, runs: int, untrained: int, download: bool) -> dict[str, float]:
    settings, recipe = request.settings, request.settings.training
    model, caps, pace = catalog.model_choice(settings.model), sample_sizes(settings.model), _pace(settings)
    train, test = datasets.describe(settings.dataset, settings.revision).counts(recipe)
    forget, gpu = train[settings.forget_class], on_gpu()
    image = pace * model.mflop_per_pixel * recipe.size**2 / 1e3 / (GPU_GFLOPS if gpu else CPU_GFLOPS)
    step = pace * (5 if gpu else model.step_ms) / 1e3

    evaluation = image * (forget + min(caps.retain_train, sum(train) - forget) + sum(test))
    ascent = settings.epochs * forget * TRAINING_COST * image + settings.steps(forget) * step
    looks = settings.epochs * min(settings.eval_points, math.ceil(forget / settings.batch_size))
    live = looks * image * min(caps.live_forget + caps.live_retain, sum(test))
    closing = evaluation + (2 * image * sum(test) if settings.batchnorm == "update" and settings.lr else 0)
    scoring = forget * image * (4 if settings.proxy == "grad-norm" else 1)
    work = {
        "comparison": {"score": scoring + evaluation, "ascend": runs * (ascent + live + closing)},
        "scores": {"score": 6 * forget * image},
        "weights": {"ascend": ascent},
        "audit": {"audit": 8 * evaluation},
        "rate-search": {"score": scoring, "ascend": 7 * ascent},
        "theory": {"measure": 3.0 if request.pair else 10.0},
    }[request.kind]
    megabytes = catalog.DATASETS[settings.dataset].download_mb if download else 0
    training = untrained * recipe.epochs * sum(train) * (TRAINING_COST * image + step / recipe.batch_size)
    phases = {"download": megabytes / DOWNLOAD_MB_PER_SECOND, "fine-tune": training} | work
    return {phase: seconds for phase, seconds in phases.items() if seconds}


def plans(requests: Sequence[Request]) -> list[dict[str, float]]:
    """Seconds for each phase of each request, empty where it is done. Work that they share is counted once."""
    have = local.finished([run.id for request in requests for run in request.settings.runs()])
    result: list[dict[str, float]] = []
    for request in requests:
        settings = request.settings
        runs = {run.id for run in settings.runs()} - have
        if (request.kind == "comparison" and not runs) or (
            request.kind == "audit" and local.report(audit_id(request.run.id))
        ):
            result.append({})
            continue
        bases = [] if settings.weights else [settings.base]
        bases += [settings.retrained] if request.kind == "audit" else []
        untrained = {base.id for base in bases if not weights.base_path(base.id).exists()} - have
        download = settings.dataset not in have and not datasets.present(settings.dataset, settings.revision)
        result.append(_plan(request, len(runs), len(untrained), download))
        have |= runs | untrained | {settings.dataset}
    return result


def total(requests: Sequence[Request]) -> float:
    return sum(sum(plan.values()) for plan in plans(requests))


def seconds_left(plan: dict[str, float], progress: Progress, spent: float) -> float:
    """The rest of this phase at its measured speed, once there is one, and the later phases as planned."""
    phases = get_args(Phase)
    measured = progress.fraction > 0.02 and spent > 1
    whole = spent / progress.fraction if measured else plan.get(progress.phase, 0)
    later = sum(plan.get(phase, 0) for phase in phases[phases.index(progress.phase) + 1 :])
    return whole * (1 - progress.fraction) + later


def learn(job: queue.Job, ascent_seconds: float) -> None:
    """Move the pace half-way, on a log scale, towards what a finished comparison took."""
    if job.request.kind == "comparison" and not job.background and job.device == "auto" and ascent_seconds > 1:
        ratio = ascent_seconds / job.plan.get("ascend", ascent_seconds)
        database.set_note(_pace_note(job.request.settings), _pace(job.request.settings) * math.sqrt(ratio))


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(1, seconds):.0f} s"


def forecast(request: Request) -> str:
    """What must be downloaded or trained first, and roughly how long it all takes."""
    (plan,) = plans([request])
    if not plan:
        return "This has been run before, so the result appears at once."
    settings, first = request.settings, []
    if "download" in plan:
        dataset = catalog.DATASETS[settings.dataset]
        first.append(f"download {dataset.label} ({dataset.download_mb} MB)")
    if "fine-tune" in plan:
        if megabytes := catalog.model_choice(settings.model).download_mb:
            size = f" ({megabytes} MB)" if settings.model in catalog.MODELS else ""
            first.append(f"download the pretrained weights{size} unless they are cached")
        which = "a model without the class" if request.kind == "audit" else "the base model"
        first.append(f"train {which} once (about {duration(plan['fine-tune'])})")
    needs = f"First it must {', then '.join(first)}." if first else "Nothing needs downloading or training."
    return f"{needs} Roughly {duration(sum(plan.values()))} in all."


def warning(*requests: Request) -> str | None:
    if on_gpu() or all(request.settings.training.size < 224 for request in requests):
        return None
    seconds = total(requests)
    return f"The paper recipe is meant for a GPU. On a CPU this takes roughly {duration(seconds)}." if seconds else None
