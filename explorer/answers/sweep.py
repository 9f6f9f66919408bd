"""What a sweep shows: its table of methods, and its orders along one setting."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from explorer.analysis import claims, experiments, matched_forgetting, method_table
from explorer.answers import audit, order, outcome, recovery
from explorer.answers.choices import Choice, Link
from explorer.answers.record import Answer, Table
from explorer.charts import sweeps as charts
from explorer.charts.method_table import average_gaps, trade_off
from explorer.records.library import Library
from explorer.records.runs import FINAL
from explorer.records.tables import tasks_of
from explorer.spec import catalog
from explorer.spec.comparison import title
from explorer.wording import claims as claims_wording
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording import method_ranking
from explorer.wording import method_table as table_wording
from explorer.wording.counts import count_with_noun
from explorer.wording.method_names import row_names

EPOCH = "epoch"  # as an axis: the runs of one setting over time
COLUMNS = "columns"  # in a link: those of the table of methods
POOLING = Choice("sets", "Forget sets", {"pooled": "Pooled", "separate": "A table for each"})


def finished(table: pd.DataFrame) -> pd.DataFrame:
    return experiments.with_named_sets(experiments.for_each_proxy(table[table.status.isin(FINAL)]))


def is_mostly_audited(library: Library, table: pd.DataFrame) -> bool:
    """Return whether most runs of each order are audited. Some twenty stand for all, since there can be thousands."""

    def is_mostly(ids: list[str]) -> bool:
        audits = [library.audit(run_id) for run_id in ids[:: 1 + len(ids) // 20]]
        return 2 * sum(bool(audit and audit.table_rows) for audit in audits) > len(audits)

    done = table[table.status == "done"]
    return len(done) > 0 and all(is_mostly(sorted({*rows.id})) for _, rows in done.groupby("order"))


def _method_answer(table: method_table.MethodTable) -> Answer:
    """A method's name opens its runs."""
    cells, heading = table_wording.cells(table), table_wording.title(table)
    begun = [",".join(entry.run.id for entry in row.entries if entry.run) for row in row_names(table)]
    links = [[f"compare?runs={ids}" if ids else None, *[None] * (cells.shape[1] - 1)] for ids in begun]
    tables = [Table(cells, heading, table_wording.notes(table), links=links, best=table_wording.best_cells(table))]
    if len(pairs := method_ranking.pairs(table)):
        note = "Each pair is tested at 95%, on the draws that both have."
        tables.append(Table(pairs, f"{method_ranking.TITLE}: {heading}", [note], prose=True))
    picture = [trade_off(table), *([average_gaps(table)] if table.shows_forgetting else [])]
    claim, *details = method_ranking.conclusion(table)
    return Answer(claim, [*details, f"{heading}."], picture, tables=tables)


def method_tables(entries: Sequence[method_table.SweepRun], link: Link) -> list[method_table.MethodTable]:
    """Return the tables of methods, pooled or not and with the columns that the link asks for."""
    columns = list(filter(None, link.get(COLUMNS, "").split(",")))
    return [replace(table, columns=columns) for table in method_table.tables(entries, POOLING.of(link) == "pooled")]


def methods(library: Library, tables: Sequence[method_table.MethodTable]) -> list[Answer]:
    """Answer with each table of methods, after what else its audits show: of the orders, and of each sample."""
    answers: list[Answer] = []
    for table in tables:
        if len({run.spec.method for run in table.runs}) == 1:
            answers += filter(None, [recovery.by_order(library, table.runs)])
        audits = [entry.audit for row in table.methods for entry in row.entries if entry.audit]
        if all(report.per_example for report in audits):
            answers += [replace(answer, tables=()) for answer in audit.is_it_gone(library, table.runs)[:1]]
        answers.append(_method_answer(table))
    return answers


