"""The shipped results: for each experiment, a folder of Parquet files that hold the store's own records."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from explorer.errors import UserError
from explorer.paths import CACHE, atomic
from explorer.records.keyed import Keyed, KeyedRecord, Scores
from explorer.records.runs import SHIPPED, Ablation, Record, Run
from explorer.records.trajectories import ByClass, Point, RunRow, Snapshot, Step, TrackedSamples, Visit
from explorer.spec.settings import DEFAULTS

if TYPE_CHECKING:  # a worker starts faster without it
    import pandas as pd

FORMAT = 1
RESULTS = CACHE / "results"
_FILE_NAMES: dict[type, str] = {Step: "step", Point: "point", ByClass: "byclass", Visit: "visit", Snapshot: "frame"}
_FILE_NAMES |= {TrackedSamples: "cast", Run: "run", Scores: "scores"}  # other keyed records are JSON, in "report"
_FLOATS = {"loss", "grad_norm", "drift", "forget_loss", "retain_loss"}  # float32 keeps all that they mean


def _row(record: Record) -> dict[str, Any]:
    match record:
        case Step() | ByClass() | Visit() | Snapshot():
            return record._asdict() | {"run": SHIPPED + record.run}
        case Point():
            # A sketch is good to a tenth, so 8 bits of each value are plenty, and the zeros compress away.
            sketch = (np.array(record.sketch, np.float32).view(np.uint32) & 0xFFFF8000).view(np.float32)
            return record._asdict() | {"run": SHIPPED + record.run, "sketch": sketch}
        case TrackedSamples():
            return record.model_dump() | {"run": SHIPPED + record.run}
        case Run():
            return record.model_dump() | {"id": SHIPPED + record.id}
        case Keyed() if not isinstance(record, Scores):
            return {"id": record.id, "body": record.model_dump_json()}
    return record.model_dump()


def write(folder: Path, title: str, records: Iterable[Record]) -> None:
    rows = defaultdict(list)
    for record in records:
        if isinstance(record, Ablation):  # a shipped run carries its own
            continue
        rows[_FILE_NAMES.get(type(record), "report")].append(_row(record))
    folder.mkdir(parents=True, exist_ok=True)
    for kind, same_kind in rows.items():
        table = pa.Table.from_pylist(same_kind)
        floats = () if kind == "run" else _FLOATS
        narrow = [field.with_type(pa.float32()) if field.name in floats else field for field in table.schema]
        table = table.cast(pa.schema(narrow, metadata={"format": str(FORMAT), "title": title}))
        with atomic(folder / f"{kind}.parquet") as scratch:
            pq.write_table(table, scratch, compression="zstd", compression_level=19, use_dictionary=kind == "run")


@cache
def _table(path: Path) -> pa.Table:
    table = pq.ParquetFile(path).read()
    if int(table.schema.metadata[b"format"]) > FORMAT:
        raise UserError(f"{path} was written by a newer version of Unlearning Explorer. Upgrade to open it.")
    return table


def _files(kind: str) -> list[Path]:
    return sorted(RESULTS.glob(f"*/{kind}.parquet"))


def _rows(path: Path, column: str, wanted: Sequence[str]) -> list[dict[str, Any]]:
    table = _table(path)
    return table.filter(pc.is_in(table[column], pa.array(wanted, pa.string()))).to_pylist()


@cache
def experiments() -> dict[str, tuple[str, list[str]]]:
    """Return each experiment's title and run ids."""
    tables = {path.parent.name: _table(path) for path in _files("run")}
    return {name: (table.schema.metadata[b"title"].decode(), table["id"].to_pylist()) for name, table in tables.items()}


@cache
def _experiment_by_run() -> dict[str, str]:
    """Return one experiment for each run. Of several that hold it, one with its pictures."""
    pictured = {path.parent.name for path in _files("cast")}
    return {run: name for name in sorted(experiments(), key=pictured.__contains__) for run in experiments()[name][1]}


def _of_runs(kind: str, column: str, ids: Sequence[str]) -> list[dict[str, Any]]:
    by_home = defaultdict(list)
    for run in _experiment_by_run().keys() & ids if ids else ():
        by_home[RESULTS / _experiment_by_run()[run] / f"{kind}.parquet"].append(run)
    return [row for path, wanted in sorted(by_home.items()) if path.exists() for row in _rows(path, column, wanted)]


def runs(ids: Sequence[str]) -> dict[str, Run]:
    return {row["id"]: Run(**row) for row in _of_runs("run", "id", ids)}


def run_columns(experiment: str) -> "pd.DataFrame":
    """Return an experiment's runs, with a column for each path such as `spec.lr`. A newer setting has its default."""
    columns = _table(RESULTS / experiment / "run.parquet").flatten().to_pandas()
    newer_settings = {f"spec.{name}": value for name, value in DEFAULTS.items() if f"spec.{name}" not in columns}
    return columns.assign(**newer_settings)


def rows(kind: type[RunRow], ids: Sequence[str]) -> list[RunRow]:
    """Return one kind of the records that belong to runs. A tuple's columns count by their order, not their names."""
    make: Any = kind
    stored = _of_runs(_FILE_NAMES[kind], "run", ids)
    return [make(*row.values()) if issubclass(kind, tuple) else make(**row) for row in stored]


@cache
def _places(kind: str) -> dict[str, tuple[Path, int]]:
    """Return the first file and the row that hold each id."""
    files = reversed(_files(kind))
    return {name: (path, row) for path in files for row, name in enumerate(_table(path)["id"].to_pylist())}


def get(kind: type[KeyedRecord], record_id: str) -> KeyedRecord | None:
    if (place := _places(_FILE_NAMES.get(kind, "report")).get(record_id)) is None:
        return None
    (row,) = _table(place[0]).slice(place[1], 1).to_pylist()
    return kind.model_validate(json.loads(row["body"]) | {"id": record_id} if "body" in row else row)
