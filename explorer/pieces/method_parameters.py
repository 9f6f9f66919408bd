"""A method's own parameters. Settings hold them as one text, such as `beta=0.5`, with our defaults left out."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from explorer import number_parser
from explorer.errors import UserError, unknown

MAX_CHARACTERS = 1000
_WORDS = {"true": True, "false": False, "none": None}
Parameters = TypeVar("Parameters", bound=BaseModel)


def split(text: str | None) -> dict[str, str]:
    """Read pairs such as `a=0,5, b=2`. A comma parts two pairs only where a name follows it."""
    pairs = {}
    for pair in re.split(r"[,;\s]+(?=[\w-]+\s*=)", text.strip(" ,;")) if text else []:
        name, equals, value = pair.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or name in pairs:
            raise UserError(f"Invalid param '{pair[:40]}': write each parameter once, as NAME=VALUE.")
        pairs[name] = value.strip()
    return pairs


def join(values: Mapping[str, object]) -> str | None:
    text = ",".join(f"{name}={value}" for name, value in values.items())
    if split(text) != {name: str(value) for name, value in values.items()}:
        raise UserError(f"The parameters '{text[:80]}' cannot be told apart. Leave = and outer commas out of a value.")
    return text or None


def as_texts(given: object) -> dict[str, str]:
    """Return parameters that are given as text or as a mapping, with each value as text."""
    if len(str(given)) > MAX_CHARACTERS:
        raise UserError(f"The parameters can be at most {MAX_CHARACTERS:,} characters long.")
    if not isinstance(given, Mapping):
        return split(None if given is None else str(given))
    if odd := [name for name, value in given.items() if isinstance(value, list | tuple | Mapping)]:
        raise UserError(f"The parameter '{str(odd[0])[:40]}' takes one number, word or truth value.")
    return {str(name).replace("-", "_"): str(value) for name, value in given.items()}


def literal(text: str) -> bool | int | float | str | None:
    """Return the number or truth value that a text stands for, or else the text."""
    if not re.fullmatch(r"[-+−]?[\d.,]+([eE][-+−]?\d+)?", text):
        return _WORDS.get(text.lower(), text)
    with suppress(ValueError):
        return int(text)
    number = number_parser.number(text)
    with suppress(ValueError):
        return float(number) if math.isfinite(float(number)) else text
    return text


def validate(label: str, kind: type[Parameters], values: Mapping[str, object]) -> Parameters:
    names = [field.alias or name for name, field in kind.model_fields.items()]
    for name in values:
        if not names:
            raise UserError(f"The method {label} has no parameters of its own, so '{name[:40]}' cannot be set.")
        if name not in names:
            raise unknown(f"parameter of {label}", name, names)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[-1]
        remedy = fault["msg"].replace("Input", "it", 1)
        raise UserError(f"Invalid {fault['loc'][0]} '{str(fault['input'])[:40]}': {remedy}.") from None