def _at_one_rate(library: Library, table: pd.DataFrame, axis: str) -> Answer:
    along = experiments.summarize_by(table, axis)
    sound, words = table[~table.collapsed.astype(bool)], tasks_of(table)[0].words
    ends = (along if len(sound) == len(table) else experiments.summarize_by(sound, axis)).dropna(subset="forget")
    claim, details = "Every run collapsed or diverged.", []
    if len(ends):
        claim = f"{words.forget.capitalize()} ends between {ends.forget.min():.0f}% and {ends.forget.max():.0f}%."
        # Runs of one batch differ by rounding and dropout, and not by their order.
        in_large_batches = library.runs(table.id[table.batch_size >= table.forget_train_n].tolist())
        one_batch = [run.id for run in in_large_batches if run.is_one_batch]
        ordered = ends[~ends.own.map({*one_batch}.issuperset)].groupby("tick", sort=False).forget
        if len(spreads := (ordered.max() - ordered.min())[ordered.count() > 1]):
            claim = f"The orders end up to {spreads.max():.0f} points apart in {words.forget}."
            details = [f"That is at {title(axis).lower()} {spreads.idxmax()}."]
    if axis in ("forget", "forget_class") and (cases := claims.pattern_along(table, axis)):
        pattern = claims_wording.pattern(cases, "class" if axis == "forget_class" else "forget set")
        sentences = [*pattern, claim, *details]
        claim, *details = sentences
    seeds = count_with_noun([count for count in along.seeds if count] or [0], "seed")
    has_several_seeds = along.seeds.max() > 1
    details += [
        f"Mean ± standard deviation over {seeds}." if has_several_seeds else f"There is {seeds} for each point."
    ]
    if ruined := table.id[table.collapsed.astype(bool)].nunique():
        details += [f"That spread leaves out {count_with_noun([ruined], 'run')} that collapsed."]
    if diverged := along.diverged.sum():
        details += [f"Left out, having diverged: {count_with_noun([diverged], 'run')}."]
    return Answer(claim, details, [charts.lines(along, axis, measure) for measure in ("forget", "retain")])


def _matched(library: Library, table: pd.DataFrame, axis: str) -> Answer:
    """Give the verdict at equal forgetting for each value of the axis. For methods, each cell opens its runs."""
    verdicts, links = {}, {}
    for value in experiments.values(table, axis):
        rows, label = table[table[axis] == value], experiments.tick_label(table, axis, value)
        drawn = matched_forgetting.curves(library.runs_from_table(table if axis == "match_forget" else rows))
        verdicts[label] = matched_forgetting.verdict(drawn, rows.match_forget.iloc[0])
        links[label] = f"compare?view=equal&runs={','.join(rows.id)}"
        for name, own in rows.groupby("order"):
            links[f"{label}/{catalog.label('order', name)}"] = f"compare?runs={','.join(own.id)}"
    sentences = matched_wording.methods_against_shuffles(verdicts) if axis == "method" else []
    sentences += matched_wording.for_which(verdicts, "target" if axis == "match_forget" else title(axis).lower())
    if axis == "method":
        cells = matched_wording.by_order("Method", verdicts)
        where = [[links.get(row if name == "Method" else f"{row}/{name}") for name in cells] for row in verdicts]
        shown = Table(cells, "Methods by orders", [matched_wording.by_order_caption(verdicts)], True, where)
    else:
        matched, caption = matched_wording.table(title(axis), verdicts), matched_wording.table_caption(verdicts)
        shown = Table(matched, "At equal forgetting", [caption], prose=True)
    ends = {
        label: {name: own.values() for name, own in verdict.retained.items()} for label, verdict in verdicts.items()
    }
    retain = tasks_of(table)[0].words.retain
    picture = [charts.each_run(ends, title(axis), "What each run retains, at equal forgetting", retain)]
    return Answer(sentences[0], sentences[1:], picture, tables=[shown])


def along_axis(library: Library, table: pd.DataFrame, axis: str, value: object = None) -> list[Answer]:
    """Answer for rows that differ only along the axis, and in order and seed. `value` gets a closer look."""
    if axis == EPOCH or (axis == "lr" and table.match_forget.notna().all()):
        runs = library.runs_from_table(table)
        return [outcome.asked_of(library, runs) or outcome.what_happened(library, runs, EPOCH)]
    if table.match_forget.isna().any():
        return [_at_one_rate(library, table, axis)]
    value = experiments.default_value(table, axis) if value is None else value
    if axis == "match_forget":
        closely: Answer | None = order.at_equal_forgetting(library.runs_from_table(table), float(str(value)))
    else:
        closely = order.how_much(library, library.runs_from_table(table[table[axis] == value]))
    return [*filter(None, [closely]), _matched(library, table, axis)]
