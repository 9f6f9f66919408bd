"""The band between the worst and the best order found, round by round, with the other orders inside it."""

from dataclasses import replace

import numpy as np

from explorer.analysis.order_range import OrderRange
from explorer.charts import style
from explorer.charts.record import GREY, Axis, Band, Chart, Line, Look, Mark, Tooltip, dots
from explorer.pieces.order import OPTIMIZED, RANDOM
from explorer.spec import catalog

TITLE = "The best and the worst order found"


def band(spanned: OrderRange) -> Chart:
    last = max(1, spanned.round_count)
    spacing = last / 2.5
    columns = {order: last + spacing * place for place, order in enumerate(spanned.given, 1)}
    x = [*range(last + 1), last + spacing * (len(columns) + 0.5)]
    low, high = zip(*(spanned.extent(min(number, last)) for number in range(len(x))), strict=True)
    marks: list[Mark] = [Band(x, low, high, GREY, "Range")]
    if spanned.original is not None:
        look = Look(dash="dot", width=1.5)
        marks.append(Line([0, x[-1]], [spanned.original] * 2, look, "Original model", legend_last=True))
    for number, (order, search) in enumerate(spanned.found):
        look, name = style.order_look(order), catalog.label("order", order)
        retained, hollow = zip(*((standing.retain, not standing.kept) for standing in search.rounds), strict=True)
        is_first = order not in dict(spanned.found[:number])
        line = Line(range(len(retained)), retained, look, name, is_first, markers=True, hollow=hollow)
        marks.append(replace(line, tooltip=Tooltip("round %{x}: %{y:.1f}"), id=f"{order}-{number}"))
        if (best := spanned.best_shuffle(order, search)) is not None:
            name = f"The {'best' if order == OPTIMIZED else 'worst'} of {len(search.shuffles)} shuffles"
            marks.append(Line([0, last], [best] * 2, replace(look, dash="dot", width=1.5), name, legend_last=True))
    for order, ends in spanned.given.items():
        across = columns[order] + spacing * np.linspace(-0.25, 0.25, len(ends) + 2)[1:-1]
        look = replace(style.order_look(order), size=10)
        marks.append(dots(across, ends, look, catalog.label("order", order), False, tooltip=Tooltip("%{y:.1f}")))
    ticks: dict[float, str] = {number: str(number) for number in sorted({0, last // 2, last})}
    ticks |= {at: "Shuffles" if order == RANDOM else catalog.label("order", order) for order, at in columns.items()}
    y = style.retain_axis([spanned.original or 0, *high], spanned.words.retain_test)
    x_axis = Axis("Round (hollow: not kept), and other orders", ticks=ticks)
    return Chart(f"{TITLE}, at {spanned.level:g}% {spanned.words.forget}", marks, x_axis, y, height=340)
