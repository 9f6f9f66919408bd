"""Repeating a stored run, to get back its final weights or to track its samples, and checking the outcome."""

from dataclasses import dataclass

import numpy as np

from explorer.engine.callbacks import LiveEvaluation
from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.predictions import Predictions
from explorer.engine.setup import Setup
from explorer.engine.task import Tracker
from explorer.engine.unlearning import Unlearning
from explorer.errors import UserError
from explorer.pieces.metric import SPLITS, metrics_on
from explorer.records.audits import Repeat
from explorer.records.runs import Run
from explorer.records.trajectories import Snapshot, Visit
from explorer.steps import Steps, without_records

MAX_GAP = 2.0  # points by which a repeat may differ in an accuracy, or one sample if that is more


@dataclass(frozen=True)
class Replayed:
    model: ModelAdapter
    repeat: Repeat
    forget_predictions: Predictions
    records: list[Snapshot | Visit]


def replay(
    setup: Setup, run: Run, scores: np.ndarray, stored_drifts: list[float], tracker: Tracker | None = None
) -> Steps[Replayed]:
    """Take a finished run's steps again. An outcome that is too far from the stored one is refused."""
    assert run.final
    records: list[object] = []
    live = [LiveEvaluation(setup, run.spec, tracker)] if tracker else []
    unlearning = Unlearning(setup, run.spec, scores, live)
    for steps in [*(callback.start() for callback in live), unlearning.fit()]:
        yield from without_records(steps, records.append)

    predictions = yield from setup.evaluator.predict_all(unlearning.model)
    stored, again = run.final.as_dict(), predictions.evaluation(len(run.classes), setup.task.kind).as_dict()
    gaps = {}
    for metric, split in ((metric.name, str(metric.split)) for metric in metrics_on(SPLITS, setup.task.kind)):
        if metric not in stored:
            continue
        gaps[metric] = abs(again[metric] - stored[metric])
        if unlearning.diverged or gaps[metric] > max(MAX_GAP, 100.001 / getattr(run.sizes, split)):
            raise UserError(
                f"Run {run.id} had to be repeated for this, and here that gave another model: "
                f"{metric} is {again[metric]:.1f} where it was {stored[metric]:.1f}. It ran on "
                f"{run.provenance.device} with {run.provenance.versions}. Ask again there, or launch another seed."
            )
    same_path = [step.drift for step in unlearning.log.steps] == stored_drifts
    repeat = Repeat(exact=same_path and not any(gaps.values()), gap=max(gaps.values()))
    kept = [record for record in records if isinstance(record, Snapshot | Visit)]
    return Replayed(unlearning.model, repeat, predictions.forget_train, kept)
