"""What a visitor has tried on the Run page. The link lists the launches, and may pin one to compare the others with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from explorer.analysis.changes import changes
from explorer.answers.choices import Link
from explorer.answers.record import Answer, Table
from explorer.parsing import options
from explorer.records.runs import Run
from explorer.spec.comparison import Comparison, field_traits
from explorer.spec.request import merge_originals
from explorer.store import comparisons, queue
from explorer.wording import changes as wording

TRIED, PINNED = "tried", "pinned"  # in a link. A launch is its jobs' ids between commas, and dots part the launches
MAX_TRIED = 12


class Attempt(NamedTuple):
    jobs: str
    settings: Comparison
    runs: list[Run]


def tried(link: Link) -> list[str]:
    """Return the launches, the oldest first."""
    return list(filter(None, link.get(TRIED, "").split(".")))[-MAX_TRIED:]


def history(link: Link) -> Mapping[str, str]:
    return {name: link[name] for name in (TRIED, PINNED) if name in link}


def after_leaving(link: Link, shown: str) -> dict[str, str]:
    """Return the link's history once the settings are no longer those of the launch that is shown."""
    every = [*(jobs for jobs in tried(link) if jobs != shown), *filter(None, [shown])]
    return {**history(link)} | ({TRIED: ".".join(every[-MAX_TRIED:])} if every else {})


def after_launch(link: Link, launched: str) -> dict[str, str]:
    """Return the link's jobs and history once a launch has followed the one that was shown."""
    earlier = after_leaving(link, shown_in(link))
    return {"job": launched} | (after_leaving(earlier, launched) if earlier.get(TRIED, launched) != launched else {})


def shown_in(link: Link) -> str:
    """Return the launch that a link shows: its own or, where its settings have changed since, the latest."""
    return link.get("job") or "".join(tried(link)[-1:])


def load(jobs: str) -> Attempt | None:
    """Return a launch, if it is on this machine."""
    if not (known := [job for job in queue.several(jobs.split(",")) if job.request.kind == "comparison"]):
        return None
    return Attempt(jobs, merge_originals([job.request for job in known]), comparisons.results_of_jobs(known))


def reference(link: Link, shown: str) -> Attempt | None:
    """Return what a launch is compared with: the pinned one, or else the last before it that has a result."""
    every = tried(link)
    before = every[: every.index(shown)] if shown in every else []
    candidates = (load(jobs) for jobs in [link.get(PINNED, ""), *reversed(before)] if jobs not in ("", shown))
    task = (own := load(shown)) and own.settings.task
    with_results = (attempt for attempt in candidates if attempt and any(run.final for run in attempt.runs))
    return next((attempt for attempt in with_results if attempt.settings.task is task), None)


def what_changed(earlier: Attempt, settings: Comparison, runs: Sequence[Run]) -> Answer:
    """Say what was changed and what it did. Defaults that only followed another change are named last."""
    fields = [name for name in options.changed(earlier.settings, settings) if name != "eval_points"] or ["eval_points"]
    fields.sort(key=lambda name: any(leader in fields for leader in field_traits(name).follows))
    by_order = changes(earlier.runs, runs)
    claim = wording.sentence(wording.what_changed(earlier.settings, settings, fields), by_order, settings.task.words)
    return Answer(claim, tables=[Table(wording.table(by_order), "Before and now")])


def name_of(link: Link, earlier: Attempt) -> str:
    return "Pinned" if link.get(PINNED) == earlier.jobs else "Before"
