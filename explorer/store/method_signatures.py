"""Registering a user's method. Its code is imported once, in a process of its own, to learn its parameters."""

from explorer.errors import UserError
from explorer.spec import user_methods, user_sources
from explorer.store import inspection


def _signature(name: str) -> user_methods.Signature:
    found = inspection.json_from("explorer.engine.models.user_code", name, about=user_sources.without_digest(name))
    return user_methods.Signature.model_validate_json(found)


def register(code: user_sources.UserCode) -> str:
    """Keep a method's source, once it is seen to import. Returns its name."""
    if user_methods.path(code.name).exists() and user_methods.load(code.name).signature:
        return code.name
    method = user_methods.UserMethod(**code.model_dump())
    user_methods.save(method)
    try:
        method.signature = _signature(method.name)
    except (UserError, KeyboardInterrupt):
        user_methods.path(method.name).unlink()
        raise
    user_methods.save(method)
    return method.name
