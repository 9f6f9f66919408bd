"""One model under an audit, as a metric sees it."""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from explorer.engine.models.adapter import ModelAdapter
from explorer.engine.models.finetune import fine_tune
from explorer.engine.predictions import PredictionsBySplit
from explorer.engine.setup import Setup
from explorer.pieces.metric import MODELS, Metric, Model, table_metrics
from explorer.spec.recipes import Recipe
from explorer.steps import Steps


@dataclass
class Examined(PredictionsBySplit):
    """Its predictions have features. A metric must leave `model` as it is."""

    setup: Setup
    model: ModelAdapter
    recipe: Recipe  # that the original was trained by
    values: dict[str, Any] = field(default_factory=dict)  # of the metrics that have been measured
    references: dict[Model, "Examined"] = field(default_factory=dict)

    @property
    def original(self) -> "Examined":
        return self.references["original"]

    @property
    def retrained(self) -> "Examined | None":
        return self.references.get("retrained")

    @property
    def all_models(self) -> dict[Model, "Examined"]:
        return {model: self.references.get(model, self) for model in MODELS if model != "retrained" or self.retrained}

    def once(self, name: str, measuring: Steps[Any]) -> Steps[Any]:
        if name not in self.values:
            self.values[name] = yield from measuring
        return self.values[name]

    def measure(self, metric: Metric) -> Steps[Any]:
        def measuring() -> Steps[Any]:
            value = None if "retrained" in metric.needs and not self.retrained else metric.measure(self)
            return (yield from value) if isinstance(value, Generator) else value

        return self.once(metric.name, measuring())

    def trained_briefly(self, rows: np.ndarray, steps: int) -> Steps[ModelAdapter]:
        """Return a copy after some steps on these training rows, at a tenth of the recipe's learning rate."""
        model, splits = self.model.copy(), self.setup.splits
        short = Recipe(self.recipe.size, 1, self.recipe.lr / 10, len(rows) // steps, one_cycle=False, flips=False)
        yield from fine_tune(
            model, replace(splits.retain, ids=rows).on(splits.device), short, 0, self.setup.evaluator.precision
        )
        return model

    def table_row(self) -> Steps[dict[str, float | None]]:
        """Measure again if the run reported on retain samples that are tuned on, as ascent does on digits."""
        common, row = self.setup.with_splits(self.setup.splits.with_retain_samples_to_use()), {}
        examined = self if common is self.setup else (yield from examine(common, self.model, self.recipe))
        examined.references = self.references
        for column, metric in table_metrics(self.setup.task.kind).items():
            value = yield from (self if {"original", "retrained"} & {*metric.needs} else examined).measure(metric)
            row[column.key] = None if value is None else column.read(value)
        return row


def examine(setup: Setup, model: ModelAdapter, recipe: Recipe) -> Steps[Examined]:
    predictions = yield from setup.evaluator.predict_all(model, features=True)
    return Examined(**vars(predictions), setup=setup, model=model, recipe=recipe)
