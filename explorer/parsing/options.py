"""From what people ask for, on the command line, in a sweep file or in a link, to a validated comparison."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from explorer import number_parser
from explorer.data import classes, datasets
from explorer.errors import UserError, unknown
from explorer.parsing import forget_parser
from explorer.pieces import order_names
from explorer.pieces.order import ORDERS
from explorer.pieces.proxy import OWN_SCORES
from explorer.pieces.registry import NOTEBOOK
from explorer.pieces.task_kinds import offered, task_of_model
from explorer.spec import catalog, defaults
from explorer.spec.comparison import AUTO, TUNED, Comparison, field_traits
from explorer.spec.image_settings import PER_CHANNEL
from explorer.spec.origin import Origin
from explorer.spec.tasks.lookup import TASK_DEFAULTS
from explorer.store import model_profiles
from explorer.user_files import model_folders

_NO_OPTIONS = ("revision", "auto_lr", "tuned", "found_order", "more_bases")
NAMES = [name for name in Comparison.model_fields if name not in _NO_OPTIONS]
NO_RESCORING = "Scores from a file cannot be computed again. Choose a proxy, or turn rescoring off."
_FROM_A_NOTEBOOK = "What was given to explorer.compare can be run again only there."
LISTS = [name for name in NAMES if get_origin(Comparison.model_fields[name].annotation) is tuple]
FILES = [name for name in NAMES if field_traits(name).file]


def to_user_error(error: ValidationError) -> UserError:
    faults = []
    for fault in error.errors()[:3]:
        cause = fault.get("ctx", {}).get("error")
        remedy = fault["msg"].replace("Input", "it", 1).replace("Tuple", "it", 1).replace(" after validation", "")
        name = str(fault["loc"][0])
        name = {"lr": "learning rate (lr)", "more_bases": "base seed"}.get(name, name.replace("_", " "))
        faults.append(str(cause) if cause else f"Invalid {name} '{str(fault['input'])[:40]}': {remedy}.")
    return UserError(" ".join(dict.fromkeys(faults)))


def _holds(name: str, kind: type) -> bool:
    """Return whether a setting's value, or each of its values, is of this type."""

    def leaves(annotation: object) -> list[object]:
        return [leaf for part in get_args(annotation) for leaf in leaves(part)] or [annotation]

    return kind in leaves(Comparison.model_fields[name].annotation)


def values(name: str, text: str) -> list[str]:
    """Split a typed list of values for a setting."""
    if name in ("forget_class", "forget"):
        return number_parser.names(text)
    if name in ("order", "metric"):
        return order_names.split(text)
    if _holds(name, int):
        return number_parser.integers(text)
    return number_parser.numbers(text) if _holds(name, float) else number_parser.words(text)


def _clean(name: str, value: Any) -> Any:
    if name not in Comparison.model_fields:
        raise unknown("setting", name, NAMES)
    if name == "param":
        return value
    items = value if name in LISTS and isinstance(value, list | tuple | range) else [value]
    if not _holds(name, bool) and any(isinstance(item, bool) for item in items[: number_parser.MAX_ITEMS]):
        raise UserError(f"Invalid {name.replace('_', ' ')}: it should not be true or false.")
    if name in LISTS:
        read = (values(name, item) if isinstance(item, str) else [item] for item in items)
        return list(islice(chain.from_iterable(read), number_parser.MAX_ITEMS + 1))
    if name in PER_CHANNEL:
        text = " ".join(map(str, value[:4])) if isinstance(value, list | tuple) else str(value).strip("()[] ")
        return ",".join(number_parser.numbers(text))
    if not isinstance(value, str) or name in ("base_seed", "forget"):
        return value
    if _holds(name, float):
        return number_parser.number(value.strip().removesuffix("%") if field_traits(name).percent else value)
    return number_parser.integer(value) if _holds(name, int) and name != "forget_class" else value.strip()


