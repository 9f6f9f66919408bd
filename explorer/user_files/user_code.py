"""Finding and keeping the source of a user's code, with the local modules that it imports. Nothing here runs it."""

import ast
import re
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import decode_source
from pathlib import Path

from pydantic import BaseModel

from explorer.errors import UserError
from explorer.identity import digest
from explorer.paths import atomic, home
from explorer.user_files.shown_names import SHOWN_NAME

FORMAT = 1
MAX_MB = 5
Scalar = bool | int | float | str | None


class Signature(BaseModel):
    """The parameters that a method takes after model, forget and retain. Other pieces have none."""

    defaults: dict[str, Scalar] = {}  # a parameter with a default of another type keeps it, and cannot be set
    required: list[str] = []


class UserCode(BaseModel):
    name: str
    module: str
    attribute: str
    sources: dict[str, str]  # the module and the local ones that it imports, by path from their root
    installed: bool  # then it is imported from where it is, and `sources` only identifies it
    signature: Signature | None = None  # of a piece, once it has been imported
    feeding: dict[str, int | str | None] = {}  # of a model: how it was last fed, for the page to start from


@dataclass(frozen=True)
class KeptCode:
    """The source of users' models, or of one kind of piece. Only the command line adds to it."""

    kind: str
    command: str  # that registers one

    def path(self, name: str) -> Path:
        return home("own") / f"{name[-12:]}.{self.kind}-v{FORMAT}.json"

    def save(self, code: UserCode) -> None:
        with atomic(self.path(code.name)) as scratch:
            scratch.write_text(code.model_dump_json(), encoding="utf-8")

    def load(self, name: str) -> UserCode:
        if not self.path(name).exists():
            raise UserError(
                f"The code of {name} is not on this machine. Register it in a terminal: unlearning-explorer "
                f"{self.command} {without_digest(name)}"
            )
        return UserCode.model_validate_json(self.path(name).read_bytes())

    def names(self) -> list[str]:
        files = home("own").glob(f"*.{self.kind}-v{FORMAT}.json")
        return sorted(UserCode.model_validate_json(file.read_bytes()).name for file in files)

    def register(self, code: UserCode, check: Callable[[], None]) -> str:
        """Keep some source if it passes a check, which may load it. Returns its name."""
        is_new = not self.path(code.name).exists()
        self.save(code)
        try:
            check()
        except (UserError, KeyboardInterrupt):
            if is_new:
                self.path(code.name).unlink()
            raise
        return code.name


user_models, user_methods = KeptCode("model", "model add"), KeptCode("method", "run --method")
_FUNCTIONS = [KeptCode(kind, f"run --{kind}") for kind in ("proxy", "order", "metric")]
KEPT_CODE = {kept.kind: kept for kept in (user_models, user_methods, *_FUNCTIONS)}  # by the setting that names it


def is_registered_name(name: str) -> bool:
    """Return whether this is how settings name a user's code: nets.py:Net@DIGEST, perhaps after a name to show."""
    return bool(re.fullmatch(rf"(?!hf:)({SHOWN_NAME}=)?[\w. -]{{1,150}}:\w{{1,100}}@[0-9a-f]{{12}}", name))


def without_digest(name: str) -> str:
    """Return a registered name as the user typed it."""
    return name.partition("@")[0]


def names_code(text: object) -> bool:
    named = re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", str(text).strip())
    return bool(named) and not str(text).strip().startswith(("timm:", "hf:"))


def _files(root: Path, module: str) -> list[Path]:
    """Return what importing a module from `root` reads: its packages' `__init__.py`, and its own file."""
    parts = module.split(".")
    folders = [root.joinpath(*parts[: end + 1]) for end in range(len(parts))]
    candidates = [*(folder / "__init__.py" for folder in folders), folders[-1].with_name(f"{parts[-1]}.py")]
    return [file for file in candidates if file.is_file()]


def _read(file: Path) -> tuple[str, ast.AST]:
    if file.stat().st_size > MAX_MB * 1e6:
        raise UserError(f"{file.name} is larger than the limit of {MAX_MB} MB for a source file.")
    try:
        return (text := decode_source(file.read_bytes())), ast.parse(text, file.name)
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{file.name} is not valid Python: {error}") from error


def _sources(first: list[Path], roots: list[Path], follow: bool) -> dict[str, str]:
    """Collect the source of some files, and of the local modules that they import.

    An import is looked for in each root in turn, as on Python's path.
    """
    sources, waiting = {}, [(roots[0], file) for file in first]
    while waiting:
        root, file = waiting.pop()
        if (name := file.relative_to(root).as_posix()) in sources:
            continue
        sources[name], tree = _read(file)
        for node in ast.walk(tree) if follow else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, start = getattr(node, "level", 0), getattr(node, "module", None)
                within = [*(name.split("/")[:-level] if level else []), *filter(None, [start])]
                wanted = [within, *([*within, alias.name] for alias in node.names)]
                for module in map(".".join, filter(None, wanted)):
                    root = next((folder for folder in roots if _files(folder, module)), root)
                    waiting += [(root, path) for path in _files(root, module)]
    return sources


def _located(where: str, folder: Path) -> tuple[Path, str, list[Path]]:
    """Return the folder to import from, the module's name, and its files."""
    if where.endswith(".py"):
        if not (file := (folder / Path(where).expanduser()).resolve()).is_file():
            raise UserError(f"There is no file {file}. Give your code as FILE.py:NAME.")
        root = next(parent for parent in file.parents if not (parent / "__init__.py").exists())
        module = ".".join(file.relative_to(root).with_suffix("").parts)
        return root, module, [file, *_files(root, module)]
    for root in (folder.resolve(), *map(Path, filter(None, sys.path))):
        files = _files(root, where) if PathFinder.find_spec(where.partition(".")[0], [str(root)]) else []
        if files and files[-1].relative_to(root).as_posix().count("/") >= where.count("."):
            return root, where, files
    raise UserError(f"There is no module '{where}' in {folder.resolve()} or on Python's path.")


def read(text: str, folder: Path = Path()) -> UserCode:
    """Read the source from FILE.py:NAME or MODULE:NAME."""
    where, _, attribute = text.strip().rpartition(":")
    root, module, files = _located(where, folder)
    installed = str(root) in (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    beside = [files[0].parent] if where.endswith(".py") else []
    sources = _sources(files, [root, *beside, folder.resolve()], follow=not installed)
    shown = re.sub(r"[^\w. -]", "_", Path(where).name)[-150:]
    name = f"{shown}:{attribute[:100]}@{digest(module, attribute, sources)}"
    return UserCode(name=name, module=module, attribute=attribute, sources=sources, installed=installed)
