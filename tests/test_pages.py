"""Every view of every shipped experiment, without a browser."""

import pytest
from streamlit.testing.v1 import AppTest

from explorer.analysis import claims, experiments, tour
from explorer.paths import APP
from explorer.store import library, shipped


def shown(page, **link):
    app = AppTest.from_file(str(APP / "app.py"), default_timeout=120).switch_page(f"pages/{page}_page.py")
    app.query_params.update({name: str(value) for name, value in link.items()})
    app.run()
    assert not app.exception and not app.error, link
    assert not [warning.value for warning in app.warning if "not on offer" in warning.value], link
    return " ".join(element.value for element in (*app.markdown, *app.caption)).replace("\\", "")


@pytest.mark.parametrize("name", shipped.experiments())
def test_each_experiment_can_be_seen_along_each_of_its_axes(name):
    for axis in [*experiments.axes(experiments.for_each_proxy(library.experiment_table(name))), "epoch"]:
        text = shown("sweeps", experiment=name, axis=axis)
        assert "Accuracy in percent" in text
        assert ("lossy re-encode" in text) == name.startswith("cifar10")
        assert ("a subset: 5,000 of 50,000" in text) == name.startswith("cifar10-vit")
        assert ("in 20 of 200 classes" in text) == name.startswith("tiny-imagenet-vit")


def test_an_experiment_says_how_many_runs_diverged():
    text = shown("sweeps", experiment="cifar10-frozen-rates", axis="lr")
    assert "having diverged: 2 runs" in text and "1 seed for each point" in text and "0 to 1" not in text


def test_every_family_gets_a_verdict_on_all_nine_claims():
    for family in claims.families(library.shipped_table()):
        verdicts = claims.judge(family, library.points).Verdict
        assert len(verdicts) == 9 and set(verdicts) <= {"holds", "does not hold", "cannot tell"}


@pytest.mark.parametrize("view", ["paths", "matched", "damage", "cause", "audit", "proxies", "download"])
def test_compare_takes_any_mixture_of_runs(view):
    table = library.shipped_table()
    mixture = table.groupby(["dataset", "model", "status", "order"]).id.first().tolist()
    assert "Accuracy in percent" in shown("compare", runs=",".join(mixture), view=view)
    assert "One seed" in shown("compare", runs=table[table.status == "diverged"].id.iloc[0], view=view)


@pytest.mark.parametrize("set_up", tour.SET_UPS)
def test_the_tour_names_the_ordering_that_ends_lowest(set_up):
    ends = tour.rows("digits-rates", **tour.SET_UPS[set_up]).groupby("order").forget_test_acc.mean().sort_values()
    names = {"random": "Random", "low-high": "Low → High", "high-low": "High → Low"}
    clear = ends.iloc[1] - ends.iloc[0] > 2
    assert (f"{names[ends.index[0]]} forgets most" if clear else "No one ordering") in shown(
        "tour", step=6, choice=set_up
    )
