"""The task that some settings are about."""

from explorer.engine.task import Task
from explorer.spec.origin import Origin
from explorer.tasks.images.task import IMAGES


def task_of(origin: Origin) -> Task:
    if origin.task is IMAGES.kind:
        return IMAGES
    from explorer.tasks.text.task import TEXT  # its libraries take seconds to import

    return TEXT
