"""What settings are made of: their types, their checks, and how the pages treat them."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo
from pydantic.fields import FieldInfo

from explorer.errors import UserError, unknown
from explorer.pieces import order_names
from explorer.pieces.registry import NOTEBOOK
from explorer.spec import catalog
from explorer.spec.forget import PATTERN
from explorer.user_files import user_code
from explorer.user_files.shown_names import split_shown_name
from explorer.user_files.user_code import KEPT_CODE, is_registered_name

MAX_EPOCHS = 200
OTHER_FORMS = {
    "model": ("timm:NAME", "FILE.py:NAME", "MODULE:NAME", "hf:NAME", "hf:FOLDER"),
    "method": ("FILE.py:NAME",),
    "proxy": ("FILE.py:NAME",),
    "order": ("'hardest:5 then easy then hard'", "@FILE", "FILE.py:NAME"),
    "metric": ("FILE.py:NAME",),
}


@dataclass(frozen=True)
class Traits:
    """How the pages treat a setting. Most need none."""

    label: str | None = None  # if not its name
    distance: int = 3  # how much a difference counts when the nearest shipped run is wanted; 1 counts its ratio
    budget: bool = False  # runs that differ in it did not get the same ascent
    scored_only: bool = False  # it cannot matter to an order that ignores the scores
    follows: tuple[str, ...] = ()  # its picker goes back to the default when one of these changes
    percent: bool = False  # it may be typed with its sign
    file: bool = False  # people give a path, and the spec holds a digest


def _on_offer(value: str, info: ValidationInfo) -> str:
    field = str(info.field_name)
    if value in catalog.CHOICES[field] or (field == "model" and re.fullmatch(r"timm:\w[\w.-]{0,99}", value)):
        return value
    if field == "model" and re.fullmatch(r"hf:(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}(@[0-9a-f]{12})?", value):
        return value
    if field in ("model", "method", "order", "metric") and re.fullmatch(NOTEBOOK + r"(hf:)?[\w-]{1,80}", value):
        return value
    if field in KEPT_CODE and is_registered_name(value):
        return value
    if field == "order" and (own := order_names.spelt(value)):
        return own
    if field in KEPT_CODE and user_code.names_code(value):
        how = KEPT_CODE[field].command
        raise UserError(f"A page or a link never loads code. Register the {field} in a terminal first, with: {how}")
    if field == "order" and split_shown_name(value)[1].startswith("@"):
        raise UserError("A page or a link reads no file by its path. Upload the list under 'Make your own order'.")
    raise unknown(field, value, [*catalog.CHOICES[field], *OTHER_FORMS.get(field, ())])


Offered = Annotated[str, AfterValidator(_on_offer)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-z]{1,64}$")]
Percent = Annotated[float, Field(ge=0, le=100)]
Forget = Annotated[str, Field(pattern=PATTERN)]
OF_THE_ORIGINAL = ("dataset", "model", "recipe")
OF_THE_METHOD = ("method", "schedule")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def traits_of(field: FieldInfo) -> Traits:
    return next((note for note in field.metadata if isinstance(note, Traits)), Traits())
