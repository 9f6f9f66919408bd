"""Reading the arguments of a user's function: which get the model and the sets, and which are its parameters."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from explorer.errors import UserError
from explorer.pieces import method_parameters
from explorer.user_files.user_code import Scalar, Signature

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
# What in an argument's name says that it is the model or one of the sets. They are in their usual order.
_WORDS = {
    "model": r"model|(^|_)net(work)?($|_)",
    "forget": r"forget|unlearn|remov|delet|erase|(^|_)d?_?f($|_)",
    "retain": r"retain|remain|keep|kept|(^|_)d?_?r($|_)",
}
_HELD_OUT = r"test|(^|_)val|eval"
_HOW_TO_NAME = "Write it as (model, forget, retain), in any order, and give any decorator functools.wraps."


def _inputs_of(function: Callable[..., object]) -> list[inspect.Parameter]:
    """Return the parameters that could take the model or a set: those without a default, or with None."""
    parameters = inspect.signature(function).parameters.values()
    named = [parameter for parameter in parameters if parameter.kind not in _VARIADIC]
    return [parameter for parameter in named if parameter.default is parameter.empty or parameter.default is None]


def _named_for(role: str, parameters: list[inspect.Parameter]) -> list[str]:
    names = [parameter.name for parameter in parameters if re.search(_WORDS[role], parameter.name.lower())]
    return names if role == "model" else [name for name in names if not re.search(_WORDS["model"], name.lower())]


def is_whole_method(function: Callable[..., object]) -> bool:
    """Return whether a function takes a model and two sets, where a loss takes (logits, labels)."""
    inputs = _inputs_of(function)
    positional = (parameter for parameter in inputs if parameter.kind != parameter.KEYWORD_ONLY)
    required = [parameter for parameter in positional if parameter.default is parameter.empty]
    return len(required) >= 3 or (len(inputs) >= 3 and bool(_named_for("forget", inputs)))


def _roles(function: Callable[..., object]) -> dict[str, str]:
    """Return the parameters that get the model and the sets: by their names or, where those say nothing, in order."""
    if not callable(function) or not is_whole_method(function):
        raise UserError(f"A method is a function that takes a model and two sets. {_HOW_TO_NAME}")
    inputs = _inputs_of(function)
    names: dict[str, str] = {}
    first_three = [parameter.name for parameter in inputs[:3]]
    for role in _WORDS:
        named = _named_for(role, inputs)
        if len(named := [name for name in named if name in first_three] or named[: 0 if role == "model" else None]) > 1:
            raise UserError(f"The method's arguments {' and '.join(named)} could each be the {role}. {_HOW_TO_NAME}")
        names |= dict.fromkeys(named, role)
    unnamed = (name for name in first_three if name not in names)
    for role in [role for role in _WORDS if role not in names.values()]:
        name = next(unnamed, "")
        if not name or re.search(_HELD_OUT, name.lower()):
            raise UserError(
                f"No argument of the method is plainly the {role}, and no test set is given. {_HOW_TO_NAME}"
            )
        names[name] = role
    return names


def bind(
    function: Callable[..., object], by_role: Mapping[str, object], own: Mapping[str, object]
) -> Callable[[], object]:
    """Return a call of a method with the model, the sets and its own parameters, each under its name."""
    call = inspect.signature(function).bind_partial()
    call.arguments.update({name: by_role[role] for name, role in _roles(function).items()} | dict(own))
    call.apply_defaults()
    return partial(function, *call.args, **call.kwargs)


def signature_of(function: Callable[..., object]) -> Signature:
    signature, roles = Signature(), _roles(function)
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name in roles or parameter.kind in _VARIADIC:
            continue
        if parameter.default is parameter.empty:
            signature.required.append(parameter.name)
        elif isinstance(parameter.default, Scalar):
            signature.defaults[parameter.name] = parameter.default
    return signature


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


METRIC_ARGUMENTS = ("unlearned", "original", "retrained", "forget", "retain", "test")
_FORMS = {
    "proxy": "(model, inputs, labels)",
    "order": "(scores), and then seed and epoch if it needs them",
    "metric": f"any of these, by their names: {', '.join(METRIC_ARGUMENTS)}",
}


def taken_by(function: Callable[..., object], offered: Iterable[str]) -> list[str]:
    """Return those of some arguments that a function names."""
    return [name for name in offered if name in inspect.signature(function).parameters]


def checked_signature(kind: str, function: Callable[..., object]) -> Signature:
    """Refuse a function that cannot be called as its kind of piece is. Returns its own parameters."""
    if kind == "method":
        return signature_of(function)
    by_name = taken_by(function, {"order": ("seed", "epoch"), "metric": METRIC_ARGUMENTS}.get(kind, ()))
    by_position = [None] * {"proxy": 3, "order": 1}.get(kind, 0)
    try:
        inspect.signature(function).bind(*by_position, **dict.fromkeys(by_name))
    except TypeError as error:
        raise UserError(f"The {kind} cannot be called ({error}). It should take {_FORMS[kind]}.") from error
    if not (by_position or by_name):
        raise UserError(f"The {kind} names none of its arguments. It should take {_FORMS[kind]}.")
    return Signature()
