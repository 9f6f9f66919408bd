"""How much any order was found to do, in words."""

from explorer.analysis.order_range import OrderRange
from explorer.analysis.significance import MIN_DIFFERENCE, MIN_SEEDS
from explorer.pieces.order import ADVERSARIAL, OPTIMIZED, RANDOM
from explorer.records.searches import FoundOrder
from explorer.spec import catalog
from explorer.wording.counts import count_with_noun, join_with_and

CAVEAT = (
    "These are the best and the worst orders found, not bounds. Finding them used retain samples, so they show what "
    "order can do, and are not a better method."
)


_AIMS = {OPTIMIZED: ("better", "raised"), ADVERSARIAL: ("worse", "lowered")}


def sentence(found: OrderRange) -> str:
    """Say what the search found beyond noise, in each direction."""
    gains = {order: found.gain(order) for order in _AIMS if order in dict(found.found)}
    moves = [f"{_AIMS[order][1]} {{}} from {gain[0]:.0f}% to {gain[1]:.0f}%" for order, gain in gains.items() if gain]
    did = " and ".join(move.format(what) for move, what in zip(moves, (found.words.retain, "it"), strict=False))
    lacking = " or ".join(_AIMS[order][0] for order, gain in gains.items() if not gain)
    sentences = [f"Reordering {did}."] if did else []
    beyond = "what as many shuffles reach" if any(search.tried_count for _, search in found.found) else "noise"
    return " ".join(sentences + [f"The search found no {lacking} order, beyond {beyond}."] * bool(lacking))


def against_shuffles(found: OrderRange) -> list[str]:
    """Say whether each search by trials has beaten as many shuffles, on samples that it never saw."""
    sentences = []
    for order, search in found.found:
        if (rival := found.best_shuffle(order, search)) is not None:
            own, which = search.rounds[-1].retain, "best" if order == OPTIMIZED else "worst"
            lead = own - rival if order == OPTIMIZED else rival - own
            verb = "beats" if lead > MIN_DIFFERENCE else "does not beat"
            sentences.append(
                f"The {order} order retains {own:.1f}%, and so {verb} the {which} of {len(search.shuffles)} shuffles "
                f"({rival:.1f}%). Its search tried as many orders, and never saw those {found.words.reported}."
            )
    return sentences


def details(found: OrderRange) -> list[str]:
    if found.original is None:
        return [CAVEAT]
    shuffles = count_with_noun([len(found.given.get(RANDOM, []))], "shuffle")
    shuffled = "" if found.shuffled is None else f", and shuffling leaves {found.shuffled:.1f}% ({shuffles})"
    noise = (
        f"A change is noise if {found.test_images:,} {found.words.reported} could show it by chance, and luck "
        "could give it to a shuffle."
    )
    return [
        f"The original model retains {found.original:.1f}%{shuffled}.",
        *(against_shuffles(found) or [noise]),
        CAVEAT,
    ]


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


def place_of(found: OrderRange, order: str) -> list[str]:
    """Say where a visitor's order ends among the shuffles and the computed orders. The first sentence is the claim."""
    if order not in found.given:
        return [
            f"No learning rate brought your order to {found.level:g}% {found.words.forget}, so it cannot be placed."
        ]
    (retained,), shuffles = found.given[order], found.given.get(RANDOM, [])
    difference = found.against_the_shuffles(order, retained)
    if difference and difference.significant:
        verdict = "You beat the shuffle" if difference.mean > 0 else "The shuffle wins"
    else:
        verdict = "No further from the shuffles than luck could put it"
    beaten = sum(retained > end for end in shuffles)
    computed = [f"the {name} order {search.rounds[-1].retain:.1f}%" for name, search in found.found]
    luck = (
        [f"Luck reaches {difference.margin:.1f} points from their mean of {found.shuffled:.1f}%."]
        if difference and difference.draws >= MIN_SEEDS
        else []
    )
    return [
        f"{verdict}: your order retains {retained:.1f}%.",
        f"That is more than {beaten} of the {len(shuffles)} shuffles.",
        *luck,
        f"On the same weights, {' and '.join(computed).replace('order ', 'order retains ', 1)}.",
    ]
