"""What a request needs first and roughly how long it takes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, get_args

from explorer.data import datasets
from explorer.jobs import speeds
from explorer.pieces.proxy import PROXIES
from explorer.records.audits import ReferenceMargins, RetrainedMargins
from explorer.records.keyed import reference_margins_id, retrained_margins_id
from explorer.records.runs import Run
from explorer.records.trajectories import TrackedSamples
from explorer.spec import catalog, per_example
from explorer.spec.costs import Costs, training_cost
from explorer.spec.request import Request
from explorer.steps import Progress, Stage
from explorer.store import comparisons, local, model_profiles, queue, weights

DOWNLOAD_MB_PER_SECOND = 5


class _Pairs(NamedTuple):
    """What is left to do of a per-example audit."""

    untrained: int = 0  # reference models
    repeats: int = 0  # of the run


def _pairs_left(request: Request, run: Run | None, planned: set[str]) -> _Pairs:
    """Count the work on a request's reference models that is neither done nor planned, and add it to `planned`."""
    settings, untrained, repeats = request.settings, 0, 0
    spec, base = (run.spec, run.provenance.base) if run else (request.run, "")
    for index in request.pairs:
        repeat, retrained = reference_margins_id(spec, index, base), retrained_margins_id(settings, index, base)
        if repeat in planned or local.get(ReferenceMargins, repeat):
            continue
        original = settings.replace(base_seed=per_example.reference_seed(settings, index)).original.id
        untrained += original not in planned and not weights.original_path(original).exists()
        untrained += retrained not in planned and not local.get(RetrainedMargins, retrained)
        repeats += 1
        planned |= {repeat, retrained, original}
    return _Pairs(untrained, repeats)


def _plan(
    request: Request, runs: int, searches: int, untrained: int, download: bool, pairs: _Pairs, with_references: bool
) -> dict[str, float]:
    settings, recipe = request.settings, request.settings.training
    train, test = datasets.describe(settings.dataset, settings.revision).counts(recipe)
    sample_seconds, step_seconds = speeds.seconds_of_parts(settings, model_profiles.lookup(settings))
    tested = sum(test) if settings.task.has_test_split else settings.sample_sizes.live_retain
    costs = Costs(settings, settings.data_sizes(train), tested, step_seconds / sample_seconds)
    last_seed = min(max(runs, 1), len(settings.orders_to_run))  # whose ablation comes after the result
    computed = min(searches, len(settings.computed_orders) * len(settings.seeds))
    training = training_cost(recipe, sum(train), costs.step_overhead)
    comparison = {
        "score": costs.scoring + costs.evaluation,
        "search": searches * costs.search(settings.tuned),
        "unlearn": runs * costs.run + max(0, runs - last_seed) * costs.ablation,
        "order": computed * costs.order_search(settings.order_rounds),
        "ablate": last_seed * costs.ablation,
    }
    repeating = pairs.repeats * costs.repeat
    by_kind: dict[str, dict[str, float]] = {
        "comparison": comparison,
        "scores": {"score": costs.forget * sum(proxy.cost for proxy in PROXIES.values())},
        "weights": {"unlearn": costs.unlearning},
        "pictures": {"unlearn": costs.run},
        "audit": {"audit": costs.audit(with_references), "references": pairs.untrained * training + repeating},
        "reference": {"fine-tune": (untrained + pairs.untrained) * training, "unlearn": repeating},
        "theory": {"measure": (3 if request.pair else 10) / sample_seconds},
    }
    work = {"fine-tune": untrained * training} | by_kind[request.kind]
    megabytes = catalog.DATASETS[settings.dataset].download_mb if download else 0
    phases = {"download": megabytes / DOWNLOAD_MB_PER_SECOND}
    phases |= {name: sample_seconds * cost for name, cost in work.items()}
    return {phase: seconds for phase, seconds in phases.items() if seconds}


