"""From what people ask for, on the command line, in a sweep file or in a link, to a validated comparison."""

import re
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
from pydantic import ValidationError

from explorer import number_parser, sampling
from explorer.data import classes, datasets, sample_files, small_table, sources
from explorer.errors import UserError, unknown
from explorer.pieces.method import METHODS, PUBLISHED
from explorer.pieces.order import PAPER
from explorer.pieces.proxy import OWN_SCORES
from explorer.pieces.registry import NOTEBOOK
from explorer.spec import defaults, forget_parser
from explorer.spec.forget import ForgetSet
from explorer.spec.settings import (
    AUTO,
    DEFAULTS,
    PER_CHANNEL,
    PREPROCESSING_OPTIONS,
    TUNED,
    Comparison,
    Origin,
    field_traits,
)
from explorer.steps import finish
from explorer.store import inspection, model_profiles, weights
from explorer.user_files import user_code
from explorer.user_files.kept_data import sample_lists, user_scores
from explorer.user_files.user_code import Signature, user_methods, user_models, without_digest

NAMES = [
    name
    for name in Comparison.model_fields
    if name not in ("revision", "auto_lr", "tuned", "found_order", "more_bases")
]
_NO_RESCORING = "Scores from a file cannot be computed again. Choose a proxy, or turn rescoring off."
_FROM_A_NOTEBOOK = "What was given to explorer.compare can be run again only there."
SHELL = "powershell" if sys.platform == "win32" else "bash"
LISTS = [name for name in NAMES if get_origin(Comparison.model_fields[name].annotation) is tuple]
_BUILT_BY = ("dataset", "recipe", *PREPROCESSING_OPTIONS)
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
        read = (values(name, item.lower()) if isinstance(item, str) else [item] for item in items)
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


def resolve(options: Mapping[str, Any]) -> Comparison:
    """Fill in the defaults, look up the dataset and the forget set, and check every value and limit."""
    given = parse_values(options)
    given.setdefault("recipe", defaults.default_recipe(str(given.get("dataset", "digits")), "weights" in given))
    try:
        origin = Origin(**{name: value for name, value in given.items() if name in Origin.model_fields})
        info = datasets.describe(origin.dataset, given.get("revision"))
        if "forget" in given:
            given |= forget_parser.read(info, origin.training, given["forget"]).fields()
        else:
            given["forget_class"] = classes.index(
                info, origin.training, given.get("forget_class", classes.default_class(info))
            )
        given["revision"] = info.revision
        if given.get("scores"):
            given.setdefault("proxy", OWN_SCORES)
        draft = defaults.draft_of(given)
        if any(name.startswith(NOTEBOOK) for name in (draft.model, draft.method, *draft.order)):
            raise UserError(_FROM_A_NOTEBOOK)
        for kept, name in draft.user_code:
            kept.load(name)
        given["param"] = draft.method_class.checked_parameters(draft.param)
        class_sizes = info.counts(origin.training)[0]
        settings = defaults.with_defaults(given, class_sizes, model_profiles.get(origin).batchnorm)
    except ValidationError as error:
        raise to_user_error(error) from None
    if (settings.proxy == OWN_SCORES) != bool(settings.scores):
        raise UserError("Your own scores take the place of a proxy: give a score file or choose a proxy, not both.")
    if settings.weights and settings.more_bases:
        raise UserError("Your own weights are one base, whatever its seed. Give one base seed.")
    if settings.weights_key and not settings.weights:
        raise UserError("A weights key chooses among the state dicts of a file. Give that file with --weights.")
    if settings.scores and settings.rescore:
        raise UserError(_NO_RESCORING)
    return settings


def _training(origin: Origin, what: str) -> tuple[np.ndarray, datasets.Images]:
    """Return the rows that a recipe trains on, and the data."""
    if origin.dataset != "digits" and not datasets.present(origin.dataset, origin.revision):
        raise UserError(f"{what} samples of a dataset that is not here yet. Run it once with the built-in choices.")
    images, recipe = finish(sources.fetch(origin.dataset, origin.revision)), origin.training
    return sampling.subset(images.train_labels, recipe.classes, recipe.train_per_class), images


