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
from explorer.engine.methods import Method
from explorer.engine.reference import Reference
from explorer.errors import UserError
from explorer.records import Evaluation, HeldOut, Provenance, Run, Sizes
from explorer.reports import Original
from explorer.spec.forget import ForgetSet
from explorer.spec.orders import Arrange, into_batches
from explorer.spec.recipes import SampleSizes
from explorer.spec.settings import RunSpec
from explorer.tasks import Task, progress_span

Scorer = Callable[[nn.Module, Tensor, Tensor], ArrayLike]


@dataclass(frozen=True)
class Pair:
    """A model's predictions on the forget set's side of a split, and on the rest."""

    forget: Predictions
    retain: Predictions

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.forget.losses.sum() + self.retain.losses.sum()))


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
        rehearsed: bool = False,
    ) -> None:
        """If `rehearsed`, retain samples are trained on, so at most half of them are set aside to be reported on."""
        self.model, self.classes, self.forget_set = model, classes, forget_set
        self.precision, self.caps, self.provenance = precision, caps, provenance
        masks, forgotten = forget_set.masks(train.ids, train.labels), forget_set.train(train.ids, train.labels)
        forget, retain = train[forgotten], train[~forgotten]
        if [mask.sum() for mask in masks] != forget_set.sizes(
            np.bincount(train.labels, minlength=len(classes)).tolist()
        ):
            raise UserError("This list of samples was made for another data set or recipe. Give its file again.")
        if rehearsed and len(retain) < 2:
            raise UserError("This method needs two retain samples or more: to train on, and to report on.")
        self.requests = [np.flatnonzero(mask[forgotten]) for mask in masks]  # of positions in the forget set
        self.request_sizes = list(map(len, self.requests))
        reported = min(caps.retain_train, len(retain) // 2) if rehearsed else caps.retain_train
        sample = retain.stratified(reported)
        self.retained, self._rehearsal = retain, retain[~np.isin(retain.ids, sample.ids)]  # these stay on the host
        live_train = forget.stratified(caps.live_forget) + retain.stratified(min(caps.live_retain, reported))
        # Only what is stepped on or evaluated goes to the device.
        self.device = next(model.parameters()).device
        held = (forget + sample + live_train).on(self.device)
        self.forget, self.retain, self.live_train = (replace(held, ids=s.ids) for s in (forget, sample, live_train))
        self.train, self.test = self.forget + self.retain, test.on(self.device)
        unseen, others = self.test[forget_set.test(test.labels)], self.test[~forget_set.test(test.labels)]
        self.live_test = unseen.stratified(caps.live_forget) + others.stratified(caps.live_retain)
        # Forgotten samples have no part of the test split, so they stand for themselves.
        self.judged = unseen if len(unseen) else self.forget
        self._live_judged = self.judged.stratified(caps.live_forget)
        self.sizes = Sizes(
            forget_train=len(self.forget),
            retain_train=len(self.retain),
            retain_train_total=len(retain),
            forget_test=len(unseen),
            retain_test=len(others),
            live_forget=len(self._live_judged),
            live_retain=min(len(others), caps.live_retain),
        )
        self.footprint = footprint.measure(model, self.train)
        self.displacement = Displacement(model)
        self.reference = self.refer_to(model, 0)
        self.scorer: Scorer | None = None  # the caller's own proxy
        self.own_orders: dict[str, Arrange] = {}  # and orders and methods, by their names in a spec
        self.own_methods: dict[str, Method] = {}
        # What the base does is measured once. Whoever has these two already may hand them in.
        self.known: Original | None = None
        self.known_forget: Predictions | None = None
        self._opening: Pair | None = None

    def refer_to(self, model: nn.Module, request: int) -> Reference:
        return Reference(model, self.forget[self.requests[request]], self.footprint.chunk, self.precision)

    def retain_batches(self, batch_size: int, seed: int) -> list[Samples]:
        """To go round and round, one beside each forget batch. They are all full, and know nothing of the order."""
        size = min(batch_size, max(self.request_sizes), len(self._rehearsal))
        shuffled = np.random.RandomState([seed, 4]).permutation(len(self._rehearsal))
        return [self._rehearsal[rows] for rows in into_batches(shuffled, size) if len(rows) == size]

    def predict(self, model: nn.Module, samples: Samples, features: bool = False) -> Task[Pair]:
        seen = yield from predict(model, samples, self.footprint.chunk, self.precision, features)
        tested = samples.targets is self.test.targets
        among = self.forget_set.test(seen.labels) if tested else np.isin(samples.ids, self.forget.ids)
        return Pair(seen[among], seen[~among])

    def live(self, model: nn.Module) -> Task[Pair]:
        test = yield from self.predict(model, self.live_test, features=True)
        if self.sizes.forget_test:
            return test
        return Pair((yield from self.predict(model, self._live_judged, features=True)).forget, test.retain)

    def predict_all(self, model: nn.Module, features: bool = False) -> Task[tuple[Pair, Pair]]:
        """Predictions on the forget set with the retain sample, and on the whole test split."""
        share = len(self.train) / (len(self.train) + len(self.test))
        train = yield from progress_span(self.predict(model, self.train, features), "measure", 0, share)
        return train, (yield from progress_span(self.predict(model, self.test, features), "measure", share, 1))

    def summarize(self, train: Pair, test: Pair) -> Evaluation:
        labels = np.concatenate([test.forget.labels, test.retain.labels])
        right = np.concatenate([test.forget.predicted, test.retain.predicted]) == labels
        counts, hits = (np.bincount(rows, minlength=len(self.classes)) for rows in (labels, labels[right]))
        judged = test.forget if self.sizes.forget_test else train.forget
        return Evaluation(
            forget_train_acc=train.forget.accuracy,
            retain_train_acc=train.retain.accuracy,
            forget_test_acc=test.forget.accuracy if self.sizes.forget_test else None,
            retain_test_acc=test.retain.accuracy,
            test_acc=100 * right.mean(),
            per_class=[100 * hit / count if count else None for hit, count in zip(hits, counts, strict=True)],
            predicted=np.bincount(judged.predicted, minlength=len(self.classes)).tolist(),
        )

    def evaluate(self, model: nn.Module) -> Task[Evaluation]:
        return self.summarize(*(yield from self.predict_all(model)))

    def held_out(self, model: nn.Module) -> Task[HeldOut]:
        test = yield from self.predict(model, self.test)
        if self.sizes.forget_test:
            return HeldOut(forget_test_acc=test.forget.accuracy, retain_test_acc=test.retain.accuracy)
        own = (yield from progress_span(self.predict(model, self.forget), "measure", 1, 1)).forget
        return HeldOut(forget_test_acc=None, retain_test_acc=test.retain.accuracy, forget_train_acc=own.accuracy)

    def original_forget(self) -> Task[Predictions]:
        if self.known_forget is None:
            chunk = self.footprint.chunk
            self.known_forget = yield from predict(self.model, self.forget, chunk, self.precision, scoring=True)
        return self.known_forget

    def original(self) -> Task[Original]:
        if self.known is None:
            share = len(self.train) / (len(self.train) + len(self.test))
            forget = yield from progress_span(self.original_forget(), "measure", 0, share / 2)
            retain = (
                yield from progress_span(self.predict(self.model, self.retain), "measure", share / 2, share)
            ).retain
            test = yield from progress_span(self.predict(self.model, self.test), "measure", share, 1)
            self.known = Original(
                evaluation=self.summarize(Pair(forget, retain), test), called=forget.predicted.tolist()
            )
        return self.known

    def opening(self) -> Task[Pair]:
        """Every run's first live point."""
        if self._opening is None:
            self._opening = yield from progress_span(self.live(self.model), "measure", 1, 1)
        return self._opening

    def start(self, spec: RunSpec, original: Evaluation) -> Run:
        alike = [each for label in self.forget.labels if (each := original.per_class[label]) is not None]
        return Run(
            id=spec.id,
            spec=spec,
            status="running",
            classes=self.classes,
            sizes=self.sizes,
            provenance=self.provenance,
            original=original,
            sequence=self.request_sizes if len(self.requests) > 1 else None,
            aim=None if self.sizes.forget_test else float(np.mean(alike or original.test_acc)),
        )
