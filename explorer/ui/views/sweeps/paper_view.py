"""The paper's claims with our verdicts, the table of methods, and the paper's tables beside ours."""

from functools import cache

import streamlit as st

from explorer.analysis import claims, method_table, paper
from explorer.analysis.series import MAX_COMPARED
from explorer.answers import paper as answers
from explorer.answers import sweep
from explorer.answers.choices import Choice
from explorer.answers.record import Answer, Table
from explorer.store import library
from explorer.ui import answer_layout, chart_grid, elements, links
from explorer.wording import claims as claims_wording
from explorer.wording import paper as paper_wording
from explorer.wording.escaping import markdown

METHODS = "cifar10-table"  # the shipped experiment behind the table of methods


@cache
def _shipped_families() -> list[claims.Family]:
    return claims.families(library.shipped_table())


@st.cache_resource(max_entries=32, show_spinner=False)
def _verdicts(runs: list[str], _family: claims.Family) -> Answer:
    return answers.verdicts(library, _family)


@cache
def _tables_of_methods() -> list[Answer]:
    return sweep.methods(
        library, method_table.tables(method_table.entries_of_table(library, library.experiment_table(METHODS)))
    )


def _at_equal_forgetting() -> None:
    elements.table(answers.at_equal_forgetting(library))
    curves = {"experiment": "cifar10-equal-curves"}
    st.page_link(links.SWEEPS, label="See the curves", query_params=curves, icon=":material/show_chart:")


def show_tables() -> None:
    titles = {number: f"Table {number}: {paper_table.title}" for number, paper_table in paper_wording.TABLES.items()}
    with st.container(horizontal=True):
        number = links.offer(st.selectbox, Choice("table", "Table", titles))
        family, closest = _offer_families(number)
    if family is not closest:
        ours, theirs = (claims_wording.set_up(compared.runs.iloc[0]) for compared in (family, closest))
        st.warning(markdown(f"The measured figures are of {ours}, as chosen above. Closest to this table is {theirs}."))
        st.button("Judge on the closest", on_click=links.update_query, args=({"family": closest.key},))
    elements.table(Table(paper_wording.side_by_side(number, family), f"The paper's Table {number} beside ours"))
    if (caveat := paper_wording.TABLES[number].caveat) and family is closest:
        st.info(caveat)
    elements.table(Table(paper_wording.set_ups(number, family), "The two set-ups", prose=True))
    runs = library.runs(family.along(paper_wording.TABLES[number].axis).id.tolist()[:MAX_COMPARED])
    links.to_compare("Open our runs in Compare", runs)


def _offer_families(table_number: int) -> tuple[claims.Family, claims.Family]:
    """Ask which set-up to judge on. Returns that, and the one that is closest to one of the paper's tables."""
    own = library.local_table()
    families = _shipped_families() + (claims.families(own[own.recipe != "quick"]) if len(own) else [])
    closest, by_key = paper.counterpart(table_number, families), {family.key: family for family in families}
    names = {key: claims_wording.label(family) for key, family in by_key.items()}
    return by_key[links.offer(st.selectbox, Choice("family", "Judged on", names, closest.key))], closest


def show() -> None:
    words, table = st.columns([4, 6], gap="medium")
    with table:
        family, _ = _offer_families(1)
        answer = _verdicts(family.table.id.tolist(), family)
        elements.table(answer.tables[0])
    with words:
        answer_layout.claim(answer)
        chart_grid.show("claims", answer.picture, family.key)
    for index, methods in enumerate(_tables_of_methods()):
        st.divider()
        answer_layout.show(f"methods-{index}", methods)
    links.section("The counts behind each verdict", "counts", lambda: elements.table(answer.tables[1]))
    links.section("Does the order matter at equal forgetting?", "equal", _at_equal_forgetting)
