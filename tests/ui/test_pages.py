"""Every view of every shipped experiment, without a browser."""

import re

import pandas as pd
import pytest
from support import image_folder, request
from without_browser import opened, shown

from explorer.analysis import claims, experiments, tour
from explorer.analysis.order_range import OrderRange
from explorer.answers import order
from explorer.charts.order_range import band
from explorer.charts.record import Band
from explorer.data import sources
from explorer.jobs import client, supervision
from explorer.reports import FoundOrder, OrderRound
from explorer.store import library, shipped
from explorer.tasks import finish
from explorer.ui.views import compare
from explorer.wording.order_range import sentence


@pytest.mark.parametrize("name", shipped.experiments())
def test_each_experiment_can_be_seen_along_each_of_its_axes(name):
    table = experiments.with_named_sets(experiments.for_each_proxy(library.experiment_table(name)))
    for axis in [*experiments.axes(table), "epoch"]:
        text = shown("sweeps", experiment=name, axis=axis)
        assert "Accuracy in percent" in text
        assert ("lossy re-encode" in text) == name.startswith("cifar10")
        assert ("a subset: 5,000 of 50,000" in text) == name.startswith("cifar10-vit")
        assert ("in 20 of 200 classes" in text) == name.startswith("tiny-imagenet-vit")


def test_an_experiment_says_how_many_runs_diverged():
    text = shown("sweeps", experiment="cifar10-frozen-rates", axis="lr")
    assert "having diverged: 2 runs" in text and "1 seed for each point" in text and "0 to 1" not in text


def test_the_first_two_verdicts_on_every_family_follow_from_its_runs():
    """Counted again here, seed by seed, from the stored accuracies."""
    found = set()
    for family in claims.families(library.shipped_table()):
        judged, by_seed = claims.judge(family, library.points), {}
        for run in library.runs(family.along(None).id.tolist()):
            by_seed.setdefault(run.spec.seed, {})[run.spec.order] = run
        for judgement, winner, score in (
            (judged[0], "high-low", lambda run: -run.final.forget_test_acc),
            (judged[1], "low-high", lambda run: run.final.retain_test_acc),
        ):
            leads = []
            for runs in (runs for runs in by_seed.values() if len(runs) == 3 and all(r.final for r in runs.values())):
                left = [run.final.forget_test_acc for run in runs.values()]
                if max(left) > 2 and runs[winner].original.forget_test_acc - min(left) > 2:
                    leads.append(score(runs[winner]) - max(score(run) for name, run in runs.items() if name != winner))
            counts = sum(lead > 0.5 for lead in leads), sum(lead < -0.5 for lead in leads)
            assert (judgement.cases.count(True), judgement.cases.count(False)) == counts
            found.add(judgement.verdict)
        assert len(judged) == 9
    assert found == {"holds", "does not hold", "cannot tell"}


@pytest.mark.parametrize("view", [*compare.VIEWS, *compare.HOMES])
def test_compare_takes_any_mixture_of_runs(view):
    table = library.shipped_table()
    mixture = table.groupby(["dataset", "model", "status", "order"]).id.first().tolist()
    mixture += [*table.groupby("forget").id.first(), *table.groupby("method").id.last()]
    assert "Accuracy in percent" in shown("compare", runs=",".join(mixture), view=view)
    assert "One seed" in shown("compare", runs=table[table.status == "diverged"].id.iloc[0], view=view)


@pytest.mark.parametrize("set_up", tour.SET_UPS)
def test_the_tour_names_the_ordering_that_ends_lowest(set_up):
    ends = tour.rows("digits-rates", **tour.SET_UPS[set_up]).groupby("order").forget_test_acc.mean().sort_values()
    names = {"random": "Random", "low-high": "Low → High", "high-low": "High → Low"}
    rows = tour.rows("digits-rates", **tour.SET_UPS[set_up])
    spread = 4.303 * rows.forget_test_acc[rows["order"] == "random"].std()  # of three shuffles
    margins = pd.Series(
        {order: spread * (4 / 3 if "random" in (order, ends.index[0]) else 2) ** 0.5 for order in names}
    )
    text = shown("tour", step=6, choice=set_up)
    assert (f"{names[ends.index[0]]} forgets most" in text) == (ends - ends.iloc[0] > margins[ends.index])[1:].all()
    assert ("No one order" in text) == (ends.iloc[1] - ends.iloc[0] <= 2)


@pytest.mark.parametrize("set_up", tour.MATCHED)
def test_the_tour_gives_randoms_retain_accuracy_at_equal_forgetting(set_up):
    runs = [run for run in tour.matched(set_up) if (run.target, run.spec.order) == (50, "random")]
    retained = sum(run.final.retain_test_acc for run in runs) / 3
    assert f"Random retains {retained:.1f}%" in shown("tour", step=8, choice=set_up)


@pytest.mark.parametrize("view", ["paths", "equal", "matched", "damage", "cause", "audit", "proxies"])
def test_forgotten_samples_are_never_held_to_zero(view):
    rows = library.experiment_table("digits-samples").query("forget == '10%'")
    text = shown("compare", runs=",".join(rows.id), view=view)
    assert "the aim is not 0%" in text and "forget-test" not in text


