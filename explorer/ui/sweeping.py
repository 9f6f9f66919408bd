"""The views of the Sweeps page."""

from functools import cache, partial

import pandas as pd
import streamlit as st

from explorer.analysis import claims, experiments, lookup, paper, results, series, trajectories
from explorer.charts import paths
from explorer.charts import sweeps as charts
from explorer.errors import UserError
from explorer.jobs import client, estimate
from explorer.records import FINAL, Run
from explorer.spec import catalog, options, sweepfile
from explorer.spec.orders import HIGH_LOW, LOW_HIGH
from explorer.spec.request import Request
from explorer.spec.settings import title
from explorer.store import library, sweeps
from explorer.ui import board, elements, form, links, result, visitor, work
from explorer.wording.escaping import markdown

FIRST = "cifar10-rates"  # the experiment to open with
MAX_RUNS = 200  # of a sweep started on the page


def _narrow(table: pd.DataFrame, axis: str | None) -> tuple[pd.DataFrame, dict[str, object]]:
    """Ask for each other setting that varies, until only the axis, the order and the seed do."""
    fixed = {}
    for field in experiments.FIXED:
        values = experiments.values(table, field)
        if field != axis and len(values) > 1 and not (axis and experiments.follows(table, field, axis)):
            label = partial(experiments.tick, table, field)
            usual = experiments.usual(table, field)
            fixed[field] = links.choice(st.selectbox, title(field), f"at_{field}", values, usual, label, width=190)
            table = table[lookup.equal(table[field], fixed[field])]
    return table, fixed


def _trajectories(runs: list[Run], x: str) -> None:
    points = library.points([run.id for run in runs])
    if x == "epoch" and points.epoch.max() > 2:
        offered = {"all": "Every evaluation", "ends": "Ends of epochs only"}
        chosen = links.choice(
            st.segmented_control,
            "Points",
            "points",
            list(offered),
            shown=offered.__getitem__,
            label_visibility="collapsed",
        )
        points = points[points.epoch % 1 == 0] if chosen == "ends" else points
    curves = trajectories.curves(series.group(runs), points)
    figures = [paths.over_time(curves, "forget_acc", x), paths.plane(curves), paths.over_time(curves, "retain_acc", x)]
    board.show("cached", figures, runs[0].id, columns=3)
    st.caption(results.live_sample(runs))


def _table(runs: list[Run]) -> None:
    result.table(runs)
    links.to_compare("Open in Compare", runs)


def experiment_view() -> None:
    known = library.experiments()
    controls = st.container(horizontal=True)
    with controls:
        titles = {key: each.title + " (made here)" * bool(each.jobs) for key, each in known.items()}
        below = ["axis", "value", *(f"at_{field}" for field in experiments.FIXED)]
        key = links.choice(
            st.selectbox, "Experiment", "experiment", list(known), FIRST, titles.__getitem__, below, width=380
        )
        experiment = known[key]
    if experiment.jobs:
        work.watch(experiment.jobs)
    everything = library.local_table() if experiment.jobs else library.shipped_table()
    whole = experiments.for_each_proxy(everything[everything.id.isin(experiment.runs) & everything.status.isin(FINAL)])
    if whole.empty:
        st.caption("No run of this sweep has finished yet.")
        return
    with controls:
        axis = links.choice(
            st.selectbox,
            "Against",
            "axis",
            [*experiments.axes(whole), "epoch"],
            shown=title,
            resets=below[1:],
            width=150,
        )
        table, fixed = _narrow(whole, None if axis == "epoch" else axis)
    if axis == "epoch":
        _trajectories(runs := library.runs(table.id.tolist()), "epoch")
        _table(runs)
        return
    along = experiments.along(table, axis)
    figures = [
        draw(along, axis, measure) for draw in (charts.lines, charts.accuracies) for measure in ("forget", "retain")
    ]
    if other := next(
        (field for field in experiments.AXES if field in fixed and {LOW_HIGH, HIGH_LOW} <= {*whole["order"]}), None
    ):
        rows = lookup.where(whole, **{field: value for field, value in fixed.items() if field != other})
        figures.append(charts.gaps(experiments.gaps(rows, axis, other), axis, other))
    board.show("sweep", figures, f"{experiment.title}{axis}{fixed}")
    seeds = results.counted([count for count in along.seeds if count] or [0], "seed")
    notes = [f"Mean ± standard deviation over {seeds}." if along.seeds.max() > 1 else f"{seeds} for each point."]
    notes += ["Click a point to open it in Compare."]
    if diverged := along.diverged.sum():
        notes += [f"Left out, having diverged: {results.counted([diverged], 'run')}."]
    notes += [f"{title(f)} follows the axis." for f in ("lr", "epochs") if f != axis and table[f].nunique() > 1]
    elements.caption(notes)
    value = links.choice(
        st.selectbox,
        f"The table at {title(axis).lower()}",
        "value",
        experiments.values(table, axis),
        experiments.usual(table, axis),
        partial(experiments.tick, table, axis),
        width=260,
    )
    _table(library.runs(table[table[axis] == value].id.tolist()))


