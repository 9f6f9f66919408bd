"""Users' own model code. Only the command line registers it, by keeping its source; nothing here runs it."""

from pathlib import Path

from pydantic import Field

from explorer.errors import UserError
from explorer.paths import atomic, home
from explorer.spec import user_sources

FORMAT = 1
PREPROCESSING_OPTIONS = ("input_size", "mean", "std", "model_output")


class UserModel(user_sources.UserCode):
    # As it was last used, for the page to start from.
    feeding: dict[str, int | str | None] = Field(default_factory=dict)


def path(name: str) -> Path:
    return home("own") / f"{name[-12:]}.model-v{FORMAT}.json"


def read(text: str, folder: Path = Path()) -> UserModel:
    return UserModel(**user_sources.read(text, folder).model_dump())


def save(model: UserModel) -> None:
    with atomic(path(model.name)) as scratch:
        scratch.write_text(model.model_dump_json(), encoding="utf-8")


def load(name: str) -> UserModel:
    if not path(name).exists():
        raise UserError(
            f"The code of {name} is not on this machine. Register it in a terminal: unlearning-explorer model add "
            f"{user_sources.without_digest(name)}"
        )
    return UserModel.model_validate_json(path(name).read_bytes())


def names() -> list[str]:
    files = home("own").glob(f"*.model-v{FORMAT}.json")
    return sorted(UserModel.model_validate_json(file.read_bytes()).name for file in files)
