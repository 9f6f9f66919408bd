"""What the theory checks found, in Markdown."""

from explorer.analysis.theory import ERROR_LIMIT, Agreement, Toy, looseness
from explorer.reports import PairCheck, Rise


def toy(found: Toy) -> str:
    return (
        f"The two orders land **{found.gap:.3g}** apart, and the prediction misses by **{found.miss:.1%}** of that. "
        "Here g is a loss's gradient (slope) and H its Hessian (curvature) at the start. For quadratic losses it "
        "is exact."
    )


def agreement(found: Agreement | None) -> str:
    if found is None:
        return f"The prediction is not within {ERROR_LIMIT:.0%} of the measured gap over any range of step sizes."
    breaks = f"It breaks at η = {found.breaks_at:.1e}." if found.breaks_at else "It does not break in this range."
    return (
        f"From η = {found.lowest:.1e} to {found.highest:.1e} the prediction is within {ERROR_LIMIT:.0%} of the "
        f"measured gap, which has a slope of **{found.slope:.2f}** (theory: 2) and a cosine of at least "
        f"{found.cosine:.3f} with it. {breaks}"
    )


def rise(last: Rise) -> str:
    return (
        f"After {last.step} steps the retain loss has changed by **{last.measured:.3g}**. Equation 12 predicts "
        f"{last.second_order:.3g}; the first-order term that it drops is {last.first_order:.3g}, and both together "
        f"give {last.first_order + last.second_order:.3g}."
    )


def bound(check: PairCheck) -> str:
    sentence = f"Equation 10's bound, with ‖H‖ from power iteration, is {looseness(check):.3g} times the predicted gap."
    if not (above := sum(gap.measured > check.bound * gap.eta**2 for gap in check.pair)):
        return sentence
    return (
        f"{sentence} The measured gap lies above it at {above} of {len(check.pair)} step sizes: it bounds only the η² "
        "term of equation 9, not the higher terms that large steps bring, nor a jump at a kink."
    )
