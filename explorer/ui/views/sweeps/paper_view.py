"""The paper's claims and tables beside ours."""

from functools import cache

import pandas as pd
import streamlit as st

from explorer.analysis import claims, equal, experiments, paper
from explorer.spec.settings import title
from explorer.store import library
from explorer.ui import elements, links
from explorer.wording import claims as claims_wording
from explorer.wording import ends
from explorer.wording import equal as equal_wording
from explorer.wording import paper as paper_wording

_MATCHED = ("cifar10-equal", "cifar10-equal-vit", "digits-equal")


@cache
def _shipped_families() -> list[claims.Family]:
    return claims.families(library.shipped_table())


@cache
def _matched_verdicts() -> pd.DataFrame:
    verdicts: dict[str, equal.Verdict] = {}
    for rows in experiments.matched_set_ups(pd.concat(map(library.experiment_table, _MATCHED))):
        drawn, label = equal.curves(library.of_rows(rows)), claims_wording.set_up(rows.iloc[0])
        verdicts |= {
            f"{label}, at {at}%": equal.verdict(drawn, at) for at in (50, 10) if (rows.match_forget == at).any()
        }
    return equal_wording.table("Set-up", verdicts)


def _at_equal_forgetting() -> None:
    st.subheader("What the paper does not ask: does the order matter at equal forgetting?", anchor=False)
    elements.table(_matched_verdicts(), prose=True)
    st.caption(f"{equal_wording.TABLE} CIFAR-10 is a lossy JPEG copy, under the quick recipe.")
    st.page_link(
        links.SWEEPS, label="See the curves", query_params={"experiment": "cifar10-equal"}, icon=":material/show_chart:"
    )


def show() -> None:
    own = library.local_table()
    families = _shipped_families() + (claims.families(own[own.recipe != "quick"]) if len(own) else [])
    st.subheader("The paper's claims", anchor=False)
    labelled = {family.key: family for family in families}
    family = labelled[
        links.choice(
            st.selectbox, "Judged on", "family", list(labelled), shown=lambda key: claims_wording.label(labelled[key])
        )
    ]
    elements.table(claims_wording.table(claims.judge(family, library.points)), prose=True)
    reference = ", ".join(
        f"{title(field).lower()} {experiments.tick(family.along(None), field, value)}"
        for field, value in family.reference.items()
    )
    elements.caption(
        [f"Around {reference}.", claims_wording.RULE, *ends.method(library.runs(family.along(None).id.tolist()))]
    )

    _at_equal_forgetting()
    st.subheader("The paper's tables", anchor=False)
    number = links.choice(
        st.selectbox,
        "Table",
        "table",
        list(paper_wording.TABLES),
        shown=lambda n: f"Table {n}: {paper_wording.TABLES[n].title}",
    )
    ours = paper.counterpart(number, families)
    elements.table(paper_wording.side_by_side(number, ours))
    if caveat := paper_wording.TABLES[number].caveat:
        st.info(caveat)
    elements.table(paper_wording.set_ups(number, ours), prose=True)
    links.to_compare(
        "Open our runs in Compare", library.runs(ours.along(paper_wording.TABLES[number].axis).id.tolist())
    )
