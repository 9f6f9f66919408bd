"""The paper's claims and tables beside ours."""

from functools import cache

import pandas as pd
import streamlit as st

from explorer.analysis import claims, experiments, matched_forgetting, paper
from explorer.analysis.series import MAX_COMPARED
from explorer.spec.settings import title
from explorer.store import library
from explorer.ui import elements, links
from explorer.wording import claims as claims_wording
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording import paper as paper_wording
from explorer.wording import results_table
from explorer.wording.batchnorm_ablation import ablation_sentence
from explorer.wording.escaping import markdown

_MATCHED = ("cifar10-equal", "cifar10-equal-vit", "digits-equal")


@cache
def _shipped_families() -> list[claims.Family]:
    return claims.families(library.shipped_table())


@cache
def _matched_verdicts() -> pd.DataFrame:
    verdicts: dict[str, matched_forgetting.Verdict] = {}
    for rows in experiments.matched_set_ups(pd.concat(map(library.experiment_table, _MATCHED))):
        drawn, label = matched_forgetting.curves(library.runs_from_table(rows)), claims_wording.set_up(rows.iloc[0])
        verdicts |= {
            f"{label}, at {at}%": matched_forgetting.verdict(drawn, at)
            for at in (50, 10)
            if (rows.match_forget == at).any()
        }
    return matched_wording.table("Set-up", verdicts)


def _at_equal_forgetting() -> None:
    st.subheader("What the paper does not ask: does the order matter at equal forgetting?", anchor=False)
    elements.table(_matched_verdicts(), "Each set-up at equal forgetting", [matched_wording.TABLE], prose=True)
    st.caption(f"{matched_wording.TABLE} CIFAR-10 is a lossy JPEG copy, under the quick recipe.")
    st.page_link(
        links.SWEEPS,
        label="See the curves",
        query_params={"experiment": "cifar10-equal-curves"},
        icon=":material/show_chart:",
    )


@st.cache_data(max_entries=32, show_spinner=False)
def _verdicts(runs: list[str], _family: claims.Family) -> pd.DataFrame:
    halves = (claims.judge_ablated(_family, half, library.points) for half in ("weights_only", "statistics_only"))
    return claims_wording.table(claims.judge(_family, library.points), *halves)


def _claims(family: claims.Family) -> None:
    runs = library.runs(family.along(None).id.tolist())
    if sentence := ablation_sentence(runs):
        st.info(markdown(sentence))
    reference = ", ".join(
        f"{title(field).lower()} {experiments.tick_label(family.along(None), field, value)}"
        for field, value in family.reference.items()
    )
    notes = [f"Around {reference}.", claims_wording.RULE, *results_table.provenance_notes(runs)]
    elements.table(_verdicts(family.table.id.tolist(), family), "The paper's claims", notes, prose=True)
    elements.caption(notes)


def _table(number: int, family: claims.Family, closest: claims.Family) -> None:
    if family is not closest:
        ours, theirs = (claims_wording.set_up(each.table.iloc[0]) for each in (family, closest))
        st.warning(markdown(f"The measured figures are of {ours}, as chosen above. Closest to this table is {theirs}."))
        st.button("Judge on the closest", on_click=links.update_query, args=({"family": closest.key},))
    elements.table(paper_wording.side_by_side(number, family), f"The paper's Table {number} beside ours")
    if (caveat := paper_wording.TABLES[number].caveat) and family is closest:
        st.info(caveat)
    elements.table(paper_wording.set_ups(number, family), "The two set-ups", prose=True)
    runs = library.runs(family.along(paper_wording.TABLES[number].axis).id.tolist()[:MAX_COMPARED])
    links.to_compare("Open our runs in Compare", runs)


def show() -> None:
    own = library.local_table()
    families = _shipped_families() + (claims.families(own[own.recipe != "quick"]) if len(own) else [])
    st.subheader("The paper's claims", anchor=False)
    above, labelled = st.container(), {family.key: family for family in families}
    _at_equal_forgetting()
    st.subheader("The paper's tables", anchor=False)
    tables = {number: f"Table {number}: {each.title}" for number, each in paper_wording.TABLES.items()}
    number = links.choice(st.selectbox, "Table", "table", list(tables), shown=tables.__getitem__)
    closest = paper.counterpart(number, families)
    with above:
        names = {key: claims_wording.label(family) for key, family in labelled.items()}
        family = labelled[
            links.choice(st.selectbox, "Judged on", "family", list(names), closest.key, names.__getitem__)
        ]
        _claims(family)
    _table(number, family, closest)
