"""Users' own methods: their source, which only the command line registers, and their keyword parameters."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from explorer.errors import UserError
from explorer.paths import atomic, home
from explorer.spec import method_parameters, user_sources
from explorer.spec.registry import is_registered_name
from explorer.spec.settings import RunSpec

FORMAT = 1
Scalar = bool | int | float | str | None
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Signature(BaseModel):
    """The parameters that a function takes after model, forget and retain."""

    defaults: dict[str, Scalar] = {}  # a parameter with a default of another type keeps it, and cannot be set
    required: list[str] = []


class UserMethod(user_sources.UserCode):
    signature: Signature | None = None  # None until the code has been imported once


def is_whole_method(function: Callable[..., object]) -> bool:
    """Return whether a function takes (model, forget, retain), where a loss takes (logits, labels)."""
    positional = [each for each in inspect.signature(function).parameters.values() if each.kind in _POSITIONAL]
    named_as_usual = [each.name for each in positional[:2]] == ["model", "forget"]
    return len(positional) >= 3 and (named_as_usual or positional[2].default is inspect.Parameter.empty)


def signature_of(function: Callable[..., object]) -> Signature:
    if not callable(function) or not is_whole_method(function):
        raise UserError("A method is a function that takes (model, forget, retain), and changes the model in place.")
    found = Signature()
    for each in list(inspect.signature(function).parameters.values())[3:]:
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            found.required.append(each.name)
        elif isinstance(each.default, Scalar):
            found.defaults[each.name] = each.default
    return found


def _parameter_model(signature: Signature) -> type[BaseModel]:
    """Return a model in which each parameter has the type of its default. A whole number may become a fraction."""
    fields: dict[str, Any] = {}
    for name in (*signature.required, *signature.defaults):
        default = signature.defaults.get(name)
        kind = Any if default is None else int | float if type(default) is int else type(default)
        fields[f"field_{name}"] = kind, Field(... if name in signature.required else default, alias=name)
    return create_model("Parameters", __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)


def arguments(label: str, signature: Signature, given: Mapping[str, str]) -> dict[str, Scalar]:
    """Check some parameters against a function's, and return the value of every one."""
    if missing := [name for name in signature.required if name not in given]:
        raise UserError(f"The parameter {missing[0]} of {label} has no default. Give it as {missing[0]}=VALUE.")
    values = {
        name: text if isinstance(signature.defaults.get(name), str) else method_parameters.literal(text)
        for name, text in given.items()
    }
    return method_parameters.validate(label, _parameter_model(signature), values).model_dump(by_alias=True)


def given_parameters(label: str, signature: Signature, given: object) -> str | None:
    """Return the parameters as settings hold them. Defaults stay in the code, since they may be paths or keys."""
    texts = method_parameters.as_texts(given)
    return method_parameters.join(
        {name: value for name, value in arguments(label, signature, texts).items() if name in texts}
    )


def path(name: str) -> Path:
    return home("own") / f"{name[-12:]}.method-v{FORMAT}.json"


def save(method: UserMethod) -> None:
    with atomic(path(method.name)) as scratch:
        scratch.write_text(method.model_dump_json(), encoding="utf-8")


def load(name: str) -> UserMethod:
    if not path(name).exists():
        raise UserError(
            f"The code of {name} is not on this machine. Run it once in a terminal: unlearning-explorer run --method "
            f"{user_sources.without_digest(name)}"
        )
    return UserMethod.model_validate_json(path(name).read_bytes())


def names() -> list[str]:
    kept = (UserMethod.model_validate_json(file.read_bytes()) for file in home("own").glob(f"*.method-v{FORMAT}.json"))
    return sorted(method.name for method in kept if method.signature)


def for_sharing(spec: RunSpec) -> RunSpec:
    """Return a run's settings without its method's defaults, which runs of store format 4 and before have spelt out."""
    if not (spec.hold_out_retain and is_registered_name(spec.method)):
        return spec
    if path(spec.method).exists():
        defaults = (load(spec.method).signature or Signature()).defaults
        typed = {name: text for name, text in spec.parameters.items() if text != str(defaults.get(name, ""))}
    else:  # nothing tells what was typed, so only numbers and truth values go out
        parameters = spec.parameters.items()
        typed = {name: text for name, text in parameters if not isinstance(method_parameters.literal(text), str)}
    return spec.replace(param=method_parameters.join(typed))
