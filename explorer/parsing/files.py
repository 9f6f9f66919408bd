"""Options that name files: code, weights, scores and lists of samples. Each file is read, checked and kept."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from explorer import sampling
from explorer.data import classes, datasets, sample_files, small_table, sources
from explorer.errors import UserError
from explorer.parsing import forget_parser
from explorer.parsing.options import NO_RESCORING, parse_values, resolve, to_user_error, values, with_usual_origin
from explorer.pieces import order_names, order_recipes
from explorer.pieces.order import ORDERS
from explorer.pieces.proxy import OWN_SCORES
from explorer.pieces.task_kinds import HUGGING_FACE
from explorer.spec.comparison import Comparison
from explorer.spec.forget import ForgetSet
from explorer.spec.image_settings import PREPROCESSING_OPTIONS
from explorer.spec.origin import Origin
from explorer.steps import finish
from explorer.store import inspection, model_profiles, weights
from explorer.user_files import model_folders, user_code
from explorer.user_files.kept_data import order_lists, sample_lists, user_scores
from explorer.user_files.shown_names import split_shown_name, with_shown_name
from explorer.user_files.user_code import KEPT_CODE, Signature, user_models, without_digest

_BUILT_BY = ("dataset", "recipe", *PREPROCESSING_OPTIONS)


def _training(origin: Origin, what: str) -> tuple[np.ndarray, datasets.Dataset]:
    """Return the rows that a recipe trains on, and the data."""
    if origin.dataset not in sources.EMBEDDED and not datasets.present(origin.dataset, origin.revision):
        raise UserError(f"{what} samples of a dataset that is not here yet. Run it once with the built-in choices.")
    images, recipe = finish(sources.fetch(origin.dataset, origin.revision)), origin.training
    return sampling.subset(images.train_labels, recipe.classes, recipe.train_per_class), images


def _split(used: np.ndarray, images: datasets.Dataset) -> sample_files.TrainingSplit:
    labels = images.train_labels.tolist()
    return sample_files.TrainingSplit(len(labels), used.tolist(), images.train_files, labels, images.classes)


def save_sample_list(origin: Origin, content: bytes, name: str = "") -> str:
    """Store the forget set that a file lists, and return it as `resolve` reads it."""
    used, images = _training(origin, "A list refers to")
    rows = sample_files.read_sample_list(content, _split(used, images))
    return str(ForgetSet(listed=sample_lists.save(rows, name)))


def save_order_list(origin: Origin, content: bytes, file_name: str, shown: str = "") -> str:
    """Store the order that a file lists, and return it as `resolve` reads it."""
    rows = sample_files.read_order(content, _split(*_training(origin, "A list refers to")))
    return order_names.of_list(shown, file_name, order_lists.save(rows))


def _forget_rows(settings: Comparison, what: str) -> list[int]:
    used, images = _training(settings, what)
    return used[settings.forget_set.train(used, images.train_labels[used])].tolist()


def with_checked_orders(settings: Comparison) -> Comparison:
    """Refuse an order for other samples before any model is trained. The hardest samples are known only after that."""
    for order in (ORDERS[name] for name in settings.order if not settings.forget_set.hardest):
        if order.named_rows():
            order.check(_forget_rows(settings, "An order names"))
    return settings


def with_scores(settings: Comparison, content: bytes, name: str = "") -> Comparison:
    """Return the same comparison, sorted by the scores in a CSV file."""
    if settings.rescore:
        raise UserError(NO_RESCORING)
    if settings.forget_set.hardest:
        raise UserError(
            "The hardest samples are not known until the model is. List them with `export RUN_ID --samples`, and give "
            "that file to --forget @FILE beside your scores."
        )
    split = _split(*_training(settings, "Scores refer to"))
    scores = sample_files.read_scores(content, _forget_rows(settings, "Scores refer to"), split)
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


def register_model(given: Mapping[str, Any], folder: Path) -> str:
    """Keep a user's model code, once it is seen to work on this data and input size. Returns its name."""
    own = user_code.read(given["model"], folder)
    try:
        origin = Origin(**parse_values({name: given.get(name) for name in _BUILT_BY}), model=own.name)
    except ValidationError as error:
        raise to_user_error(error) from None
    if not (info := datasets.describe(origin.dataset)).task.has_classes:
        raise UserError("A language model is given as hf:NAME or hf:FOLDER, and not as code.")
    classes = len(info.classes[: origin.training.classes])
    own.feeding = origin.model_dump(include=set(PREPROCESSING_OPTIONS))
    return user_models.register(own, lambda: model_profiles.check_user_model(origin, classes))


