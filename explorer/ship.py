"""Rebuilds the shipped cache from its sweep files: `python -m explorer.ship [NAME ...]`. For maintainers."""

import sys

from explorer import grid, terminal
from explorer.analysis import theory
from explorer.errors import UserError, reported
from explorer.paths import CACHE
from explorer.store import local, shipped


def experiments() -> list[str]:
    return ["theory", *sorted(path.stem for path in (CACHE / "sweeps").glob("*.toml"))]


def rebuild(name: str) -> None:
    sweep = grid.Sweep("Theory", theory.shipped()) if name == "theory" else grid.read(CACHE / "sweeps" / f"{name}.toml")
    jobs = terminal.run_jobs(sweep.requests, sweep_title=sweep.title)
    if unfinished := [job for job in jobs if job.status != "done"]:
        raise UserError(f"{name} is not complete: {unfinished[0].error or unfinished[0].status}")
    shipped.write(shipped.RESULTS / name, sweep.title, local.everything(sweep.requests))


if __name__ == "__main__":
    with reported(terminal.refuse):
        for name in sys.argv[1:] or experiments():
            rebuild(name)
