"""The forget, retain and test samples of one forget set. They are data alone, and never change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from explorer.engine.samples import Samples
from explorer.errors import UserError
from explorer.pieces.task_kinds import IMAGES, TaskKind
from explorer.records.runs import Sizes
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import SampleSizes
from explorer.spec.settings import Settings


@dataclass(frozen=True)
class Splits:
    task: TaskKind
    classes: list[str]
    forget_set: ForgetSet
    requests: list[np.ndarray]  # for each request, its positions in `forget`
    limits: SampleSizes
    # These are on the device.
    forget: Samples
    retain_sample: Samples  # the fixed sample on which retain-train accuracy is reported
    test: Samples  # a task without a test split reports on `retain_sample` in its place
    live_train: Samples  # the small sample that stopping rules look at
    live_test: Samples  # the small sample behind trajectories
    # These stay on the host, since they can be large.
    retain: Samples
    unreported_retain: Samples  # `retain` without `retain_sample`
    further: Mapping[str, Samples]  # sets that only an audit looks at, by their names

    @property
    def device(self) -> torch.device:
        return self.forget.device

    @property
    def train(self) -> Samples:
        """The training samples that are evaluated."""
        return self.forget + self.retain_sample

    @property
    def request_sizes(self) -> list[int]:
        return [len(positions) for positions in self.requests]

    @property
    def forget_test(self) -> Samples:
        """The test images of the forgotten classes. There are none when samples, not classes, are forgotten."""
        return self.test[self.forget_set.test(self.test.labels)]

    @property
    def live_forget(self) -> Samples:
        """The sample behind the trajectory of forget accuracy: test images, or else the forgotten samples."""
        return (self.forget_test or self.forget).stratified(self.limits.live_forget)

    @property
    def sizes(self) -> Sizes:
        retain_test = len(self.test) - len(self.forget_test)
        return Sizes(
            forget_train=len(self.forget),
            retain_train=len(self.retain_sample),
            retain_train_total=len(self.retain),
            forget_test=len(self.forget_test),
            retain_test=retain_test,
            live_forget=len(self.live_forget),
            live_retain=min(retain_test, self.limits.live_retain),
        )

    def retain_to_train_on(self, settings: Settings) -> Samples:
        return self.unreported_retain if settings.hold_out_retain else self.retain

    def unreported_sample(self, limit: int) -> Samples:
        return self.unreported_retain.stratified(min(limit, self.limits.retain_train)).on(self.device)

    def with_retain_samples_to_use(self) -> "Splits":
        """Return splits in which half of the retain set or more is not reported on. They are these, if it is."""
        if len(self.retain_sample) <= len(self.retain) // 2 or len(self.retain) < 2:
            return self
        train = replace(self.retain, ids=np.union1d(self.forget.ids, self.retain.ids))
        return make_splits(
            train, self.test, self.classes, self.forget_set, self.limits, self.device, True, self.task, self.further
        )


def make_splits(
    train: Samples,
    test: Samples,
    classes: list[str],
    forget_set: ForgetSet,
    limits: SampleSizes,
    device: torch.device,
    uses_retain_samples: bool = False,
    task: TaskKind = IMAGES,
    further: Mapping[str, Samples] | None = None,
) -> Splits:
    """Divide a dataset. If retain samples will be trained or tuned on, at most half of them are reported on."""
    masks = forget_set.masks(train.ids, train.labels)
    class_sizes = np.bincount(train.labels, minlength=len(classes)).tolist()
    if [mask.sum() for mask in masks] != forget_set.sizes(class_sizes):
        raise UserError("This list of samples was made for another dataset or recipe. Give its file again.")
    forgotten = forget_set.train(train.ids, train.labels)
    forget, retain = train[forgotten], train[~forgotten]
    if uses_retain_samples and len(retain) < 2:
        raise UserError("This needs two retain samples or more: to learn from, and to report on.")

    reported = min(limits.retain_train, len(retain) // 2) if uses_retain_samples else limits.retain_train
    retain_sample = retain.stratified(reported)
    live_train = forget.stratified(limits.live_forget) + retain.stratified(min(limits.live_retain, reported))
    on_device = (forget + retain_sample + live_train).on(device)

    test = test.on(device) if task.has_test_split else replace(on_device, ids=retain_sample.ids)
    is_forgotten = forget_set.test(test.labels)
    live_test = test[is_forgotten].stratified(limits.live_forget) + test[~is_forgotten].stratified(limits.live_retain)
    return Splits(
        task=task,
        further={name: samples.on(device) for name, samples in (further or {}).items()},
        classes=classes,
        forget_set=forget_set,
        requests=[np.flatnonzero(mask[forgotten]) for mask in masks],
        limits=limits,
        forget=replace(on_device, ids=forget.ids),
        retain_sample=replace(on_device, ids=retain_sample.ids),
        test=test,
        live_train=replace(on_device, ids=live_train.ids),
        live_test=live_test,
        retain=retain,
        unreported_retain=retain[~np.isin(retain.ids, retain_sample.ids)],
    )
