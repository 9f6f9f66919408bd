"""Ids as the stores of formats 1 to 3 have them, from settings as plain data. This never follows today's settings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from explorer.identity import digest
from explorer.spec.tasks.images import recipe_for

Stored = dict[str, Any]
_ORIGIN = ("dataset", "revision", "model", "recipe", "base_seed", "weights", "input_size", "mean", "std")
_NOT_OF_A_RUN = ("order", "seed", "seeds", "match_forget", "auto_lr", "more_bases")
# The settings that came after the first ids. Each counts only away from this value.
_LATER: Stored = dict.fromkeys(("input_size", "mean", "std", "clip_norm", "forget"))
_LATER |= {"rescore": False, "method": "ascent", "retain_weight": 0.5, "shared_pass": True}
_SCORED_ONLY = {"proxy": "mc-dropout", "scores": None, "passes": 30, "rescore": False}
_MAY_BE_IDLE = {"bn_momentum": 0.1, "shared_pass": True, "retain_weight": 0.5}


def _significant(fields: Stored) -> Stored:
    return {name: value for name, value in fields.items() if name not in _LATER or value != _LATER[name]}


def original_id(settings: Stored) -> str:
    recipe = recipe_for(settings["dataset"], settings["model"], settings["recipe"])
    origin = _significant({name: settings.get(name) for name in _ORIGIN}) | {"without_class": None}
    return digest(origin, replace(recipe, size=settings.get("input_size") or recipe.size), 1)


def _search_part(settings: Stored, order: str, seed: int) -> str:
    shared = {name: value for name, value in settings.items() if name not in _NOT_OF_A_RUN}
    spec = shared | {"lr": 0.0, "eval_points": 1, "order": order, "seed": seed}
    return digest(original_id(settings), _significant(spec))


def search_group(run: Stored) -> str:
    """Return the prefix of the searches that differ from a run's only in order, proxy, seed and target."""
    return f"search-{_search_part(run | _SCORED_ONLY, 'random', 0)}-"


def search_families(comparison: Stored, order: str, seed: int) -> Iterator[str]:
    """Yield the prefixes that a search can have, whichever of its settings were idle. The first resets the usual."""
    usual: Stored = {"proxy": None, "scores": None, "rescore": False} if order in ("random", "reshuffled") else {}
    usual |= {"passes": 30} if usual or comparison["proxy"] != "mc-dropout" else {}
    usual |= {"bn_momentum": 0.1} if comparison["batchnorm"] == "frozen" else {}
    resets = (dict(idle) for count in range(4) for idle in combinations(_MAY_BE_IDLE.items(), count))
    for run in (comparison | usual | idle | scored for idle in resets for scored in ({}, _SCORED_ONLY)):
        yield f"{search_group(run)}{_search_part(run, order, seed)}-"
