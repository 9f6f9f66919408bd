"""The commands of docs/usage.md, as they are written. Its Python example is in api/test_api.py."""

import re
import shlex
import zipfile

import pandas as pd
import pytest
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


@following("Put your method in the table")
def test_a_method_meets_rivals_that_are_tuned(sections, follow, tmp_path):
    (tmp_path / "mine.py").write_text(*blocks(sections[0], "python"))
    (tmp_path / "table.toml").write_text(*blocks(sections[0], "toml"))
    follow(sections[0])
    table = (tmp_path / "table.tex").read_text("utf-8")
    assert all(row in table for row in ("push, strength = 0.9", "NegGrad+", "SSD", "Retrain", "Tuned towards"))
    rivals = [run for run in local.runs().values() if run.spec.method in ("neggrad+", "ssd")]
    assert len(rivals) == 2 and all(run.final.forget_train_acc < 20 for run in rivals)


@following("Use your own model")
def test_an_own_model_is_trained_and_unlearned(sections, follow, tmp_path):
    (tmp_path / "nets.py").write_text(f"{NETS}\nNet = Viewing")
    (tmp_path / "parts.py").write_text("WIDTH = 2")
    follow(sections[0])
    (random,) = [run for run in local.runs().values() if run.spec.order == "random"]
    assert random.spec.model.startswith("nets.py:Net")
    assert random.final.forget_train_acc < random.original.forget_train_acc - 20
