"""The paper's claims, judged on the runs by the rules in docs/reproduction.md."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from explorer.analysis import experiments, lookup, results
from explorer.analysis.results import NOTICEABLE
from explorer.analysis.trajectories import REBOUND, rebound
from explorer.records import FINAL, SHIPPED
from explorer.spec import catalog
from explorer.spec.orders import HIGH_LOW, LOW_HIGH, PAPER, RANDOM
from explorer.spec.settings import DEFAULTS, Origin

MARGIN = 0.5  # points; a smaller difference is a tie
LEAST_CASES = 3
AXES = ["forget_class", "proxy", "batch_size", "lr", "epochs"]
FAMILY = ["dataset", "model", "recipe", "batchnorm", "optimizer", "precision", "base"]
_AS_IN_THE_PAPER = {
    name: value for name, value in DEFAULTS.items() if name not in (*AXES, *FAMILY, *Origin.model_fields)
}
RULE = (
    f"A case is for a claim if every paired difference exceeds {MARGIN} points the claimed way, and against it if one "
    "does the other way. Ties cannot tell, nor can a seed in which a run diverged, nor a setting where every ordering "
    f"forgets everything or nothing. A verdict needs {LEAST_CASES} cases that can. A claim holds if four in five are "
    "for it and fails if most are against; the last four claims fail on a single case against. 'It' is the first two "
    "claims together."
)
VARIES, MONOTONIC = "Random varies most", "Forgetting is monotonic over epochs"
Case = bool | None  # for the claim, against it, or unable to tell


@dataclass(frozen=True)
class Family:
    """The runs of one base, BatchNorm mode and optimizer."""

    table: pd.DataFrame

    @property
    def key(self) -> str:
        row = self.table.iloc[0]
        return "-".join([row.base, row.recipe, row.batchnorm, row.optimizer, row.precision] + ["local"] * self.local)

    @property
    def local(self) -> bool:
        return not self.table.id.iloc[0].startswith(SHIPPED)

    @property
    def label(self) -> str:
        row = self.table.iloc[0]
        parts = [catalog.label(field, row[field]) for field in ("dataset", "model", "optimizer")]
        if catalog.model_choice(row.model).batchnorm:
            parts.insert(2, f"BatchNorm {catalog.label('batchnorm', row.batchnorm).lower()}")
        return f"{', '.join(parts)} ({row.recipe}, {row.precision}, base {row.base[:6]}{', made here' * self.local})"

    @cached_property
    def reference(self) -> dict[str, object]:
        """The setting with the most seeds and then the most neighbours on one axis. No outcome enters into it."""
        cells = self.table[self.table["order"] == HIGH_LOW].groupby(AXES).seed.nunique().reset_index()
        settings = cells[AXES].to_numpy()
        cells["neighbours"] = ((settings[:, None] != settings[None]).sum(2) == 1).sum(1)
        cells["first_proxy"] = cells.proxy == "mc-dropout"
        best = cells.sort_values(["seed", "neighbours", "first_proxy"], ascending=False, kind="stable")
        return best[AXES].to_dict("records")[0]

    def along(self, axis: str | None) -> pd.DataFrame:
        """The runs that differ from the reference in `axis` alone. The rate may follow the batch size."""
        reference = self.reference
        free = {axis, "lr"} if axis == "batch_size" else {axis}
        rows = lookup.where(self.table, **{field: value for field, value in reference.items() if field not in free})
        if axis == "batch_size":
            distance = abs(rows.lr - reference["lr"])
            rows = rows[distance == distance.groupby(rows.batch_size).transform("min")]
        return rows


def families(table: pd.DataFrame) -> list[Family]:
    """Those with all three orderings; the paper's own set-ups first."""
    plain = lookup.where(table[table.status.isin(FINAL) & table["order"].isin(PAPER)], **_AS_IN_THE_PAPER)
    groups = [rows for _, rows in plain.groupby(FAMILY) if rows["order"].nunique() == len(PAPER)]

    def precedence(rows: pd.DataFrame) -> tuple[object, ...]:
        row = rows.iloc[0]
        return (
            row.dataset == "digits",
            row.recipe != "paper",
            row.optimizer != "sgd-momentum",
            row.model,
            row.batchnorm != "update",
            row.dataset,
        )

    found = [
        experiments.for_each_proxy(rows).drop_duplicates([*AXES, "order", "seed"])
        for rows in sorted(groups, key=precedence)
    ]
    return [Family(rows) for rows in found]


