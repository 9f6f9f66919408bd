"""Comparing orders, and auditing, on your own model and data, in this process."""

from explorer.api.auditing import audit
from explorer.api.comparison import compare
from explorer.api.result import Result
from explorer.api.tabulating import table

__all__ = ["Result", "audit", "compare", "table"]
