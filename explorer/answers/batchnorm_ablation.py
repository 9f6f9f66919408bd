"""What did the forgetting: the weights, or BatchNorm's running statistics."""

from collections.abc import Sequence

from explorer.analysis import series
from explorer.analysis.batchnorm_ablation import ablation_table
from explorer.answers.record import Answer
from explorer.charts import outcomes
from explorer.records.library import Library
from explorer.records.runs import Run, ids
from explorer.wording import batchnorm_ablation as wording

METHOD = "Weights only: the new weights with the old statistics. Statistics only: the old weights with the new ones."


def what_did_it(library: Library, runs: Sequence[Run]) -> Answer:
    if library.without_ablation(ids(runs)):
        waiting = "It is measured after the result. If that was cut short, launch again."
        return Answer("The BatchNorm ablation is not there yet.", [waiting])
    if not (ablated := [run for run in runs if run.weights_only]):
        if not any(run.final for run in runs):
            return Answer("Only a finished run can be taken apart into its weights and its statistics.")
        return Answer("Only the weights can have changed.", ["This model has no BatchNorm statistics."])
    claim, *details = wording.ablation_sentences(runs)
    groups, parts = series.group(ablated), ablation_table(runs)
    charts = [outcomes.ablation(groups, parts, measure) for measure in ("forget", "retain")]
    return Answer(claim, details, charts, notes=[METHOD])
