"""How some runs differ, and whether that is the order alone."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import pandas as pd

from explorer.analysis.series import Series, across_originals, representative, settings_of, varying
from explorer.data import datasets
from explorer.errors import UserError
from explorer.pieces.method import METHODS, Method
from explorer.pieces.task_kinds import task_of_model
from explorer.records.runs import Run
from explorer.spec import catalog
from explorer.spec.comparison import Comparison, field_traits, title
from explorer.spec.settings import DEFAULTS
from explorer.wording.counts import join_with_and

_MAIN = ["dataset", "model", "method", "forget_class", "forget", "proxy", "batchnorm", "optimizer"]
_MAIN += ["batch_size", "lr", "match_forget", "epochs"]
# The notes under a table have the first two, and a method's label implies the others.
_UNSAID = ("revision", "recipe", "schedule", "hold_out_retain")


def table(series: Sequence[Series]) -> pd.DataFrame:
    runs = [run for group in series for run in group.runs]
    fields, rows = varying(runs), []
    every = dict(zip(map(id, runs), settings_of(runs), strict=True))
    for group in series:
        settings, seeds = every[id(group.runs[0])], dict.fromkeys(str(run.spec.seed) for run in group.runs)
        shown = {title(name): "–" if settings[name] is None else catalog.label(name, settings[name]) for name in fields}
        rows.append({"Runs": group.label, "Seeds": ", ".join(seeds)} | shown)
    return pd.DataFrame(rows)


def warnings(runs: Sequence[Run]) -> list[str]:
    """Say why these runs are not a comparison of orders alone."""
    differing, sentences = varying(runs), []
    causes = {
        "base": "start from different original models",
        "forget_class": "forget different classes",
        "forget": "have different forget sets",
        "method": "use different methods",
    }
    if what := next((cause for field, cause in causes.items() if field in differing), None):
        sentences.append(f"These runs {what}, so their differences are not due to the order alone.")
    if budget := [title(field).lower() for field in differing if field_traits(field).budget]:
        sentences.append(f"These runs have different budgets ({', '.join(budget)}).")
    elif not sentences and len({run.steps for run in runs if run.final}) > 1:
        sentences.append("A stopping rule gave these runs different numbers of steps.")
    return sentences


def describe_name(name: str) -> str:
    """Return a setting's name as it stands inside a sentence."""
    return title(name) if title(name).startswith("BatchNorm") else title(name).lower()


def phrases(values: Mapping[str, object]) -> str:
    return ", ".join(f"{describe_name(name)} {catalog.exact_label(name, value)}" for name, value in values.items())


def describe_settings(settings: Comparison, fields: Sequence[str]) -> str:
    """Describe some of a comparison's settings."""
    values = settings.model_dump() | {"seeds": ",".join(map(str, settings.seeds))}
    for field in ("order", "metric"):
        values[field] = ", ".join(catalog.label(field, name) for name in getattr(settings, field)) or None
    with suppress(UserError):  # the data is gone
        name = settings.forget_set.label(datasets.describe(settings.dataset, settings.revision).classes)
        values |= {"forget_class": name, "forget": name}
    values["method"] = settings.method_name
    values["base_seed"] = ",".join(map(str, (settings.base_seed, *settings.more_bases)))
    fields = [name for name in fields if name not in settings.unused_budget]
    if settings.searches():
        values["lr"] = settings.lr_as_asked if settings.match_forget is None else "searched for"
    return phrases({name: values[name] for name in fields if name != "forget_class" or "forget" not in fields})


def notable_settings(values: Mapping[str, object]) -> list[str]:
    """Return, of some settings, the main ones and those that differ from their defaults."""
    unusual = [name for name in values if name in DEFAULTS and name not in _UNSAID and values[name] != DEFAULTS[name]]
    takes_no_steps = not METHODS.get(str(values.get("method")), Method).uses_lr
    unused = ["epochs", "optimizer", "ascent_dropout", *([] if values.get("lr_param") else ["lr"])]
    idle = unused if takes_no_steps and not values.get("repair_epochs") else []
    idle += [*task_of_model(str(values.get("model"))).unused_settings]
    return [name for name in dict.fromkeys([*_MAIN, *unusual]) if values.get(name) is not None and name not in idle]


def shared(runs: Sequence[Run]) -> str:
    """Say what some runs have in common, and what tells them apart."""
    differing = varying(runs)
    typical = settings_of([*runs, representative(runs)])[-1]
    common = {name: value for name, value in typical.items() if name not in differing}
    apart = [title(name).lower() for name in differing]
    apart = [name for name in ("order",) if len({run.spec.order for run in runs}) > 1] + apart
    apart += ["base seed"] * across_originals(runs) + ["seed"] * (len({run.spec.seed for run in runs}) > 1)
    said = phrases({name: common[name] for name in notable_settings(common)})
    who = "This run has" if len(runs) == 1 else f"These {len(runs)} runs share"
    return f"{who} {said or 'no main setting'}." + (f" They differ in {join_with_and(apart)}." if apart else "")


def describe_fixed_settings(table: pd.DataFrame, axis: str) -> str:
    """Return the settings that are fixed in some rows, and the values of those that follow the axis."""
    named = "forget" if table.forget.notna().any() else "forget_class"
    table = table.assign(**{named: table.forget_class_name})
    takes_steps = table.method.map(lambda method: METHODS[method].uses_lr).astype(bool)
    takes_a_rate = takes_steps | table.lr_param.notna()
    table = table.assign(lr=table.lr.where(takes_a_rate), epochs=table.epochs.where(takes_steps))
    taken = {name: table[name].dropna().unique().tolist() for name in (*DEFAULTS, *_MAIN)}
    fixed = {name: own[0] for name, own in taken.items() if len(own) == 1 and (name != "forget_class" or name == named)}
    if "method" in fixed:
        fixed["method"] = catalog.method_name(fixed["method"], fixed.get("schedule"))
    sentences = [f"Fixed here: {phrases({name: fixed[name] for name in notable_settings(fixed)})}."]
    for name in ("lr", "epochs") if axis != "epoch" and table.match_forget.isna().all() else ():
        if name != axis and len(taken[name]) > 1:
            pairs = table.groupby(axis)[name].first().dropna().items()
            values = [f"{catalog.format_exact(float(value))} at {catalog.label(axis, at)}" for at, value in pairs]
            sentences.append(f"{title(name)} follows the {title(axis).lower()}: {join_with_and(values)}.")
    return " ".join(sentences)
