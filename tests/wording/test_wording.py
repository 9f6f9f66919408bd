"""Numbers and names in text."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from support import compare, request

from explorer.parsing.command_line import command_line
from explorer.spec import catalog
from explorer.user_files.kept_data import user_scores
from explorer.wording import counts, escaping, latex
from explorer.wording.batchnorm_ablation import ablation_sentences


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0.0, "0"), (1e-4, "1e-4"), (2.5e-6, "2.5e-6"), (9.999e-4, "1e-3"), (0.01, "0.01"), (90.0, "90")],
)
def test_small_numbers_read_as_rates_are_typed(value, shown):
    assert catalog.label("lr", value) == shown


def test_own_scores_are_called_by_their_file():
    assert catalog.label("scores", user_scores.save([[0, 0.5]], "mine.csv")).startswith("mine.csv (@")


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
@pytest.mark.parametrize(("values", "shown"), [([1], "1 run"), ([2, 2], "2 runs"), ([3, 1], "1 to 3 runs")])
def test_counts_read_the_same_from_any_collection(kind, values, shown):
    assert counts.count_with_noun(kind(values), "run") == shown


def test_the_split_sentence_names_the_weights_when_statistics_are_frozen():
    assert ablation_sentences(compare(batchnorm="frozen", optimizer="adam", lr=1e-4))[0].startswith(
        "The weights did most"
    )
    assert ablation_sentences(compare(batchnorm="frozen", lr=0))[0].startswith("Hardly anything")
    assert ablation_sentences(compare(model="vit-micro", order="random")) == []


def test_names_stay_text_in_latex_plotly_and_spreadsheets():
    table = pd.DataFrame({"Class": ["=cmd()", " +1", r"50% of \input{x} & a_b", "猫"], "Change": [-1.5, 2, 3, 4]})
    rows = list(csv.reader(io.StringIO(escaping.csv(table).decode("utf-8-sig"))))
    assert rows[1:3] == [["'=cmd()", "-1.5"], ["' +1", "2.0"]] and rows[4][0] == "猫"
    assert escaping.latex(table.Class[2]) == r"50\% of \textbackslash{}input\{x\} \& a\_b"
    assert r"\input" not in latex.table(table, table.Class[2], table.Class.tolist())
    assert escaping.plotly("<b>$x$ %{y}") == "&lt;b&gt;&#36;x&#36; %&#123;y}"
    assert "--forget-class '$(rm x); it'\"'\"'s'" in command_line(request().settings, "$(rm x); it's")
