"""Where runs ended: the paper's table, the BatchNorm split, and how the figures were made."""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import mean, stdev
from typing import Any

import pandas as pd

from explorer.analysis.series import group
from explorer.records import Evaluation, Run
from explorer.spec import catalog

NOTICEABLE = 2.0  # points of accuracy


def spread(values: Sequence[float], digits: int = 1) -> str:
    """Mean ± sample standard deviation; a single value stands alone."""
    if not values:
        return "–"
    return f"{mean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")


def span(values: Collection[int]) -> str:
    """'3', or '1 to 3'."""
    return str(min(values)) if min(values) == max(values) else f"{min(values)} to {max(values)}"


def counted(values: Collection[int], noun: str) -> str:
    """'1 seed', '3 seeds' or '1 to 3 seeds'."""
    return f"{span(values)} {noun}{'' if max(values) == 1 else 's'}"


def _four(parts: Sequence[Evaluation | None]) -> dict[str, str]:
    return {label: spread([getattr(p, metric) for p in parts if p]) for metric, label in catalog.ACCURACIES.items()}


def table(runs: Sequence[Run]) -> pd.DataFrame:
    """Accuracies in percent of the original and of each ordering."""
    originals = {(run.provenance.base, run.class_name, run.spec.precision): run for run in runs}
    rows = [
        {"Ordering": "Original" if len(originals) == 1 else f"Original · base {base[:6]} · {name} · {precision}"}
        | _four([run.original])
        | {"Seeds": "–", "Steps": "0"}
        for (base, name, precision), run in originals.items()
    ]
    for series in group(runs):
        steps = span([run.steps for run in series.done or series.runs])
        seeds = str(len(series.done)) + (f" of {len(series.runs)}" if series.done != series.runs else "")
        rows.append(
            {"Ordering": series.label} | _four([run.final for run in series.done]) | {"Seeds": seeds, "Steps": steps}
        )
    return pd.DataFrame(rows)


def outcomes(runs: Sequence[Run]) -> list[str]:
    """A sentence for each series whose runs did not simply take all their steps."""
    sentences = []
    for series in group(runs):
        if diverged := [run for run in series.runs if run.status == "diverged"]:
            sentences.append(
                f"{series.label} diverged in {len(diverged)} of {len(series.runs)} seeds: a loss or weight stopped "
                f"being finite after step {min(run.steps for run in diverged)}. Try a lower learning rate."
            )
        for rule, count in Counter(run.stopped_by for run in series.runs if run.stopped_by).items():
            sentences.append(f"{series.label} stopped at the {rule} in {count} of {len(series.runs)} seeds.")
    return sentences


def method(runs: Sequence[Run]) -> list[str]:
    """Where the figures come from, and the samples behind them."""
    notes = []
    for run in runs:
        spec, origin, n = run.spec, run.provenance, run.sizes
        retain = f"{n.retain_train:,}" + (
            f" of {n.retain_train_total:,}" if n.retain_train < n.retain_train_total else ""
        )
        notes += [
            f"{catalog.label('dataset', spec.dataset)} from {origin.data_source} (fingerprint {origin.fingerprint}); "
            f"{catalog.label('model', spec.model)} from {origin.weights_source}; {spec.recipe} recipe"
            f"{f', on {origin.subset}' if origin.subset else ''}.",
            f"Forgetting '{run.class_name}'. Samples: forget train {n.forget_train:,}, retain train {retain}, "
            f"forget test {n.forget_test:,}, retain test {n.retain_test:,}.",
            f"{'Shipped; run' if run.shipped else 'Run'} in {spec.precision} on {origin.device}, engine "
            f"{origin.engine}.",
        ]
    if len({run.spec.seed for run in runs}) > 1:
        notes.append("± is the standard deviation over seeds, for one base; sorted orders vary only by dropout.")
    else:
        notes.append("One seed, so no difference here is shown to be more than chance.")
    return list(dict.fromkeys(notes))


def live_sample(runs: Sequence[Run]) -> str:
    sizes = dict.fromkeys(f"{run.sizes.live_forget} forget and {run.sizes.live_retain} retain" for run in runs)
    return f"Trajectories use a fixed sample of the test split: {', or '.join(sizes)} images."


def split(runs: Sequence[Run]) -> pd.DataFrame:
    """Mean test accuracies with the change in the weights alone, in the statistics alone, and in both."""
    parts = {
        "Original": "original",
        "Weights only": "weights_only",
        "Statistics only": "statistics_only",
        "Both": "final",
    }
    rows = [
        {"series": series.label, "part": label, "forget": mean(each.forget_test_acc for each in found)}
        | {"retain": mean(each.retain_test_acc for each in found)}
        for series in group([run for run in runs if run.weights_only])
        for label, part in parts.items()
        for found in [[getattr(run, part) for run in series.runs]]
    ]
    return pd.DataFrame(rows, columns=["series", "part", "forget", "retain"])


def what_forgot(runs: Sequence[Run]) -> str | None:
    """One sentence on whether the weights or BatchNorm's statistics did the forgetting."""
    parts = split(runs)
    if parts.empty:
        return None
    if (
        len(
            {(run.provenance.base, run.class_name, run.spec.batchnorm, run.spec.lr) for run in runs if run.weights_only}
        )
        > 1
    ):
        return "These runs differ in base, class, rate or BatchNorm mode, so read the split for each on its own."
    forget = parts.groupby("part").forget.mean()
    both, by_weights, by_statistics = (
        forget["Original"] - forget[p] for p in ("Both", "Weights only", "Statistics only")
    )
    if both < NOTICEABLE:
        return f"Hardly anything was forgotten: forget-test accuracy changed by {-both:+.1f} points."
    verdict = {
        (True, True): "Either the weights or BatchNorm's statistics alone do most of the forgetting",
        (True, False): "The weights did most of the forgetting",
        (False, True): "BatchNorm's running statistics did most of the forgetting",
        (False, False): "It took the weights and BatchNorm's statistics together",
    }[bool(by_weights > both / 2), bool(by_statistics > both / 2)]
    return (
        f"{verdict}: averaged over these runs, forget-test accuracy fell from {forget['Original']:.1f} to "
        f"{forget['Both']:.1f}; it is {forget['Statistics only']:.1f} with the new statistics alone and "
        f"{forget['Weights only']:.1f} with the new weights alone."
    )


def best_rate(search: dict[str, Any], target: float) -> tuple[float | None, str]:
    """The trial of a rate search that came closest, and a sentence on it."""
    finite = [trial for trial in search["trials"] if trial["forget_acc"] is not None]
    if not finite:
        return None, "Every trial diverged."
    best = min(finite, key=lambda trial: abs(trial["forget_acc"] - target))
    figures = f"forget accuracy {best['forget_acc']:.1f} and retain accuracy {best['retain_acc']:.1f}"
    figures += f" on {search['samples']} training samples"
    rate = catalog.number(best["lr"])
    if abs(best["forget_acc"] - target) <= search["tolerance"]:
        return best["lr"], f"Rate {rate} gives {figures}."
    if finite[0]["lr"] == 0 and finite[0]["forget_acc"] < target:
        return 0, f"Rate 0 is already past the target, with {figures}. If BatchNorm is updating, freeze it."
    return best["lr"], f"No trial came within {search['tolerance']:g} points. The closest, {rate}, gives {figures}."
