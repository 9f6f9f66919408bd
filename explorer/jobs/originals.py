"""Getting an original model ready: download, fine-tune once, keep."""

from contextlib import closing, suppress

import torch

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.finetune import Checkpoint, fine_tune, time_steps
from explorer.engine.runtime import background
from explorer.engine.runtime.precision import supports_bfloat16
from explorer.engine.samples import Samples
from explorer.engine.task import Original, TrainingData
from explorer.identity import digest
from explorer.jobs import locks, speeds
from explorer.paths import atomic
from explorer.spec.costs import training_cost
from explorer.spec.origin import OriginalSpec
from explorer.steps import Steps, Stopwatch, inside, with_progress
from explorer.store import tensors, weights
from explorer.tasks.lookup import task_of

CLEARLY_FASTER = 0.9  # of the time in float32


def load_training_data(spec: OriginalSpec, device: torch.device) -> Steps[TrainingData]:
    with (yield from locks.acquire(f"data-{digest(spec.dataset, spec.revision)}")):
        return (yield from task_of(spec).load_data(spec, device))


def _faster_precision(spec: OriginalSpec, model: ModelAdapter, train: Samples) -> Steps[str]:
    """Choose between float32 and bfloat16 for fine-tuning. On a CPU they are timed, once for each host and model."""
    if spec.is_tiny or not spec.training.epochs or not supports_bfloat16(model.device):
        return "float32"
    if model.device.type != "cpu":
        return "bfloat16"
    precision = speeds.faster_precision(spec)
    if precision is None:
        seconds = yield from time_steps(model, train, ["float32", "bfloat16"])
        precision = "bfloat16" if seconds["bfloat16"] < CLEARLY_FASTER * seconds["float32"] else "float32"
        speeds.record_faster_precision(spec, precision)
    return precision


def _train(spec: OriginalSpec, data: TrainingData) -> Steps[None]:
    device, checkpoint = data.device, weights.checkpoint_path(spec.id)
    model, start = yield from data.starting_model(spec)
    resume = None
    with suppress(OSError, RuntimeError, EOFError):  # with no checkpoint, or a damaged one, start over
        resume = Checkpoint(**torch.load(checkpoint, "cpu", weights_only=True))
    train = data.train
    if spec.without:
        train = train[~spec.without.train(train.ids, train.labels)]
    train = train.on(device)
    precision = yield from with_progress(_faster_precision(spec, model, train), "fine-tune", 1)
    stopwatch = Stopwatch()
    training = inside(stopwatch.running, fine_tune(model, train, spec.training, spec.base_seed, precision, resume))
    training = background.on_spare_core(training)
    with closing(with_progress(training, "fine-tune", training_cost(spec.training, len(train)))) as events:
        for event in events:
            if isinstance(event, Checkpoint):
                with atomic(checkpoint) as scratch, scratch.open("wb") as file:
                    torch.save(vars(event), file)
            else:
                yield event
    source = f"{start}, fine-tuned in {precision}" if spec.training.epochs else f"{start}, as it is"
    notes = {"source": source, "seconds": None if resume else stopwatch.seconds}
    tensors.save(weights.original_path(spec.id), model.weights(), data.notes() | notes)
    checkpoint.unlink(missing_ok=True)


def load_or_train(spec: OriginalSpec, data: TrainingData) -> Steps[Original]:
    if spec.weights:
        return (yield from data.load_users_weights(spec))
    with (yield from locks.acquire(f"base-{spec.id}")):
        if not weights.original_path(spec.id).exists():
            yield from _train(spec, data)
    model, (state, notes) = data.build(), tensors.load(weights.original_path(spec.id))
    model.load_weights(state)
    source = ", ".join([notes["source"], *model.adjustments])
    return Original(model, data, source, tensors.original_digest(state, model.adjustments), notes.get("seconds"))
