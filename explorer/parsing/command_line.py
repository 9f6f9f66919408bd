"""The shell command that repeats a comparison."""

import re
import shlex
import sys

from explorer.parsing.options import FILES, NAMES, to_text
from explorer.pieces.method import METHODS, PUBLISHED
from explorer.pieces.order import PAPER
from explorer.spec import defaults
from explorer.spec.comparison import Comparison
from explorer.spec.settings import DEFAULTS

SHELL = "powershell" if sys.platform == "win32" else "bash"


def command_line(settings: Comparison, forgotten: str) -> str:
    """Return the shell command that repeats a comparison."""
    texts = to_text(settings) | {"forget" if settings.forget else "forget_class": forgotten}
    texts |= {name: f"YOUR_{name.upper()}_FILE" for name in FILES if name in texts}
    words = ["unlearning-explorer", "run"]
    method = settings.method_class
    usual = DEFAULTS | settings.usual_settings | {"ascent_dropout": defaults.dropout_by_default(settings)}
    usual |= {"schedule": METHODS[settings.method].schedule, "order": PAPER, "seeds": (0,), "metric": ()}
    usual["hold_out_retain"] = defaults.holds_out_retain_by_default(settings)
    usual["order_rounds"] = Comparison.model_fields["order_rounds"].default
    always = ["dataset", "model", "recipe", "proxy", *(["epochs", "batch_size"] if method.uses_lr else [])]
    always += ["param"] + ["base_seed"] * bool(settings.more_bases) + ["repair_lr"] * bool(settings.repair_epochs)
    always += ["lr"] * settings.has_lr
    unused = settings.unused_budget
    unused += ["shared_pass"] * (settings.schedule == PUBLISHED) + ["retain_weight"] * (not method.uses_retain_weight)
    unused += ["hold_out_retain"] * (not settings.trains_on_retain)
    for name in NAMES:
        if name in texts and name not in unused and (name in always or getattr(settings, name) != usual.get(name)):
            flag = f"--{name.replace('_', '-')}"
            words += [f"{flag}={texts[name]}"] if texts[name].startswith("-") else [flag, texts[name]]
    return " ".join(map(_for_powershell, words)) if SHELL == "powershell" else shlex.join(words)


def _for_powershell(word: str) -> str:
    """Quote a word for PowerShell. Where double quotes will do they are used, since cmd reads those too."""
    if re.fullmatch(r"[\w.:=+-]+", word):
        return word
    if not re.search(r'[$`%!"“”„]', word):
        return f'"{word}"'
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
