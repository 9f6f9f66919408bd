"""Tables and figures for a paper."""

import re
import shutil
import subprocess
from functools import partial

import pandas as pd
import pytest

from explorer.analysis import claims, paper
from explorer.charts import comparison, printing
from explorer.records.runs import ids
from explorer.records.trajectories import Point, Step
from explorer.store import library
from explorer.wording import audit_table, latex, results_table
from explorer.wording import claims as claims_wording
from explorer.wording import paper as paper_wording


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_tables_and_figures_compile_and_fit_a_plain_article(tmp_path):
    def of(name):
        return library.runs_from_table(library.experiment_table(name))

    runs, family = of("cifar10-table1"), paper.counterpart(6, claims.families(library.shipped_table()))
    odd = pd.DataFrame({"Name": ["a_b & 100% {x} #1 \\ ~^ $ 猫 é", "W" * 60], "n": ["1", "2"]})
    tables = [odd, *(results_table.table(of(name)) for name in ("cifar10-table1", "cifar10-equal", "digits-batches"))]
    tables += [
        audit_table.table({run.id: library.audit(run.id) for run in of("digits-pictures")}).drop(columns="Definition")
    ]
    tables += [
        paper_wording.side_by_side(1, family),
        claims_wording.table(claims.judge(family, partial(library.table, Point)), None, None),
    ]
    text = "\\clearpage\n".join(
        latex.table(each, f"Table {i}", results_table.provenance_notes(runs)) for i, each in enumerate(tables)
    )
    figure = comparison.figures(runs, library.table(Point, ids(runs)), library.table(Step, ids(runs)))["plane"]
    (tmp_path / "plane.pdf").write_bytes(content := printing.pdf(figure))
    assert b"/Image" not in content.replace(b"/ImageB /ImageC /ImageI", b"") and b"/MediaBox [ 0 0 234 " in content
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}\includegraphics{{plane}}"
        f"\n\n{text}\\end{{document}}",
        "utf-8",
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a.tex"], cwd=tmp_path, capture_output=True)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and not re.findall(r"Overfull.*|Float too large.*|multiply defined", log), log[-3000:]
    assert r"\label{tab:table-1}" in text and r"\toprule" in text
