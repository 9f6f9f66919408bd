"""The difference from the last result, the feed of a running job, and the tour's contest."""

import json
import re
from functools import reduce

from hypothesis import given
from hypothesis import strategies as st
from support import perform, request, until
from without_browser import opened, shown

from explorer.analysis.tour import CONTEST
from explorer.answers import tour
from explorer.jobs import client
from explorer.loading import attempts
from explorer.store import local, queue
from explorer.web import feeds, patches, reports


def launched(**given):
    runs = perform(asked := request(eval_points=1, **given))
    return client.submit([asked])[0], runs


def test_a_result_is_held_against_the_one_before_it_or_the_pinned_one():
    (first, before), (second, _), (third, now) = (
        launched(order="random, Mine=" + recipe, batch_size=size)
        for size, recipe in ((4, "hard"), (6, "hard"), (6, "medium"))
    )
    link = reduce(attempts.after_launch, (first, second, third), {})
    assert link == {"job": third, "tried": f"{first}.{second}.{third}"}
    assert "With Mine now 'medium', the largest" in (said := shown("run", **link))
    assert "batch size" not in said.partition("Against the last result")[2][:150]
    said = shown("run", **link, pinned=first)
    change = now[0].final.forget - before[0].final.forget
    assert "Against the pinned result" in said and "batch size 6 (before: 4)" in said and change > 1
    assert f"<td>Random</td><td>{before[0].final.forget:.1f} → {now[0].final.forget:.1f} ({change:+.1f})</td>" in said
    (section,) = [each for each in reports.of_runs(now, link | {"pinned": first}).sections if "change" in each.question]
    assert section.answers[""].claim in said.replace("\u2060", "")

    page = opened("run", **link)
    next(button for button in page.button if button.label == "Earlier").click().run()
    assert page.query_params["job"] == second and page.query_params["order"] == "random,Mine=hard"
    assert "Against" not in shown("run", job=first, tried=link["tried"]) + shown(
        "run", job=first, tried=f"gone.{first}"
    )


def applied(old, change):
    kind, *details = change
    if kind in ("set", "text"):
        return details[0] if kind == "set" else old[: details[0]] + details[1]
    if kind == "keys":
        kept = {key: value for key, value in old.items() if key not in details[1]}
        return kept | {key: applied(old.get(key), inner) for key, inner in details[0].items()}
    items = old[: details[0]] + details[1]
    return [
        applied(item, details[2][str(place)]) if str(place) in details[2] else item for place, item in enumerate(items)
    ]


VALUES = st.recursive(
    st.none() | st.integers(0, 3) | st.text("aé", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=8,
)


@given(VALUES, VALUES)
def test_a_patch_turns_any_value_into_any_other(old, new):
    assert applied(old, patches.patch(old, new)) == new


def test_a_feed_sends_only_the_new_points_and_is_removed_after_its_end(monkeypatch):
    monkeypatch.setattr(feeds, "LEASE_SECONDS", 4)
    line, status = list(range(1000)), {"is_last": False}
    name, again = (feeds.ask_for("key", status.copy, lambda: {"lines": [{"x": line[:]}]}, 0.01) for _ in range(2))
    folder = feeds.folder() / name

    def read(file):
        return json.loads((folder / f"{file}.json").read_bytes())

    whole = until(lambda: "lines" in read("whole")["content"] and read("whole"))
    assert name == again and read(f"after-{whole['version']}") is None
    line.append(-7)
    change = until(lambda: read(f"after-{whole['version']}"))
    assert applied(whole["content"], change)["lines"] == [{"x": line}] and len(json.dumps(change)) < 150
    status["is_last"] = True
    until(lambda: not folder.exists())


def test_the_visitors_order_is_placed_among_shuffles_and_computed_orders_on_the_same_weights(monkeypatch, worker):
    for name, value in {"batch_size": 46, "order_rounds": 1}.items():
        monkeypatch.setitem(CONTEST, name, value)
    link = {"step": [step.is_contest for step in tour.STEPS].index(True), "order": "hard then easy"}
    assert "These are shipped runs" in shown("tour", **link)
    page = opened("tour", **link)
    next(button for button in page.button if button.label.startswith("Run my order")).click().run()
    until(lambda: not queue.active_batches())
    runs, said = list(local.runs().values()), shown("tour", **link)
    (own,) = [run.final.retain for run in runs if run.spec.order == "Yours=hard then easy"]
    beaten = sum(run.final.retain < own for run in runs if run.spec.order == "random")
    assert len({run.provenance.base for run in runs}) == 1 and "shipped runs" not in said
    assert f"your order retains {own:.1f}%" in said and f"more than {beaten} of the 6 shuffles" in said
    assert re.search(r"optimized order retains [\d.]+% and the adversarial order", said)


def test_the_builder_has_its_pictures_on_a_first_visit(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_HOME", str(tmp_path / "empty"))
    page = opened("tour", step=[step.is_contest for step in tour.STEPS].index(True))
    (builder,) = [each for each in page.get("bidi_component") if "builder" in each.proto.id]
    assert b"data:image" in builder.proto.SerializeToString()
