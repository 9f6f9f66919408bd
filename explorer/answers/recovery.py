"""Does the order change how easily what was forgotten comes back?"""

from collections import defaultdict
from collections.abc import Sequence

from explorer.analysis import audits, significance
from explorer.answers.record import Answer
from explorer.charts import sweeps as charts
from explorer.pieces.metric import METRICS
from explorer.pieces.order import RANDOM
from explorer.records.library import Library
from explorer.records.runs import Run, Seeds
from explorer.spec import catalog
from explorer.wording import significance as wording


def by_order(library: Library, runs: Sequence[Run]) -> Answer | None:
    """Hold each order against the shuffles, in each attempt to bring the forget set back.

    The runs may differ only in order and seeds. None unless they are matched, and enough shuffles are audited.
    """
    if len(targets := {run.target for run in runs}) > 1 or None in targets:
        return None
    # Matched runs end a little apart, so what counts is the points that each regains.
    attempts: dict[str, dict[str, dict[Seeds, float]]] = defaultdict(lambda: defaultdict(dict))
    retrained = {}
    for run in runs:
        if run.match and run.match.matched and (audit := library.audit(run.id)):
            for metric, percent in audits.recovered(audit, "unlearned").items():
                attempts[metric][run.spec.order][run.seeds] = percent - audit.unlearned.forget
            if audit.retrained:
                before = audit.retrained.forget
                retrained = {metric: after - before for metric, after in audits.recovered(audit, "retrained").items()}
    differences = []
    for metric, own in attempts.items():
        samples = {order: significance.Sample(order, order, values) for order, values in own.items()}
        if shuffles := samples.pop(RANDOM, None):
            compared = (significance.compare(sample, shuffles) for sample in samples.values())
            tested = (
                difference for difference in compared if difference and difference.draws >= significance.MIN_SEEDS
            )
            differences += [(metric, difference) for difference in tested]
    if not differences:
        return None

    strongest = max(attempts, key=lambda metric: max(attempts[metric][RANDOM].values()) - retrained.get(metric, 0))
    ends = attempts[strongest][RANDOM].values()
    beside = f", and {retrained[strongest]:z.0f} in a retrained model" if strongest in retrained else ""
    details = [
        f"{METRICS[metric].label}: {catalog.label('order', difference.label)} lies "
        f"{difference.mean:+.1f}{wording.margin(difference)} "
        "points from the shuffles."
        for metric, difference in differences
        if difference.significant
    ]
    claim = f"In {len(details)} of {len(differences)} tests, an order changes what comes back by more than luck."
    if not details:
        claim = "No order is shown to change what comes back by more than luck."
    details.append(
        f"From {runs[0].target:g}%, {METRICS[strongest].recovers} back {min(ends):z.0f} to {max(ends):z.0f} points "
        f"after shuffles{beside}."
    )
    dots = {
        METRICS[metric].label: {order: values.values() for order, values in own.items()}
        for metric, own in attempts.items()
    }
    chart = charts.each_run(dots, "", "What comes back, after each run", f"{runs[0].words.forget} regained")
    note = f"Each test is at 95%, so luck passes one in 20; {wording.INTERVAL}."
    return Answer(claim, details, [chart], notes=[note])
