"""The steps of the tour. Each has one question, one control, one chart and one link to try it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from explorer.analysis import experiments, matched_forgetting, series, threshold_crossings, tour, trajectories
from explorer.analysis import scores as score_analysis
from explorer.charts import histograms, outcomes, paths, sweeps
from explorer.charts import matched_forgetting as matched_charts
from explorer.charts.record import Chart
from explorer.records import Run
from explorer.spec import catalog, options
from explorer.spec.orders import HIGH_LOW, LOW_HIGH, PAPER, RANDOM
from explorer.spec.questions import ANY_ORDER, QUESTIONS
from explorer.store import library
from explorer.ui import chart_grid, elements, links, wall
from explorer.ui.panels import order_panel
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording import results_table
from explorer.wording import threshold_crossings as crossings_wording
from explorer.wording import tour as wording
from explorer.wording.escaping import markdown
from explorer.wording.sample_history import timing

TRY = "Try it yourself"
_TERMS = {
    "mc-dropout": "**Dropout** switches off a random half of the model's features.",
    "grad-norm": "A **gradient** is the direction in which the weights would raise the error fastest.",
}


def _curves(runs: Sequence[Run]) -> list[trajectories.Curve]:
    return trajectories.curves(series.group(runs), library.points([run.id for run in runs]))


def _pick(label: str, values: Sequence[Any], default: Any = None, shown: Callable[[Any], str] = str) -> Any:
    return links.choice(st.segmented_control, label, "choice", values, default, shown)


def _try_run(**changes: Any) -> None:
    links.to_run(TRY, options.resolve(tour.USUAL | changes))


def _source(runs: Sequence[Run], drawn: str = "Means") -> None:
    first, seeds = runs[0], len({run.spec.seed for run in runs})
    st.caption(
        f"Real runs: digits, {catalog.label('model', first.spec.model)}, forgetting the digit {first.forget_name}. "
        f"{f'{drawn} of {seeds} seeds (repeats with other random draws)' if seeds > 1 else 'One seed'}, on "
        f"{first.sizes.forget_test} + {first.sizes.retain_test} test images."
    )


def _chart(key: str, figures: list[Chart], revision: str = "", play: bool | None = None) -> None:
    """Show charts, taller than elsewhere so that they suit a projector."""
    taller = [replace(chart, height=360) for chart in figures]
    chart_grid.mount(key, chart_grid.content(taller, revision, play=play))


def _race(runs: Sequence[Run]) -> None:
    _chart("race", [paths.over_time(_curves(runs), "forget_acc")], runs[0].id, play=True)


def _sides() -> Sequence[Any]:
    return st.columns([2, 3], gap="large")


def opening() -> None:
    runs = tour.opening()
    st.markdown(
        "A classifier can be made to forget a class by **gradient ascent**: training in reverse, so that its error on "
        "that class grows. Here one model gets the same images and the same number of steps in three different "
        "orders (shuffled, from easy to hard, and from hard to easy), and ends up in three different places."
    )
    curves, first = _curves(runs), runs[0]
    _chart("opening", [paths.over_time(curves, "forget_acc"), paths.plane(curves)], "opening", play=True)
    st.caption(
        markdown(
            f"Real runs: ResNet-18 forgetting '{first.forget_name}' in CIFAR-10 ({first.provenance.data_source}). "
            f"Means of {len(curves[0].averaged)} seeds, on {first.sizes.live_forget} + {first.sizes.live_retain} test "
            "images."
        )
    )


def success() -> None:
    words, chart = _sides()
    with words:
        st.markdown(
            "To **unlearn** is to remove what some training data taught a model. Here that data, the **forget set**, "
            "is every image of one digit; the rest is the **retain set**. Success is to behave like a model "
            "**retrained** from the start without the forget set, which is sure but slow. Ascent is the shortcut."
        )
        named = {RANDOM: "Shuffled", LOW_HIGH: "Easy ones first", HIGH_LOW: "Hard ones first"}
        order = _pick("The order of the shortcut's samples", PAPER, shown=named.__getitem__)
        runs = tour.runs("digits-tour", order=order, seed=0)
        audit = library.audit(runs[0].id)
        assert audit and audit.retrained  # shipped with the run
        st.markdown(
            f"The original gets {audit.original.forget_test_acc:.0f}% of unseen {runs[0].forget_name}s right, the "
            f"retrained model {audit.retrained.forget_test_acc:.0f}%, and the model after ascent "
            f"**{audit.unlearned.forget_test_acc:.0f}%**."
        )
        links.to_compare(TRY, tour.runs("digits-tour"), view="audit")
    with chart:
        models = {"Original": audit.original, "After ascent": audit.unlearned, "Retrained": audit.retrained}
        _chart("success", [outcomes.models(models)])
        _source(runs)


def hardness() -> None:
    words, chart = _sides()
    with words:
        st.markdown(
            "Before any ascent, each forget sample gets a score. A **proxy** is a cheap stand-in for how hard the "
            "model finds a sample. **Low → High** takes the easy samples first, **High → Low** the hard ones, and "
            "**Random** shuffles them."
        )
        proxy = _pick("Proxy", list(catalog.PROXIES), shown=lambda each: catalog.label("proxy", each))
        run = tour.runs("digits-classes", proxy=proxy, order=LOW_HIGH, seed=0)[0]
        scores = library.scores(run.spec, run.provenance.base)
        assert scores  # shipped with the run
        (_, lowest), (_, middle), (_, highest) = score_analysis.evenly_ranked(scores, 3)
        st.markdown(
            f"{catalog.PROXIES[proxy].help} The {len(scores.values)} scores run from {lowest:.2g} to {highest:.2g}; "
            f"the middle one is {middle:.2g}. {_TERMS.get(proxy, '')}"
        )
        _try_run(proxy=proxy)
    with chart:
        _chart("hardness", [histograms.plain(scores)], proxy)
        elements.ranked_images(run, scores, 10)
        st.caption(f"Training images of the digit {run.forget_name}, from the lowest score to the highest.")


def order_matters() -> None:
    words, chart = _sides()
    with words:
        st.markdown(
            "A **step** takes a **batch** of four forget samples and nudges the model towards getting them wrong. "
            "One pass over all of them is an **epoch**. Only the order differs between these lines, yet each step "
            "starts from where the last one left the model: that is **path dependence**."
        )
        digit = _pick("The digit to forget", range(10), tour.USUAL["forget_class"])
        runs = tour.runs("digits-classes", forget_class=digit)
        st.markdown(wording.ranking(runs))
        _try_run(forget_class=digit)
    with chart:
        _race(runs)
        _source(runs)
    histories = wall.recorded(tour.pictured())
    st.markdown(
        f"**Are pictures lost when they are visited?** Here the digit {tour.USUAL['forget_class']} is forgotten in "
        f"another set-up, that of step 6, tuned so that Random leaves about half. {markdown(timing(histories))}"
    )
    wall.mount(wall.prepare(histories, play=True))


def better_or_slower() -> None:
    runs = tour.experiment("digits-matched")
    words, chart = _sides()
    with words:
        st.markdown(
            "An order that forgets less also does less damage, so end points are no fair test. So look "
            "**along the run**: stop each as it passes the same forget accuracy, and see what it still retains."
        )
        target = links.choice(st.select_slider, "Stop at a forget accuracy of (%)", "choice", range(10, 100, 10), 50)
        found = threshold_crossings.crossings_by_series(
            series.group(runs), library.points([run.id for run in runs]), target
        )
        elements.table(crossings_wording.table(found).iloc[:, :3], "On first passing the target")
        st.markdown(markdown(crossings_wording.verdict(found)))
        links.to_compare(TRY, runs, view="matched", target=str(target))
    with chart:
        _chart("matched", [paths.plane(trajectories.seed_by_seed(_curves(runs)), target=target)], "matched", play=False)
        _source(runs, "A line for each")


def rate_zero() -> None:
    usual, still = tour.runs("digits-rates"), tour.runs("digits-rates", lr=0)
    guesses = {
        "ask": "No guess yet",
        "none": "Nothing is forgotten",
        "some": "A little is",
        "most": "Most of it still is",
    }
    words, chart = _sides()
    with words:
        st.markdown("The **learning rate** is the size of a step. At 0, no weight of the model changes at all.")
        guess = links.choice(
            st.radio,
            "Guess first: how much of the digit is still forgotten at rate 0?",
            "choice",
            list(guesses),
            shown=guesses.__getitem__,
        )
        if guess != "ask":
            st.markdown(
                f"At rate 0, **{tour.share_without_weights(usual, still):.0%} of the forgetting** still happens. The "
                "cause is **BatchNorm**, a layer that keeps running averages of the batches that it sees. Batches of "
                "one class drag those statistics away, and they remember mostly the **last** batches: the strongly "
                "coloured bars."
            )
        _try_run(lr=0)
    with chart:
        if guess == "ask":
            st.markdown(f"At the usual rate of {catalog.label('lr', tour.USUAL['lr'])}:")
            _race(usual)
        else:
            scores = library.scores(still[-1].spec.replace(proxy=tour.USUAL["proxy"]), still[-1].provenance.base)
            assert scores  # shipped with the runs
            race = paths.over_time(_curves(still), "forget_acc", behind=_curves(usual), behind_name="Usual rate")
            race = replace(race, title="Accuracy on the forgotten class, at rate 0")
            _chart(
                "zero",
                [
                    race,
                    histograms.by_ordering(
                        series.group(still), scores, library.visits([run.id for run in still]), remembered=True
                    ),
                ],
                "zero",
                play=True,
            )
        _source(usual)


def what_is_left() -> None:
    words, chart = _sides()
    with words:
        st.markdown(
            "**Freezing** BatchNorm stops its statistics from moving, and a transformer has none, so only the weights "
            "can forget. The **optimizer** turns gradients into steps: so far SGD, whose steps grow with the gradient. "
            "**Adam** rescales them by the gradients that it has seen. Each set-up has a rate that suits it."
        )
        changes = tour.SET_UPS[links.choice(st.radio, "Set-up", "choice", list(tour.SET_UPS))]
        runs = tour.runs("digits-rates", **changes)
        st.markdown(" ".join([wording.ranking(runs), *map(markdown, results_table.warnings(runs))]))
        _try_run(**changes)
    with chart:
        _race(runs)
        _source(runs)


def large_batches() -> None:
    words, chart = _sides()
    with words:
        st.markdown(
            "With larger batches an epoch has fewer steps, so the model hardly moves and every order ends alike. To "
            "tell the two causes apart, give the larger batches more epochs, until all take about as many steps."
        )
        budgets = {"digits-batches": "One epoch each", "digits-equal-steps": "Equal steps"}
        rows = tour.rows(_pick("Budget", list(budgets), shown=budgets.__getitem__), batch_size=None, epochs=None)
        by_batch = experiments.summarize_by(rows, "batch_size")
        st.markdown(
            f"{wording.gap_by_batch(by_batch)} The last is the whole forget set in one batch, which has no order."
        )
        large = rows[rows.batch_size <= 32].nlargest(1, "batch_size").iloc[0]
        _try_run(batch_size=int(large.batch_size), epochs=int(large.epochs))
    with chart:
        _chart("batches", [sweeps.lines(by_batch, "batch_size", "forget")], rows.id.iloc[-1])
        _source(library.runs(rows.id.tolist()[:9]))


def own_rates() -> None:
    words, chart = _sides()
    with words:
        st.markdown(
            "Whoever wants to forget a class tunes the rate anyway. So give each order **its own rate**, until all "
            "forget the same, with BatchNorm frozen. Where the curves coincide, the order was only a rate in disguise."
        )
        chosen = links.choice(st.radio, "Set-up", "choice", list(tour.MATCHED))
        drawn = matched_forgetting.curves(runs := tour.matched(chosen))
        found = matched_forgetting.verdict(drawn, 50)
        st.markdown(markdown(" ".join([matched_wording.sentence(found), *matched_wording.equivalent_rates(found)])))
        _try_run(batchnorm="frozen", batch_size=8, match_forget=50)
    with chart:
        _chart("equal", [matched_charts.curves(drawn, 50)], chosen)
        elements.caption([matched_wording.METHOD, *results_table.provenance_notes(runs)[:2]])


def any_order() -> None:
    left, right = st.columns([2, 3], gap="large")
    left.markdown(
        "The paper tries three orders. We can also **compute** one: estimate what each sample would cost at each step, "
        "rearrange them, and keep what really helps. The same search, reversed, finds the worst order."
    )
    with right:
        chosen = _pick("Set-up", list(tour.COMPUTED))
    order_panel.show(runs := tour.computed(chosen))
    links.to_run(TRY, options.resolve(QUESTIONS[ANY_ORDER]))
    elements.caption(results_table.provenance_notes(runs)[:2])


STEPS = [
    ("Same samples, another order, another model", opening),
    ("What is unlearning, and what would success look like?", success),
    ("Which samples are hard?", hardness),
    ("Same samples, same steps: does the order matter?", order_matters),
    ("Is an order better, or only slower?", better_or_slower),
    ("What happens at a learning rate of 0?", rate_zero),
    ("Without BatchNorm's help, what is left?", what_is_left),
    ("Do large batches wash the order out, or just take fewer steps?", large_batches),
    ("At equal forgetting, does the order still matter?", own_rates),
    ("How much can any order do?", any_order),
]
