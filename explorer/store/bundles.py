"""Runs on their way to another machine: a zip file of JSON, with no weights, images or code."""

import json
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from explorer.errors import UserError
from explorer.identity import digest
from explorer.pieces.proxy import proxies_beside
from explorer.records.audits import Audit
from explorer.records.keyed import Keyed, Scores, audit_id, found_order_id
from explorer.records.runs import FINAL, Record, Run
from explorer.records.searches import FoundOrder
from explorer.records.trajectories import ByClass, Point, Snapshot, Step, TrackedSamples, Visit
from explorer.spec import catalog
from explorer.store import library, local, sweeps

FORMAT = 2  # which adds language models to 1
MAX_RUNS = 20_000
MAX_MB, MAX_RUN_MB = 2000, 100  # unpacked
MANIFEST = "manifest.json"
ROWS: dict[str, Any] = {"steps": Step, "points": Point, "by_class": ByClass, "visits": Visit, "frames": Snapshot}


class BundledRun(BaseModel):
    """A run with all that is stored of it."""

    model_config = ConfigDict(ser_json_inf_nan="constants")
    run: Run
    steps: list[Step]
    points: Annotated[list[Point], Field(min_length=1)]
    by_class: list[ByClass]
    visits: list[Visit]
    frames: list[Snapshot]
    cast: TrackedSamples | None
    audit: Audit | None
    found_order: FoundOrder | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        run, classes = self.run, range(len(self.run.classes))
        ends = list(filter(None, [run.original, run.final]))
        facts = {
            "it has not ended": run.status in FINAL and (run.status == "done") == bool(run.final),
            "its steps are not all there": self._has_its_steps(),
            "it has rows of another run": {row.run for row in self._rows()} == {run.id},
            "its classes do not fit": all(len(end.per_class) == len(end.predicted) == len(classes) for end in ends)
            and all(label in classes for request in run.spec.forget_set.requests for label in request),
            "an accuracy is no percentage": all(0 <= value <= 100 for end in ends for value in end.as_dict().values()),
            "its points differ in shape": len({len(point.sketch) for point in self.points}) == 1,
            "its pictures do not fit": self._pictures_fit(classes),
            "its per-example audit does not fit": self._exposure_fits(),
            "its computed order does not fit": run.spec.found_order == (self.found_order and self.found_order.digest),
        }
        if faults := [fault for fault, holds in facts.items() if not holds]:
            raise ValueError(faults[0])
        return self

    def _has_its_steps(self) -> bool:
        """A user's method has a row only for each step after which its model had changed."""
        numbers = [0, *(step.step for step in self.steps)]
        may_skip = self.run.measured_epoch_steps is not None
        reach_the_end = numbers == sorted({*numbers}) and numbers[-1] == self.run.steps
        return reach_the_end and (may_skip or len(self.steps) == numbers[-1])

    def _exposure_fits(self) -> bool:
        if not (self.audit and (attack := self.audit.per_example)):
            return True
        samples = attack.samples
        fits = [column for fit in (samples.unlearned, samples.retrained) for column in (fit.mean, fit.deviation)]
        sizes = {len(samples.rows), *map(len, [samples.auc, samples.margins, *fits])}
        has_intervals = attack.intervals.keys() == {name for name, value in attack if name.endswith(("auc", "1pct"))}
        return has_intervals and sizes == {self.run.sizes.forget_train}

    def _pictures_fit(self, classes: range) -> bool:
        if (cast := self.cast) is None:
            return not self.frames
        if cast.answers:
            return self._answers_fit(cast, classes)
        labels = [cast.labels, cast.first, cast.last or cast.first]
        visited = {row for visit in self.visits for batch in visit.batches for row in batch}
        return (
            {len(column) for column in labels} == {len(cast.samples)}
            and {len(column) for frame in self.frames for column in (frame.predicted, frame.true_class_probability)}
            <= {len(cast.followed)}
            and all(label in classes for column in (*labels, *(f.predicted for f in self.frames)) for label in column)
            and {*cast.mapped} <= {*cast.followed} <= {*range(len(cast.samples))}
            and visited <= {*cast.samples}
        )

    def _answers_fit(self, cast: TrackedSamples, classes: range) -> bool:
        assert cast.answers
        ends, lengths = [cast.answers.first, cast.answers.last or cast.answers.first], cast.answers.token_lengths
        visited = {row for visit in self.visits for batch in visit.batches for row in batch}
        return (
            {len(cast.labels), *map(len, ends)} == {len(cast.samples)}
            and len(lengths) == len(cast.followed) + len(cast.retain_samples)
            and {*cast.labels} <= {*classes}
            and {*cast.followed} <= {*range(len(cast.samples))}
            and visited <= {*cast.samples}
            and all(
                len(frame.true_class_probability) == len(cast.followed)
                and len(frame.token_probabilities) == sum(map(len, lengths))
                and {*frame.token_probabilities} <= {*range(101)}
                and {len(frame.gibberish), len(frame.generated)} <= {0, len(lengths)}
                for frame in self.frames
            )
        )

    def _rows(self) -> list[Step | Point | ByClass | Visit | Snapshot | TrackedSamples]:
        return [*self.steps, *self.points, *self.by_class, *self.visits, *self.frames, *filter(None, [self.cast])]

    def named(self, new: str) -> Self:
        rows = {name: [row._replace(run=new) for row in getattr(self, name)] for name in ROWS}
        cast = self.cast and self.cast.model_copy(update={"run": new})
        return self.model_copy(update=rows | {"run": self.run.model_copy(update={"id": new}), "cast": cast})

    def records(self) -> list[Record]:
        base, keyed = self.run.provenance.base, list[Keyed]()
        if self.audit:
            keyed.append(self.audit.model_copy(update={"id": audit_id(self.run.id), "base": base}))
        if self.found_order:
            keyed.append(self.found_order.under(found_order_id(self.run.spec, base)))
        return [*self._rows(), *keyed, self.run]