def _split(used: np.ndarray, images: datasets.Images) -> sample_files.TrainingSplit:
    labels = images.train_labels.tolist()
    return sample_files.TrainingSplit(len(labels), used.tolist(), images.train_files, labels, images.classes)


def save_sample_list(origin: Origin, content: bytes, name: str = "") -> str:
    """Store the forget set that a file lists, and return it as `resolve` reads it."""
    used, images = _training(origin, "A list refers to")
    rows = sample_files.read_sample_list(content, _split(used, images))
    return str(ForgetSet(listed=sample_lists.save(rows, name)))


def with_scores(settings: Comparison, content: bytes, name: str = "") -> Comparison:
    """Return the same comparison, sorted by the scores in a CSV file."""
    if settings.rescore:
        raise UserError(_NO_RESCORING)
    if settings.forget_set.hardest:
        raise UserError(
            "The hardest samples are not known until the model is. List them with `export RUN_ID --samples`, and give "
            "that file to --forget @FILE beside your scores."
        )
    used, images = _training(settings, "Scores refer to")
    forget_rows = used[settings.forget_set.train(used, images.train_labels[used])].tolist()
    scores = sample_files.read_scores(content, forget_rows, _split(used, images))
    return settings.replace(proxy=OWN_SCORES, scores=user_scores.save(list(scores.items()), name))


def _file(folder: Path, name: object) -> Path:
    try:
        return (folder / Path(str(name)).expanduser()).resolve()
    except (RuntimeError, ValueError) as error:  # ~ of nobody, or a NUL
        raise UserError(f"{str(name)[:100]!r} is not the path of a file.") from error


def read_file(folder: Path, name: object, most_mb: int) -> bytes:
    """Read a file, but no more of it than it takes to see that it is past a limit."""
    with _file(folder, name).open("rb") as file:
        return file.read(most_mb * 10**6 + 1)


def register(given: Mapping[str, Any], folder: Path) -> str:
    """Keep a user's model code, once it is seen to work on this data and input size. Returns its name."""
    own = user_code.read(given["model"], folder)
    try:
        origin = Origin(**parse_values({name: given.get(name) for name in _BUILT_BY}), model=own.name)
    except ValidationError as error:
        raise to_user_error(error) from None
    classes = len(datasets.describe(origin.dataset).classes[: origin.training.classes])
    own.feeding = origin.model_dump(include=set(PREPROCESSING_OPTIONS))
    return user_models.register(own, lambda: model_profiles.check_user_model(origin, classes))


def _register_method(code: user_code.UserCode) -> str:
    """Keep a method's source. It is imported once, in a process of its own, to learn its parameters."""

    def learn_signature() -> None:
        printed = inspection.json_from("explorer.engine.importing", code.name, about=without_digest(code.name))
        user_methods.save(code.model_copy(update={"signature": Signature.model_validate_json(printed)}))

    is_known = user_methods.path(code.name).exists() and user_methods.load(code.name).signature
    return code.name if is_known else user_methods.register(code, learn_signature)