def plans(requests: Sequence[Request]) -> list[dict[str, float]]:
    """Return seconds for each phase of each request, empty where it is done. Work that they share is counted once."""
    answered = [[answer.run for answer in comparisons.answers_now(request.settings)] for request in requests]
    done_or_planned = local.finished([run for runs in answered for run in runs])
    unablated = set(local.without_ablation(list(done_or_planned)))
    result: list[dict[str, float]] = []
    for request, known in zip(requests, answered, strict=True):
        settings, runs = request.settings, set(known) - done_or_planned
        # These runs have a learning rate or original weights that are not known yet.
        unknown = len(settings.orders_to_run) * len(settings.seeds) - len(known)
        audit = local.audit(known[0]) if request.kind == "audit" and known else None
        audited = audit is not None and audit.covers(request.retrained, request.models, settings.metric, request.floor)
        pairs = _Pairs()
        if request.kind == "reference" or (request.models and not audited):
            pairs = _pairs_left(request, next(iter(local.runs(known).values()), None), done_or_planned)
        repeated = request.kind == "reference" and not pairs.repeats
        compared = request.kind == "comparison" and not (runs or unknown or unablated.intersection(known))
        if audited or repeated or compared:
            result.append({})
            continue
        bases = [] if settings.weights else [settings.original]
        if request.needs_retraining:
            hardest = local.rows(TrackedSamples, known) if settings.forget_set.hardest else []
            bases.append(settings.retrained_without(hardest[0].samples) if hardest else settings.retrained)
        untrained = {base.id for base in bases if not weights.original_path(base.id).exists()} - done_or_planned
        published = settings.revision == datasets.PUBLISHED and settings.dataset not in done_or_planned
        download = published and not datasets.present(settings.dataset, settings.revision)
        unplanned = {search.id for search in settings.searches()} - done_or_planned if unknown else set()
        untrained |= {f"{settings.retrained.id}-floor"} if request.floor else set()
        references = f"{settings.retrained.id}-{settings.uses_retain_samples}"  # audits in a row examine them once
        searches = min(unknown, len(unplanned))
        with_references = references not in done_or_planned
        result.append(_plan(request, len(runs) + unknown, searches, len(untrained), download, pairs, with_references))
        done_or_planned |= {references} if request.kind == "audit" else set()
        done_or_planned |= runs | untrained | unplanned | {settings.dataset}
    return result


def unfinished_runs(requests: Sequence[Request]) -> int:
    """Return how many runs are not finished, each counted once."""
    left: set[tuple[object, ...]] = set()
    for settings in dict.fromkeys(request.settings for request in requests):
        answered = {(answer.spec.order, answer.spec.seed): answer.run for answer in comparisons.answers_now(settings)}
        done = local.finished(list(answered.values()))
        waiting = (run for run in settings.runs() if answered.get((run.order, run.seed)) not in done)
        left |= set(map(settings.key_of, waiting))
    return len(left)


def total_seconds(requests: Sequence[Request]) -> float:
    return sum(sum(plan.values()) for plan in plans(requests))


def seconds_left(plan: dict[str, float], progress: Progress, spent: float) -> float:
    """Return the rest of this phase at its measured speed, once there is one, and the later phases as planned."""
    phases = get_args(Stage)
    measured = progress.fraction > 0.02 and spent > 1
    whole = spent / progress.fraction if measured else plan.get(progress.phase, 0)
    later = sum(plan.get(phase, 0) for phase in phases[phases.index(progress.phase) + 1 :])
    return whole * (1 - progress.fraction) + later


def calibrate(job: queue.Job, ascent_seconds: float) -> None:
    if job.request.kind == "comparison" and not job.background and job.device == "auto" and ascent_seconds > 1:
        speeds.calibrate(job.request.settings, ascent_seconds / job.plan.get("unlearn", ascent_seconds))


def format_duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(1, seconds):.0f} s"


def forecast(request: Request, *further: Request) -> str:
    """Say what must be downloaded or trained first, and roughly how long it all takes."""
    plan: Counter[str] = sum(map(Counter, plans([request, *further])), Counter())
    if not plan:
        return "This has been run before, so the result appears at once."
    settings, first = request.settings, []
    if "download" in plan:
        dataset = catalog.DATASETS[settings.dataset]
        first.append(f"download {dataset.label} ({dataset.download_mb} MB)")
    if "fine-tune" in plan:
        if megabytes := model_profiles.lookup(settings).download_mb:
            first.append(f"download the pretrained weights ({megabytes} MB) unless they are cached")
        which = "a model without the forget set" if request.kind == "audit" else "the original model"
        which = "any original or retrained model that is missing" if settings.tuned else which
        which = "each original model" if further else which
        which = "the reference models" if request.kind == "reference" else which
        first.append(f"train {which} once (about {format_duration(plan['fine-tune'])})")
    elif "references" in plan:
        first.append("train any reference models that are missing")
    needs = f"First it must {', then '.join(first)}." if first else "Nothing needs downloading or training."
    return f"{needs} Roughly {format_duration(sum(plan.values()))} in all."


def warning(*requests: Request) -> str | None:
    if speeds.gpu_idle():
        return "torch cannot use this machine's GPU, so runs use the CPU. To see why: unlearning-explorer doctor"
    if speeds.on_gpu() or all(request.settings.task_defaults.scale(request.settings) != "gpu" for request in requests):
        return None
    seconds = total_seconds(requests)
    what = "An input this large" if requests[0].settings.input_size else "The paper recipe"
    return f"{what} is meant for a GPU. On a CPU this takes roughly {format_duration(seconds)}." if seconds else None
