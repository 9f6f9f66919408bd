"""Whether a class came back while a later one was forgotten."""

from collections.abc import Sequence

from explorer.analysis.sequences import Recovery
from explorer.analysis.trajectories import REBOUND


def recovery_sentence(recoveries: Sequence[Recovery]) -> str | None:
    if not recoveries:
        return None
    most = max(recoveries, key=lambda recovery: recovery.regained)
    figures = (
        f"in '{most.forget_set}' under {most.series}, {most.name} goes from {most.after_its_request:.0f}% after its "
        f"own request to {most.at_the_end:.0f}% at the end"
    )
    if back := sum(recovery.regained >= REBOUND for recovery in recoveries):
        return f"An earlier class comes back in {back} of {len(recoveries)} cases. Most of all, {figures}."
    return f"No earlier class regains {REBOUND:g} points. At most, {figures}."
