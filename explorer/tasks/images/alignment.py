"""Putting another model's features on the original model's map."""

import numpy as np

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.samples import Samples
from explorer.engine.setup import Setup
from explorer.steps import Steps
from explorer.tasks.images.tracking import make_tracker

ANCHORS = 1000  # retain samples on which the rotation is fitted


def procrustes(features: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Apply to `features` the shift, rotation and scale that best take the rows of `source` to those of `target`."""
    # The rotation is found within the spans of the rows, since the columns can be far more numerous.
    source_span, source_coordinates = np.linalg.qr((source - source.mean(0)).T)
    target_span, target_coordinates = np.linalg.qr((target - target.mean(0)).T)
    left, values, right = np.linalg.svd(source_coordinates @ target_coordinates.T)
    rotated = (features - source.mean(0)) @ source_span @ left @ right @ target_span.T
    return rotated * values.sum() / (np.square(source_coordinates).sum() or 1) + target.mean(0)


def place_on_map(setup: Setup, model: ModelAdapter) -> Steps[list[list[float]]]:
    """Return where a model puts the mapped samples, once its features are fitted to the original's on retain data."""
    tracker = yield from make_tracker(setup)

    def features(of_model: ModelAdapter, samples: Samples) -> Steps[np.ndarray]:
        predictions = yield from setup.evaluator.predict(of_model, samples, features=True)
        return np.nan_to_num(predictions.features.astype(float))

    anchors = setup.splits.retain_sample.stratified(ANCHORS)
    source = yield from features(model, anchors)
    target = yield from features(setup.original.model, anchors)
    forget = yield from features(model, setup.splits.forget[tracker.mapped])
    retain = yield from features(model, tracker.mapped_retain)
    return tracker.project(procrustes(np.concatenate([forget, retain]), source, target)).round(3).tolist()
