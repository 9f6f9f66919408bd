"""How some runs differ, and whether that is the order alone."""

from collections.abc import Sequence

import pandas as pd

from explorer.analysis.series import Series, settings_of, varying
from explorer.records import Run
from explorer.spec import catalog
from explorer.spec.settings import about, title


def table(series: Sequence[Series]) -> pd.DataFrame:
    runs = [run for each in series for run in each.runs]
    fields, rows = varying(runs), []
    every = dict(zip(map(id, runs), settings_of(runs), strict=True))
    for each in series:
        settings, seeds = every[id(each.runs[0])], dict.fromkeys(str(run.spec.seed) for run in each.runs)
        shown = {title(name): "–" if settings[name] is None else catalog.label(name, settings[name]) for name in fields}
        rows.append({"Runs": each.label, "Seeds": ", ".join(seeds)} | shown)
    return pd.DataFrame(rows)


def warnings(runs: Sequence[Run]) -> list[str]:
    """Why these runs are not a comparison of orderings alone."""
    differing, found = varying(runs), []
    causes = {
        "base": "start from different base models",
        "forget_class": "forget different classes",
        "forget": "have different forget sets",
        "method": "use different methods",
    }
    if what := next((cause for field, cause in causes.items() if field in differing), None):
        found.append(f"These runs {what}, so their differences are not due to the order alone.")
    if budget := [title(field).lower() for field in differing if about(field).budget]:
        found.append(f"These runs have different budgets ({', '.join(budget)}).")
    elif not found and len({run.steps for run in runs if run.final}) > 1:
        found.append("A stopping rule gave these runs different numbers of steps.")
    return found
