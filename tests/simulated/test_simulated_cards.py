"""Cards as people really have them. The errors are CUDA's own messages, raised by the simulated device's kernels.

The first worker has the simulated device, and a second one has the CPU, which stands for a card that is free.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import pytest
import simulated_device
import simulation
import torch
from support import CPU, request

from explorer.engine.runtime import devices
from explorer.jobs import cards, client, doctor, health, locks, supervision
from explorer.jobs.scheduler import Scheduler
from explorer.store import comparisons, queue

FAULTS = {
    "exclusive": "CUDA error: CUDA-capable device(s) is/are busy or unavailable\nCUDA kernel errors might be reported",
    "full": "CUDA error: out of memory",
    "broken": "CUDA error: uncorrectable ECC error encountered",
}
OUT_OF_MEMORY = "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of 15.77 GiB"


def fail_when(condition, error):
    def before_operator(name, arguments):
        if condition(name, arguments):
            raise error

    simulated_device.state.before_operator = before_operator


@contextmanager
def workers(*present):
    pool = supervision.pool_id()
    names = [supervision.worker_name(pool, slot) for slot in range(len(present))]
    with ExitStack() as stack:
        stack.enter_context(patch.object(devices, "available", lambda: list(present)))
        stack.enter_context(patch.object(supervision, "start_worker", lambda: None))
        stack.enter_context(patch.object(health, "RECHECK_SECONDS", 0))
        stack.enter_context(locks.try_acquire(names))
        yield [Scheduler(name, pool, slot) for slot, name in enumerate(names)]


def submit(device="auto", **given):
    return client.submit([request(**{"order": "random", "batch_size": 69, "eval_points": 1} | given)], device=device)[0]


def drain(*schedulers):
    while queue.overview():
        for scheduler in schedulers:
            if not scheduler.must_restart:
                scheduler.turn()


def outcome(job_id):
    """The device that a job ran on, or its error."""
    job = queue.get(job_id)
    return job.error or comparisons.results([job.request.settings])[0].provenance.device[:3]


def one_faulty_card_of_two(fault):
    fail_when(lambda *_: True, RuntimeError(FAULTS[fault]))
    with workers(simulation.device(), CPU) as both:
        jobs = [submit(seeds=0), submit(seeds=1), submit("sim:0", seeds=2), submit("cpu", seeds=3)]
        drain(*both)
        told = cards.notices(), client.notices([]), next(c for c in doctor.checks("auto") if c.check == "GPU")
        assert devices.resolve("auto") == CPU
        simulated_device.state.before_operator = None
        jobs.append(submit(seeds=4))
        drain(both[0])
        assert cards.notices() == []
    return list(map(outcome, jobs)), *told


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_simulated_card_steps_aside_says_so_and_comes_back(simulated, fault):
    (first, second, pinned, on_cpu, later), (notice,), beside_jobs, check = simulated(one_faulty_card_of_two, fault)
    cause = f"sim:0 cannot be used: {FAULTS[fault].splitlines()[0]}."
    assert (first, second, on_cpu, later) == ("CPU", "CPU", "CPU", "sim")
    assert pinned.startswith(cause) and notice.startswith(cause) and beside_jobs == [notice]
    assert check.status == "fail" and check.detail.startswith(cause) and "steps aside" in check.detail


def no_usable_card():
    with patch.object(devices, "free_memory", lambda _: 10**8), workers(simulation.device()) as only:
        job = submit()
        drain(*only)
    return outcome(job), cards.notices()


def test_with_no_usable_simulated_card_a_job_fails_with_the_cause(simulated):
    error, notices_once_the_worker_is_gone = simulated(no_usable_card)
    assert "only 0.1 GB of its memory is free" in error and "--device" in error
    assert notices_once_the_worker_is_gone == []


def card_that_breaks_under_two_jobs():
    with workers(simulation.device(), CPU) as (first, second):
        with patch.object(first, "_another_is_idle", lambda: False):
            jobs = [submit(seeds=0, epochs=3), submit(seeds=1, epochs=3)]
            while len(first.open) < 2:
                first.turn()
        fail_when(lambda *_: True, RuntimeError(FAULTS["broken"]))
        drain(first, second)
    return first.must_restart, list(map(outcome, jobs))


def test_a_simulated_card_that_breaks_hands_its_jobs_to_the_others(simulated):
    assert simulated(card_that_breaks_under_two_jobs) == (True, ["CPU", "CPU"])


def too_large_a_batch(*others):
    """Someone else's process leaves room for a backward pass over 69 samples, but not over 138."""
    too_large = torch.OutOfMemoryError(OUT_OF_MEMORY)
    fail_when(lambda name, arguments: name == "convolution_backward" and len(arguments[0]) > 69, too_large)
    crowded = patch.object(devices, "share_held_by_others", lambda _: 0.8)
    with crowded, workers(simulation.device(), *others) as (first, *rest):
        jobs = [submit(batch_size=138), *([] if others else [submit(epochs=2)])]
        while first.turn():
            pass
        notices = cards.notices()
        drain(first, *rest)
    return list(map(outcome, jobs)), notices


def test_running_out_of_simulated_memory_gets_a_message_and_costs_no_other_job(simulated):
    (large, small), notices = simulated(too_large_a_batch)
    assert "ran out of memory" in large and (small, notices) == ("sim", [])


def test_a_job_that_runs_out_of_simulated_memory_moves_to_a_free_card(simulated):
    outcomes, (notice,) = simulated(too_large_a_batch, CPU)
    assert outcomes == ["CPU"] and "other processes hold 80% of its memory" in notice
