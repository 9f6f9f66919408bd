"""What is known of a model. A `timm:` one is built once, in a process of its own, and the findings are kept."""

import json
import subprocess
import sys
from functools import lru_cache

from explorer.paths import PACKAGE
from explorer.spec import catalog
from explorer.spec.settings import Origin
from explorer.store import database


def note_name(origin: Origin) -> str:
    return f"model-{origin.model}-{origin.training.size}"


@lru_cache(256)
def _survey(origin: str) -> str:
    command = [sys.executable, "-m", "explorer.engine.survey", origin]
    return subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True).stdout


def known(origin: Origin) -> catalog.ModelChoice:
    """Without waiting. Until it is surveyed, a `timm:` model is taken to be like ResNet-18."""
    if origin.model in catalog.MODELS:
        return catalog.MODELS[origin.model]
    found = database.note(note_name(origin))
    return catalog.ModelChoice(**json.loads(found)) if found else catalog.MODELS["resnet18"]


def surveyed(origin: Origin) -> catalog.ModelChoice:
    """A model that cannot be built stays unknown; its job will fail with the cause."""
    new = origin.model not in catalog.MODELS and not database.note(note_name(origin))
    if new and (found := _survey(origin.model_dump_json(include={"dataset", "model", "recipe"}))):
        database.set_note(note_name(origin), found.splitlines()[-1])
    return known(origin)
