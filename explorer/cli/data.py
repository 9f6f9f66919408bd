"""The commands about data sets."""

from pathlib import Path
from typing import Any

import click

from explorer.cli import terminal
from explorer.data import datasets, sources
from explorer.errors import some
from explorer.tasks import finish


@click.group()
def data() -> None:
    """Manage data sets."""


@data.command()
@click.argument("name")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def add(name: str, path: Path) -> None:
    """Register a folder or archive: a copy of cifar10 or tiny-imagenet, or your own images under a new name."""
    notes: list[str] = []
    with terminal.progress() as show:
        info, skipped = finish(sources.add(name, path, notes.append), lambda fraction: show("Reading images", fraction))
    click.echo(f"Added {info.name} from {info.source}, fingerprint {info.fingerprint}.")
    click.echo(f"{sum(info.train_counts):,} training and {sum(info.test_counts):,} test images.")
    click.echo(f"{len(info.classes)} classes: {some(info.classes, 20)}")
    for split, counts in (("training", info.train_counts), ("test", info.test_counts)):
        if absent := [name for name, count in zip(info.classes, counts, strict=True) if not count]:
            click.echo(f"With no {split} images: {some(absent, 20)}")
    for line in [*notes, *(f"Skipped {what}" for what in skipped)]:
        click.echo(line)


@data.command("list")
def list_data() -> None:
    """Show the data sets on offer."""
    rows: list[dict[str, Any]] = [
        {
            "Name": info.name,
            "Classes": len(info.classes),
            "Train": sum(info.train_counts),
            "Test": sum(info.test_counts),
            "Fingerprint": info.fingerprint or ("built in" if info.name == "digits" else "downloads on first use"),
            "Source": info.source,
        }
        for info in map(datasets.describe, datasets.names())
    ]
    terminal.print_table(rows)
