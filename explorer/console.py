"""Messages and progress go to stderr, so that stdout holds results alone."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

from explorer.steps import STAGE_LABELS, Steps, T, finish

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """Show a bar on a terminal or in a notebook. A log gets a line whenever the text before '·' changes."""
    words = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
    columns = words, BarColumn(), TaskProgressColumn()
    logged = not (errors.is_terminal or errors.is_jupyter)
    with Bar(*columns, console=errors, transient=True, disable=logged, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)

        def show(text: str, fraction: float) -> None:
            if bar.disable and text.split("·")[0] != bar.tasks[0].description.split("·")[0]:
                errors.print(text)
            bar.update(task, description=text, completed=fraction)

        yield show


def run_with_progress_bar(steps: Steps[T]) -> T:
    """Run a generator to its end, showing how far it is."""
    with progress() as show, closing(steps):
        return finish(steps, lambda event: show(STAGE_LABELS[event.phase], event.fraction))
