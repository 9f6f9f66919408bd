"""What the rows of the table of methods are called."""

from typing import Any

from explorer.analysis.method_table import MethodTable, Row
from explorer.pieces import method_parameters
from explorer.spec import catalog
from explorer.spec.settings import SCORED_ONLY
from explorer.wording import differences

ORIGINAL, RETRAIN, FLOOR = "Original", "Retrain", "Retrain, another seed"
_IN_THE_NAME = ("method", "schedule", "param")


def _what_differs(row: Row, table: MethodTable) -> dict[str, Any]:
    """Return the settings that tell a row from the others of its method and parameters."""
    own = row.settings
    every = (other.settings for other in table.methods)
    alike = [settings for settings in every if all(settings[name] == own[name] for name in _IN_THE_NAME)]

    def varies(name: str) -> bool:
        # An order that takes no scores has none of their settings, which is no difference of its own.
        return any(other[name] != own[name] for other in alike if other["proxy"] or name not in SCORED_ONLY)

    return {name: value for name, value in own.items() if varies(name) and (value or name not in SCORED_ONLY)}


def _name(row: Row, table: MethodTable) -> str:
    """Return the method, with the parameters that were chosen for it and whatever tells it from its other rows."""
    spec, different = row.entries[0].spec, _what_differs(row, table)
    different.pop("lr_param", None)
    if "lr" in different and different["lr"] is None:
        different["lr"] = "searched for"
    usual = spec.method_class.usual_parameters(spec.dataset, spec.forget_set)
    chosen = method_parameters.split(row.settings["param"]).items()
    parameters = [f"{name.replace('_', ' ')} = {value}" for name, value in chosen if value != str(usual.get(name, ""))]
    labels = catalog.method_labels(other.entries[0].spec.method_name for other in table.methods)
    return ", ".join(filter(None, [labels[spec.method_name], *parameters, differences.phrases(different)]))


def row_names(table: MethodTable) -> dict[Row, str]:
    """Return each row's name, in the table's order. No two are the same."""
    rows = [table.original, table.retrain, table.floor, *table.methods]
    usual = catalog.make_distinct([ORIGINAL, RETRAIN, FLOOR, *(_name(row, table) for row in table.methods)])
    names = catalog.make_distinct(table.names.get(name, name) for name in usual)
    return {row: name for row, name in zip(rows, names, strict=True) if row}
