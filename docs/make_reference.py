"""Writes the tables of reference.md from the settings, the registries and the limits: `python
docs/make_reference.py`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from explorer.analysis import series
from explorer.cli import cli
from explorer.data import arrays, folders, image_files, question_files, small_table
from explorer.parsing import options, sweepfile
from explorer.pieces import order_recipes
from explorer.pieces.method import METHODS, PUBLISHED
from explorer.pieces.metric import METRICS, ON_REQUEST
from explorer.pieces.order import ORDERS
from explorer.pieces.proxy import OWN_SCORES, PROXIES
from explorer.pieces.task_kinds import IMAGES, MICRO_GPT, TASKS, TEXT
from explorer.spec import catalog, comparison, fields, recipes, settings
from explorer.spec.comparison import Comparison
from explorer.spec.origin import Origin
from explorer.store import bundles, weights
from explorer.ui.panels import storage_panel
from explorer.ui.views.sweeps import new_view
from explorer.user_files import shown_names, user_code

REFERENCE = Path(__file__).with_name("reference.md")
WITH_TABLES_OF_THEIR_OWN = ("method", "proxy", "order", "recipe")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def as_code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def with_task(name: str, piece: Any) -> str:
    tasks = getattr(piece, "tasks", TASKS)
    return f"`{name}`" + ("" if len(tasks) > 1 else f" ({tasks[0].name})")


def _commands(group: click.Group, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from _commands(command, f"{name} ")
        else:
            yield prefix + name, command


def commands() -> str:
    rows = []
    for name, command in _commands(cli):
        arguments = [
            parameter.human_readable_name for parameter in command.params if isinstance(parameter, click.Argument)
        ]
        flags = [parameter.opts[0] for parameter in command.params if isinstance(parameter, click.Option)]
        flags = [flag for flag in flags if name != "run" or flag[2:].replace("-", "_") not in options.NAMES]
        rows.append([f"`{' '.join([name, *arguments])}`", str(command.help).split("\n\n")[0], as_code(flags)])
    return table(["Command", "Does", "Options"], rows)


def options_of_run() -> str:
    rows = []
    for name in options.NAMES:
        field = Comparison.model_fields[name]
        has_default = not field.is_required() and field.default not in (None, ())
        has_default = has_default and name not in ("schedule", "repair_lr", "hold_out_retain")
        default = ",".join(map(str, field.default)) if has_default and name in options.LISTS else field.default
        choices = [*catalog.CHOICES.get(name, ())] if name not in WITH_TABLES_OF_THEIR_OWN else []
        forms = [*(choice for choice in choices if not choice.startswith("hf:")), *fields.OTHER_FORMS.get(name, ())]
        forms_text = f" {'Also' if name in WITH_TABLES_OF_THEIR_OWN else 'Of'}: {as_code(forms)}." if forms else ""
        default_text = str(default).lower() if has_default else ""
        rows.append([f"`--{name.replace('_', '-')}`", default_text, f"{field.description}{forms_text}"])
    return table(["Option", "Default", "Meaning"], rows)


def methods() -> str:
    rows = []
    for name, method in METHODS.items():
        usual = {**(TEXT.published_settings if IMAGES not in method.tasks else {}), **method.usual_settings}
        budget = [f"{key}={usual[key]}" for key in ("optimizer", "lr", "epochs", "batch_size") if usual.get(key)]
        parameters = [f"{key}={field.default}" for key, field in method.model_fields.items()]
        is_published = method.schedule == PUBLISHED
        rows.append([with_task(name, method), as_code(budget if is_published else []), as_code(parameters)])
    return table(["`--method`", "Published settings", "`--param`"], rows)


def _described(option: str, pieces: Mapping[str, Any]) -> str:
    named = [[with_task(name, piece), piece.help] for name, piece in pieces.items() if name != OWN_SCORES]
    return table([f"`--{option}`", "Is"], named)


def metrics() -> str:
    """Metrics that differ only in their samples share a row."""
    every = sorted([*METRICS.values(), *ON_REQUEST.values()], key=lambda metric: -len(metric.tasks))
    first = {metric.help: place for place, metric in reversed(list(enumerate(every)))}
    every.sort(key=lambda metric: (metric.tasks == (TEXT,), first[metric.help]))
    rows = []
    for definition, group in groupby(every, lambda metric: metric.help):
        alike = list(group)
        keys = [metric.path("unlearned").removeprefix("unlearned.") for metric in alike]
        rows.append([", ".join([*(f"`{key}`" for key in keys[:-1]), with_task(keys[-1], alike[-1])]), definition])
    return table(["Key", "Is"], rows)


def _recipe(recipe: recipes.Recipe, is_text: bool) -> str:
    parts = [] if is_text else [f"{recipe.size} px"]
    parts += [f"{recipe.classes} {'authors' if is_text else 'classes'}"] if recipe.classes else []
    parts += [f"{recipe.train_per_class:,} a class"] if recipe.train_per_class else []
    return ", ".join([*parts, f"{recipe.epochs} epoch{'s' * (recipe.epochs > 1)}"])


def recipe_sizes() -> str:
    pairs = [("digits", "cnn"), ("digits", "vit-micro")]
    pairs += [(dataset, model) for model in ("resnet18", "vit-b16") for dataset in ("cifar10", "tiny-imagenet")]
    pairs += [("facts", MICRO_GPT), *(("tofu", model) for model in catalog.MODELS if model.startswith("hf:"))]
    rows = []
    for dataset, model in pairs:
        origins = (Origin(dataset=dataset, model=model, recipe=name) for name in ("quick", "standard"))
        quick, standard = (_recipe(origin.training, origin.task is TEXT) for origin in origins)
        rows.append(
            [f"`{dataset}`, {catalog.label('model', model)}", quick, "The same" if quick == standard else standard]
        )
    return table(["Data and model", "`quick`", "`standard`"], rows)


def limits() -> str:
    at_most = {
        "A run": f"{fields.MAX_EPOCHS} epochs, {settings.MAX_STEPS:,} steps, {settings.MAX_POINTS} evaluations",
        "A comparison": f"{comparison.MAX_SEEDS} seeds, {comparison.MAX_ORIGINALS} original models, "
        f"{comparison.MAX_METRICS} further metrics, {comparison.MAX_ORDER_ROUNDS} rounds",
        "A sweep": f"{sweepfile.MAX_RUNS:,} runs and {sweepfile.MAX_JOBS:,} jobs from {sweepfile.MAX_KB:,} kB; "
        f"{new_view.MAX_RUNS} runs from the page",
        "Compare, or a report of runs": f"{series.MAX_COMPARED} runs",
        "Scores, or a list": f"{small_table.MAX_MB} MB, and 100,000 entries more than twice the training split",
        "An order in words; a name": f"{order_recipes.MAX_PARTS} parts; {shown_names.MAX_CHARACTERS} characters",
        "Weights; a source file": f"{weights.MAX_OWN_GB} GB; {user_code.MAX_MB} MB",
        "A bundle": f"{bundles.MAX_RUNS:,} runs of {bundles.MAX_RUN_MB} MB, {bundles.MAX_MB:,} MB unpacked, "
        f"{storage_panel.MAX_UPLOAD_MB} MB as an upload",
        "Images": f"{folders.MAX_IMAGES:,} files of {image_files.MAX_PIXELS / 1e6:.0f} million pixels, "
        f"{arrays.MAX_UNPACKED_GB} GB unpacked, {image_files.MAX_STORED_GB} GB stored",
        "Questions": f"{question_files.MAX_QUESTIONS:,} in {question_files.MAX_MB} MB, "
        f"{question_files.MAX_CHARACTERS:,} characters in a text, {question_files.MAX_WRONG_ANSWERS} wrong answers",
    }
    return table(["What", "At most"], at_most.items())


TABLES: dict[str, Callable[[], str]] = {
    "commands": commands,
    "options": options_of_run,
    "methods": methods,
    "proxies": lambda: _described("proxy", PROXIES),
    "orders": lambda: _described("order", ORDERS),
    "recipes": lambda: _described("recipe", catalog.RECIPES) + "\n\n" + recipe_sizes(),
    "metrics": metrics,
    "limits": limits,
}


def with_current_tables(text: str) -> str:
    """Fill in what stands between `<!--NAME-->` and `<!--end-->`."""
    return re.sub(
        r"<!--(\w+)-->\n.*?<!--end-->",
        lambda match: f"<!--{match[1]}-->\n{TABLES[match[1]]()}\n\n<!--end-->",
        text,
        flags=re.S,
    )


if __name__ == "__main__":
    REFERENCE.write_text(with_current_tables(REFERENCE.read_text("utf-8")), "utf-8")