def find_view() -> None:
    left, right = st.columns([1, 3.3], gap="medium")
    with left:
        settings, action = form.settings("find")
    if settings is None:
        return
    rows, differences = lookup.nearest(lookup.renumbered(library.shipped_table(), settings), settings)
    with action:
        if st.button("Launch", type="primary" if differences else "secondary", width="stretch"):
            work.launch(settings)
        request = Request(settings=settings)
        st.caption(markdown(estimate.warning(request) or estimate.forecast(request)))
    with right:
        if differences:
            st.warning(
                markdown(
                    f"No shipped run has these settings. Launch to run them; the nearest has {', '.join(differences)}."
                )
            )
        else:
            st.success("These settings are in the shipped cache.")
        if runs := library.runs(rows.id.tolist()):
            _trajectories(runs, "step")
            _table(runs)


@cache
def _shipped_families() -> list[claims.Family]:
    return claims.families(library.shipped_table())


def paper_view() -> None:
    local = library.local_table()
    families = _shipped_families() + (claims.families(local[local.recipe != "quick"]) if len(local) else [])
    st.subheader("The paper's claims", anchor=False)
    labelled = {family.key: family for family in families}
    family = labelled[
        links.choice(st.selectbox, "Judged on", "family", list(labelled), shown=lambda key: labelled[key].label)
    ]
    elements.table(claims.judge(family, library.points), prose=True)
    reference = ", ".join(
        f"{title(field).lower()} {experiments.tick(family.along(None), field, value)}"
        for field, value in family.reference.items()
    )
    elements.caption(
        [f"Around {reference}.", claims.RULE, *results.method(library.runs(family.along(None).id.tolist()))]
    )

    st.subheader("The paper's tables", anchor=False)
    number = links.choice(
        st.selectbox, "Table", "table", list(paper.TABLES), shown=lambda n: f"Table {n}: {paper.TABLES[n].title}"
    )
    ours = paper.counterpart(number, families)
    elements.table(paper.side_by_side(number, ours))
    if caveat := paper.TABLES[number].caveat:
        st.info(caveat)
    elements.table(paper.set_ups(number, ours), prose=True)
    links.to_compare("Open our runs in Compare", library.runs(ours.along(paper.TABLES[number].axis).id.tolist()))


def new_view() -> None:
    left, right = st.columns([1, 3.3], gap="medium")
    with left:
        settings, _ = form.settings("new")
    if settings is None:
        return
    with right:
        st.markdown("Run the settings on this page for several values of one of them. Single runs go ahead of a sweep.")
        axis = st.selectbox("Vary", experiments.AXES, format_func=title)
        suggested = {"batch_size": "4, 16, 64", "forget_class": "0, 1", "proxy": ", ".join(catalog.PROXIES)}
        suggested["lr"] = ", ".join(catalog.number(settings.lr * factor) for factor in (0, 1, 3))
        typed = st.text_input("Values, separated by commas", suggested[axis], max_chars=1000)
        shared = {field: value for field, value in settings.model_dump().items() if field in options.NAMES}
        values = [value.strip() for value in typed.split(",") if value.strip()]
        heading = ", ".join([*(catalog.label(f, shared[f]) for f in ("dataset", "model")), f"by {title(axis).lower()}"])
        sweep = sweepfile.expand(heading, [shared | {axis: values}], options.resolve)
        if len(sweep.runs()) > MAX_RUNS:
            raise UserError(
                f"That is {len(sweep.runs()):,} runs; the page's limit is {MAX_RUNS}. Use the sweep command."
            )
        seconds = estimate.total(sweep.requests)
        st.caption(f"{len(sweep.runs())} runs, roughly {estimate.duration(seconds)}.")
        if st.button("Launch the sweep", type="primary"):
            jobs = client.submit(sweep.requests, visitor.identity(), background=True)
            st.switch_page(links.SWEEPS, query_params={"experiment": sweeps.add(sweep.title, jobs)})


VIEWS = {
    "experiments": ("Experiments", experiment_view),
    "find": ("Find a run", find_view),
    "paper": ("Paper against measured", paper_view),
    "new": ("New sweep", new_view),
}
