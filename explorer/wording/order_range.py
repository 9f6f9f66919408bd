"""How much any order was found to do, in words."""

from statistics import mean

from explorer.analysis.order_range import OrderRange
from explorer.analysis.significance import MIN_DIFFERENCE
from explorer.reports import FoundOrder
from explorer.spec import catalog
from explorer.spec.orders import LOW_HIGH, RANDOM
from explorer.wording.counts import count_with_noun, join_with_and

CAVEAT = (
    "These are the best and the worst orders found, not bounds. Finding them used retain samples, so they show what "
    "order can do, and are not a better method."
)


def _low_high(found: OrderRange) -> str:
    if found.shuffled is None or LOW_HIGH not in found.given:
        return ""
    gain, possible = mean(found.given[LOW_HIGH]) - found.shuffled, found.extent()[1] - found.shuffled
    if possible < MIN_DIFFERENCE:
        return "; none gains half a point over shuffling"
    if gain <= 0:
        return "; Low → High gets none of the possible gain"
    return f"; Low → High gets {gain / possible:.0%} of the possible gain"


def sentence(found: OrderRange) -> str:
    low, high = found.extent()
    digits = 0 if high - low >= 5 else 1
    return f"Order can move retain accuracy from {low:.{digits}f} to {high:.{digits}f}{_low_high(found)}."


def context(found: OrderRange) -> str:
    shuffles = count_with_noun([len(found.given.get(RANDOM, []))], "shuffle")
    shuffled = "" if found.shuffled is None else f", and shuffling leaves {found.shuffled:.1f} ({shuffles})"
    return f"The original model retains {found.original:.1f}{shuffled}."


def origin(order: str, found: FoundOrder) -> str:
    """Say how an order came about, and how it resembles the proxies."""
    kept, rounds = sum(each.kept for each in found.rounds[1:]), count_with_noun([len(found.rounds) - 1], "round")
    began = (
        f"{catalog.label('order', order)} began as {catalog.label('order', found.start)}, and kept {kept} of {rounds}."
    )
    alike = [
        f"{catalog.label('proxy', proxy)} {value:+z.2f}"
        for proxy, value in found.correlations.items()
        if value is not None
    ]
    return began + (f" Rank correlation of its places with the scores: {join_with_and(alike)}." if alike else "")
