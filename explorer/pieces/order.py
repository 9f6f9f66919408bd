"""What an order is: a function that puts the forget samples into batches, and a look on the charts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from explorer.errors import UserError, first_few
from explorer.pieces import order_names, order_recipes
from explorer.pieces.registry import Registry, registering
from explorer.user_files.kept_data import order_lists

Batches = list[np.ndarray]  # of positions in the forget set, first visited first
Arrange = Callable[[np.ndarray, int, int, int], Batches]  # (scores, batch size, seed, epoch)


def ascending_positions(scores: np.ndarray) -> np.ndarray:
    """Return positions from the lowest score to the highest. Ties break by sample index."""
    return np.argsort(scores, kind="stable")


def into_batches(positions: np.ndarray, size: int) -> Batches:
    """Cut positions into batches. A short last batch is kept."""
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def lowest_first(scores: np.ndarray, size: int, seed: int, epoch: int) -> Batches:
    return into_batches(ascending_positions(scores), size)


@dataclass(frozen=True)
class Order:
    arrange: Arrange
    help: str
    name: str
    label: str
    position: int = 100  # in lists
    scored: bool = True  # whether the scores matter to it
    look: tuple[str, str, str, str] | None = None  # colour, dash, marker and hatching; else they follow from its name
    seeded: bool = True  # whether the seed can matter to it
    computed: bool = False  # whether it is searched for. Its scores are then the places that were found
    # From the samples' rows and scores, to what `arrange` gets in the place of the scores.
    sort_keys: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda rows, scores: scores
    named_rows: Callable[[], Sequence[int]] = tuple  # the samples that it names one by one

    def batches(self, rows: np.ndarray, scores: np.ndarray, size: int, seed: int, epoch: int = 0) -> Batches:
        return self.arrange(self.sort_keys(rows, scores), size, seed, epoch)

    def check(self, forget_rows: Sequence[int]) -> None:
        """Refuse an order that was made for other samples. One that ranks the whole forget set may rank others too."""
        named, forgotten = self.named_rows(), set(forget_rows)
        if (stray := [row for row in named if row not in forgotten]) and not forgotten <= {*named}:
            raise UserError(
                f"The order '{self.label[:80]}' names samples that are not in the forget set: {first_few(stray)}. "
                "Samples are rows of the training split, counted from 0."
            )


def _by_part(parts: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return each sample's place, if the parts come in turn and each goes from easy to hard."""
    return np.argsort(np.lexsort((scores, parts)))


def _places_in_recipe(recipe: str, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return _by_part(order_recipes.part_of_each_sample(recipe, rows, ascending_positions(scores)), scores)


def following_list(order: Order, listed_rows: Callable[[], Sequence[int]]) -> Order:
    """Return an order that visits the listed samples in turn, and then any others."""

    def places(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        listed = {row: place for place, row in enumerate(listed_rows())}
        return _by_part(np.array([listed.get(row, len(listed)) for row in rows.tolist()]), scores)

    return replace(order, seeded=False, sort_keys=places, named_rows=listed_rows)


@lru_cache(1000)
def _own_order(name: str) -> Order:
    """Make an order from its name. A function is not loaded here, and until it is, this only describes its runs."""
    order = Order(lowest_first, "An order of your own.", name, order_names.label(name))
    if list_digest := order_names.list_digest(name):
        return following_list(order, partial(order_lists.load, list_digest))
    if recipe := order_names.recipe(name):
        named_rows = partial(order_recipes.single_samples, recipe)
        return replace(order, seeded=False, sort_keys=partial(_places_in_recipe, recipe), named_rows=named_rows)
    return order


PAPER = RANDOM, LOW_HIGH, HIGH_LOW = "random", "low-high", "high-low"  # the default, and what the claims are about
RESHUFFLED = "reshuffled"
SHUFFLES = (RANDOM, RESHUFFLED)  # the orders that each seed draws anew, from all permutations
OPTIMIZED, ADVERSARIAL = "optimized", "adversarial"
ORDERS = Registry(_own_order, order_names.is_own)
register_order = registering(ORDERS, Order)
