"""What is known of a model. One that is not built in is built once, in a process of its own."""

import json
import math
from contextlib import suppress
from functools import lru_cache

from explorer.data import hub
from explorer.errors import UserError
from explorer.pieces.task_kinds import HUGGING_FACE
from explorer.spec import catalog
from explorer.spec.origin import Origin
from explorer.steps import finish
from explorer.store import database, inspection
from explorer.user_files import model_folders


def note_name(origin: Origin) -> str:
    return "-".join(filter(None, ["model", origin.model, str(origin.training.size), origin.model_output]))


def _profile(origin: str, classes: int, name: str) -> str:
    return inspection.json_from("explorer.tasks.images.profile", origin, str(classes), about=name)


@lru_cache(256)
def _timm_profile(origin: str) -> str | None:
    with suppress(UserError):
        return _profile(origin, 10, "The model")
    return None


def _language_model_profile(model: str) -> str:
    """Estimate a language model's cost from the sizes in its configuration."""
    folder = model_folders.path_of(model)
    file = folder / "config.json" if folder else finish(hub.download(model.removeprefix(HUGGING_FACE), "config.json"))
    config = json.loads(file.read_bytes())
    width, depth = config.get("hidden_size") or config["n_embd"], config.get("num_hidden_layers") or config["n_layer"]
    millions = (12 * depth * width**2 + config["vocab_size"] * width) / 1e6
    megabytes = 0 if folder else math.ceil(2 * millions)
    costs = {"mflop_per_pixel": 5 * millions, "step_ms": 5 * millions, "download_mb": megabytes}
    return json.dumps({"label": model, "help": "", "batchnorm": False} | costs)


def _asked(origin: Origin) -> str:
    return origin.model_dump_json(include={"dataset", "model", "recipe", "input_size", "model_output"})


def lookup(origin: Origin) -> catalog.ModelChoice:
    """Return a model's profile without waiting. Until it has one, a `timm:` model is taken to be like ResNet-18."""
    if origin.model in catalog.MODELS:
        return catalog.MODELS[origin.model]
    stored = database.note(note_name(origin)) or database.note(f"model-{origin.model}")
    return catalog.ModelChoice(**json.loads(stored)) if stored else catalog.model_choice(origin.model)


def get(origin: Origin) -> catalog.ModelChoice:
    """Return a model's profile, building the model once if need be.

    A model that cannot be built stays unknown; its job will fail with the cause. Users' code is not run here.
    """
    if origin.model not in catalog.MODELS and not database.note(note_name(origin)):
        if origin.model.startswith(HUGGING_FACE):
            with suppress(Exception):  # whatever is amiss, its job will say
                database.set_note(note_name(origin), _language_model_profile(origin.model))
        elif origin.model.startswith(catalog.TIMM) and (profile := _timm_profile(_asked(origin))):
            database.set_note(note_name(origin), profile)
    return lookup(origin)


def check_user_model(origin: Origin, classes: int) -> None:
    if database.note(note_name(origin)):
        return
    profile = _profile(_asked(origin), classes, origin.model.partition("@")[0])
    for name in (note_name(origin), f"model-{origin.model}"):
        database.set_note(name, profile)
