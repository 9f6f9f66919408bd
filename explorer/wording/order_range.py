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


def sentence(spanned: OrderRange) -> str:
    """Say what the search found beyond noise, in each direction."""
    gains = {order: spanned.gain(order) for order in _AIMS if order in dict(spanned.found)}
    moves = [f"{_AIMS[order][1]} {{}} from {gain[0]:.0f}% to {gain[1]:.0f}%" for order, gain in gains.items() if gain]
    did = " and ".join(move.format(what) for move, what in zip(moves, (spanned.words.retain, "it"), strict=False))
    lacking = " or ".join(_AIMS[order][0] for order, gain in gains.items() if not gain)
    sentences = [f"Reordering {did}."] if did else []
    beyond = "what as many shuffles reach" if any(search.tried_count for _, search in spanned.found) else "noise"
    return " ".join(sentences + [f"The search found no {lacking} order, beyond {beyond}."] * bool(lacking))


def against_shuffles(spanned: OrderRange) -> list[str]:
    """Say whether each search by trials has beaten as many shuffles, on samples that it never saw."""
    sentences = []
    for order, search in spanned.found:
        if (rival := spanned.best_shuffle(order, search)) is not None:
            own, which = search.rounds[-1].retain, "best" if order == OPTIMIZED else "worst"
            lead = own - rival if order == OPTIMIZED else rival - own
            verb = "beats" if lead > MIN_DIFFERENCE else "does not beat"
            sentences.append(
                f"The {order} order retains {own:.1f}%, and so {verb} the {which} of {len(search.shuffles)} shuffles "
                f"({rival:.1f}%). Its search tried as many orders, and never saw those {spanned.words.reported}."
            )
    return sentences


def details(spanned: OrderRange) -> list[str]:
    if spanned.original is None:
        return [CAVEAT]
    shuffles = count_with_noun([len(spanned.given.get(RANDOM, []))], "shuffle")
    shuffled = "" if spanned.shuffled is None else f", and shuffling leaves {spanned.shuffled:.1f}% ({shuffles})"
    noise = (
        f"A change is noise if {spanned.test_images:,} {spanned.words.reported} could show it by chance, and luck "
        "could give it to a shuffle."
    )
    return [
        f"The original model retains {spanned.original:.1f}%{shuffled}.",
        *(against_shuffles(spanned) or [noise]),
        CAVEAT,
    ]


def origin(order: str, search: FoundOrder) -> str:
    """Say how an order came about, and how it resembles the proxies."""
    kept = sum(search_round.kept for search_round in search.rounds[1:])
    rounds = count_with_noun([len(search.rounds) - 1], "round")
    name, start = catalog.label("order", order), catalog.label("order", search.start)
    began = f"{name} began as {start}, and kept {kept} of {rounds}."
    known = {proxy: value for proxy, value in search.correlations.items() if value is not None}
    alike = [f"{catalog.label('proxy', proxy)} {value:+z.2f}" for proxy, value in known.items()]
    return began + (f" Rank correlation of its places with the scores: {join_with_and(alike)}." if alike else "")


def place_of(spanned: OrderRange, order: str) -> list[str]:
    """Say where a visitor's order ends among the shuffles and the computed orders. The first sentence is the claim."""
    if order not in spanned.given:
        return [
            f"No learning rate brought your order to {spanned.level:g}% {spanned.words.forget}, so it cannot be placed."
        ]
    (retained,), shuffles = spanned.given[order], spanned.given.get(RANDOM, [])
    difference = spanned.against_the_shuffles(order, retained)
    if difference and difference.significant:
        verdict = "You beat the shuffle" if difference.mean > 0 else "The shuffle wins"
    else:
        verdict = "No further from the shuffles than luck could put it"
    beaten = sum(retained > end for end in shuffles)
    computed = [f"the {name} order {search.rounds[-1].retain:.1f}%" for name, search in spanned.found]
    luck = []
    if difference and difference.draws >= MIN_SEEDS:
        luck.append(f"Luck reaches {difference.margin:.1f} points from their mean of {spanned.shuffled:.1f}%.")
    return [
        f"{verdict}: your order retains {retained:.1f}%.",
        f"That is more than {beaten} of the {len(shuffles)} shuffles.",
        *luck,
        f"On the same weights, {' and '.join(computed).replace('order ', 'order retains ', 1)}.",
    ]
