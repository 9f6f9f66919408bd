"""The verdicts, on made-up runs whose answer is known."""

from functools import partial

import pandas as pd
import pytest

from explorer.analysis import claims, paper
from explorer.pieces.order import PAPER
from explorer.records.trajectories import Point
from explorer.store import library
from explorer.wording import claims as verdicts
from explorer.wording import paper as tables

SETTINGS = {"forget_class": 1, "proxy": "mc-dropout", "batch_size": 32, "lr": 1e-5, "epochs": 1}
SETTINGS |= {"scores": None, "passes": 30, "rescore": False}
AS_CLAIMED = {"forget": (30, 50, 10), "retain": (80, 85, 75)}


def setting(forget=AS_CLAIMED["forget"], retain=AS_CLAIMED["retain"], seeds=1, wobble=0, **changes):
    return [
        SETTINGS
        | changes
        | {"id": f"{changes}{order}{seed}", "order": order, "seed": seed, "original_forget_test_acc": 95}
        | {"status": "done", "base_seed": 0, "forget_train_acc": f, "forget_train_n": 5000}
        | {"forget_test_n": 1000, "retain_test_n": 9000}
        | {"forget_test_acc": f + wobble * seed * (order == "random"), "retain_test_acc": r}
        for seed in range(seeds)
        for order, f, r in zip(PAPER, forget, retain, strict=True)
    ]


def judged(*settings, points=()):
    family = claims.Family(pd.DataFrame([run for runs in settings for run in runs]))
    table = claims.judge(family, lambda _: pd.DataFrame(points, columns=["run", "epoch", "forget_acc"]))
    return {row.Claim: (row.Verdict, row.Count) for row in verdicts.table(table, None, None).itertuples()}


def test_the_first_claims_hold_fail_or_cannot_tell():
    assert judged(setting(seeds=3))["High → Low forgets most"] == ("holds", "in 3 of 3 seeds")
    extra_shuffle = setting(seeds=4)[9:10]
    assert judged(setting(seeds=3), extra_shuffle)["High → Low forgets most"] == ("holds", "in 3 of 3 seeds")
    assert judged(setting(seeds=2))["High → Low forgets most"] == ("cannot tell", "in 2 of 2 seeds; a verdict needs 3")
    reversed_ = judged(setting((30, 10, 50), (80, 75, 85), seeds=3))
    assert [reversed_[claim][0] for claim in list(reversed_)[:3]] == ["does not hold", "does not hold", "holds"]


def test_an_order_that_wins_every_seed_within_the_spread_of_the_shuffles_proves_nothing():
    assert judged(setting(seeds=3, wobble=15))["High → Low forgets most"] == (
        "cannot tell",
        "in 3 of 3 seeds; but within the spread of single shuffles",
    )


@pytest.mark.parametrize("forget", [(1, 2, 0), (94, 95, 93.1), (30, 50, float("nan"))])
def test_forgetting_everything_or_nothing_or_diverging_cannot_tell(forget):
    assert judged(setting(forget, seeds=3))["High → Low forgets most"] == (
        "cannot tell",
        "in 0 of 3 seeds; 3 cannot tell",
    )


def test_one_class_against_sinks_the_claim_about_every_class():
    nine = [setting(forget_class=c) for c in range(9)]
    assert judged(*nine)["It holds for every class"][0] == "holds"
    found = judged(*nine, setting((30, 10, 50), forget_class=9))["It holds for every class"]
    assert found == ("does not hold", "in 9 of 10 classes, 1 seed each; 1 against")


def test_the_gap_is_followed_across_batch_sizes_whatever_their_rates():
    def sizes(gaps):
        return (
            setting((30, 30 + gap, 30 - gap), batch_size=2**n, lr=2**n, seeds=1 + (n == 0))
            for n, gap in enumerate(gaps)
        )

    assert judged(*sizes([20, 15, 10, 5]))["The gap shrinks with batch size"][0] == "holds"
    assert judged(*sizes([5, 10, 15, 20]))["The gap shrinks with batch size"][0] == "does not hold"