def resolve_with_files(options: Mapping[str, Any], folder: Path = Path()) -> Comparison:
    """Resolve options in which code, `scores`, `weights` and an @list are paths. No page calls this."""
    given = {name: value for name, value in options.items() if value is not None}
    given.setdefault("recipe", defaults.default_recipe(str(given.get("dataset", "digits")).strip(), "weights" in given))
    if user_code.names_code(given.get("model")):
        given["model"] = register(given, folder)
    if user_code.names_code(given.get("method")):
        given["method"] = _register_method(user_code.read(given["method"], folder))
    scores = given.pop("scores", None)
    if "weights" in given:
        given["weights"] = weights.save_user_weights(_file(folder, given["weights"]))
    if scores and given.pop("proxy", OWN_SCORES) != OWN_SCORES:
        raise UserError("Your own scores take the place of a proxy: give a score file or choose a proxy, not both.")
    if "forget" in given and "forget_class" in given:
        raise UserError("Give either forget or forget class, not both. The first takes a class too.")
    given |= {
        name: classes.Unquoted(given[name]) for name in ("forget", "forget_class") if type(given.get(name)) is int
    }
    if "@" in str(given.get("forget")):
        origin = resolve({name: value for name, value in given.items() if name in Origin.model_fields})
        if forget_parser.names_a_file(datasets.describe(origin.dataset), given["forget"]):
            file = Path(str(given["forget"]).strip()[1:])
            given["forget"] = save_sample_list(origin, read_file(folder, file, small_table.MAX_MB), file.name)
    settings = resolve(given)
    if scores:
        settings = with_scores(settings, read_file(folder, scores, small_table.MAX_MB), Path(str(scores)).name)
    return settings


def to_text(settings: Comparison) -> dict[str, str]:
    """Return every setting that has a value, as `resolve` reads it back."""
    fields = settings.model_dump(exclude={"found_order", "auto_lr", "tuned"}, exclude_none=True)
    fields |= {"lr": settings.lr_as_asked} | ({"param": param} if (param := settings.param_as_asked) else {})
    if settings.match_forget is not None:  # each run then finds its own
        del fields["lr"]
    fields["base_seed"] = ",".join(map(str, (settings.base_seed, *fields.pop("more_bases"))))
    with suppress(UserError):  # the data is gone, and the link will say so
        fields["forget_class"] = classes.unambiguous_index(datasets.describe(settings.dataset), settings.forget_class)
    if settings.forget:
        del fields["forget_class"]
    return {name: ",".join(map(str, value)) if name in LISTS else str(value) for name, value in fields.items()}


def command_line(settings: Comparison, forgotten: str) -> str:
    """Return the shell command that repeats a comparison."""
    texts = to_text(settings) | {"forget" if settings.forget else "forget_class": forgotten}
    texts |= {name: f"YOUR_{name.upper()}_FILE" for name in FILES if name in texts}
    words = ["unlearning-explorer", "run"]
    method = settings.method_class
    usual = DEFAULTS | dict(method.usual_settings) | {"ascent_dropout": defaults.dropout_by_default(settings)}
    usual |= {"schedule": METHODS[settings.method].schedule, "order": PAPER, "seeds": (0,)}
    usual["hold_out_retain"] = defaults.holds_out_retain_by_default(settings)
    usual["order_rounds"] = Comparison.model_fields["order_rounds"].default
    always = ["dataset", "model", "recipe", "proxy", *(["lr", "epochs", "batch_size"] if method.uses_lr else [])]
    always += ["param"] + ["base_seed"] * bool(settings.more_bases) + ["repair_lr"] * bool(settings.repair_epochs)
    unused = [] if method.uses_lr else ["lr", "epochs"]
    unused += ["shared_pass"] * (settings.schedule == PUBLISHED) + ["retain_weight"] * (not method.uses_retain_weight)
    unused += ["hold_out_retain"] * (not settings.trains_on_retain)
    for name in NAMES:
        if name in texts and name not in unused and (name in always or getattr(settings, name) != usual.get(name)):
            flag = f"--{name.replace('_', '-')}"
            words += [f"{flag}={texts[name]}"] if texts[name].startswith("-") else [flag, texts[name]]
    return " ".join(map(_for_powershell, words)) if SHELL == "powershell" else shlex.join(words)


def _for_powershell(word: str) -> str:
    """Quote a word for PowerShell. Where double quotes will do they are used, since cmd reads those too."""
    if re.fullmatch(r"[\w.:=+-]+", word):
        return word
    if not re.search(r'[$`%!"“”„]', word):
        return f'"{word}"'
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
