"""The paper's claims, judged on the runs by the rules in docs/findings.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from explorer.analysis import experiments, lookup, one_rate, significance
from explorer.analysis.batchnorm_ablation import NOTICEABLE
from explorer.analysis.significance import Difference, Sample
from explorer.analysis.trajectories import REBOUND, rebound
from explorer.pieces.metric import HELD_OUT, metric_on
from explorer.pieces.order import HIGH_LOW, LOW_HIGH, PAPER, RANDOM
from explorer.pieces.task_kinds import IMAGES, task_of_model
from explorer.records.runs import FINAL, SHIPPED
from explorer.records.tables import final_forget, final_retain, on_split
from explorer.spec.origin import Origin
from explorer.spec.settings import DEFAULTS

MARGIN = 0.5  # points; a smaller difference is a tie
MIN_CASES = 3
FORGET, RETAIN = (metric_on(split, IMAGES).name for split in HELD_OUT[:2])  # what the claims are about
AXES = ["forget_class", "proxy", "batch_size", "lr", "epochs"]
FAMILY = ["dataset", "model", "recipe", "batchnorm", "optimizer", "precision", "base"]
_MAY_DIFFER = (*AXES, *FAMILY, *Origin.model_fields)
_AS_IN_THE_PAPER = {name: value for name, value in DEFAULTS.items() if name not in _MAY_DIFFER}
_ORDER_COLUMNS = pd.Index(PAPER)
VARIES, MONOTONIC = "Random varies most", "Forgetting is monotonic over epochs"
SHRINKS = "The gap shrinks with batch size"
HOLDS, FAILS, UNSURE = "holds", "does not hold", "cannot tell"
Case = bool | None  # for the claim, against it, or unable to tell


@dataclass(frozen=True)
class Family:
    """The runs of one original, BatchNorm mode and optimizer."""

    runs: pd.DataFrame

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each setting, order and seed. A random order stands beside every proxy."""
        return experiments.for_each_proxy(self.runs).drop_duplicates([*AXES, "order", "seed"])

    @property
    def key(self) -> str:
        row = self.runs.iloc[0]
        parts = [row.base, row.recipe, row.batchnorm, row.optimizer, row.precision, *(["local"] if self.local else [])]
        return "-".join(parts)

    @property
    def local(self) -> bool:
        return not self.runs.id.iloc[0].startswith(SHIPPED)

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
        """Return the runs that differ from the reference in `axis` alone. The rate may follow the batch size."""
        reference = self.reference
        free = {axis, "lr"} if axis == "batch_size" else {axis}
        rows = lookup.where(self.table, **{field: value for field, value in reference.items() if field not in free})
        if axis == "batch_size":
            distance = abs(rows.lr - reference["lr"])
            rows = rows[distance == distance.groupby(rows.batch_size).transform("min")]
        return rows


def families(table: pd.DataFrame) -> list[Family]:
    """Group the runs into families that have all three orders. The paper's own set-ups come first."""
    table = table.loc[[task_of_model(model).has_classes for model in table.model]]
    plain = lookup.where(table[table.status.isin(FINAL) & table["order"].isin(PAPER)], **_AS_IN_THE_PAPER)
    # The claims are about one rate for all orders, so a rate that was found for one order alone has no place.
    plain = plain[plain.match_forget.isna().groupby([plain.base, plain.lr]).transform("any")]
    groups = [rows for _, rows in plain.groupby(FAMILY) if rows["order"].nunique() == len(PAPER)]

    def precedence(rows: pd.DataFrame) -> tuple[object, ...]:
        row = rows.iloc[0]
        return (
            row.dataset == "digits",
            row.recipe != "paper",
            row.recipe == "quick",
            row.optimizer != "sgd-momentum",
            row.model,
            row.batchnorm != "update",
            row.dataset,
        )

    return [Family(rows) for rows in sorted(groups, key=precedence)]


