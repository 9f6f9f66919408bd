"""Registering a user's method. Its code is imported once, in a process of its own, to learn its parameters."""

import subprocess
import sys

from explorer.errors import UserError
from explorer.paths import PACKAGE
from explorer.spec import user_methods, user_sources


def _signature(name: str) -> user_methods.Signature:
    command = [sys.executable, "-m", "explorer.engine.models.user_code", name]
    found = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)
    if "UserError: " in found.stderr:
        raise UserError(found.stderr.rpartition("UserError: ")[2].strip()[-600:])
    if found.returncode or not found.stdout.rstrip().endswith("}"):
        raise UserError(f"{user_sources.without_digest(name)} ended Python with status {found.returncode} on import.")
    return user_methods.Signature.model_validate_json(found.stdout.splitlines()[-1])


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
