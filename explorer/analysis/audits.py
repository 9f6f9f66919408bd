"""An audit as a table: the original, each unlearned model and the retrained one, side by side."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from explorer import catalog
from explorer.records import Run

Audit = dict[str, Any]


def _accuracy(metric: str) -> Callable[[Audit, str], str]:
    def cell(audit: Audit, model: str) -> str:
        gap = audit[model][metric] - audit["retrained"][metric]
        return f"{audit[model][metric]:.1f}" + (f" ({gap:+.1f})" if model != "retrained" else "")

    return cell


def _recalibrated(audit: Audit, model: str) -> str:
    found = audit["recalibrated" if model == "unlearned" else f"recalibrated_{model}"]
    return f"{found['forget_test_acc']:.1f} / {found['retain_test_acc']:.1f}" if found else "no BatchNorm"


def _auc(audit: Audit, model: str) -> str:
    attack = audit["mia"]["auc"][model]
    return f"{attack['auc']:.2f} ({attack['low']:.2f} to {attack['high']:.2f})" if attack else "too few samples"


def _probe(audit: Audit, model: str) -> str:
    excess = audit["probe"][model] - audit["probe"]["retrained"]
    return f"{audit['probe'][model]:.1f}" + (f" ({excess:+.1f})" if model != "retrained" else "")


_MEASURES: dict[str, tuple[str, Callable[[Audit, str], str]]] = {
    **{
        f"{label} accuracy": (
            "In percent; in brackets, the gap to the model retrained without the class.",
            _accuracy(metric),
        )
        for metric, label in catalog.ACCURACIES.items()
    },
    "Recalibrated forget / retain": (
        "Test accuracies after BatchNorm's statistics are taken anew from retain data alone. No weight changes, "
        "so whatever comes back was never forgotten.",
        _recalibrated,
    ),
    "Tug of war": (
        "The product of 1 − |accuracy gap to the retrained model| over forget-train, retain-train and test. 1 is best.",
        lambda audit, model: f"{audit['tug_of_war'][model]:.3f}",
    ),
    "Attack AUC": (
        "How well the loss tells forget-train from forget-test samples, cross-validated, with a 95% interval. "
        "0.5 is chance.",
        _auc,
    ),
    "Called non-members": (
        "The percentage of forget-train samples that an attack, fitted on the losses of retain-train against "
        "retain-test, takes for unseen data.",
        lambda audit, model: f"{audit['mia']['non_members'][model]:.1f}",
    ),
    "Linear probe": (
        "The percentage of forget-test samples that a new linear head on the frozen features gets right; in "
        "brackets, how much more than on the retrained model's features.",
        _probe,
    ),
}
_NEEDS = {"Attack AUC": "auc_informative", "Called non-members": "non_members_informative"}


def table(audits: dict[str, Audit]) -> pd.DataFrame:
    """One column for each audit, which must all be of one base and class."""
    first = next(iter(audits.values()))
    return pd.DataFrame(
        {"Measure": measure + (" (uninformative)" if measure in _NEEDS and not first["mia"][_NEEDS[measure]] else "")}
        | {"Definition": definition, "Original": cell(first, "original")}
        | {label: cell(audit, "unlearned") for label, audit in audits.items()}
        | {"Retrained": cell(first, "retrained")}
        for measure, (definition, cell) in _MEASURES.items()
    )


def notes(run: Run, audit: Audit) -> list[str]:
    found = []
    if not all(audit["mia"][key] for key in _NEEDS.values()):
        found.append(
            "An attack is uninformative, not passed, where it cannot beat chance on the original model either."
        )
    if catalog.model_choice(run.spec.model).download_mb:
        found.append(
            "The retrained model starts from pretrained weights that have seen ImageNet, and so Tiny ImageNet's "
            "classes and others like the one forgotten."
        )
    if run.spec.weights:
        found.append("The retrained model follows this program's recipe, which may differ from how yours was trained.")
    return found
