"""The two orders that are searched for."""

from explorer.pieces.order import ADVERSARIAL, OPTIMIZED, ORDERS, Order, lowest_first

for _name, _aim, _look in (
    (OPTIMIZED, "most", ("#7B5CD6", "solid", "star", "|")),
    (ADVERSARIAL, "least", ("#A0522D", "dashdot", "x", "\\")),
):
    _help = f"The order found to retain {_aim} at equal forgetting. The search uses retain samples."
    ORDERS.add(Order(lowest_first, _help, _name, _name.capitalize(), position=6, look=_look, computed=True))
