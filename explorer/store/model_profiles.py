"""What is known of a model. One that is not built in is built once, in a process of its own."""

import json
import subprocess
import sys
from functools import lru_cache

from explorer.errors import UserError
from explorer.paths import PACKAGE
from explorer.spec import catalog
from explorer.spec.settings import Origin
from explorer.store import database


def note_name(origin: Origin) -> str:
    return f"model-{origin.model}-{origin.training.size}"


def _built(origin: str, classes: int) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "explorer.engine.models.profile", origin, str(classes)]
    return subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)


@lru_cache(256)
def _profile(origin: str) -> str:
    return _built(origin, 10).stdout.strip()


def _asked(origin: Origin) -> str:
    return origin.model_dump_json(include={"dataset", "model", "recipe", "input_size"})


def lookup(origin: Origin) -> catalog.ModelChoice:
    """Return a model's profile without waiting. Until it has one, a `timm:` model is taken to be like ResNet-18."""
    if origin.model in catalog.MODELS:
        return catalog.MODELS[origin.model]
    found = database.note(note_name(origin)) or database.note(f"model-{origin.model}")
    return catalog.ModelChoice(**json.loads(found)) if found else catalog.model_choice(origin.model)


def get(origin: Origin) -> catalog.ModelChoice:
    """Return a model's profile, building the model once if need be.

    A model that cannot be built stays unknown; its job will fail with the cause. Users' code is not run here.
    """
    new = origin.model.startswith(catalog.TIMM) and not database.note(note_name(origin))
    if new and (found := _profile(_asked(origin))):
        database.set_note(note_name(origin), found.splitlines()[-1])
    return lookup(origin)


def check_user_model(origin: Origin, classes: int) -> None:
    if database.note(note_name(origin)):
        return
    found = _built(_asked(origin), classes)
    if found.returncode or not found.stdout.rstrip().endswith("}"):
        name = origin.model.partition("@")[0]
        if "UserError: " in found.stderr:
            raise UserError(
                f"{name}: {found.stderr.rpartition('UserError: ')[2].strip()[-600:].removeprefix(name).strip()}"
            )
        last_words = found.stderr.strip().rpartition("\n")[2][:300]
        raise UserError(f"{name} ended Python with status {found.returncode} as it was tried. {last_words}".strip())
    for name in (note_name(origin), f"model-{origin.model}"):
        database.set_note(name, found.stdout.splitlines()[-1])
