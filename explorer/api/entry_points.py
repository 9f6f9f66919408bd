"""What every call of the API runs within."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypeVar

import torch

from explorer.errors import UserError, explain, failure_in

P = ParamSpec("P")
T = TypeVar("T")


def entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """Give a function gradients whatever the caller's mode, and have it raise a ValueError whatever goes wrong."""

    @wraps(function)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> T:
        signature(function).bind(*arguments, **keywords)  # a wrong call is a TypeError, as anywhere
        try:
            with torch.inference_mode(False), torch.enable_grad():
                return function(*arguments, **keywords)
        except (UserError, OSError, Warning):
            raise
        except Exception as error:
            message = explain(error)
            raise UserError(message) if message else failure_in(function.__name__, error) from error

    return guarded
