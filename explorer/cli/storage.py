"""The command that lists what the home holds."""

import json
from pathlib import Path

import click

from explorer.cli import terminal
from explorer.data import datasets
from explorer.errors import UserError
from explorer.jobs import data_removal
from explorer.jobs.removal import megabytes
from explorer.paths import home
from explorer.store import database, local, storage

_KINDS = {"bases": "trained models", "weights": "final weights", "own": "your weights, scores, lists and code"}


def _by_kind() -> dict[tuple[str | None, str], list[Path]]:
    """Return every file of the home once, by its dataset, if it has one, and its kind."""
    groups: dict[tuple[str | None, str], list[Path]] = {}
    for name in dict.fromkeys([*datasets.names(), *(run.spec.dataset for run in local.runs().values())]):
        groups |= {(name, kind): storage.files_in(paths) for kind, paths in data_removal.files_of(name).items()}
    listed = {file for files in groups.values() for file in files}
    for file in sorted(set(storage.files_in([home()])) - listed):
        top = file.relative_to(home()).parts[0]
        kind = "runs, scores and audits" if top.startswith("store.sqlite") else _KINDS.get(top, top)
        groups.setdefault((None, kind), []).append(file)
    return groups


@click.command("storage")
@click.option("--compact", is_flag=True, help="First rewrite the store, so that nothing deleted is left in it.")
@terminal.json_option
def show_storage(compact: bool, as_json: bool) -> None:
    """List what the home holds, with sizes."""
    if compact and not database.shrink(patience=30):
        raise UserError("The store is in use. Try again when other work has ended.")
    groups = {key: (len(files), storage.size_of(files)) for key, files in _by_kind().items() if files}
    if as_json:
        for (name, kind), (count, size) in groups.items():
            click.echo(json.dumps({"dataset": name, "kind": kind, "files": count, "bytes": size}))
        return
    rows = [
        {"Dataset": name or "–", "Kind": kind, "Files": count, "Size": megabytes(size)}
        for (name, kind), (count, size) in groups.items()
    ]
    terminal.print_table(rows, f"{megabytes(sum(size for _, size in groups.values()))} in {home()}")
