"""From what people ask for, on the command line, in a sweep file or in a link, to a validated comparison."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_origin

from pydantic import ValidationError

from explorer.data import datasets, sampling, scorefile, sources
from explorer.errors import UserError, unknown
from explorer.spec import catalog
from explorer.spec.settings import MAX_STEPS, Comparison, Origin, Settings, about
from explorer.store import surveys, weights
from explorer.tasks import finish

NAMES = [name for name in Comparison.model_fields if name != "revision"]
SHELL = "powershell" if sys.platform == "win32" else "bash"
LISTS = [name for name in NAMES if get_origin(Comparison.model_fields[name].annotation) is tuple]
FILES = [name for name in NAMES if about(name).file]


def explained(error: ValidationError) -> UserError:
    faults = []
    for fault in error.errors()[:3]:
        cause = fault.get("ctx", {}).get("error")
        remedy = fault["msg"].replace("Input", "it", 1).replace("Tuple", "it", 1).replace(" after validation", "")
        name = str(fault["loc"][0])
        name = "learning rate (lr)" if name == "lr" else name.replace("_", " ")
        faults.append(str(cause) if cause else f"Invalid {name} '{str(fault['input'])[:40]}': {remedy}.")
    return UserError(" ".join(dict.fromkeys(faults)))


def _clean(name: str, value: Any) -> Any:
    if name not in Comparison.model_fields:
        raise unknown("setting", name, NAMES)
    if name in LISTS:
        items = (
            value.split(",")
            if isinstance(value, str)
            else value
            if isinstance(value, list | tuple | range)
            else [value]
        )
        return [item.strip().lower() if isinstance(item, str) else item for item in items if item != ""]
    if isinstance(value, bool) and Comparison.model_fields[name].annotation is not bool:
        raise UserError(f"Invalid {name.replace('_', ' ')}: it should not be true or false.")
    return value.strip() if isinstance(value, str) else value


def cleaned(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have a value, with comma lists split."""
    return {name: _clean(name, value) for name, value in options.items() if value is not None}


def resolve(options: Mapping[str, Any]) -> Comparison:
    """Fill in the defaults, look up the data set and the class, and check every value and limit."""
    given = cleaned(options)
    try:
        origin = Origin(**{name: value for name, value in given.items() if name in Origin.model_fields})
        info = datasets.describe(origin.dataset, given.get("revision"))
        usual = datasets.usual_class(info)
        given["forget_class"] = datasets.class_index(info, origin.training, given.get("forget_class", usual))
        given["revision"] = info.revision
        if given.get("scores"):
            given.setdefault("proxy", catalog.OWN_SCORES)
        draft = Comparison.model_validate({"lr": 0, "batch_size": 1, "epochs": 1, "eval_points": 1} | given)
        # The default rate of a `timm:` model follows the mode that was asked for, whatever its layers.
        batchnorm = draft.batchnorm if catalog.model_choice(draft.model).batchnorm else "frozen"
        if not surveys.surveyed(origin).batchnorm:
            given["batchnorm"] = "frozen"  # there are no statistics to update
        sizes = info.counts(origin.training)[0]
        suited = catalog.defaults(draft.dataset, draft.model, draft.optimizer, batchnorm, max(sizes))
        settings = Comparison.model_validate(suited | given)
    except ValidationError as error:
        raise explained(error) from None
    if (settings.proxy == catalog.OWN_SCORES) != bool(settings.scores):
        raise UserError("Your own scores take the place of a proxy: give a score file or choose a proxy, not both.")
    check_steps(settings, settings.forget_set.size(sizes))
    return settings


def check_steps(settings: Settings, forget_size: int) -> None:
    if (steps := settings.steps(forget_size)) > MAX_STEPS:
        raise UserError(f"That is {steps:,} steps; the limit is {MAX_STEPS:,}. Use fewer epochs or larger batches.")


def with_scores(settings: Comparison, content: bytes) -> Comparison:
    """The same comparison, sorted by the scores in a CSV file."""
    if settings.dataset != "digits" and not datasets.present(settings.dataset, settings.revision):
        raise UserError(
            "Scores refer to samples of a data set that is not here yet. Run it once with a built-in proxy."
        )
    labels, recipe = finish(sources.fetch(settings.dataset, settings.revision)).train_labels, settings.training
    used = sampling.subset(labels, recipe.classes, recipe.train_per_class)
    scores = scorefile.parse(content, used[settings.forget_set.train(labels[used])].tolist())
    return settings.but(proxy=catalog.OWN_SCORES, scores=scorefile.keep(scores))


def resolve_with_files(options: Mapping[str, Any], folder: Path = Path()) -> Comparison:
    """Like `resolve`, where `scores` and `weights` are paths. No page calls this: a visitor cannot name a path."""
    given = {name: value for name, value in options.items() if value is not None}
    scores, own = (given.pop(name, None) for name in ("scores", "weights"))
    if scores and given.pop("proxy", catalog.OWN_SCORES) != catalog.OWN_SCORES:
        raise UserError("Your own scores take the place of a proxy: give a score file or choose a proxy, not both.")
    settings = resolve(given)
    if own:
        settings = settings.but(weights=weights.keep_own(folder / Path(str(own)).expanduser()))
    if scores:
        with (folder / Path(str(scores)).expanduser()).open("rb") as file:
            settings = with_scores(settings, file.read(scorefile.MAX_MB * 10**6 + 1))
    return settings


def as_text(settings: Comparison) -> dict[str, str]:
    """Every setting that has a value, as `resolve` reads it back."""
    values = settings.model_dump(exclude_none=True)
    return {name: ",".join(map(str, value)) if name in LISTS else str(value) for name, value in values.items()}


def command_line(settings: Comparison, class_name: str) -> str:
    """The shell command that repeats a comparison."""
    values = as_text(settings) | {"forget_class": class_name}
    values |= {name: f"YOUR_{name.upper()}_FILE" for name in FILES if name in values}
    words = ["unlearning-explorer", "run"]
    for name in NAMES:
        field = Comparison.model_fields[name]
        if name in values and (
            name in ("dataset", "model", "recipe", "proxy") or getattr(settings, name) != field.default
        ):
            flag = f"--{name.replace('_', '-')}"
            words += [f"{flag}={values[name]}"] if values[name].startswith("-") else [flag, values[name]]
    return " ".join(map(_for_powershell, words)) if SHELL == "powershell" else shlex.join(words)


def _for_powershell(word: str) -> str:
    """Where double quotes will do they are used, since cmd reads those too."""
    if re.fullmatch(r"[\w.:=+-]+", word):
        return word
    if not re.search(r'[$`%!"“”„]', word):
        return f'"{word}"'
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