class Bundle(BaseModel):
    format: int = FORMAT
    title: Annotated[str, Field(max_length=1000)] | None = None
    scores: list[Scores]
    runs: list[BundledRun] = []  # each in a file of its own


def bundled_run(run: Run) -> BundledRun:
    rows: dict[str, Any] = {name: library.rows(kind, [run.id]) for name, kind in ROWS.items()}
    cast, audit = library.tracked_samples([run.id]).get(run.id), library.audit(run.id)
    return BundledRun(run=run, cast=cast, audit=audit, found_order=library.found_order(run), **rows)


def without_text(record: Record) -> Record:
    """Return a record without what a language model wrote, since that repeats what it was trained on."""
    if isinstance(record, Audit):
        return record.model_copy(update={"retrained_answers": []})
    return record._replace(generated=[]) if isinstance(record, Snapshot) else record


def _to_share(run: Run, own_text: bool) -> BundledRun:
    bundled = bundled_run(run)
    if own_text or run.spec.dataset in catalog.DATASETS:
        return bundled
    audit = bundled.audit and without_text(bundled.audit)
    return bundled.model_copy(update={"frames": [*map(without_text, bundled.frames)], "audit": audit})


def write(file: Path | IO[bytes], runs: Sequence[Run], title: str | None = None, own_text: bool = False) -> None:
    if unfinished := [run for run in runs if run.status not in FINAL]:
        raise UserError(f"Run {unfinished[0].id} is {unfinished[0].status}. Only runs that have ended can be bundled.")
    if not 0 < len(runs) <= MAX_RUNS:
        raise UserError(f"A bundle holds 1 to {MAX_RUNS:,} finished runs, and that is {len(runs):,}.")
    wanted = {
        (run.spec.replace(proxy=proxy, seed=0, lr=0), run.provenance.base)
        for run in runs
        for proxy in proxies_beside(run.spec.proxy)
    }
    scores = {stored.id: stored for key in wanted if (stored := library.scores(*key))}
    manifest = Bundle(title=title, scores=[scores[name] for name in sorted(scores)])
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, manifest.model_dump_json(exclude={"runs"}))
        for index, run in enumerate(library.for_sharing(runs)):
            archive.writestr(f"runs/{index}.json", _to_share(run, own_text).model_dump_json())


