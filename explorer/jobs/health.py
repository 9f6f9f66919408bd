"""A worker's check on its own device. While that is broken, full or held exclusively, the worker steps aside."""

import time

import torch

from explorer.engine.runtime import devices
from explorer.jobs import cards

RECHECK_SECONDS = 5
CROWDED_SHARE = 0.25  # of a card's memory in other processes, from which a job that ran out of it is better moved


class DeviceHealth:
    def __init__(self, device: torch.device, pool: str, slot: int, slots: int) -> None:
        self.device, self.pool, self.slot, self.slots = device, pool, slot, slots
        self.fault: str | None = None
        self.ran_out_of_memory = False
        self._checked_at = 0.0
        cards.report(pool, slot, None)

    def usable_others(self) -> int:
        """Return how many other devices have not stepped aside."""
        return self.slots - len({*cards.faults(self.pool), self.slot}) if self.slots > 1 else 0

    def check(self) -> None:
        """Try the device, and report any change. One with a fault is tried again only every few seconds."""
        if self.fault and time.monotonic() - self._checked_at < RECHECK_SECONDS:
            return
        reason = devices.find_fault(self.device)
        if reason is None and self.device.type == "cuda":
            torch.cuda.set_device(self.device)  # or stray calls would open a context on the first card
        if reason is None and self.ran_out_of_memory:
            share = devices.share_held_by_others(self.device)
            self.ran_out_of_memory = share > CROWDED_SHARE and self.usable_others() > 0
            reason = f"other processes hold {share:.0%} of its memory" if self.ran_out_of_memory else None
        fault = reason and f"{devices.describe(self.device)} cannot be used: {reason}."
        if fault != self.fault:
            cards.report(self.pool, self.slot, fault)
        self.fault, self._checked_at = fault, time.monotonic()
