"""The commands of docs/usage.md, as they are written. Its Python example is in api/test_api.py."""

import re
import shlex
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from support import NETS, command

from explorer.paths import APP
from explorer.store import library, local, sweeps

MANUAL = (APP / "docs/usage.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", MANUAL, re.S | re.M))
FOLLOWED = []


def blocks(section, language):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[section], re.S)


def following(*sections):
    """Mark a test as that of some sections, whose names it gets."""
    FOLLOWED.extend(sections)
    return pytest.mark.parametrize("sections", [sections], ids=[sections[0]])


@pytest.fixture
def follow(tmp_path, worker):
    """Runs the commands of a section, and gives what each printed. RUN_ID is the run that was made last."""

    def run_commands(section):
        printed = []
        for line in "".join(blocks(section, "sh")).splitlines():
            done = command(*shlex.split(line.replace("RUN_ID", next(iter(local.runs()), "")))[1:], cwd=tmp_path)
            assert done.returncode == 0, (line, done.stderr)
            printed.append(done.stdout)
        return printed

    return run_commands


def test_every_section_with_commands_is_followed():
    assert set(FOLLOWED) == {section for section in SECTIONS if blocks(section, "sh")}


@following("Ask whether the order matters", "See whether it really forgot, and which samples went")
def test_orders_are_compared_and_audited(sections, follow, tmp_path):
    one_rate, matched = follow(sections[0])
    runs = list(local.runs().values())
    assert all(order in printed for order in ("Random", "Low → High", "High → Low") for printed in (one_rate, matched))
    at_half = {run.spec.order for run in runs if abs(run.final.forget_train_acc - 50) <= 2}
    assert at_half == {"random", "low-high", "high-low"}

    listed, audited, _, _, audited_per_example = follow(sections[1])
    assert all(run.id in listed for run in runs) and "Retrained" in audited
    assert len(pd.read_csv(tmp_path / "samples.csv")) == runs[0].sizes.forget_train
    (hardest,) = [run for run in local.runs().values() if run.spec.forget_set.hardest]
    per_example = library.audit(hardest.id).per_example
    assert per_example.models == 4 and f"{per_example.auc:.2f}" in audited_per_example


@following("Ask how much any order can do")
def test_orders_are_computed(sections, follow):
    follow(sections[0])
    runs = {run.spec.order: run for run in local.runs().values()}
    assert all(abs(runs[order].final.forget_train_acc - 10) <= 2 for order in ("optimized", "adversarial"))
    assert runs["optimized"].final.retain_test_acc > runs["adversarial"].final.retain_test_acc


@following("Run a grid", "Send results to a laptop or a co-author", "Free the space, or remove data for good")
def test_a_grid_is_run_sent_and_deleted(sections, follow, tmp_path):
    (tmp_path / "sweep.toml").write_text(*blocks(sections[0], "toml"))
    follow(sections[0])
    (sweep,) = sweeps.listed().values()
    runs = library.sweep_runs(sweep)
    assert [run.status for run in runs] == ["done"] * 11
    assert [run.spec.batch_size for run in runs if library.audit(run.id)] == [64]

    follow(sections[1])
    assert "unlearning-explorer run" in (tmp_path / "report.html").read_text("utf-8")
    with zipfile.ZipFile(tmp_path / "results.zip") as bundle:
        bundled = b"".join(map(bundle.read, bundle.namelist())).decode()
    assert all(run.id in bundled for run in runs)

    storage, _ = follow(sections[2])
    assert "digits" in storage and len(local.runs()) == 10


@following("Try an order of your own")
def test_an_order_in_words_meets_a_shuffle(sections, follow):
    (printed,) = follow(sections[0])
    assert {run.spec.order for run in local.runs().values()} == {"random", "Mine=hardest:5 then easy then hard"}
    assert all(abs(run.final.forget_train_acc - 50) <= 2 for run in local.runs().values()) and "Mine " in printed


@following("Put your method in the table")
def test_own_data_and_code_give_a_table_a_figure_and_a_claim_about_order(sections, follow, tmp_path):
    digits = load_digits()
    images, labels = (digits.images * 15).astype(np.uint8), digits.target
    np.savez(
        tmp_path / "numbers.npz", x_train=images[:600], y_train=labels[:600], x_test=images[-300:], y_test=labels[-300:]
    )
    (tmp_path / "mine.py").write_text(*blocks(sections[0], "python"))
    (tmp_path / "table.toml").write_text(*blocks(sections[0], "toml"))
    *_, claim = follow(sections[0])

    table = (tmp_path / "table.tex").read_text("utf-8")
    rows = [line.split("&")[0].strip() for line in table.splitlines() if "&" in line]
    assert rows == ["Method", "Original", "Retrain", "Retrain, another seed", "Ours", "NG+", "SSD"]
    assert all(words in table for words in ("Agreement", "3 original models", "not reported: every method", "textbf"))
    (sweep,) = sweeps.listed().values()
    runs = library.sweep_runs(sweep)
    assert len(runs) == 9 and all(run.is_tuned for run in runs)
    assert np.mean([run.final.forget_train_acc for run in runs]) < 20
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")

    matched = [run for run in library.local_runs() if run.target == 50]
    assert len(matched) == 18 and len({run.provenance.base for run in [*matched, *runs]}) == 3
    assert re.search(r"Outside in.*Random", claim)


@following("Use your own model")
def test_an_own_model_is_trained_and_unlearned(sections, follow, tmp_path):
    (tmp_path / "nets.py").write_text(f"{NETS}\nNet = Viewing")
    (tmp_path / "parts.py").write_text("WIDTH = 2")
    follow(sections[0])
    (random,) = [run for run in local.runs().values() if run.spec.order == "random"]
    assert random.spec.model.startswith("nets.py:Net")
    assert random.final.forget_train_acc < random.original.forget_train_acc - 20