def test_the_table_of_methods_gives_each_orders_mean_and_opens_its_runs():
    page, rows = opened("sweeps", experiment="digits-methods"), library.experiment_table("digits-methods")
    own = rows.query("method == 'relabel' and `order` == 'high-low' and matched")
    cell = f'<a href="compare?runs={",".join(own.id)}">{own.retain_test_acc.mean():.1f} ('
    assert len(own) == 3 and any(cell in each.proto.body for each in page.get("html"))
    assert page.subheader[0].value.replace("\\", "").startswith("At 50% forget-train accuracy the order")


def test_matched_runs_open_at_their_own_target():
    rows = library.experiment_table("digits-methods").query("method == 'npo'")
    assert "of each other at 50% forget-train" in shown("compare", runs=",".join(rows.id), view="equal")


def test_a_link_names_a_class_as_the_command_line_does_and_an_old_one_keeps_its_runs_class(tmp_path, monkeypatch):
    monkeypatch.setattr(supervision, "start_worker", lambda: None)
    finish(sources.add("numbered", image_folder(tmp_path / "images", list(map(str, range(12))), 2, 1)))

    def form(**link):
        app = opened("run", ["more"], dataset="numbered", **link)
        (picker,) = [box for box in app.selectbox if box.label == "Forget class or set"]
        (rate,) = [box.value for box in app.text_input if box.label == "Learning rate"]
        return picker.options[picker.index], app.query_params["forget_class"], rate

    assert form(forget_class="2") == ("2", "index:4", "auto")  # and these are not the paper's images
    assert form(forget_class="index:4", lr="0,001") == ("2", "index:4", "1e-3")
    (job,) = client.submit([request(dataset="numbered", forget_class="2")])
    assert form(forget_class="4", job=job)[0] == "2"


@pytest.mark.parametrize("set_up", tour.COMPUTED)
def test_the_range_of_orders_is_that_of_the_runs_in_its_chart(set_up):
    runs = tour.computed(set_up)
    found = order.range_of(runs)
    ends = [run.final.retain_test_acc for run in runs] + found.given["random"]
    (area,) = [mark for mark in band(found).marks if isinstance(mark, Band)]
    assert (area.low[-1], area.high[-1]) == (min(ends), max(ends))
    said = re.search(
        r"from ([\d.]+) to ([\d.]+)", opened("tour", step=9, choice=set_up).subheader[0].value.replace("\\", "")
    )
    assert list(map(float, said.groups())) == pytest.approx([min(ends), max(ends)], abs=0.5)


@pytest.mark.parametrize(
    ("low_high", "best", "ending"),
    [(81, 84, "from 66 to 84; Low → High gets 25% of the possible gain."), (78, 84, "gets none of the possible gain.")],
)
def test_low_highs_share_is_of_the_gain_over_the_mean_shuffle(low_high, best, ending):
    def ending_at(retained):
        last = OrderRound(kept=True, moved=0, retain_error=0, forget_train_acc=10, retain_test_acc=retained)
        return FoundOrder(start="random", samples=[], rounds=[last], trust=1)

    found = [("optimized", ending_at(best)), ("adversarial", ending_at(66))]
    assert sentence(OrderRange(10, 88, {"random": [79, 81], "low-high": [low_high]}, found)).endswith(ending)


def test_a_verdict_comes_from_exactly_the_runs_shown():
    """Random is by one optimizer here and Low → High by another. The cache holds every order by both."""
    ids = "s3c7c2b2a7be5,s0deb648dc158,sd681e2c6562d,sc7cbf8cf892d,s7e439840b1e6,s71c585f9b009"
    text = shown("compare", view="equal", runs=ids)
    assert "No two of these runs differ in their order alone" in text and "retains" not in text and "64.0" not in text

    rows = library.experiment_table("cifar10-equal").query("match_forget == 10 and optimizer == 'adam' and seed < 2")
    rows = rows[rows["order"] != "high-low"]
    means = rows.groupby("order").retain_test_acc.mean()
    text = shown("compare", view="equal", runs=",".join(rows.id))
    assert f"Random retains {means['random']:.1f}%, Low → High {abs(means.diff().iloc[1]):.1f} points" in text
    assert "High → Low" not in text


def test_runs_of_two_comparisons_are_never_pooled_in_a_verdict():
    rows = library.experiment_table("cifar10-equal").query("match_forget == 50")
    said = [shown("compare", view="equal", runs=",".join(rows.id), among=place) for place in (0, 1)]
    means = rows[rows["order"] == "random"].groupby("optimizer").retain_test_acc.mean()
    assert {re.search(r"Random retains ([\d.]+)%", text)[1] for text in said} == {f"{mean:.1f}" for mean in means}


def test_sweeps_opens_on_the_verdicts_and_then_the_table_of_methods():
    rows = library.experiment_table("cifar10-table").query("method == 'salun' and forget == '10%'")
    text = shown("sweeps")
    cell = f"<td>{rows.retain_test_acc.mean():.1f} ± {rows.retain_test_acc.std():.1f} ("
    assert text.index("High → Low forgets most") < text.index("<td>Retrain") < text.rindex(cell) and len(rows) == 3
