"""The commands of the tutorial and the guides, as they are written. The notebook's example is in api/test_api.py."""

import json
import re
import runpy
import shlex
import subprocess
import urllib.request
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from support import COMMAND, NETS, command, command_in_a_process, free_port, image_folder, json_lines, until

from explorer.data import facts
from explorer.paths import APP
from explorer.store import library, local, sweeps

PAGES = {path: path.read_text("utf-8") for path in sorted((APP / "docs").glob("*.md"))}
SECTIONS = {
    heading: text
    for page in PAGES.values()
    for heading, text in re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", page, re.S | re.M)
    if "```" in text
}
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


def words_of(section):
    """The words of each command of a section, for those that need a process of their own."""
    return [shlex.split(line)[1:] for line in "".join(blocks(section, "sh")).splitlines()]


def test_the_reference_is_what_the_code_says():
    with_current_tables = runpy.run_path(str(APP / "docs/make_reference.py"))["with_current_tables"]
    written = PAGES[APP / "docs/reference.md"]
    assert with_current_tables(written) == written, "Run python docs/make_reference.py"
    assert with_current_tables(written.replace("`--batch-size`", "`--batch`")) == written


def test_every_link_leads_to_a_file_and_a_heading():
    pages = PAGES | {path: path.read_text("utf-8") for path in APP.glob("*.md")}
    links = [(path, link) for path, page in pages.items() for link in re.findall(r"\]\((?!http)([^)]+)\)", page)]
    assert len(links) > 40
    for path, link in links:
        file, _, anchor = link.partition("#")
        target = (path.parent / file).resolve() if file else path
        assert target.exists(), (path.name, link)
        headings = re.findall(r"^#+ (.*)", pages.get(target, ""), re.M)
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert anchor in ("", *anchors), (path.name, link)


def test_every_section_with_commands_is_followed():
    assert set(FOLLOWED) == {section for section in SECTIONS if blocks(section, "sh")}


@following("Ask whether the order matters", "See whether it really forgot")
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


@following("Run a grid", "Send the results", "Free the space")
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
    from_weights, random = [run for run in local.runs().values() if run.spec.order == "random"]
    assert from_weights.spec.weights and from_weights.original == random.original
    assert random.spec.model.startswith("nets.py:Net")
    assert random.final.forget_train_acc < random.original.forget_train_acc - 20


@following("A what-if of your own")
def test_the_tutorials_orders_end_as_it_says(sections, follow):
    follow(sections[0])
    left = {run.spec.order: run.final.forget for run in local.runs().values()}
    assert len(left) == 4 and left["high-low"] < left["low-high"] < 50


@following("Use your own images")
def test_a_folder_of_images_is_added_and_a_class_forgotten(sections, follow, tmp_path):
    image_folder(tmp_path / "photos")
    added, _ = follow(sections[0])
    runs = list(local.runs().values())
    assert "ant, bee" in added and [(run.status, run.forget_name) for run in runs] == [("done", "bee")] * 3


@following("Start with the built-in facts", "Use your own questions and model", "Compare methods on TOFU")
def test_language_models_are_unlearned(sections, follow, micro_gpt, tmp_path, capsys):
    _, audited = follow(sections[0])
    assert "The facts are hidden" in audited and "Rounded to 4 bits" in audited

    micro_gpt.model.save_pretrained(tmp_path / "my-model")
    micro_gpt.tokenizer.save_pretrained(tmp_path / "my-model")
    known, (example,) = facts.generate(), blocks(sections[1], "json")
    records = [(each.question, each.answer, known.classes[each.subject]) for each in known.train[50:100]]
    lines = (json.dumps(dict(zip(json.loads(example), record, strict=True))) for record in records)
    (tmp_path / "questions.jsonl").write_text("\n".join(lines))
    follow(sections[1])
    own = [run.final.forget for run in local.runs().values() if run.spec.lora]
    assert own == pytest.approx([50] * 3, abs=1)

    (tmp_path / "tofu.toml").write_text(*blocks(sections[2], "toml"))
    assert "15 runs" in follow(sections[2])[0]

    names = {name: getattr(micro_gpt, name) for name in ("model", "tokenizer", "forget", "retain")}
    exec(*blocks("From Python", "python"), names)
    assert names["result"].verdict.shuffles.tolist() == [3, 3] and "difference" in capsys.readouterr().out


@following("Prove the machine first", "A cluster")
def test_the_machine_is_proved_and_a_sweep_runs_on_ray(sections, follow, tmp_path):
    assert "SQLite" in follow(sections[0])[0]
    pytest.importorskip("ray", reason="Ray is an optional extra")
    (tmp_path / "sweep.toml").write_text("lr = 0\nbatch_size = 64\nepochs = 1\norder = 'random'")
    (words,) = words_of(sections[1])
    assert [run["backend"] for run in json_lines(command_in_a_process(*words, "--json", cwd=tmp_path))] == ["ray"]


@following("Before the class")
def test_a_classroom_starts_and_the_tour_is_one_file(sections, tmp_path):
    serve, export = words_of(sections[0])
    port = free_port()

    def answers():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/_stcore/health"):
            return True

    on_loopback = "--address", "127.0.0.1", "--port", str(port)
    with subprocess.Popen([*COMMAND, *serve, *on_loopback], stdout=subprocess.PIPE, text=True) as server:
        try:
            until(answers)
        finally:
            server.kill()
        assert "code" in server.stdout.read()
    assert command(*export, cwd=tmp_path).returncode == 0
    assert "Can you beat the shuffle?" in (tmp_path / "tour.html").read_text("utf-8")
