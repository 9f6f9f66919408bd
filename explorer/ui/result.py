"""What a finished comparison shows: the table, what did the forgetting, the audit and the rate search."""

from collections.abc import Sequence

import streamlit as st

from explorer.analysis import lookup, results, series
from explorer.analysis import scores as score_analysis
from explorer.charts import outcomes
from explorer.records import Run
from explorer.spec import catalog, options
from explorer.spec.request import Request
from explorer.spec.settings import Comparison
from explorer.store import library, local, queue
from explorer.ui import board, elements, links, work
from explorer.wording import audits, escaping
from explorer.wording.escaping import markdown


def table(runs: Sequence[Run]) -> None:
    for sentence in results.outcomes(runs):
        st.warning(markdown(sentence))
    elements.table(results.table(runs))
    elements.caption(["Accuracy in percent.", *results.method(runs)])


def settings_here(runs: Sequence[Run]) -> Comparison:
    """The comparison that runs belong to; for shipped ones, on this machine's copy of the data."""
    lead = series.lead(runs)
    lists = {"order": [run.spec.order for run in runs], "seeds": sorted({run.spec.seed for run in runs})}
    here = {"revision": None, "forget_class": lookup.class_here(lead)} if lead.shipped else {}
    return options.resolve(lead.spec.shared() | lists | here)


def what_forgot(runs: Sequence[Run]) -> None:
    """The split between weights and statistics, and the two runs that put it to the test."""
    if (sentence := results.what_forgot(runs)) is None:
        st.caption("There is no split to show: it needs a finished run of a model with BatchNorm.")
        return
    st.info(markdown(sentence))
    groups, parts = series.group([run for run in runs if run.weights_only]), results.split(runs)
    board.show("split", [outcomes.split(groups, parts, measure) for measure in ("forget", "retain")])
    st.caption(
        "Weights only: the new weights with the old statistics. Statistics only: the old weights with the new ones."
    )
    settings = settings_here(runs)
    with st.container(horizontal=True):
        frozen = st.button("Again with BatchNorm frozen", disabled=settings.batchnorm == "frozen")
        still = st.button("Again with rate 0", disabled=settings.lr == 0)
    if frozen or still:
        work.launch(settings.but(batchnorm="frozen") if frozen else settings.but(lr=0))


def audit(runs: Sequence[Run]) -> None:
    """The audit of one seed of each series: the first that has been audited, or else the first."""
    groups = [group for group in series.group(runs) if group.done]
    chosen = {g.label: next((run for run in g.done if library.audit(run.id)), g.done[0]) for g in groups}
    found = {label: report for label, run in chosen.items() if (report := library.audit(run.id))}
    references = {
        label: (chosen[label].provenance.base, chosen[label].class_name, chosen[label].spec.precision)
        for label in found
    }
    for reference in dict.fromkeys(references.values()):
        labels = [label for label in found if references[label] == reference]
        elements.table(audits.table({f"{label}, seed {chosen[label].spec.seed}": found[label] for label in labels}))
        elements.caption(
            ["Hover over a measure for its definition.", *audits.notes(chosen[labels[0]], found[labels[0]])]
        )
    missing = [run for label, run in chosen.items() if label not in found]
    if asked := [Request(kind="audit", settings=run.spec.comparison()) for run in missing if not run.shipped]:
        st.caption(
            "The audit recalibrates BatchNorm, compares with a model retrained without the class, and tries "
            "membership attacks and a linear probe."
        )
        work.offer("Audit", asked)
    if shipped := [run for run in missing if run.shipped]:
        st.caption("These shipped runs carry no audit.")
        links.to_run("Run the same settings here", settings_here(shipped))
    if not groups:
        st.caption("Only a finished run can be audited.")


def repeat(settings: Comparison, runs: Sequence[Run]) -> None:
    """The command line that repeats a comparison, and its scores."""
    st.code(options.command_line(settings, runs[0].class_name), options.SHELL, wrap_lines=True)
    if scores := library.scores(settings, runs[0].provenance.base):

        def scores_file() -> bytes:
            images = elements.same_data(runs[0])
            return escaping.csv(score_analysis.template(scores, images.train_files if images else []))

        st.download_button(
            "Download the scores",
            scores_file,
            "scores.csv",
            help="A template for your own ordering.",
            on_click="ignore",
        )


def find_rate(settings: Comparison) -> None:
    order = catalog.label("order", settings.order[0])
    st.caption(
        f"Tries up to ten short runs of {order} with the settings on this page, judged on a sample of the training "
        "split."
    )
    target = links.choice(st.select_slider, "Forget accuracy to reach (%)", "target", range(0, 100, 5), 50)
    first = settings.but(order=settings.order[:1], seeds=settings.seeds[:1])
    request = Request(kind="rate-search", settings=first, target=target)

    def draw(jobs: list[queue.Job]) -> None:
        if (report := local.report(request.id)) is None:
            return
        board.show("trials", [outcomes.trials(report.body["trials"], target)])
        if not any(job.active for job in jobs):
            rate, sentence = results.best_rate(report.body, target)
            st.markdown(markdown(sentence))
            if rate is not None and st.button(f"Launch with rate {catalog.number(rate)}"):
                work.launch(settings.but(lr=rate))

    work.offer("Find a rate", [request], draw)