def test_variation_needs_seeds_and_monotony_looks_at_the_ends_of_epochs():
    assert judged(*(setting(seeds=3, wobble=2, lr=lr) for lr in (1, 2, 3)))["Random varies most"][0] == "holds"
    assert judged(*(setting(wobble=2, lr=lr) for lr in (1, 2, 3)))["Random varies most"][0] == "cannot tell"
    falling = [(run, epoch, value) for run in "abc" for epoch, value in ((0, 90), (0.5, 5), (1, 40), (2, 20))]
    assert judged(setting(), points=falling)["Forgetting is monotonic over epochs"] == (
        "holds",
        "in 3 of 3 runs, at the ends of epochs; at some step, forget accuracy rebounds in 3",
    )
    assert (
        judged(setting(), points=[*falling, ("a", 3, 30)])["Forgetting is monotonic over epochs"][0] == "does not hold"
    )


@pytest.mark.parametrize("number", tables.TABLES)
def test_each_table_shows_every_reported_figure_labelled_as_the_papers(number):
    family = paper.counterpart(number, claims.families(library.shipped_table()))
    shown = tables.side_by_side(number, family).filter(like="reported by the paper")
    figures = [cell.split(" ±")[0] for cell in shown.to_numpy().flat if cell != "–"]
    assert sorted(figures) == sorted(paper.reported(number)["mean"])


@pytest.mark.parametrize(("number", "seeds"), {1: 3, 2: 3, 3: 1, 4: 3, 5: 3, 6: 1, 7: 1, 8: 3}.items())
def test_each_table_has_been_run_in_full(number, seeds):
    family = paper.counterpart(number, claims.families(library.shipped_table()))
    table = tables.side_by_side(number, family)
    assert not table.isin(["not run"]).any(axis=None)
    assert table["Our seeds"][table.Ordering != "Original"].astype(int).min() >= seeds
    assert family.table.forget_train_n.min() >= 500


def test_a_tables_set_up_names_its_class_and_samples():
    here = tables.set_ups(5, paper.counterpart(5, claims.families(library.shipped_table()))).set_index("Set-up").Here
    assert here["Forgotten class"] == "goldfish"
    assert "forget test 50, retain test 9,950" in here["Samples behind the figures"]


def test_table_7_also_shows_the_rates_that_the_paper_left_out():
    table = tables.side_by_side(7, paper.counterpart(7, claims.families(library.shipped_table())))
    assert table["Learning rate"].unique().tolist() == ["1e-5", "1e-6", "1e-7", "1e-8", "0", "1e-4", "1e-3"]
    still = library.experiment_table("cifar10-rates").query("lr == 0 and order == 'random'").forget_test_acc.item()
    row = table[table["Learning rate"] == "0"].iloc[0]
    assert (row["Forget test, reported by the paper"], row["Forget test, measured"]) == ("–", f"{still:.1f}")


def test_the_count_says_when_settings_are_not_independent():
    counts = (
        verdicts.table(
            claims.judge(claims.families(library.shipped_table())[0], partial(library.table, Point)), None, None
        )
        .set_index("Claim")
        .Count
    )
    assert "share their shuffles" in counts["Random varies most"]
    assert "share" not in judged(setting(seeds=3), setting(seeds=3, lr=1))["Random varies most"][1]


def test_our_table_1_is_the_mean_of_the_shipped_runs():
    row = tables.side_by_side(1, paper.counterpart(1, claims.families(library.shipped_table()))).iloc[3]
    runs = library.experiment_table("cifar10-table1").query("order == 'high-low'").forget_test_acc
    assert (row.Ordering, row["Forget test, measured"]) == ("High → Low", f"{runs.mean():.1f} ± {runs.std():.1f}")


def test_a_cause_is_judged_on_the_cases_of_its_verdict():
    """In the paper's own set-up the model collapses at a rate of 1e-3, which the verdict leaves out."""
    family = claims.families(library.shipped_table())[0]
    whole = claims.judge(family, partial(library.table, Point))
    half = claims.judge_ablated(family, "statistics_only", partial(library.table, Point), whole)
    for verdict, cause in zip(whole, half, strict=False):
        assert all(case is None for case, counted in zip(cause.cases, verdict.cases, strict=True) if counted is None)
    assert (
        half[7].claim.endswith("rates")
        and [case for case in half[7].cases if case is not None] == [True] * 5
        and half[7].verdict == "holds"
    )