def _registered(kind: str, typed: object, folder: Path) -> object:
    """Keep the source of a piece that is given as code. It is imported once, in a process of its own, and checked."""
    text = str(typed).strip()
    is_whole_path = "=" in text and _file(folder, text.rpartition(":")[0][:1000]).is_file()
    shown, named = ("", text) if is_whole_path else split_shown_name(text)
    if not user_code.names_code(named) or (kind == "order" and order_recipes.names_a_part(named)):
        return typed
    kept, code = KEPT_CODE[kind], user_code.read(named, folder)
    name = with_shown_name(shown, code.name)

    def learn_signature() -> None:
        printed = inspection.json_from("explorer.engine.importing", kind, code.name, about=without_digest(code.name))
        kept.save(code.model_copy(update={"signature": Signature.model_validate_json(printed)}))

    if not (kept.path(code.name).exists() and kept.load(code.name).signature):
        kept.register(code, learn_signature)
    return name


def _origin(given: Mapping[str, Any]) -> Origin:
    return resolve({name: value for name, value in given.items() if name in Origin.model_fields})


def _with_kept_list(order: object, given: Mapping[str, Any], folder: Path) -> object:
    shown, typed = split_shown_name(str(order))
    if not typed.startswith("@"):
        return order
    file = Path(typed[1:].strip())
    return save_order_list(_origin(given), read_file(folder, file, small_table.MAX_MB), file.name, shown)


def resolve_with_files(options: Mapping[str, Any], folder: Path = Path()) -> Comparison:
    """Resolve options in which code, `scores`, `weights` and an @list are paths. No page calls this."""
    given = with_usual_origin({name: value for name, value in options.items() if value is not None})
    if (model := str(given["model"]).strip()).startswith(HUGGING_FACE):
        if (path := _file(folder, typed := model.removeprefix(HUGGING_FACE))).is_dir() and typed:
            given["model"] = model_folders.register(path)
        elif typed.startswith((".", "/", "~")) or "\\" in typed:
            raise UserError(f"There is no folder {path}.")
    if user_code.names_code(given.get("model")):
        given["model"] = register_model(given, folder)
    for kind in ("method", "proxy"):
        given |= {kind: _registered(kind, given[kind], folder)} if kind in given else {}
    for kind, names in parse_values({kind: given.get(kind) for kind in ("order", "metric")}).items():
        given[kind] = [_registered(kind, name, folder) for name in names]
    scores = given.pop("scores", None)
    if "weights" in given:
        given["weights"] = weights.save_user_weights(_file(folder, given["weights"]))
    if scores and given.pop("proxy", OWN_SCORES) != OWN_SCORES:
        raise UserError("Your own scores take the place of a proxy: give a score file or choose a proxy, not both.")
    if "forget" in given and "forget_class" in given:
        raise UserError("Give either forget or forget class, not both. The first takes a class too.")
    numbered = [name for name in ("forget", "forget_class") if type(given.get(name)) is int]
    given |= {name: classes.Unquoted(given[name]) for name in numbered}
    if "@" in str(given.get("forget")):
        origin = _origin(given)
        if forget_parser.names_a_file(datasets.describe(origin.dataset), given["forget"]):
            file = Path(str(given["forget"]).strip()[1:])
            given["forget"] = save_sample_list(origin, read_file(folder, file, small_table.MAX_MB), file.name)
    if "order" in given:
        given["order"] = [_with_kept_list(order, given, folder) for order in given["order"]]
    settings = with_checked_orders(resolve(given))
    if scores:
        settings = with_scores(settings, read_file(folder, scores, small_table.MAX_MB), Path(str(scores)).name)
    return settings


def with_metrics(settings: Comparison, typed: str) -> Comparison:
    """Return a comparison with some further metrics, which may be given as code."""
    try:
        return settings.replace(metric=[_registered("metric", name, Path()) for name in values("metric", typed)])
    except ValidationError as error:
        raise to_user_error(error) from None