def _by_order(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A row for each seed that all three orderings finished, and a column for each ordering."""
    wide = runs.pivot(index="seed", columns="order", values=metric)
    return wide.reindex(columns=list(PAPER)).astype(float).dropna()


def _telling(runs: pd.DataFrame) -> bool:
    """A setting where every ordering forgets everything, or nothing, cannot tell."""
    forget = _by_order(runs, "forget_test_acc").mean()
    return bool((forget > NOTICEABLE).any() and (runs.original_forget_test_acc.mean() - forget > NOTICEABLE).any())


def _case(*leads: float) -> Case:
    """For, if every lead is above the margin; against, if any is that far below 0."""
    return False if min(leads) < -MARGIN else True if min(leads) > MARGIN else None


def _forgets_most(runs: pd.DataFrame) -> list[float]:
    forget = _by_order(runs, "forget_test_acc").mean()
    return [forget[RANDOM] - forget[HIGH_LOW], forget[LOW_HIGH] - forget[HIGH_LOW]]


def _retains_most(runs: pd.DataFrame) -> list[float]:
    retain = _by_order(runs, "retain_test_acc").mean()
    return [retain[LOW_HIGH] - retain[RANDOM], retain[LOW_HIGH] - retain[HIGH_LOW]]


def _between(runs: pd.DataFrame) -> list[float]:
    forget = _by_order(runs, "forget_test_acc").mean()
    low, high = sorted([forget[LOW_HIGH], forget[HIGH_LOW]])
    return [forget[RANDOM] - low, high - forget[RANDOM]]


def _varies_most(runs: pd.DataFrame) -> list[float]:
    deviation = _by_order(runs, "forget_test_acc").std()
    return [deviation[RANDOM] - deviation[LOW_HIGH], deviation[RANDOM] - deviation[HIGH_LOW]]


def _pattern(runs: pd.DataFrame) -> list[float]:
    return _forgets_most(runs) + _retains_most(runs)


def _cases(table: pd.DataFrame, by: str | list[str], leads: Callable[[pd.DataFrame], list[float]]) -> list[Case]:
    return [_case(*leads(runs)) if _telling(runs) else None for _, runs in table.groupby(by)]


def _shrinking(table: pd.DataFrame) -> list[Case]:
    sizes = [runs for _, runs in table.groupby("batch_size")]
    gaps = [abs(_forgets_most(runs)[1]) if _telling(runs) else np.nan for runs in sizes]
    return [_case(-step) for step in np.diff(gaps)]


def _monotonic(points: pd.DataFrame) -> list[Case]:
    """Forget accuracy at the ends of epochs never rises noticeably, in a run where it falls at all."""
    ends = (run.forget_acc for _, run in points[points.epoch % 1 == 0].groupby("run"))
    return [rebound(f) <= NOTICEABLE if f.iloc[0] - f.min() > NOTICEABLE else None for f in ends]


def verdict(cases: list[Case], universal: bool) -> str:
    agree, against = cases.count(True), cases.count(False)
    if agree + against < LEAST_CASES:
        return "cannot tell"
    if against > (0 if universal else agree):
        return "does not hold"
    return "holds" if agree >= 4 * against else "cannot tell"


def judge(family: Family, points_of: Callable[[list[str]], pd.DataFrame]) -> pd.DataFrame:
    """A verdict on each claim, with the count behind it."""
    table, reference = family.table, family.along(None)
    reference = reference[reference.groupby("seed")["order"].transform("nunique") == len(PAPER)]
    sorted_seeds = table.seed.where(table["order"] == HIGH_LOW).groupby([table[axis] for axis in AXES])
    repeated = table[sorted_seeds.transform("nunique") >= LEAST_CASES]
    points = points_of(table.id[table.epochs >= 3].unique().tolist())
    by_batch = family.along("batch_size")
    claims: list[tuple[str, list[Case], str, pd.DataFrame | None, bool]] = [
        ("High → Low forgets most", _cases(reference, "seed", _forgets_most), "seeds", None, False),
        ("Low → High retains most", _cases(reference, "seed", _retains_most), "seeds", None, False),
        ("Random lies between", _cases(reference, "seed", _between), "seeds", None, False),
        (VARIES, _cases(repeated, AXES, _varies_most), "settings", repeated, False),
        ("The gap shrinks with batch size", _shrinking(by_batch), "moves to a larger batch", by_batch, False),
    ]
    for claim, axis, unit in (
        ("It holds for every class", "forget_class", "classes"),
        ("It holds for every proxy", "proxy", "proxies"),
        ("It holds across rates", "lr", "rates"),
    ):
        rows = family.along(axis)
        claims.append((claim, _cases(rows, axis, _pattern), unit, rows, True))
    claims.append((MONOTONIC, _monotonic(points), "runs, at the ends of epochs", None, True))
    caveats = {}
    if repeated[repeated["order"] == RANDOM].id.duplicated().any():
        caveats[VARIES] = "; settings that differ only in their proxy share their shuffles"
    if rebounding := sum(rebound(run.forget_acc) >= REBOUND for _, run in points.groupby("run")):
        caveats[MONOTONIC] = f"; at some step, forget accuracy rebounds in {rebounding}"
    return pd.DataFrame(
        {"Claim": claim, "Verdict": verdict(cases, every), "Count": _count(cases, unit, rows) + caveats.get(claim, "")}
        for claim, cases, unit, rows, every in claims
    )


def _count(cases: list[Case], unit: str, runs: pd.DataFrame | None) -> str:
    if not cases:
        return "no runs vary this"
    text = f"in {cases.count(True)} of {len(cases)} {unit}"
    if runs is not None:
        seeds = runs[runs["order"] == HIGH_LOW].groupby(AXES).seed.nunique()
        text += f", {results.counted(seeds, 'seed')} each"
    others = [(cases.count(False), "against"), (cases.count(None), "cannot tell")]
    text += "".join(f"; {count} {what}" for count, what in others if count)
    return text + f"; a verdict needs {LEAST_CASES}" * (len(cases) < LEAST_CASES)
