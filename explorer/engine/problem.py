"""A base model and a forget set: what the runs of a comparison have in common."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from explorer.engine import footprint
from explorer.engine.displacement import Displacement
from explorer.engine.evaluation import Predictions, predict
from explorer.engine.inputs import Samples
from explorer.records import Evaluation, HeldOut, Provenance, Run, Sizes
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import SampleSizes
from explorer.spec.settings import RunSpec
from explorer.tasks import Task, part

Scorer = Callable[[nn.Module, Tensor, Tensor], ArrayLike]


@dataclass(frozen=True)
class Pair:
    """A model's predictions on the forget set's side of a split, and on the rest."""

    forget: Predictions
    retain: Predictions

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.forget.loss + self.retain.loss))


class Problem:
    def __init__(
        self,
        model: nn.Module,
        train: Samples,
        test: Samples,
        classes: list[str],
        forget_set: ForgetSet,
        precision: str,
        caps: SampleSizes,
        provenance: Provenance,
    ) -> None:
        self.model, self.classes, self.forget_set = model, classes, forget_set
        self.precision, self.provenance = precision, provenance
        forget, retain = train[forget_set.train(train.labels)], train[forget_set.retained(train.labels)]
        sample = retain.stratified(caps.retain_train)
        live_train = forget.stratified(caps.live_forget) + retain.stratified(caps.live_retain)
        # Only what is stepped on or evaluated goes to the device.
        self.device = next(model.parameters()).device
        held = (forget + sample + live_train).on(self.device)
        self.forget, self.retain, self.live_train = (replace(held, ids=s.ids) for s in (forget, sample, live_train))
        self.train, self.test = self.forget + self.retain, test.on(self.device)
        unseen, others = self.test[forget_set.test(test.labels)], self.test[~forget_set.test(test.labels)]
        self.live_test = unseen.stratified(caps.live_forget) + others.stratified(caps.live_retain)
        forget_test, live_forget = len(unseen), min(len(unseen), caps.live_forget)
        self.sizes = Sizes(
            forget_train=len(self.forget),
            retain_train=len(self.retain),
            retain_train_total=len(retain),
            forget_test=forget_test,
            retain_test=len(test) - forget_test,
            live_forget=live_forget,
            live_retain=len(self.live_test) - live_forget,
        )
        self.footprint = footprint.measure(model, self.train)
        self.displacement = Displacement(model)
        self.scorer: Scorer | None = None  # the caller's own proxy
        self._original_forget: Predictions | None = None
        self._original: tuple[Evaluation, Pair] | None = None

    def predict(self, model: nn.Module, samples: Samples, features: bool = False) -> Task[Pair]:
        seen = yield from predict(model, samples, self.footprint.chunk, self.precision, features)
        among = self.forget_set.test if samples.targets is self.test.targets else self.forget_set.train
        return Pair(seen[among(seen.labels)], seen[~among(seen.labels)])

    def predict_all(self, model: nn.Module, features: bool = False) -> Task[tuple[Pair, Pair]]:
        """Predictions on the forget set with the retain sample, and on the whole test split."""
        share = len(self.train) / (len(self.train) + len(self.test))
        train = yield from part(self.predict(model, self.train, features), "measure", 0, share)
        return train, (yield from part(self.predict(model, self.test, features), "measure", share, 1))

    def summarize(self, train: Pair, test: Pair) -> Evaluation:
        labels = np.concatenate([test.forget.labels, test.retain.labels])
        right = np.concatenate([test.forget.predicted, test.retain.predicted]) == labels
        counts, hits = (np.bincount(rows, minlength=len(self.classes)) for rows in (labels, labels[right]))
        return Evaluation(
            forget_train_acc=train.forget.accuracy,
            retain_train_acc=train.retain.accuracy,
            forget_test_acc=test.forget.accuracy,
            retain_test_acc=test.retain.accuracy,
            test_acc=100 * right.mean(),
            per_class=[100 * hit / count if count else None for hit, count in zip(hits, counts, strict=True)],
            predicted=np.bincount(test.forget.predicted, minlength=len(self.classes)).tolist(),
        )

    def evaluate(self, model: nn.Module) -> Task[Evaluation]:
        return self.summarize(*(yield from self.predict_all(model)))

    def held_out(self, model: nn.Module) -> Task[HeldOut]:
        test = yield from self.predict(model, self.test)
        return HeldOut(forget_test_acc=test.forget.accuracy, retain_test_acc=test.retain.accuracy)

    def original_forget(self) -> Task[Predictions]:
        """The base's predictions on the forget set, made once."""
        if self._original_forget is None:
            self._original_forget = yield from predict(self.model, self.forget, self.footprint.chunk, self.precision)
        return self._original_forget

    def original(self) -> Task[tuple[Evaluation, Pair]]:
        """The base's final figures and its live point, measured once."""
        if self._original is None:
            live = yield from part(self.predict(self.model, self.live_test), "measure", 0, 0)
            self._original = (yield from self.evaluate(self.model)), live
        return self._original

    def start(self, spec: RunSpec, original: Evaluation) -> Run:
        facts = {"classes": self.classes, "sizes": self.sizes, "provenance": self.provenance}
        return Run.model_validate({"id": spec.id, "spec": spec, "status": "running", "original": original} | facts)
