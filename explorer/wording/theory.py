"""What the theory checks found. In each list, the first sentence is the claim."""

from explorer.analysis.theory import ERROR_LIMIT, Agreement, Toy, looseness
from explorer.records.theory_checks import PairCheck, Rise


def toy(result: Toy) -> list[str]:
    return [
        f"Swapping two steps moves the end by {result.gap:.3g}. The paper's equation 9 misses by {result.miss:.1%}.",
        "Two samples, i and j, each have a loss over two weights, and each gets one ascent step.",
        "g is a loss's gradient (slope), and H its Hessian (curvature). For quadratic losses the equation is exact.",
    ]


def agreement(stretch: Agreement | None) -> list[str]:
    if stretch is None:
        return [f"The prediction is not within {ERROR_LIMIT:.0%} of the measured gap over any range of step sizes."]
    return [
        f"The prediction is within {ERROR_LIMIT:.0%} from η = {stretch.lowest:.1e} to {stretch.highest:.1e}.",
        f"There the measured gap has a slope of {stretch.slope:.2f} (theory: 2), and a cosine of at least "
        f"{stretch.cosine:.3f} with it.",
        f"It breaks at η = {stretch.breaks_at:.1e}." if stretch.breaks_at else "It does not break in this range.",
    ]


def rise(last: Rise) -> list[str]:
    return [
        f"The retain loss changes by {last.measured:.3g}, and equation 12 predicts {last.second_order:.3g}.",
        f"That is after {last.step} steps. The first-order term that it drops is {last.first_order:.3g}, and both "
        f"together give {last.first_order + last.second_order:.3g}.",
    ]


def bound(check: PairCheck) -> str:
    sentence = f"Equation 10's bound, with ‖H‖ from power iteration, is {looseness(check):.3g} times the predicted gap."
    if not (above := sum(gap.measured > check.bound * gap.eta**2 for gap in check.pair)):
        return sentence
    return (
        f"{sentence} The measured gap lies above it at {above} of {len(check.pair)} step sizes: it bounds only the η² "
        "term of equation 9, not the higher terms that large steps bring, nor a jump at a kink."
    )
