"""Repair: descent on the retain set, which can follow any method."""

from __future__ import annotations

from typing import TYPE_CHECKING

from explorer.engine.methods.losses import cross_entropy
from explorer.engine.methods.phases import Pass, Train

if TYPE_CHECKING:
    from explorer.spec.settings import Settings

BATCH_SIZE = 32  # the run's own can be too small for BatchNorm to take useful statistics of


def repair_phases(settings: Settings) -> list[Train]:
    descent = Pass(retain_loss=cross_entropy, over="retain", batch_size=BATCH_SIZE)
    return [Train([descent], settings.repair_epochs, settings.repair_lr)] if settings.repair_epochs else []
