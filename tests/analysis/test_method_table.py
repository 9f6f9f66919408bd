"""The table of methods: its arithmetic on made-up audits, and the way from a sweep file to it."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import command
from without_browser import opened

import explorer
from explorer.analysis import method_ranking, method_table
from explorer.analysis.method_table import SweepRun
from explorer.errors import UserError
from explorer.store import library, shipped, sweeps
from explorer.wording import method_table as wording
from explorer.wording.method_ranking import conclusion


def figures(forget, retain=90, test=80, mia=50):
    compared = {"forget_acc": forget, "retain_acc": retain, "test_acc": test, "mia_efficacy": mia}
    return compared | {"recalibrated_acc": None, "relearned_acc": 7}


def entry(unlearned, retrained=0, state="done", retrained_weights=None, attack="confidence", original=None, **settings):
    run = library.runs(shipped.experiments()["cifar10-audit"][1])[0]
    rows = {"original": original or figures(100), "unlearned": unlearned, "retrained": figures(retrained, mia=100)}
    audit = library.audit(run.id).model_copy(update={"table_rows": rows, "retrained_weights": retrained_weights})
    audit.mia["attack"] = attack
    run = run.model_copy(update={"spec": run.spec.replace(**settings), "unlearning_seconds": 2.0})
    return SweepRun(run.spec, state, False, None, run, audit)


def test_rows_are_means_over_seeds_and_gaps_are_to_the_mean_of_retrain():
    entries = [entry(figures(10, 88), 0, base_seed=1), entry(figures(20, 84), 4, base_seed=2)]
    entries += [entry(figures(30, 86), 4, base_seed=2, seed=1)]
    (table,) = method_table.tables(entries)
    cells = wording.cells(table).set_index("Method")
    assert cells.Forget.tolist() == ["100.0 ± 0.0 (98.0)", "2.0 ± 2.8 (0.0)", "2.0 ± 2.8 (4.0)", "20.0 ± 10.0 (18.0)"]
    assert cells["Avg. gap"].tolist() == ["37.0", "0.0", "1.0", "18.0"]
    assert cells["Recal."].tolist() == ["–"] * 4 and cells["Time (s)"].tolist() == ["–", "–", "–", "2.0 ± 0.0"]
    assert wording.numbers([table]).retain_acc_gap.tolist() == [0, 0, 0, 4]


def test_each_setting_has_a_row_and_forget_sets_with_other_rows_a_table_each():
    entries = [entry(figures(5), lr=1e-5), entry(figures(9), lr=2e-5), entry(figures(5), forget_class=7)]
    first, second = method_table.tables(entries)
    assert [name.partition(", ")[2] for name in wording.cells(first).Method[2:]] == [
        "learning rate 1e-5",
        "learning rate 2e-5",
    ]
    assert len(second.methods) == 1


def test_a_run_that_collapsed_or_failed_is_shown_as_such_and_never_called_the_nearest():
    ruined, sound = entry(figures(0, mia=100), state="collapsed", lr=1), entry(figures(50), lr=2)
    failed = [SweepRun(sound.spec.replace(lr=lr, seed=1), "failed", False, None) for lr in (1, 3)]
    (table,) = method_table.tables([ruined, sound, *failed])
    cells = wording.cells(table)
    assert [name.partition(": ")[2] for name in cells.Method[2:]] == ["1 of 2 collapsed, 1 of 2 failed", "", "failed"]
    assert set(cells.iloc[-1, 1:]) == {"–"} and "learning rate 2 has an average gap" in conclusion(table)[0]


def test_one_table_has_one_reference():
    with pytest.raises(UserError, match="One table has one reference"):
        method_table.tables([entry(figures(5)), entry(figures(5), retrained_weights="abc", seed=1)])
    without = entry(figures(5))
    without.audit.reference_fault = "it has seen the forget set"
    (table,) = method_table.tables([without])
    assert table.retrain is None and "it has seen the forget set" in conclusion(table)[1]
    assert "(" not in "".join(wording.cells(table).Forget) and set(wording.cells(table)["Avg. gap"]) == {"–"}


def test_a_column_that_cannot_tell_original_from_retrain_stays_out_of_the_average_gap():
    (table,) = method_table.tables([entry(figures(6, 87, 80, mia=0), original=figures(100, mia=99.9))])
    assert wording.cells(table)["Avg. gap"].tolist() == ["33.3", "0.0", "3.0"] and "MIA*" in wording.cells(table)
    assert "cannot tell Original from Retrain" in " ".join(wording.notes(table))


def test_a_table_in_which_nothing_shows_forgetting_names_no_winner():
    (table,) = method_table.tables([entry(figures(99, mia=100), retrained=99.9, original=figures(100, mia=100))])
    assert conclusion(table)[0] == "This table cannot rank the methods."
    assert set(wording.cells(table)["Avg. gap"]) == {"–"}


def test_the_older_attack_keeps_its_figure_under_its_own_name_and_is_not_held_against_the_published_one():
    older, newer = entry(figures(0, mia=48), attack="loss"), entry(figures(0, mia=48), lr=1)
    (alone,), (mixed,) = method_table.tables([older]), method_table.tables([older, newer])
    assert wording.cells(alone)["Loss attack"].iloc[-1] == "48.0 (52.0)" and "MIA" not in wording.cells(alone)
    assert wording.cells(mixed)["Avg. gap"].tolist()[2:] == ["0.0", "0.0"] and "mixes two" in " ".join(
        wording.notes(mixed)
    )


def test_two_functions_of_one_name_have_a_row_name_each_and_the_headline_quotes_the_right_gap():
    good = entry(figures(4, mia=100), method="good.py:unlearn@0123456789ab")
    idle = entry(figures(100), method="idle.py:unlearn@0123456789ab")
    edited = entry(figures(50), method="idle.py:unlearn@ba9876543210")
    (table,) = method_table.tables([good, idle, edited])
    assert wording.cells(table).Method.tolist()[2:] == ["good.py:unlearn", idle.spec.method, edited.spec.method]
    assert conclusion(table)[1].startswith("good.py:unlearn has an average gap of 1.0 points")


def seeds(forgets, **settings):
    return [entry(figures(forget, mia=100), seed=seed, **settings) for seed, forget in enumerate(forgets)]


def test_classes_and_draws_of_a_share_are_pooled_each_against_its_own_retrain():
    sets = [{"forget_class": label} for label in (1, 2, 7)] + [
        {"forget": "10%", "forget_seed": seed} for seed in (0, 1)
    ]
    entries = [
        entry(figures(retrained + 4, mia=100), retrained, **own)
        for retrained, own in zip((0, 9, 30, 1, 2), sets, strict=True)
    ]
    classes, shares = method_table.tables(entries)
    assert wording.cells(classes)["Avg. gap"].iloc[-1] == "1.0 ± 0.0" and classes.methods[0].count == 3
    assert "each of 'automobile', 'bird', 'horse'" in wording.title(classes) and "2 draws of '10%'" in wording.title(
        shares
    )
    assert len(method_table.tables(entries, pooled=False)) == 5


def test_the_interval_and_the_test_are_students_on_each_seeds_average_gap():
    near, far = [8, 12, 4, 16], [16, 24, 10, 30]
    (table,) = method_table.tables([*seeds(near, lr=1), *seeds(far, lr=2)])
    low, high = stats.ttest_1samp(np.array(near) / 4, 0).confidence_interval()
    assert wording.numbers([table]).average_gap_margin[2] == pytest.approx((high - low) / 2)
    assert stats.ttest_rel(near, far).pvalue < 0.05 and method_ranking.lead(table, *table.methods).is_settled
    assert re.match(r"Nearest to Retrain is .*learning rate 1, with an average gap of 2.5 ± 2.1", conclusion(table)[0])
    assert wording.best_cells(table) >= {(2, 1), (2, 5)} and (3, 1) not in wording.best_cells(table)
    assert (
        r"\textbf{10.0$_{\pm5.2}$" in wording.as_latex([table])
        and wording.as_latex([table]).count("begin{tabular}") == 1
    )


def test_a_lead_that_luck_could_give_names_no_winner_and_says_how_many_seeds_would_settle_it():
    near, far = np.array([8, 12, 4]), np.array([24, 8, 10])
    (table,) = method_table.tables([*seeds(near.tolist(), lr=1), *seeds(far.tolist(), lr=2)])
    needed = int(re.search(r"about (\d+) seeds would settle it", conclusion(table)[1])[1])
    effect = (far - near).mean() / (far - near).std(ddof=1)
    power = stats.nct.sf(stats.t.ppf(0.975, needed - 1), needed - 1, effect * needed**0.5)
    assert conclusion(table)[0] == "No one method is clearly nearest to Retrain." and 0.78 < power < 0.87


@pytest.mark.parametrize(("far", "floor", "reason"), [(3.6, 0, "too small to matter"), (9, 8, "within the floor")])
def test_a_steady_lead_does_not_stand_if_it_is_tiny_or_within_the_floor(far, floor, reason):
    entries = [*seeds([2.4] * 3, lr=1), *seeds([far] * 3, lr=2)]
    entries[0].audit.floor = figures(floor, mia=100)
    assert reason in conclusion(*method_table.tables(entries))[1]


def test_the_caption_says_how_each_row_was_tuned_and_what_differs_between_them():
    entries = [
        entry(figures(5), method=name, schedule="published")._replace(is_tuned=True) for name in ("salun", "npo")
    ]
    entries += [entry(figures(5), method="neggrad+", schedule="published", batchnorm="frozen")]
    entries += [entry(figures(50))._replace(has_searched_rate=True)]
    notes = " ".join(wording.notes(*method_table.tables(entries)))
    assert re.search(r"Tuned towards retraining in up to 8 trials each, [^.]*: SalUn; NPO\.", notes)
    assert "without tuning: NegGrad+." in notes and "by lr auto: Ascent." in notes
    assert re.search(r"otherwise: [^.]*BatchNorm Updating.* NegGrad\+: BatchNorm Frozen\.", notes)


def test_the_apis_table_tunes_ascent_beside_another_method(cnn, setup):
    splits = setup.splits
    data = (splits.forget + splits.retain.stratified(100)).tensors(), splits.test.stratified(100).tensors()
    given = {"forget_class": 3, "order": "random", "batchnorm": "frozen", "eval_points": 1}
    ascent, rival = (explorer.compare(cnn, *data, method=method, **given) for method in ("ascent", "ssd"))
    ascent.audit(), rival.audit()
    assert ascent.runs.forget_train_acc[0] == pytest.approx(50, abs=2)
    assert explorer.table(ascent, rival).set_index("method").forget_acc["Ascent"] < 25


SWEEP = """
title = "Mine & theirs"
order = "random"
eval_points = 1
audit = true

