"""Comparing orders on your own model and data, in this process."""

from explorer.api.comparison import compare
from explorer.api.result import Result

__all__ = ["Result", "compare"]
