"""From what people ask for, on the command line, in a sweep file or in a link, to a validated comparison."""

import re
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from explorer.data import classes, datasets, sampling, scorefile, sources
from explorer.errors import UserError, unknown
from explorer.spec import catalog, typed
from explorer.spec.settings import AUTO, MAX_STEPS, Comparison, Origin, Settings, about
from explorer.store import surveys, weights
from explorer.tasks import finish

NAMES = [name for name in Comparison.model_fields if name not in ("revision", "auto_lr")]
_NO_RESCORING = "Scores from a file cannot be computed again. Choose a proxy, or turn rescoring off."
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


def _holds(name: str, kind: type) -> bool:
    """Whether a setting's value, or each of its values, is of this type."""

    def leaves(annotation: object) -> list[object]:
        return [leaf for part in get_args(annotation) for leaf in leaves(part)] or [annotation]

    return kind in leaves(Comparison.model_fields[name].annotation)


def values(name: str, text: str) -> list[str]:
    """A typed list of values for a setting."""
    if name == "forget_class":
        return typed.names(text)
    if _holds(name, int):
        return typed.wholes(text)
    return typed.numbers(text) if _holds(name, float) else typed.words(text)


def _clean(name: str, value: Any) -> Any:
    if name not in Comparison.model_fields:
        raise unknown("setting", name, NAMES)
    items = value if name in LISTS and isinstance(value, list | tuple | range) else [value]
    if not _holds(name, bool) and any(isinstance(item, bool) for item in items[: typed.MOST_ITEMS]):
        raise UserError(f"Invalid {name.replace('_', ' ')}: it should not be true or false.")
    if name in LISTS:
        read = (values(name, item.lower()) if isinstance(item, str) else [item] for item in items)
        return list(islice(chain.from_iterable(read), typed.MOST_ITEMS + 1))
    if not isinstance(value, str):
        return value
    if _holds(name, float):
        return typed.number(value.strip().removesuffix("%") if about(name).percent else value)
    return typed.whole(value) if _holds(name, int) and name != "forget_class" else value.strip()


def cleaned(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have a value, with typed numbers and lists read."""
    given = {name: _clean(name, value) for name, value in options.items() if value is not None}
    if str(given.get("lr")).lower() == AUTO:
        del given["lr"]
        given["auto_lr"] = "match_forget" not in given
    return given


def resolve(options: Mapping[str, Any]) -> Comparison:
    """Fill in the defaults, look up the data set and the class, and check every value and limit."""
    given = cleaned(options)
    try:
        origin = Origin(**{name: value for name, value in given.items() if name in Origin.model_fields})
        info = datasets.describe(origin.dataset, given.get("revision"))
        usual = classes.usual(info)
        given["forget_class"] = classes.index(info, origin.training, given.get("forget_class", usual))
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
    if settings.scores and settings.rescore:
        raise UserError(_NO_RESCORING)
    check_steps(settings, settings.forget_set.size(sizes))
    return settings


def check_steps(settings: Settings, forget_size: int) -> None:
    if (steps := settings.steps(forget_size)) > MAX_STEPS:
        raise UserError(f"That is {steps:,} steps; the limit is {MAX_STEPS:,}. Use fewer epochs or larger batches.")


def with_scores(settings: Comparison, content: bytes) -> Comparison:
    """The same comparison, sorted by the scores in a CSV file."""
    if settings.rescore:
        raise UserError(_NO_RESCORING)
    if settings.dataset != "digits" and not datasets.present(settings.dataset, settings.revision):
        raise UserError(
            "Scores refer to samples of a data set that is not here yet. Run it once with a built-in proxy."
        )
    labels, recipe = finish(sources.fetch(settings.dataset, settings.revision)).train_labels, settings.training
    used = sampling.subset(labels, recipe.classes, recipe.train_per_class)
    scores = scorefile.parse(content, used[settings.forget_set.train(labels[used])].tolist())
    return settings.but(proxy=catalog.OWN_SCORES, scores=scorefile.keep(scores))


def _file(folder: Path, name: object) -> Path:
    try:
        return (folder / Path(str(name)).expanduser()).resolve()
    except (RuntimeError, ValueError) as error:  # ~ of nobody, or a NUL
        raise UserError(f"{str(name)[:100]!r} is not the path of a file.") from error


def resolve_with_files(options: Mapping[str, Any], folder: Path = Path()) -> Comparison:
    """Like `resolve`, where `scores` and `weights` are paths. No page calls this: a visitor cannot name a path."""
    given = {name: value for name, value in options.items() if value is not None}
    scores, own = (given.pop(name, None) for name in ("scores", "weights"))
    if scores and given.pop("proxy", catalog.OWN_SCORES) != catalog.OWN_SCORES:
        raise UserError("Your own scores take the place of a proxy: give a score file or choose a proxy, not both.")
    if type(given.get("forget_class")) is int:
        given["forget_class"] = classes.Unquoted(given["forget_class"])
    settings = resolve(given)
    if own:
        settings = settings.but(weights=weights.keep_own(_file(folder, own)))
    if scores:
        with _file(folder, scores).open("rb") as file:
            settings = with_scores(settings, file.read(scorefile.MAX_MB * 10**6 + 1))
    return settings


def as_text(settings: Comparison) -> dict[str, str]:
    """Every setting that has a value, as `resolve` reads it back."""
    fields = settings.model_dump(exclude_none=True)
    if fields.pop("auto_lr"):
        fields["lr"] = AUTO
    with suppress(UserError):  # the data is gone, and the link will say so
        fields["forget_class"] = classes.written(datasets.describe(settings.dataset), settings.forget_class)
    return {name: ",".join(map(str, value)) if name in LISTS else str(value) for name, value in fields.items()}


def command_line(settings: Comparison, class_name: str) -> str:
    """The shell command that repeats a comparison."""
    texts = as_text(settings) | {"forget_class": class_name}
    texts |= {name: f"YOUR_{name.upper()}_FILE" for name in FILES if name in texts}
    words = ["unlearning-explorer", "run"]
    for name in NAMES:
        usual = getattr(settings, name) == Comparison.model_fields[name].default
        if name in texts and (name in ("dataset", "model", "recipe", "proxy") or not usual):
            flag = f"--{name.replace('_', '-')}"
            words += [f"{flag}={texts[name]}"] if texts[name].startswith("-") else [flag, texts[name]]
    return " ".join(map(_for_powershell, words)) if SHELL == "powershell" else shlex.join(words)


def _for_powershell(word: str) -> str:
    """Where double quotes will do they are used, since cmd reads those too."""
    if re.fullmatch(r"[\w.:=+-]+", word):
        return word
    if not re.search(r'[$`%!"“”„]', word):
        return f'"{word}"'
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
