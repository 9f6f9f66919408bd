"""What `lr` = auto aims at, and what it settles for. It never ends on a model that diverged or forgot nothing."""

from collections.abc import Sequence

from explorer.errors import UserError
from explorer.records.searches import Trial

MIN_FALL = 10.0  # points by which a lowered target lies below the original model


def target(usual: float, original: float, tolerance: float) -> float:
    """Return the usual target, or a lower one where the original model is already near it or below it."""
    if original == 0:
        raise UserError(
            "The original model gets none of the forget set right, so no learning rate can make it forget. Check its "
            "weights and inputs, or give a learning rate."
        )
    # Forgotten samples are meant to end only a little below the original, and classes at half of it.
    aims_at_half = usual <= 50
    if original - usual > max(tolerance, MIN_FALL if aims_at_half else 0):
        return usual
    lowered = original / 2 if aims_at_half else original - MIN_FALL
    return round(max(0, min(lowered, original - 1.5 * tolerance)), 1)


def has_forgotten(trial: Trial, original: float) -> bool:
    return trial.forget_acc is not None and trial.forget_acc < original - min(2, original / 2)


def nearest_that_forgets(trials: Sequence[Trial], wanted: float, original: float) -> float:
    """Return the rate that ends nearest the target, among those that forget something and stay finite."""
    if useful := [trial for trial in trials if has_forgotten(trial, original)]:
        return min(useful, key=lambda trial: (abs((trial.forget_acc or 0) - wanted), trial.lr)).lr
    highest = max((trial.lr for trial in trials if trial.forget_acc is not None), default=0)
    diverging = [trial.lr for trial in trials if trial.forget_acc is None]
    beyond = f", and at {min(diverging):.3g} the model diverges" if diverging else ""
    raise UserError(
        f"No learning rate was found that forgets anything: up to {highest:.3g}, the forget set does not fall "
        f"from {original:.0f}%{beyond}. Try more epochs, a smaller batch, Adam, --clip-norm or another method."
    )