def _read(archive: zipfile.ZipFile) -> Bundle:
    members = [member for member in archive.infolist() if not member.filename.startswith("__MACOSX")]
    sizes = [member.file_size / 1e6 for member in members]
    if sum(sizes) > MAX_MB or max(sizes, default=0) > MAX_RUN_MB or len(members) > MAX_RUNS + 5:
        raise UserError(f"A bundle may hold {MAX_RUNS:,} runs of {MAX_RUN_MB} MB each, and {MAX_MB:,} MB in all.")
    # It may have been unpacked and zipped again, inside a folder.
    manifests = [member.filename for member in members if member.filename.rpartition("/")[2] == MANIFEST]
    if len(manifests) != 1 or not isinstance(head := json.loads(archive.read(manifests[0])), dict):
        raise UserError(f"This zip file is not a bundle of runs: it needs one {MANIFEST}. Make one with export.")
    if (version := head.get("format")) not in range(1, FORMAT + 1):
        raise UserError(
            f"This bundle has format {str(version)[:20]}; this version reads up to {FORMAT}. Upgrade to open it."
        )
    folder = manifests[0].removesuffix(MANIFEST) + "runs/"
    files = [member for member in members if member.filename.startswith(folder) and member.filename.endswith(".json")]
    runs = [BundledRun.model_validate_json(archive.read(member)) for member in files]
    if not runs:
        raise UserError("This bundle holds no runs.")
    return Bundle.model_validate(head | {"runs": runs})


def read(file: Path | IO[bytes]) -> Bundle:
    try:
        with zipfile.ZipFile(file) as archive:
            return _read(archive)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))[:80] or "a run"
        raise UserError(f"Nothing was imported: the bundle is not valid at {where}. {fault['msg'][:200]}.") from None
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise UserError(f"Nothing was imported: the file is not a zip file, or is damaged ({error}).") from None


class ImportResult(NamedTuple):
    ids: list[str]  # of the runs, as they are known here
    added: int
    renamed: int  # of those, since their ids meant other results here
    sweep: str | None

    def __str__(self) -> str:
        known = len(set(self.ids)) - self.added
        said = f"Imported {self.added} run{'s' * (self.added != 1)}" + (f"; {known} already here." if known else ".")
        renamed = f" New ids went to {self.renamed} of them, since this machine has other results under theirs."
        return said + renamed * bool(self.renamed)


def _result(run: Run) -> str:
    return digest(run.spec.id, run.provenance.base, run.provenance.fingerprint, run.steps, run.drift, run.final)


def _additions(known: BundledRun) -> list[Record]:
    """Return what has been found out elsewhere about a run that is here, and that this machine lacks."""
    run = known.run
    is_tracked = run.shipped or local.rows(TrackedSamples, [run.id])
    wanted: tuple[type, ...] = () if is_tracked else (Snapshot, TrackedSamples, Visit)
    here = library.audit(run.id)
    if here and not run.shipped and here.per_example is None and known.audit and known.audit.per_example:
        known = known.model_copy(update={"audit": here.model_copy(update={"per_example": known.audit.per_example})})
        here = None
    wanted += () if run.shipped or here else (Audit, FoundOrder)
    return [record for record in known.records() if isinstance(record, wanted)]


def import_bundle(bundle: Bundle) -> ImportResult:
    """Store what is new, in one transaction. Nothing that is here changes."""
    # A run's own id, or else one made from its result. A shipped one may be here already as that.
    choices = [(bundled.run.id, bundled.run.spec.id, _result(bundled.run)) for bundled in bundle.runs]
    here = {run.id: _result(run) for run in library.existing_runs([name for names in choices for name in names])}
    ids, new, additions = [], [], []
    for incoming, (came_as, own, result) in zip(bundle.runs, choices, strict=True):
        same = next((name for name in (came_as, own, result) if here.get(name) == result), None)
        ids.append(name := same or (result if own in here else own))
        if same:
            additions += _additions(incoming.named(name))
        else:
            here[name] = result
            new.append(incoming.named(name))
    scores = [bundled_scores for bundled_scores in bundle.scores if not local.get(Scores, bundled_scores.id)]
    local.write([*scores, *additions, *(record for added in new for record in added.records())], from_elsewhere=True)
    members = [sweeps.Member(name, listed.run.match) for name, listed in zip(ids, bundle.runs, strict=True)]
    sweep = sweeps.add_finished(bundle.title, members) if bundle.title else None
    return ImportResult(ids, len(new), sum(added.run.id != added.run.spec.id for added in new), sweep)
