"""The commands about datasets and models."""

from pathlib import Path
from typing import Any

import click

from explorer.cli import terminal
from explorer.console import progress
from explorer.data import datasets, sources
from explorer.errors import UserError, first_few
from explorer.jobs import data_removal
from explorer.parsing.files import register_model
from explorer.steps import finish
from explorer.user_files import user_code


@click.group()
def data() -> None:
    """Manage datasets."""


@data.command()
@click.argument("name")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def add(name: str, path: Path) -> None:
    """Register a copy of cifar10, tiny-imagenet or tofu, or your own data under a new name.

    Images come as a folder, an archive, IDX files or .npz. Questions with answers come as .jsonl, .json or .csv.
    """
    notes: list[str] = []
    with progress() as show:
        info, skipped = finish(sources.add(name, path, notes.append), lambda at: show("Reading images", at.fraction))
    click.echo(f"Added {info.name} from {info.source}, fingerprint {info.fingerprint}.")
    if info.task.has_test_split:
        click.echo(f"{sum(info.train_counts):,} training and {sum(info.test_counts):,} test {info.task.words.items}.")
    else:
        click.echo(f"{sum(info.train_counts):,} questions with answers.")
    click.echo(f"{len(info.classes)} {info.task.words.groups}: {first_few(info.classes, 20)}")
    for split, counts in (("training", info.train_counts), ("test", info.test_counts)):
        if absent := [name for name, count in zip(info.classes, counts, strict=True) if not count]:
            click.echo(f"With no {split} images: {first_few(absent, 20)}")
    for line in [*notes, *(f"Skipped {what}" for what in skipped)]:
        click.echo(line)


@data.command("list")
def list_data() -> None:
    """Show the datasets on offer."""
    rows: list[dict[str, Any]] = [
        {
            "Name": info.name,
            "Classes": len(info.classes),
            "Train": sum(info.train_counts),
            "Test": sum(info.test_counts) if info.task.has_test_split else "–",
            "Fingerprint": info.fingerprint or ("built in" if info.name == "digits" else "downloads on first use"),
            "Source": info.source,
        }
        for info in map(datasets.describe, datasets.names())
    ]
    terminal.print_table(rows)


@data.command()
@click.argument("name")
@terminal.yes_option
def remove(name: str, yes: bool) -> None:
    """Remove a dataset, with the models, runs and scores that were derived from it."""
    terminal.confirm(data_removal.describe(name), yes)
    data_removal.remove(name)


@click.group()
def model() -> None:
    """Manage your own models."""


@model.command("add")
@click.argument("code")
@click.option("--dataset", help="The dataset to try it on.  [default: digits]")
@click.option("--input-size", metavar="PIXELS")
@click.option("--mean", metavar="NUMBERS")
@click.option("--std", metavar="NUMBERS")
def add_model(code: str, **given: str | None) -> None:
    """Have the app offer FILE.py:NAME or MODULE:NAME. `run --model` does that too."""
    if not user_code.names_code(code):
        raise UserError("Give a model as FILE.py:NAME or MODULE:NAME, where NAME is its class or a function.")
    click.echo(f"Added {register_model(given | {'model': code}, Path())}.")
