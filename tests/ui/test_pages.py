"""Every view of every shipped experiment, without a browser."""

import re

import pytest
from support import image_folder, request
from without_browser import opened, shown

from explorer.analysis import tour
from explorer.analysis.order_range import OrderRange
from explorer.data import sources
from explorer.jobs import client, supervision
from explorer.records.searches import FoundOrder, OrderRound
from explorer.steps import finish
from explorer.store import library
from explorer.ui.views import compare
from explorer.wording.order_range import sentence
from explorer.wording.tour import ranking


@pytest.mark.parametrize("view", [*compare.VIEWS, *compare.HOMES])
def test_compare_takes_any_mixture_of_runs(view):
    table = library.shipped_table().query("dataset not in ('facts', 'tofu')")
    mixture = table.groupby(["dataset", "model", "status", "order"]).id.first().tolist()
    mixture += [*table.groupby("forget").id.first(), *table.groupby("method").id.last()]
    assert "Accuracy in percent" in shown("compare", runs=",".join(mixture), view=view)
    assert "One seed" in shown("compare", runs=table[table.status == "diverged"].id.iloc[0], view=view)
    of_text = library.shipped_table().query("dataset in ('facts', 'tofu')")
    mixture = of_text.groupby(["dataset", "model", "method", "order"]).id.first()
    assert "Probability in percent" in shown("compare", runs=",".join(mixture), view=view)


@pytest.mark.parametrize(
    ("set_up", "claim"),
    [
        ("BatchNorm frozen", "High → Low ends lowest, but with so few shuffles that could be luck."),
        ("No BatchNorm", "High → Low ends lowest, but with so few shuffles that could be luck."),
        ("Frozen, Adam", "No one order clearly forgets most."),
    ],
)
def test_the_tour_names_the_ordering_that_ends_lowest(set_up, claim):
    assert claim in shown("tour", step=6, choice=set_up)


def test_an_ordering_that_ends_far_below_close_shuffles_is_said_to_forget_most():
    assert ranking(tour.opening(library))[0] == "High → Low forgets most, by more than luck would give."


@pytest.mark.parametrize("set_up", tour.MATCHED)
def test_the_tour_gives_randoms_retain_accuracy_at_equal_forgetting(set_up):
    runs = [run for run in tour.matched(library, set_up) if (run.target, run.spec.order) == (50, "random")]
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


@pytest.mark.parametrize(
    ("optimized", "adversarial", "shuffles", "said"),
    [
        ((80, 86), (79, 66), [80], "Reordering raised retain accuracy from 80% to 86% and lowered it from 79% to 66%."),
        ((80, 80.5), (79, 78), [80], "The search found no better or worse order, beyond noise."),
        # The best order is far above the shuffles, but the search has only lost what its start had.
        ((88, 86), (79, 66), [79, 80, 81], "from 79% to 66%. The search found no better order, beyond noise."),
        ((80, 82), (80, 80), [79.9, 80, 80.1], "from 80% to 82%. The search found no worse order, beyond noise."),
    ],
)
def test_a_search_is_credited_only_with_what_is_beyond_noise(optimized, adversarial, shuffles, said):
    def search(ends):
        rounds = [
            OrderRound(kept=True, moved=0, retain_error=0, forget_train_acc=10, retain_test_acc=end) for end in ends
        ]
        return FoundOrder(start="random", samples=[], rounds=rounds, trust=1)

    found = [("optimized", search(optimized)), ("adversarial", search(adversarial))]
    assert sentence(OrderRange(10, 88, {"random": shuffles}, found, test_images=1800)).endswith(said)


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
    rows = library.experiment_table("cifar10-table").query("method == 'salun'")
    text = shown("sweeps")
    cell = f"<td>{rows.retain_test_acc.mean():.1f} ± {rows.retain_test_acc.std():.1f} ("
    assert text.index("High → Low forgets most") < text.index("<td>Retrain") < text.rindex(cell) and len(rows) == 3
