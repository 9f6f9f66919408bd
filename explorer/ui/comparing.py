"""The views of the Compare page."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import pandas as pd
import plotly.io
import streamlit as st

from explorer.analysis import experiments, lookup, results, series, trajectories
from explorer.analysis.scores import rank_correlations
from explorer.charts import comparison, histograms, outcomes, paths
from explorer.charts.style import Figure, titled
from explorer.records import Run
from explorer.spec import catalog
from explorer.spec.orders import RANDOM
from explorer.spec.request import Request
from explorer.store import library, weights
from explorer.ui import board, elements, links, result, work
from explorer.wording import escaping
from explorer.wording.escaping import markdown

SHUFFLES = 12


def _ids(runs: Sequence[Run]) -> list[str]:
    return [run.id for run in runs]


def trajectory_view(runs: Sequence[Run]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        hidden: dict[str, Any] = {"label_visibility": "collapsed"}
        x = links.choice(st.segmented_control, "Time", "x", ["step", "epoch"], shown="By {}".format, **hidden)
        seeds = {"band": "Seeds as a band", "single": "Each seed"}
        singles = links.choice(st.segmented_control, "Seeds", "seeds", list(seeds), shown=seeds.__getitem__, **hidden)
    figures = comparison.figures(runs, library.points(_ids(runs)), library.steps(_ids(runs)), x, singles == "single")
    board.show("paths", list(figures.values())[:6], f"{_ids(runs)}{x}", columns=3, play=False)
    notes = [results.live_sample(runs), "Lines are means over seeds; the pale bands span them."]
    if "weight_space" in figures:
        notes.append("Weight space is a 64-number sketch of θ − θ₀ on its two principal axes, each to its own scale.")
    else:
        notes.append("There is no picture of weight space: it needs runs from one base whose weights moved.")
    elements.caption(notes)


def _siblings(runs: Sequence[Run], free: list[str]) -> pd.DataFrame:
    lead = series.lead(runs)
    return lookup.siblings(library.shipped_table() if lead.shipped else library.local_table(), lead, free)


def matched_view(runs: Sequence[Run]) -> None:
    st.markdown("Is an ordering better, or only slower? Compare what each retains at the **same** forget accuracy.")
    target = links.choice(st.select_slider, "Forget accuracy (%)", "target", range(0, 100, 5), 50)
    groups, points, lead = series.group(runs), library.points(_ids(runs)), series.lead(runs)
    found = trajectories.arrivals(groups, points, target)
    elements.table(trajectories.matched_table(found))
    st.info(markdown(trajectories.matched_verdict(found)))
    by_rate, shuffles = _siblings(runs, ["lr"]), _siblings(runs, [])
    figures = [paths.plane(trajectories.seed_by_seed(trajectories.curves(groups, points)), target=target)]
    if len(by_rate):
        figures += [outcomes.frontier(experiments.along(by_rate, "lr"))] + [outcomes.cloud(shuffles)] * bool(
            len(shuffles)
        )
    board.show("matched", figures, str(_ids(runs)), columns=3)
    elements.caption(
        [
            results.live_sample(runs),
            "A run is seen only at its evaluation points, so a fast one overshoots the target. A rebound is forget "
            "accuracy coming back, as it can while BatchNorm updates. The other two charts show every finished run "
            f"from the same base with the settings of run {lead.id}, "
            f"at {results.counted([by_rate.lr.nunique()], 'rate')}.",
        ]
    )
    if not lead.shipped:
        settings = result.settings_here(runs)
        if by_rate.lr.nunique() < 4 and settings.lr:
            work.offer(
                "Run four more rates",
                [Request(settings=settings.but(lr=settings.lr * k)) for k in (0.25, 0.5, 2, 4)],
            )
        if (shuffles["order"] == RANDOM).sum() < SHUFFLES:
            work.offer(
                f"Run {SHUFFLES} shuffles",
                [Request(settings=settings.but(order=[RANDOM], seeds=range(SHUFFLES)))],
            )


def _damage(runs: Sequence[Run]) -> list[Figure]:
    groups = series.group([run for run in runs if run.final and run.classes == runs[0].classes])
    return [outcomes.damage(groups), outcomes.destinations(groups)] if groups else []


def damage_view(runs: Sequence[Run]) -> None:
    board.show("damage", _damage(runs), str(_ids(runs)))
    st.caption(
        "On the whole test split, as means over seeds. Shown for finished runs that have the first run's classes."
    )


def cause_view(runs: Sequence[Run]) -> None:
    result.what_forgot(runs)
    lead = series.lead(runs)
    if scores := library.scores(result.settings_here(runs).but(revision=lead.spec.revision), lead.provenance.base):
        alike = [
            run for run in runs if (run.provenance.base, run.class_name) == (lead.provenance.base, lead.class_name)
        ]
        alike = [run for run in alike if run.weights_only and run.spec.batchnorm == "update"]
        if groups := series.group([run for run in alike if run.spec.proxy in (None, scores.proxy)]):
            board.show(
                "remembered",
                [histograms.by_ordering(groups, scores, library.visits(_ids(runs)), remembered=True)],
                str(_ids(runs)),
            )
            st.caption(
                "The running statistics remember the last batches: the stronger a bar's colour, the more its samples "
                "count."
            )


def proxy_view(runs: Sequence[Run]) -> None:
    lead = series.lead(runs)
    each = (library.scores(lead.spec.but(proxy=proxy), lead.provenance.base) for proxy in catalog.CHOICES["proxy"])
    scored = {scores.proxy: scores for scores in each if scores}
    board.show("proxies", [histograms.plain(scores) for scores in scored.values()], lead.id, columns=3)
    if not scored.keys() >= catalog.PROXIES.keys():
        if lead.shipped:
            st.caption("The shipped results hold only these proxies for this base and class.")
        else:
            work.offer("Score with every proxy", [Request(kind="scores", settings=lead.spec.comparison())])
    if len(scored) > 1:
        pairs = combinations(scored.values(), 2)
        board.show(
            "pairs",
            [histograms.against(a.values, b.values, (a.proxy, b.proxy)) for a, b in pairs],
            lead.id,
            columns=3,
        )
        elements.table(
            rank_correlations(list(scored.values())).map("{:.3f}".format).reset_index(names="Rank correlation")
        )
    if scored:
        shown = partial(catalog.label, "proxy")
        proxy = links.choice(
            st.segmented_control,
            "Images from the lowest score to the highest",
            "proxy",
            list(scored),
            lead.spec.proxy,
            shown,
        )
        elements.ladder(lead, scored[proxy])


def _page_of_figures(runs: Sequence[Run]) -> str:
    figures = [
        *comparison.figures(runs, library.points(_ids(runs)), library.steps(_ids(runs))).values(),
        *_damage(runs),
    ]
    charts = (
        plotly.io.to_html(titled(f), include_plotlyjs=i == 0, full_html=False, validate=False)
        for i, f in enumerate(figures)
    )
    method = escaping.plotly(" ".join(results.method(runs)))
    return f'<!doctype html><meta charset="utf-8"><p>{method}</p>{"".join(charts)}'


def download_view(runs: Sequence[Run]) -> None:
    files: dict[str, tuple[str, Callable[[], str | bytes]]] = {
        "Figures (HTML)": ("figures.html", lambda: _page_of_figures(runs)),
        "Table (CSV)": ("table.csv", lambda: escaping.csv(results.table(runs))),
        "Table (LaTeX)": ("table.tex", lambda: escaping.latex(results.table(runs), results.method(runs))),
        "Every run (CSV)": ("runs.csv", lambda: escaping.csv(library.frame(runs))),
        "Trajectories (CSV)": ("points.csv", lambda: escaping.csv(library.points(_ids(runs)).drop(columns="sketch"))),
    }
    with st.container(horizontal=True):
        for label, (file, make) in files.items():
            st.download_button(label, make, file, on_click="ignore")
    st.caption("The camera button on any chart saves it as SVG.")
    local = {f"{g.label}, seed {run.spec.seed}": run for g in series.group(runs) for run in g.done if not run.shipped}
    if not local:
        st.caption("Only finished runs made on this machine have weights to download.")
        return
    run = local[st.selectbox("Final weights of", list(local))]
    if weights.whole(path := weights.run_path(run.id)):
        st.download_button("Weights (safetensors)", path.read_bytes, path.name, on_click="ignore")
    else:
        st.caption("These weights were dropped to stay under the disk cap.")
        work.offer("Repeat the run to get them", [Request(kind="weights", settings=run.spec.comparison())])


VIEWS = {
    "paths": ("Trajectories", trajectory_view),
    "matched": ("Matched forgetting", matched_view),
    "damage": ("Per-class damage", damage_view),
    "cause": ("What did the forgetting?", cause_view),
    "audit": ("Audit", result.audit),
    "proxies": ("Proxies", proxy_view),
    "download": ("Download", download_view),
}
