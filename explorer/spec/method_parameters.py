"""A method's own parameters. Settings hold them as one text, such as `beta=0.5`, with defaults left out."""

import re
from collections.abc import Mapping

from pydantic import ValidationError

from explorer.errors import UserError, unknown
from explorer.spec import catalog, number_parser

MAX_CHARACTERS = 1000


def split(text: str | None) -> dict[str, str]:
    """Read pairs such as `a=0,5, b=2`. A comma parts two pairs only where a name follows it."""
    pairs = {}
    for pair in re.split(r"[,;\s]+(?=[\w-]+\s*=)", text.strip(" ,;")) if text else []:
        name, equals, value = pair.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or name in pairs:
            raise UserError(f"Invalid param '{pair[:40]}': write each parameter once, as NAME=VALUE.")
        pairs[name] = number_parser.number(value)
    return pairs


def normalize(method: str, given: object) -> str | None:
    """Check parameters that are given as text or as a mapping, and return their one spelling."""
    if isinstance(given, str) and len(given) > MAX_CHARACTERS:
        raise UserError(f"The parameters can be at most {MAX_CHARACTERS:,} characters long.")
    values = given if isinstance(given, Mapping) else split(None if given is None else str(given))
    kind = catalog.METHODS[method]
    for name in values:
        if not kind.model_fields:
            raise UserError(f"The method {method} has no parameters of its own, so '{str(name)[:40]}' cannot be set.")
        if name not in kind.model_fields:
            raise unknown(f"parameter of {method}", name, kind.model_fields)
    try:
        changed = kind.model_validate(values).model_dump(exclude_defaults=True)
    except ValidationError as error:
        fault = error.errors()[0]
        remedy = fault["msg"].replace("Input", "it", 1)
        raise UserError(f"Invalid {fault['loc'][0]} '{str(fault['input'])[:40]}': {remedy}.") from None
    return ",".join(f"{name}={value}" for name, value in changed.items()) or None


def describe(method: str) -> list[str]:
    """Return a line of help for each parameter of a method."""
    fields = catalog.METHODS[method].model_fields
    return [f"{name}={field.default}: {field.description}" for name, field in fields.items()]