def _by_order(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return a row for each seed that all three orders finished, and a column for each order."""
    values = dict(zip(zip(runs.seed, runs["order"], strict=True), runs[metric], strict=True))
    rows = np.array([[values.get((seed, order)) for order in PAPER] for seed in sorted(set(runs.seed))], float)
    # `pivot` would do, but is several times slower, and a page asks for hundreds of these.
    return pd.DataFrame([row for row in rows if not np.isnan(row).any()], columns=_ORDER_COLUMNS, dtype=float)


def _is_informative(runs: pd.DataFrame) -> bool:
    """Return false for a setting where every order forgets everything, or nothing."""
    forget = _by_order(runs, FORGET).mean()
    return bool((forget > NOTICEABLE).any() and (runs[f"original_{FORGET}"].mean() - forget > NOTICEABLE).any())


def _case(*leads: float) -> Case:
    """Judge a case: True if every difference is above the margin, False if any is that far below 0, or else None."""
    return False if min(leads) < -MARGIN else True if min(leads) > MARGIN else None


def _forgets_most(runs: pd.DataFrame) -> list[float]:
    forget = _by_order(runs, FORGET).mean()
    return [forget[RANDOM] - forget[HIGH_LOW], forget[LOW_HIGH] - forget[HIGH_LOW]]


def _retains_most(runs: pd.DataFrame) -> list[float]:
    retain = _by_order(runs, RETAIN).mean()
    return [retain[LOW_HIGH] - retain[RANDOM], retain[LOW_HIGH] - retain[HIGH_LOW]]


def _between(runs: pd.DataFrame) -> list[float]:
    forget = _by_order(runs, FORGET).mean()
    low, high = sorted([forget[LOW_HIGH], forget[HIGH_LOW]])
    return [forget[RANDOM] - low, high - forget[RANDOM]]


def _varies_most(runs: pd.DataFrame) -> list[float]:
    deviation = _by_order(runs, FORGET).std()
    return [deviation[RANDOM] - deviation[LOW_HIGH], deviation[RANDOM] - deviation[HIGH_LOW]]


def _pattern(runs: pd.DataFrame) -> list[float]:
    return _forgets_most(runs) + _retains_most(runs)


def _cases(table: pd.DataFrame, by: str | list[str], leads: Callable[[pd.DataFrame], list[float]]) -> list[Case]:
    return [_case(*leads(runs)) if _is_informative(runs) else None for _, runs in table.groupby(by)]


def pattern_along(table: pd.DataFrame, axis: str) -> list[Case]:
    """Judge the first two claims together at each value of a setting, in any task.

    Without all three orders, nothing.
    """
    if not {*PAPER} <= {*table["order"]}:
        return []
    original = on_split(table, "forget_test", "original_").fillna(on_split(table, "forget_train", "original_"))
    columns = {FORGET: final_forget(table), RETAIN: final_retain(table), f"original_{FORGET}": original}
    return _cases(table.assign(**columns), axis, _pattern)


def _shrinking(table: pd.DataFrame) -> list[Case]:
    sizes = [runs for _, runs in table.groupby("batch_size")]
    gaps = [abs(_forgets_most(runs)[1]) if _is_informative(runs) else np.nan for runs in sizes]
    return [_case(-step) for step in np.diff(gaps)]


def _monotonic(points: pd.DataFrame) -> list[Case]:
    """Judge each run that forgets at all: does its forget accuracy never rise between the ends of epochs?"""
    ends = (run.forget_acc for _, run in points[points.epoch % 1 == 0].groupby("run"))
    return [rebound(f) <= NOTICEABLE if f.iloc[0] - f.min() > NOTICEABLE else None for f in ends]


def verdict(cases: list[Case], universal: bool) -> str:
    agree, against = cases.count(True), cases.count(False)
    if agree + against < MIN_CASES:
        return UNSURE
    if against > (0 if universal else agree):
        return FAILS
    return HOLDS if agree >= 4 * against else UNSURE


@dataclass(frozen=True)
class Judgement:
    claim: str
    cases: list[Case]
    unit: str  # what a case is
    seeds: list[int]  # behind each setting, where a case is an average
    universal: bool  # one case against sinks it
    shared_shuffles: bool = False  # some of its settings differ only in their proxy
    rebounding: int = 0  # runs whose forget accuracy comes back within an epoch
    # Where the cases share their orders' luck: the verdict that the test of significance bears out, if any.
    beyond_luck: str | None = "any"

    @property
    def could_be_luck(self) -> bool:
        return self.beyond_luck != "any" and verdict(self.cases, self.universal) not in (UNSURE, self.beyond_luck)

    @property
    def verdict(self) -> str:
        return UNSURE if self.could_be_luck else verdict(self.cases, self.universal)


def _beyond_luck(*differences: Difference | None) -> str | None:
    """Judge a claim that each of some differences is positive."""
    signs = [np.sign(difference.mean) if difference and difference.significant else 0 for difference in differences]
    return FAILS if min(signs) < 0 else HOLDS if min(signs) > 0 else None


def _first_claims_beyond_luck(runs: pd.DataFrame) -> tuple[str | None, ...]:
    """Put the first three claims to the test of significance, with every shuffle of one setting."""
    forget, retain = (one_rate.samples(runs, measure) for measure in ("forget", "retain"))
    if not set(PAPER) <= forget.keys():
        return None, None, None

    def above(samples: dict[str, Sample], one: str, other: str) -> Difference | None:
        return significance.compare(samples[one], samples[other], samples[RANDOM])

    low, high = sorted([LOW_HIGH, HIGH_LOW], key=lambda order: np.mean([*forget[order].values.values()]))
    return (
        _beyond_luck(above(forget, RANDOM, HIGH_LOW), above(forget, LOW_HIGH, HIGH_LOW)),
        _beyond_luck(above(retain, LOW_HIGH, RANDOM), above(retain, LOW_HIGH, HIGH_LOW)),
        _beyond_luck(above(forget, RANDOM, low), above(forget, high, RANDOM)),
    )


def _seeds(runs: pd.DataFrame) -> list[int]:
    return runs[runs["order"] == HIGH_LOW].groupby(AXES).seed.nunique().tolist()


def judge(
    family: Family, points_of: Callable[[list[str]], pd.DataFrame], like: Sequence[Judgement] = ()
) -> list[Judgement]:
    """Judge every claim. A case that cannot tell in the judgements `like` is left out here too."""
    table, reference = family.table, family.along(None)
    forgets_most, retains_most, between = _first_claims_beyond_luck(reference)
    first_two = {forgets_most, retains_most}
    pattern = FAILS if FAILS in first_two else HOLDS if first_two == {HOLDS} else None
    reference = reference[reference.groupby("seed")["order"].transform("nunique") == len(PAPER)]
    sorted_seeds = table.seed.where(table["order"] == HIGH_LOW).groupby([table[axis] for axis in AXES])
    repeated = table[sorted_seeds.transform("nunique") >= MIN_CASES]
    points = points_of(table.id[table.epochs >= 3].unique().tolist())
    by_batch = family.along("batch_size")
    shared = bool(repeated[repeated["order"] == RANDOM].id.duplicated().any())
    rebounding = sum(rebound(run.forget_acc) >= REBOUND for _, run in points.groupby("run"))

    def counted(claim: str, cases: list[Case]) -> list[Case]:
        model = next((judgement.cases for judgement in like if judgement.claim == claim), cases)
        return [None if theirs is None else case for case, theirs in zip(cases, model, strict=True)]

    def by_seed(claim: str, leads: Callable[[pd.DataFrame], list[float]], beyond_luck: str | None) -> Judgement:
        cases = counted(claim, _cases(reference, "seed", leads))
        return Judgement(claim, cases, "seeds", [], False, beyond_luck=beyond_luck)

    def across(claim: str, axis: str, unit: str) -> Judgement:
        """Judge the paper's pattern at each value of a setting.

        Proxies and learning rates share their shuffles, so unless a case is against it, it must also beat luck.
        """
        cases = counted(claim, _cases(rows := family.along(axis), axis, _pattern))
        beyond_luck = "any" if axis == "forget_class" or False in cases else pattern
        return Judgement(claim, cases, unit, _seeds(rows), True, beyond_luck=beyond_luck)

    varying, shrinking = counted(VARIES, _cases(repeated, AXES, _varies_most)), counted(SHRINKS, _shrinking(by_batch))
    return [
        by_seed("High → Low forgets most", _forgets_most, forgets_most),
        by_seed("Low → High retains most", _retains_most, retains_most),
        by_seed("Random lies between", _between, between),
        Judgement(VARIES, varying, "settings", _seeds(repeated), False, shared),
        Judgement(SHRINKS, shrinking, "moves to a larger batch", _seeds(by_batch), False),
        across("It holds for every class", "forget_class", "classes"),
        across("It holds for every proxy", "proxy", "proxies"),
        across("It holds across learning rates", "lr", "learning rates"),
        Judgement(MONOTONIC, _monotonic(points), "runs, at the ends of epochs", [], True, rebounding=rebounding),
    ]


def judge_ablated(
    family: Family, half: str, points_of: Callable[[list[str]], pd.DataFrame], whole: Sequence[Judgement]
) -> list[Judgement] | None:
    """Judge the claims about end points again, on the `weights_only` or `statistics_only` accuracies.

    Only the cases that count for a verdict in `whole` count for its cause.
    None where only the weights can have moved.
    """
    if (family.table.batchnorm == "frozen").all():
        return None
    columns = {metric: family.table[f"{half}_{metric}"] for metric in (FORGET, RETAIN)}
    judged = judge(Family(family.table.assign(**columns)), points_of, like=whole)
    return [judgement for judgement in judged if judgement.claim != MONOTONIC]
