"""Where runs ended: the paper's table, what went amiss, and how the figures were made."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean

import pandas as pd

from explorer.analysis.series import Series, across_originals, group
from explorer.pieces.metric import run_metrics
from explorer.pieces.task_kinds import TaskKind
from explorer.records.runs import Evaluation, Run
from explorer.spec import catalog
from explorer.spec.comparison import TUNING_TRIALS
from explorer.wording.counts import count_with_noun, join_with_and, mean_and_std, span

WHY_NOT = {
    "past at rate 0": "BatchNorm's statistics alone pass the target, even at learning rate 0. Freeze BatchNorm.",
    "jumps over": "The forget set jumps over the target between two almost equal learning rates.",
    "out of reach": "The search ran out of trials before it came close enough.",
}


def title(runs: Sequence[Run]) -> str:
    return f"{runs[0].words.measure.capitalize()} in percent where the runs end"


def _metric_cells(evaluations: Sequence[Evaluation | None], tasks: Iterable[TaskKind]) -> dict[str, str]:
    every = [evaluation.as_dict() for evaluation in evaluations if evaluation]
    return {
        metric.label: mean_and_std([own[metric.name] for own in every if metric.name in own], metric.digits)
        for metric in run_metrics(*tasks)
    }


def _searched_columns(series: Series) -> dict[str, str]:
    """Return the columns of a series whose rates were searched for."""
    if not (matches := [run.match for run in series.runs if run.match]):
        return {}
    if not series.runs[0].spec.has_lr:
        return {"Parameters": " or ".join(dict.fromkeys(str(run.spec.param) for run in series.runs))}
    rates = sorted(run.spec.lr for run in series.runs)
    columns = {"Learning rate": " to ".join(dict.fromkeys(map(catalog.format_exact, (rates[0], rates[-1]))))}
    if matches[0].match_forget is None:
        return columns
    hits = sum(match.matched for match in matches)
    return columns | {"Matched": "yes" if hits == len(matches) else f"{hits} of {len(matches)}" if hits else "no"}


def _way_out(run: Run) -> str:
    if run.is_tuned:
        return "Tuning found no setting that does better. Try more epochs, or another method."
    if not run.spec.has_lr:
        return "Change the method's parameters."
    if run.spec.lr == 0:
        return "Freeze BatchNorm."
    if run.match and run.match.match_forget is not None:
        return f"Aim at a higher {run.words.forget}."
    other_way = "give each order its own with equal forgetting" if run.match else "set it to auto"
    return f"Lower the learning rate, or {other_way}."


def unmatched_notes(runs: Sequence[Run]) -> list[str]:
    """Say why searches did not end in a match, or in one worth having."""
    misses: dict[tuple[str, float | None], list[Run]] = defaultdict(list)
    for run in runs:
        if run.match and not run.match.matched:
            misses[run.match.match_outcome, run.match.match_forget].append(run)
    sentences = []
    for (outcome, target), own in misses.items():
        if target is None and outcome == "past at rate 0":
            sentences.append(
                "BatchNorm's statistics alone do the forgetting, even at learning rate 0, so no learning rate could "
                "be searched for. Freeze BatchNorm to see what the weights do."
            )
            continue
        if target is None:
            who = "No learning rate leaves Random at the target of auto, so the nearest one that forgets is used"
        else:
            names = [f"{series.label} ({count_with_noun([len(series.runs)], 'seed')})" for series in group(own)]
            who = f"Not matched at {target:g}%, and shown at the nearest learning rate tried: {join_with_and(names)}"
        frozen = outcome == "past at rate 0" and own[0].spec.batchnorm == "frozen"
        sentences.append(f"{who}. {'The original model is already below that.' if frozen else WHY_NOT[outcome]}")
    if any(run.match and run.match.matched and run.spec.batchnorm == "frozen" and not run.spec.lr for run in runs):
        sentences.append(
            "The original model is already within the tolerance of the target, so the learning rate found "
            "is 0 and nothing changes. Give a learning rate, or a lower target."
        )
    return sentences


def table(runs: Sequence[Run]) -> pd.DataFrame:
    """Return accuracies in percent of the original and of each order."""
    originals: dict[str, dict[str, Evaluation]] = defaultdict(dict)
    pooled, tasks = across_originals(runs), {run.spec.task for run in runs}
    for run in runs:
        base = "all" if pooled else f"weights {run.provenance.base[:6]}"
        originals[f"Original · {base} · {run.forget_name} · {run.spec.precision}"][run.provenance.base] = run.original
    rows = [
        {"Ordering": "Original" if len(originals) == 1 else label}
        | _metric_cells(list(by_base.values()), tasks)
        | {"Seeds": "–", "Steps": "0"}
        for label, by_base in originals.items()
    ]
    for series in group(runs):
        steps = span([run.steps for run in series.done or series.runs])
        seeds = str(len(series.done)) + (f" of {len(series.runs)}" if series.done != series.runs else "")
        seeds += " (identical)" if len(series.done) > 1 and not (pooled or series.runs[0].spec.seeded) else ""
        if pooled:
            seeds += f" on {count_with_noun([len({run.spec.base_seed for run in series.runs})], 'original model')}"
        accuracies = _metric_cells([run.final for run in series.done], tasks)
        idle = sum(run.changed_nothing for run in series.runs)
        label = f"{series.label}: {'' if idle == len(series.runs) else f'{idle} of {len(series.runs)} '}changed nothing"
        effort = {"Seeds": seeds, "Steps": steps} | _searched_columns(series)
        rows.append({"Ordering": label if idle else series.label} | accuracies | effort)
    return pd.DataFrame(rows).fillna("–")


def warnings(runs: Sequence[Run]) -> list[str]:
    """Return a sentence for each series whose runs did not simply end as asked."""
    notices = dict.fromkeys(run.original.near_chance_notice() for run in runs)
    sentences = [*filter(None, notices), *unmatched_notes(runs)]
    for series in group(runs):
        spec = series.runs[0].spec
        if spec.ignores_order:
            sentences.append(f"No order can change {catalog.label('method', spec.method)}, so it runs once for a seed.")
        elif series.runs[0].is_one_batch and len({run.spec.order for run in runs}) > 1:
            sentences.append("The whole forget set is one batch, so no order can matter. Use a smaller batch size.")
        is_idle = spec.lr == 0 and spec.batchnorm == "frozen" and not spec.changes_at_rate_zero
        if is_idle and not any(run.match for run in series.runs):
            sentences.append(f"{series.label} has learning rate 0 and no statistics that move, so nothing can change.")
        if not spec.method_class.uses_lr and series.done and not any(run.drift for run in series.done):
            sentences.append(f"{series.label} changed no weight. {_way_out(series.done[0])}")
        if ruined := [run for run in series.runs if run.collapsed]:
            end = mean(run.final.retain for run in ruined if run.final)
            sentences.append(
                f"{series.label} collapsed in {len(ruined)} of {len(series.runs)} seeds: "
                f"{spec.task.words.retain_test} fell "
                f"from {ruined[0].original.retain:.1f} to {end:.1f}. That is damage, not forgetting. "
                + _way_out(ruined[0])
            )
        if diverged := [run for run in series.runs if run.status == "diverged"]:
            sentences.append(
                f"{series.label} diverged in {len(diverged)} of {len(series.runs)} seeds: a loss or weight stopped "
                f"being finite after step {min(run.steps for run in diverged)}. {_way_out(diverged[0])}"
            )
        for rule, count in Counter(run.stopped_by for run in series.runs if run.stopped_by).items():
            sentences.append(f"{series.label} stopped at the {rule} in {count} of {len(series.runs)} seeds.")
    return list(dict.fromkeys(sentences))


def sample_set_notes(runs: Sequence[Run]) -> list[str]:
    """Return, for each set of forgotten samples: what a model that never saw them would get, and who ends nearest."""
    sentences = []
    of_samples = [run for run in runs if run.final and run.spec.task.has_test_split and not run.sizes.forget_test]
    for name in dict.fromkeys(run.forget_name for run in of_samples):
        own = [run for run in runs if run.final and run.forget_name == name]
        aims, start = [run.aim for run in own if run.aim is not None], mean(run.original.forget for run in own)
        means = {series.label: mean(run.final.forget for run in series.runs if run.final) for series in group(own)}
        ends = [f"{label} at {end:.1f}" for label, end in means.items()]
        estimate = f"Going by test images of their classes, it would get about {mean(aims):.0f}%. " if aims else ""
        sentences.append(
            f"'{name}' is a set of samples, so the aim is not 0% but a model retrained without them. {estimate}The "
            f"audit measures that. The original gets {start:.1f}%, and the runs end: {join_with_and(ends)}."
        )
    return sentences


def provenance_notes(runs: Sequence[Run]) -> list[str]:
    """Say where the figures come from, and the samples behind them."""
    notes = []
    for run in runs:
        spec, origin, n = run.spec, run.provenance, run.sizes
        of_all = f" of {n.retain_train_total:,}" if n.retain_train < n.retain_train_total else ""
        retain = f"{n.retain_train:,}{of_all}"
        fast = " with TF32 convolutions and fused attention" if origin.arithmetic == "fast" else ""
        how = "" if spec.method == catalog.ASCENT else f" by {catalog.label('method', spec.method_name)}"
        samples = (
            f"Samples: forget train {n.forget_train:,}, retain train {retain}, forget test {n.forget_test:,}, "
            f"retain test {n.retain_test:,}."
            if spec.task.has_test_split
            else f"Answers: forget {n.forget_train:,}, retain {retain}."
        )
        notes += [
            f"{catalog.label('dataset', spec.dataset)} from {origin.data_source} (fingerprint {origin.fingerprint}); "
            f"{catalog.label('model', spec.model)}{f' with LoRA of rank {spec.lora}' if spec.lora else ''} from "
            f"{origin.weights_source}; {spec.recipe} recipe"
            f"{f', on {origin.subset}' if origin.subset else ''}.",
            f"Forgetting '{run.forget_name}'{how}. {samples}",
            f"{'Shipped; run' if run.shipped else 'Run'} in {spec.precision}{fast} on {origin.device}, engine "
            f"{origin.engine}.",
        ]
    if any(run.is_tuned for run in runs):
        notes.append(
            f"Tuned towards retraining in up to {TUNING_TRIALS} trials with another seed, on training samples."
        )
    if across_originals(runs):
        notes.append("± in this table is the standard deviation over all seeds and original models.")
    elif len({run.spec.seed for run in runs}) > 1:
        notes.append(
            "± is the standard deviation over seeds, for one original model; sorted orders vary only by dropout."
        )
    else:
        notes.append("One seed, so no difference here is shown to be more than chance.")
    return list(dict.fromkeys(notes))


def live_sample(runs: Sequence[Run]) -> str:
    sizes = dict.fromkeys(f"{run.sizes.live_forget} forget and {run.sizes.live_retain} retain" for run in runs)
    if not runs[0].spec.task.has_test_split:
        return f"Trajectories use a fixed sample of {', or '.join(sizes)} answers."
    own = " Forgotten samples are from the training split." if any(not run.sizes.forget_test for run in runs) else ""
    return f"Trajectories use a fixed sample of the test split: {', or '.join(sizes)} images.{own}"