def parse_values(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that have a value, with typed numbers and lists read."""
    given = {name: _clean(name, value) for name, value in options.items() if value is not None}
    if isinstance(given.get("base_seed"), str):
        given["base_seed"], *more = values("base_seed", given["base_seed"]) or [""]
        given |= {"more_bases": more} if more else {}
    if search := {AUTO: "auto_lr", TUNED: "tuned"}.get(str(given.get("lr")).lower()):
        del given["lr"]
        given[search] = "match_forget" not in given
    return given


def with_usual_origin(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return some options with the dataset, the model and the recipe that suit those of them which are given."""
    dataset = str(given.get("dataset", task_of_model(str(given.get("model")).strip()).usual_dataset)).strip()
    task = datasets.describe(dataset, given.get("revision")).task
    return {"dataset": dataset} | TASK_DEFAULTS[task].usual_origin(dataset, "weights" in given) | dict(given)


def resolve(options: Mapping[str, Any]) -> Comparison:
    """Fill in the defaults, look up the dataset and the forget set, and check every value and limit."""
    given = with_usual_origin(parse_values(options))
    try:
        origin = Origin(**{name: value for name, value in given.items() if name in Origin.model_fields})
        info = datasets.describe(origin.dataset, given.get("revision"))
        if info.task is not origin.task:
            suitable = ", ".join(offered(catalog.MODELS, info.task))
            raise UserError(
                f"The model {origin.model} is not for {info.task.name}, as '{info.name}' is. Try: {suitable}."
            )
        if not given.keys() & {"forget", "forget_class"}:
            given["forget"] = forget_parser.usual(info)
        if "forget" in given:
            given |= forget_parser.read(info, origin.training, given["forget"]).fields()
        else:
            given["forget_class"] = classes.index(info, origin.training, given["forget_class"])
        given["revision"] = info.revision
        if given.get("scores"):
            given.setdefault("proxy", OWN_SCORES)
        draft = defaults.draft_of(given)
        if any(name.startswith(NOTEBOOK) for name in (draft.model, draft.method, *draft.order, *draft.metric)):
            raise UserError(_FROM_A_NOTEBOOK)
        for kept, name in draft.user_code:
            kept.load(name)
        model_folders.path_of(draft.model)
        for order in draft.order:
            ORDERS[order].named_rows()  # a list must be on this machine
        given |= draft.method_class.checked_settings(draft, draft.asks_for_a_rate)
        class_sizes = info.counts(origin.training)[0]
        settings = defaults.with_defaults(given, class_sizes, model_profiles.get(origin).batchnorm)
    except ValidationError as error:
        raise to_user_error(error) from None
    if (settings.proxy == OWN_SCORES) != bool(settings.scores):
        raise UserError("Your own scores take the place of a proxy: give a score file or choose a proxy, not both.")
    if settings.weights and settings.more_bases:
        raise UserError("Your own weights are one original, whatever its seed. Give one base seed.")
    if settings.weights_key and not settings.weights:
        raise UserError("A weights key chooses among the state dicts of a file. Give that file with --weights.")
    if settings.scores and settings.rescore:
        raise UserError(NO_RESCORING)
    return settings


def changed(before: Comparison, now: Comparison) -> list[str]:
    """Return the options in which two comparisons differ."""
    old, new = to_text(before), to_text(now)
    return [name for name in NAMES if old.get(name) != new.get(name)]


def to_text(settings: Comparison) -> dict[str, str]:
    """Return every setting that has a value, as `resolve` reads it back."""
    left_out = {"found_order", "auto_lr", "tuned", *settings.task.unused_settings}
    fields = settings.model_dump(exclude=left_out, exclude_none=True)
    fields |= {"lr": settings.lr_as_asked} | ({"param": param} if (param := settings.param_as_asked) else {})
    if settings.match_forget is not None:  # each run then finds its own
        del fields["lr"]
    fields["base_seed"] = ",".join(map(str, (settings.base_seed, *fields.pop("more_bases"))))
    with suppress(UserError):  # the data is gone, and the link will say so
        fields["forget_class"] = classes.unambiguous_index(datasets.describe(settings.dataset), settings.forget_class)
    if settings.forget:
        del fields["forget_class"]
    filled = {name: value for name, value in fields.items() if value != ()}
    return {name: ",".join(map(str, value)) if name in LISTS else str(value) for name, value in filled.items()}
