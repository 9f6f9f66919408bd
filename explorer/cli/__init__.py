"""The `unlearning-explorer` command. It submits work and follows it, as a page does."""

import io
import sys

import click

from explorer.cli import data, machine, results, running, sharing, storage, terminal
from explorer.errors import reported

COMMANDS = [machine.serve, machine.doctor, running.run, running.sweep, results.audit, results.list_runs]
COMMANDS += [results.delete, sharing.export, sharing.import_bundle, data.data, data.model, storage.show_storage]


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        try:
            return super().invoke(context)
        except KeyboardInterrupt:  # click would exit with 1
            sys.exit(terminal.INTERRUPTED)


@click.group(cls=_Commands, commands=COMMANDS, context_settings={"max_content_width": 110})
@click.version_option(package_name="unlearning-explorer")
def cli() -> None:
    """See how the order of the samples steers gradient-ascent unlearning."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, it would be cp1252, which has no arrows
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    terminal.stop_on_signals()
    with reported(terminal.exit_with_error):
        cli(prog_name="unlearning-explorer")
