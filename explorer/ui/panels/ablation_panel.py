"""What did the forgetting."""

from collections.abc import Sequence

from explorer.answers import batchnorm_ablation
from explorer.parsing import options
from explorer.pieces.method import PUBLISHED
from explorer.records.runs import Run
from explorer.spec.comparison import AUTO, TUNED, Comparison
from explorer.store import library
from explorer.ui import answer_layout, job_controls
from explorer.ui.panels import repeat_panel


def show(runs: Sequence[Run]) -> None:
    """Show the BatchNorm ablation, and the two runs that put it to the test."""
    can_be_tested = (
        runs[0].spec.has_lr and not any(run.spec.found_order for run in runs) and any(run.weights_only for run in runs)
    )
    with answer_layout.show("ablation", batchnorm_ablation.what_did_it(library, runs)):
        if can_be_tested and (settings := repeat_panel.possible_here(runs)):
            job_controls.launchers(_tests(settings))


def _tests(settings: Comparison) -> dict[str, Comparison]:
    """Return one run in which only the weights move, and one in which only the statistics do.

    Never one with neither.
    """
    tests, frozen, still = {}, settings.batchnorm == "frozen", settings.lr == 0
    if not frozen:  # a learning rate that suits updating statistics can ruin a frozen model, or do nothing
        searched = {"batchnorm": "frozen", "lr": TUNED if settings.schedule == PUBLISHED else AUTO}
        tests["Again with BatchNorm frozen"] = options.resolve(options.to_text(settings) | searched)
    if frozen or not still:
        label = "Again with learning rate 0" + (" and BatchNorm updating" if frozen else "")
        tests[label] = settings.replace(batchnorm="update", lr=0, match_forget=None, auto_lr=False, tuned=False)
    return tests
