"""The paper's Tables 1 to 8 beside the same settings as measured here."""

from dataclasses import dataclass

import pandas as pd

from explorer.analysis import experiments
from explorer.analysis.claims import Family
from explorer.analysis.paper import reported
from explorer.pieces.metric import METRICS, SPLITS, metric_on
from explorer.pieces.task_kinds import IMAGES
from explorer.spec import catalog
from explorer.spec.comparison import title
from explorer.spec.tasks.images import recipe_for
from explorer.wording.counts import count_with_noun, mean_and_std


@dataclass(frozen=True)
class PaperTable:
    title: str
    axis: str | None = None
    caveat: str | None = None


TABLES = {
    1: PaperTable(
        "CIFAR-10, ResNet-18", None, "At this same learning rate the paper's Table 7 gives Random 0.4, not 33.27."
    ),
    2: PaperTable(
        "Tiny ImageNet, ViT-B/16",
        None,
        "On 50 test images, the paper's 23.33 ± 0.94 is the population deviation of 22, 24 and 24. Our ± is the "
        "sample deviation, which for three runs is 22% larger.",
    ),
    3: PaperTable("Each class of CIFAR-10", "forget_class"),
    4: PaperTable("CIFAR-10, ViT-B/16"),
    5: PaperTable(
        "Tiny ImageNet, ResNet-18",
        None,
        "On 50 test images a run's forget accuracy is a multiple of 2, so no three runs give the paper's 2.85 ± 0.21.",
    ),
    6: PaperTable(
        "Batch sizes",
        "batch_size",
        "The paper does not give this table's learning rates, and at batch size 1 its Random is not between the "
        "other two.",
    ),
    7: PaperTable(
        "Learning rates",
        "lr",
        "The paper's Table 1, said to use 1e-5, resembles this table's 1e-6 row and not its 1e-5 row.",
    ),
    8: PaperTable("Proxies", "proxy"),
}


def _widened(paper: pd.DataFrame, axis: str, ours: pd.DataFrame) -> pd.DataFrame:
    """Return the paper's rows, and empty ones for the values that only we ran, such as a rate of 0."""
    theirs = paper[axis].dropna()
    blank = paper[paper[axis] == theirs.iloc[0]].assign(mean="–", std=None)
    return pd.concat([paper, *(blank.assign(**{axis: value}) for value in sorted({*ours[axis]} - {*theirs}))])


def side_by_side(number: int, family: Family) -> pd.DataFrame:
    axis, paper = TABLES[number].axis, reported(number)
    ours = family.along(axis)
    if axis:
        paper = _widened(paper, axis, ours)
    rows = []
    for (order, value), figures in paper.groupby(["order", axis or "table"], dropna=False, sort=False):
        value = None if pd.isna(value) else int(value) if axis in ("forget_class", "batch_size") else value
        runs = ours[ours[axis] == value] if axis and value is not None else ours
        row = {"Ordering": "Original" if order == "original" else catalog.label("order", order)}
        if axis:
            row = {title(axis): "–" if value is None else experiments.tick_label(runs, axis, value)} | row
        own = runs[runs["order"] == order].drop_duplicates("id")
        seeds = "–" if order == "original" else str((own.status == "done").sum())
        missing = "diverged" if (own.status == "diverged").any() else "not run"
        for figure in figures.itertuples():
            label = METRICS[figure.metric].label
            measured = runs[f"original_{figure.metric}"].head(1) if order == "original" else own[figure.metric].dropna()
            row[f"{label}, reported by the paper"] = figure.mean + ("" if pd.isna(figure.std) else f" ± {figure.std}")
            row[f"{label}, measured"] = mean_and_std(measured.tolist()) if len(measured) else missing
        rows.append(row | {"Our seeds": seeds})
    return pd.DataFrame(rows)


def set_ups(number: int, family: Family) -> pd.DataFrame:
    """Return how the paper's set-up and ours differ."""
    axis, paper = TABLES[number].axis, reported(number)
    runs = family.along(axis)
    run, rates = runs.iloc[0], paper.lr.dropna().unique()
    recipe = recipe_for(run.dataset, run.model, run.recipe)
    schedule = f"{'one cycle to' if recipe.one_cycle else 'at'} {catalog.format_number(recipe.lr)}"
    subset = f"; {run.subset}" if isinstance(run.subset, str) else ""
    samples = ", ".join(f"{metric_on(split, IMAGES).label.lower()} {run[f'{split}_n']:,}" for split in SPLITS)
    forgotten = ("each in turn",) * 2 if axis == "forget_class" else ("one at random, not named", run.forget_class_name)
    rows = [
        ("Data", "the official files", f"{run.data_source}{subset}"),
        ("Forgotten class", *forgotten),
        ("Samples behind the figures", "not stated", samples),
        ("Input", "224 px", f"{recipe.size} px"),
        (
            "Fine-tuning",
            "10 epochs of Adam at 1e-4",
            f"{count_with_noun([recipe.epochs], 'epoch')} of Adam, {schedule}",
        ),
        ("Starting weights", "a standard pretrained checkpoint", run.weights_source),
        (
            "Learning rate",
            ", ".join(map(catalog.format_number, rates)) or "not stated",
            ", ".join(map(catalog.format_number, sorted(runs.lr.unique()))),
        ),
        ("Train accuracies", "seemingly of augmented images", "of plain images, so not comparable"),
        ("Precision", "not stated", run.precision),
    ]
    return pd.DataFrame(rows, columns=["Set-up", "The paper", "Here"])
