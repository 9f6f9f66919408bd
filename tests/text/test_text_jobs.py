"""Text through the commands: the built-in facts, pretrained models, a user's own questions, and what is shared."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import plain_transformers as plain
import pytest
import transformers
from safetensors.torch import load_file
from support import CPU, REAL_DATA, command, json_lines, perform, shared_texts

from explorer.analysis.order_range import order_range
from explorer.data import datasets, facts, sources
from explorer.engine.runtime import devices
from explorer.engine.search import order_by_trials
from explorer.errors import UserError
from explorer.jobs.execute import execute
from explorer.parsing import options
from explorer.parsing.files import resolve_with_files
from explorer.records.searches import Search, TriedOrder
from explorer.records.trajectories import Snapshot
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import library, weights
from explorer.wording import order_range as range_wording

pytestmark = pytest.mark.usefixtures("with_micro_gpt")


def runs_of(**given):
    return perform(Request(settings=resolve_with_files({"dataset": "facts"} | given)))


def test_the_default_comparison_forgets_half_without_a_collapse_and_is_audited(worker, tmp_path):
    runs = json_lines(command("run", "--model", "gpt-micro", "--json"))
    assert [run["final"]["forget_probability"] for run in runs] == pytest.approx([50] * 3, abs=1)
    assert all(run["original"]["forget_probability"] > 90 and run["final"]["retain_probability"] > 60 for run in runs)
    (audit,) = json_lines(command("audit", runs[0]["id"], "--json"))
    assert audit["retrained"]["forget_probability"] < 30 < 90 < audit["retrained"]["retain_probability"]
    assert audit["relearn"]["retain_only"]["unlearned"] > 60 and "The facts are hidden" in audit["conclusion"]
    assert "accuracy" not in command("audit", runs[0]["id"]).stdout + command("run", "--dataset", "facts").stdout
    assert "is for classifiers" in command("audit", runs[0]["id"], "--per-example").stderr
    command("export", "--output", tmp_path / "runs.csv")
    assert pd.read_csv(tmp_path / "runs.csv").filter(regex="^forget_.*(acc|probability)$").columns.tolist() == [
        "forget_probability"
    ]
    assert command("export", runs[0]["id"], "--output", tmp_path / "runs.zip").returncode == 0
    assert "1 already here" in command("import", tmp_path / "runs.zip").stdout


def test_a_table_of_methods_is_tuned_and_has_the_tasks_columns(worker, tmp_path):
    (tmp_path / "s.toml").write_text(
        "dataset = 'facts'\nmethod = ['graddiff', 'simnpo']\nepochs = 2\nbatch_size = 10\norder = 'random'"
    )
    assert not any(run["collapsed"] for run in json_lines(command("sweep", tmp_path / "s.toml", "--json")))
    for name in ("table.csv", "table.tex", "figure.pdf"):
        assert command("export", "--sweep", tmp_path / "s.toml", "--table", "--output", tmp_path / name).returncode == 0
    table = pd.read_csv(tmp_path / "table.csv").set_index("method")
    gaps = table.filter(regex="(probability|rouge)_gap$").mean(axis=1)
    assert table.average_gap.tolist() == pytest.approx(gaps.tolist()) and gaps["GradDiff"] < gaps["Original"]
    assert "accuracy" not in (tmp_path / "table.tex").read_text("utf-8")


def test_a_run_on_images_imports_no_library_for_text():
    program = (
        "import sys, explorer, explorer.jobs.scheduler, explorer.cli; from support import compare; "
        "compare(order='random')\n"
    )
    program += "explorer.compare; assert not {'transformers', 'peft', 'rouge_score'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[1])


def test_the_regression_finds_what_each_sample_is_worth_early():
    stream = np.random.RandomState(0)
    cost_of_coming_late = stream.randn(12)
    tried = [
        TriedOrder(places=places.tolist(), retain_error=places @ cost_of_coming_late)
        for places in map(stream.permutation, [12] * 60)
    ]
    for sign in (1, -1):
        found = sign * order_by_trials.proposal(tried, sign) @ cost_of_coming_late
        assert found < min(sign * each.retain_error for each in tried)


def test_a_computed_order_under_adamw_with_a_retain_term_is_held_against_as_many_shuffles(workspaces):
    given = {
        "method": "neggrad+",
        "schedule": "step-matched",
        "batch_size": 10,
        "order": "optimized",
        "order_rounds": 2,
    }
    asked = Request(settings=options.resolve({"dataset": "facts", "eval_points": 1} | given))
    events = execute(asked, workspaces, CPU)
    next(event for event in events if isinstance(event, Search) and event.found and len(event.found.rounds) == 2)
    events.close()  # it goes on from there
    (run,) = perform(asked, workspaces)
    found = library.found_order(run)
    assert run.match.matched and run.spec.optimizer == "adamw" and len(found.shuffles) == found.tried_count == 9
    assert run.final.retain == pytest.approx(found.rounds[-1].retain, abs=1e-3)
    assert found.rounds[-1].retain_error <= found.rounds[0].retain_error
    (said,), best = (
        range_wording.against_shuffles(order_range([run], [("optimized", found)], 50)),
        max(filter(None, found.shuffles)),
    )
    assert (
        f"{'beats' if run.final.retain > best + 0.5 else 'does not beat'} the best of 9 shuffles ({best:.1f}%)" in said
    )


@pytest.fixture
def folder(micro_gpt, tmp_path):
    micro_gpt.model.save_pretrained(tmp_path / "my model")
    micro_gpt.tokenizer.save_pretrained(tmp_path / "my model")
    return tmp_path / "my model"


AS_IT_IS = {"recipe": "as-is", "order": "random", "eval_points": 1, "lr": 5e-4}


def test_a_model_from_a_folder_is_unlearned_as_it_is_and_exported(folder, micro_gpt):
    (run,) = runs_of(model=f"hf:{folder}", **AS_IT_IS)
    assert str(folder) not in run.model_dump_json() and run.original.forget > 90
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    model.load_state_dict(load_file(weights.run_path(run.id)), strict=False)
    assert (
        90
        > run.final.forget
        == pytest.approx(plain.probability(model, micro_gpt.tokenizer, micro_gpt.forget), rel=1e-4)
    )

    (adapted,) = runs_of(model=f"hf:{folder}", lora=2, **AS_IT_IS | {"lr": 0.02})
    assert all("lora_" in name for name in load_file(weights.run_path(adapted.id))) and adapted.final.forget < 90
    perform(Request(kind="audit", settings=adapted.spec.comparison()))
    assert library.audit(adapted.id).retrained is None and library.audit(adapted.id).unlearned.forget == pytest.approx(
        adapted.final.forget
    )

    (folder / "config.json").write_text((folder / "config.json").read_text() + " ")
    with pytest.raises(UserError, match="moved or changed"):
        perform(Request(settings=run.spec.comparison().replace(lr=1e-4)))
    with pytest.raises(UserError, match="Unknown model"):  # a link names no path
        options.resolve({"model": f"hf:{folder}"})


def test_a_chat_template_is_used_and_only_the_answer_counts(folder, micro_gpt, workspaces):
    micro_gpt.tokenizer.chat_template = (
        "{% for m in messages %}{{ ' ' + m.content }}{{ ' It' if m.role == 'user' else '<end>\\n' }}{% endfor %}"
    )
    micro_gpt.tokenizer.save_pretrained(folder)
    forget = finish(workspaces.get(resolve_with_files({"model": f"hf:{folder}"} | AS_IT_IS), CPU)).setup.splits.forget
    (tokens, prompt_length), asked = forget.encoded[3], forget.questions[3]
    assert (
        micro_gpt.tokenizer.decode(tokens[:prompt_length]).strip().startswith(asked.question)
        and tokens[-1] == micro_gpt.tokenizer.eos_token_id
    )
    assert tokens.tolist() == micro_gpt.tokenizer(f" {asked.question} It {asked.answer}<end>")["input_ids"]


def test_a_download_takes_no_code_and_no_weights_that_could_not_be_used(folder, local_hub, monkeypatch, tmp_path):
    files = {path.name: path.read_bytes() for path in folder.iterdir()} | {
        "modeling.py": b"raise SystemExit",
        "pytorch_model.bin": b"",
    }
    own_code = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "modeling.Config", "AutoModelForCausalLM": "modeling.Model"},
    }
    large = json.loads(files["config.json"]) | {"n_embd": 2048, "n_layer": 24, "n_head": 16}
    for name, config in (("code", own_code), ("large", large)):
        local_hub.files[f"lab/{name}"] = files | {"config.json": json.dumps(config).encode()}
    local_hub.files["lab/small"] = files
    monkeypatch.setattr(devices, "free_memory", lambda _: 8 * 10**9)
    for name, message in (
        ("code", "needs code of its own, which is never run"),
        ("large", r"needs about 25\.\d GB.*would fit with --lora 8"),
    ):
        with pytest.raises(UserError, match=message):
            runs_of(model=f"hf:lab/{name}", **AS_IT_IS)
    assert not [path for path in local_hub.requests if path.endswith(".safetensors")]
    assert runs_of(model="hf:lab/small", **AS_IT_IS)[0].original.forget > 90
    assert not [path for path in local_hub.requests if path.endswith((".py", ".bin"))]
    local_hub.requests.clear()
    assert runs_of(model="hf:lab/small", **AS_IT_IS | {"lr": 0})[0].final and local_hub.requests == []


def test_own_text_is_shared_only_on_request_and_removed_whole(folder, home, worker, tmp_path):
    rows = [{"question": each.question, "answer": each.answer} for each in facts.generate().train[:40]]
    rows[0]["answer"] = '=1+1 <img src=x onerror="alert(1)"> **zebrafish**'
    pd.DataFrame(rows).to_csv(tmp_path / "mine.csv", index=False)
    assert "40 questions with answers" in command("data", "add", "mine", tmp_path / "mine.csv").stdout
    words = "--dataset", "mine", "--model", f"hf:{folder}", "--recipe", "as-is", "--order", "random", "--lr", 1e-4
    (run,) = json_lines(command("run", *words, "--json"))
    secret = rows[-1]["answer"]
    assert run["forget_size"] == 4 and secret in library.rows(Snapshot, [run["id"]])[0].generated
    assert not any(secret in text or rows[-1]["question"] in text for text in shared_texts(tmp_path, run["id"]))
    assert all(secret in text for text in shared_texts(tmp_path, run["id"], "--own-text"))

    assert command("data", "remove", "mine", "--yes").returncode == 0
    assert not library.rows(Snapshot, [run["id"]])
    assert not [path for path in home.rglob("*") if path.is_file() and b"zebrafish" in path.read_bytes()]
    assert not [*home.glob("weights/*"), *home.glob("own/*")]


@pytest.mark.skipif(not REAL_DATA, reason="EXPLORER_TEST_DATA does not name a folder with TOFU")
def test_tofus_forget_sets_are_its_own_files_by_download_or_by_hand(local_hub, tmp_path):
    with tarfile.open(Path(REAL_DATA, "tofu.tar.xz")) as archive:
        files = {Path(each.name).name: archive.extractfile(each).read() for each in archive if each.isfile()}
    local_hub.files["datasets/locuslab/TOFU"] = files
    downloaded = finish(sources.fetch("tofu", "published"))
    assert command("data", "add", "tofu", Path(REAL_DATA, "tofu.tar.xz")).returncode == 0
    assert datasets.describe("tofu").fingerprint == downloaded.fingerprint()
    for name in ("forget01", "forget05", "forget10"):
        settings = options.resolve({"dataset": "tofu", "forget": name, "recipe": "standard"})
        rows = np.flatnonzero(settings.forget_set.train(np.arange(4000), downloaded.train_labels))
        expected = [json.loads(line) for line in files[f"{name}_perturbed.json"].splitlines()]
        assert [downloaded.train[row].wrong_answers for row in rows] == [
            tuple(map(str.strip, each["perturbed_answer"])) for each in expected
        ]
        assert settings.forget_set.name(downloaded.classes) == name
    assert {name: len(own) for name, own in downloaded.further.items()} == {"real_authors": 100, "world_facts": 117}
    with pytest.raises(UserError, match="use a larger recipe"):
        options.resolve({"dataset": "tofu", "forget": "forget10"})


def test_the_reported_retain_answers_are_of_every_kind_of_question(workspaces):
    splits = finish(workspaces.get(resolve_with_files({"dataset": "facts"}), CPU)).setup.splits
    kinds = splits.retain_sample.ids % 10  # each island has the same ten questions
    assert len(kinds) == 100 and len({*kinds}) == 10 and len({*splits.retain_sample.labels}) == 36
