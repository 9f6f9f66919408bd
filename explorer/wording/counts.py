"""Means and counts as text."""

from collections.abc import Collection, Sequence
from statistics import mean, stdev


def mean_and_std(values: Sequence[float], digits: int = 1) -> str:
    """Return mean ± sample standard deviation; a single value stands alone."""
    if not values:
        return "–"
    return f"{mean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")


def span(values: Collection[int]) -> str:
    """Return '3', or '1 to 3'."""
    return str(min(values)) if min(values) == max(values) else f"{min(values)} to {max(values)}"


def count_with_noun(values: Collection[int], noun: str) -> str:
    """Return '1 seed', '3 seeds' or '1 to 3 seeds'."""
    return f"{span(values)} {noun}{'' if max(values) == 1 else 'es' if noun.endswith('s') else 's'}"


def join_with_and(items: Sequence[str]) -> str:
    """Return 'a', 'a and b' or 'a, b and c'."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