[[grid]]
method = "ssd"
param = {selection_weighting = [2, 4]}

[[grid]]
method = "finetune"
epochs = 1
lr = 0.1
seeds = [0, 1]

[[grid]]
method = "mine.py:broken_1"
"""


def test_a_sweep_file_gives_the_table_as_latex_as_csv_and_on_its_page(tmp_path, worker):
    (tmp_path / "mine.py").write_text("def broken_1(model, forget, retain):\n    raise KeyError\n")
    (tmp_path / "sweep.toml").write_text(SWEEP)
    assert "broken_1 failed" in command("sweep", "sweep.toml", cwd=tmp_path).stderr
    for words in (["sweep.toml", "--output", "table.tex"], ["Mine & theirs", "--table", "--output", "table.csv"]):
        assert (done := command("export", "--sweep", *words, cwd=tmp_path)).returncode == 0, done.stderr

    table = pd.read_csv(tmp_path / "table.csv")
    assert table.runs.tolist() == [1, 1, 1, 1, 1, 2, 0] and table.status.iloc[-1] == "failed"
    tuned = [run for run in library.local_runs() if run.spec.method == "finetune"]
    assert table.forget_acc[5] == pytest.approx(sum(run.final.forget_train_acc for run in tuned) / 2)
    assert table.test_acc[1] == library.audit(tuned[0].id).retrained.retain_test_acc and table.seconds[1] > 0

    assert table.method[2] == "Retrain, another seed" and table.average_gap[2] < table.average_gap[0] / 5
    assert table.lr[5] == tuned[0].spec.lr
    gap, source = f"({table.forget_acc_gap[5]:.1f})", (tmp_path / "table.tex").read_text()
    assert "Retrain" in source and r"broken\_1: failed" in source and gap in source

    (tmp_path / "sweep.toml").write_text(SWEEP.rpartition("[[grid]]")[0])
    assert command("sweep", "sweep.toml", cwd=tmp_path).returncode == 0
    page = opened("sweeps", experiment=next(iter(sweeps.listed())))
    assert any("Retrain" in each.proto.body and gap in each.proto.body for each in page.get("html"))
    (parameters,) = [box for box in page.selectbox if box.label == "Method's parameters"]
    assert len(parameters.options) == 2  # SSD's; choosing one leaves fine-tuning in
    assert next(box for box in page.selectbox if box.label == "A closer look at method").options == ["Fine-tune", "SSD"]
    if shutil.which("pdflatex"):
        paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
        (tmp_path / "paper.tex").write_text(paper)
        built = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True)
        assert built.returncode == 0 and "Overfull" not in built.stdout, built.stdout
