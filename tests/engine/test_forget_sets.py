import copy
import json

import numpy as np
import pandas as pd
import pytest
import torch
from support import CPU, command, compare, image_folder, json_lines, perform, request

import explorer
from explorer.analysis import matched_forgetting, sequences, series
from explorer.data import sources
from explorer.errors import UserError
from explorer.jobs.stored_results import StoredResults
from explorer.parsing import options, sweepfile
from explorer.parsing.files import resolve_with_files
from explorer.records.runs import ids
from explorer.records.trajectories import ByClass, Point, Visit
from explorer.steps import finish
from explorer.store import library, tensors, weights
from explorer.wording import audit_table, results_table
from explorer.wording import matched_forgetting as matched_wording
from explorer.wording.sequences import recovery_sentence


@pytest.mark.parametrize("method", ["ascent", "npo"])
def test_a_later_request_is_a_run_of_its_own_from_the_last_ones_weights(workspaces, method):
    given = {"order": "high-low", "batchnorm": "frozen", "method": method, "retain_weight": 0, "lr": 3e-4}
    given["ascent_dropout"] = True  # which own weights do not get by default
    (both,), (first,) = (perform(request(forget=text, **given), workspaces) for text in ("5 then 3", "5"))
    own = weights.save_user_weights(weights.run_path(first.id))
    (second,) = perform(request(forget="3", weights=own, **given), workspaces)
    ends = [tensors.load(weights.run_path(run.id))[0] for run in (both, second)]
    assert tensors.digest(ends[0]) == tensors.digest(ends[1]) and both.steps == first.steps + second.steps == 18

    assert (both.sizes.forget_test, both.sizes.retain_test, both.sizes.retain_train_total) == (90, 355, 1077)
    kept = [accuracy for label, accuracy in enumerate(both.final.per_class) if label not in (3, 5)]
    assert both.final.retain_test_acc == pytest.approx(np.average(kept, weights=[44, 45, 44, 45, 45, 44, 43, 45]))
    along = library.table(ByClass, [both.id]).pivot(index="step", columns="label", values="accuracy")
    assert along.loc[9, 5] == pytest.approx(first.final.forget_test_acc)
    assert along.loc[18].tolist() == pytest.approx([both.final.per_class[3], both.final.per_class[5]])


def test_a_class_that_comes_back_is_named():
    """At rate 0 the statistics move on to the second class, and let go of the first."""
    found = compare(forget="3 then 5", lr=0, batch_size=4, order="random")
    (back,) = sequences.recoveries(found, library.table(ByClass, ids(found)))
    assert back.at_the_end == pytest.approx(found[0].final.per_class[3]) and back.regained > 5
    assert recovery_sentence([back]).startswith(
        "An earlier class comes back in 1 of 1 cases. Most of all, in '3 then 5'"
    )


def test_samples_have_no_forget_test_split_and_are_judged_against_the_retrained_model(workspaces):
    (run,) = perform(request(forget="3:20%", order="random"), workspaces)
    summary, setup = run.summary(), finish(workspaces.get(run.spec, CPU)).setup
    cnn = setup.original.model.module
    assert (summary["forget"], summary["forget_size"], summary["forget_class"]) == ("3:20%", 28, None)
    assert summary["final"]["forget_test_acc"] is None and run.sizes.retain_test == 445
    assert set(setup.splits.forget.labels) == {3} and (setup.splits.retain.labels == 3).sum() == 110
    assert library.table(Point, [run.id]).forget_acc.iloc[-1] == run.final.forget_train_acc
    model = copy.deepcopy(cnn)
    model.load_state_dict(tensors.load(weights.run_path(run.id))[0] | dict(cnn.named_parameters()))
    x, y = setup.splits.forget.tensors()
    assert run.statistics_only.forget == pytest.approx(100 * (model(x).argmax(1) == y).double().mean().item())
    assert (
        run.aim == pytest.approx(run.original.per_class[3])
        and "the aim is not 0%" in results_table.sample_set_notes([run])[0]
    )

    perform(request("audit", forget="3:20%", order="random"), workspaces)
    audit = library.audit(run.id)
    assert audit.probe is None and audit.gaps.forget_test_acc is None and audit.retrained.forget_train_acc > 80
    # Retraining changes next to nothing on these 28 samples, so the measures of forgetting stay out of the average.
    assert audit.original.forget_train_acc - audit.retrained.forget_train_acc < 10
    gaps = [audit.gaps.retain_train_acc, audit.gaps.retain_test_acc]
    assert audit.average_gap["unlearned"] == pytest.approx(np.abs(gaps).mean())
    measures = audit_table.table({"Unlearned": audit}).Measure.tolist()
    assert "Average gap" in measures and not {"Linear probe", "Forget test accuracy"} & {*measures}


def test_a_list_of_file_names_on_several_bases_from_the_command_line(tmp_path, worker):
    finish(sources.add("bugs", image_folder(tmp_path / "bugs")))
    (tmp_path / "ids.csv").write_text("file\nbee/002.png\nant/001.png\ntrain/cow/009.png\n")
    given = "--dataset", "bugs", "--order", "random", "--batchnorm", "frozen", "--lr", "1e-4", "--method", "relabel"
    printed = json_lines(command("run", *given, "--forget", "@ids.csv", "--base-seed", "0,1", "--json", cwd=tmp_path))
    assert [(each["base_seed"], each["method"], each["forget_size"]) for each in printed] == [
        (seed, "relabel", 3) for seed in (0, 1)
    ]
    assert sorted(library.rows(Visit, [printed[0]["id"]])[0].batches[0]) == [1, 12, 29]
    (tmp_path / "sweep.toml").write_text('dataset = "bugs"\nforget = ["@ids.csv", "ant"]\nbase_seed = "0-1"')
    assert len(sweepfile.read(tmp_path / "sweep.toml").runs()) == 12
    compare(order="random")
    assert command("export", "--output", tmp_path / "runs.csv").returncode == 0
    table = pd.read_csv(tmp_path / "runs.csv", dtype=str).fillna("")
    assert table[["forget", "forget_class"]].to_numpy().tolist() == [
        ["3", "3"],
        *[["'" + printed[0]["forget"], ""]] * 2,
    ]
    with pytest.raises(UserError, match="not both"):
        resolve_with_files({"forget": "3", "forget_class": "3"})


def test_one_shuffle_on_several_bases_is_too_few_and_says_so():
    found = library.runs_from_table(
        library.experiment_table("digits-methods").query("model == 'cnn' and method == 'npo'")
    )
    assert [len(each.runs) for each in series.group(found)] == [3, 3, 3]
    assert "(1 shuffle on 3 original models)" in matched_wording.sentence(
        matched_forgetting.verdict(matched_forgetting.curves(found), 50)
    )


def test_the_api_takes_methods_sequences_and_rows(cnn, setup):
    train, test = setup.splits.train.tensors(), setup.splits.test.tensors()
    given = {"order": ["high-low"], "batchnorm": "frozen", "lr": 1e-3, "eval_points": 1}
    result = explorer.compare(cnn, train, test, forget="3 then 5", method="salun", **given)
    assert result.runs[["method", "forget", "forget_size"]].to_numpy().tolist() == [["salun", "3 then 5", 275]]
    assert set(result.by_class.label) == {3, 5}
    result = explorer.compare(cnn, train, test, forget=torch.tensor([7, 200, 7]), **given)
    assert result.scores["sample"].tolist() == [7, 200] and result.runs.forget_test_acc.isna().all()
    assert "unseen" in json.dumps(result.figures["forget_acc"].layout.title.text)


def test_on_a_set_so_small_that_the_original_meets_the_target_auto_still_forgets():
    given = {"forget": "3:4%", "order": "random", "batchnorm": "frozen"}
    (still,), (moved,) = compare(match_forget=90, **given), compare(lr="auto", **given)
    assert still.spec.lr == 0 and "the learning rate found is 0" in " ".join(results_table.unmatched_notes([still]))
    assert moved.final.forget_train_acc < 100 and not results_table.unmatched_notes([moved])


def test_the_hardest_samples_are_those_with_the_lowest_margins(workspaces):
    workspace = finish(workspaces.get(options.resolve({"forget": "hardest:4%"}), CPU))
    inputs, labels = workspace.original.data.train.tensors()
    logits = workspace.original.model.module.eval()(inputs).detach()
    margins = [row[label] - np.delete(row, label).max() for row, label in zip(logits.numpy(), labels, strict=True)]
    expected = np.sort(workspace.original.data.train.ids[np.argsort(margins)[:54]])
    assert workspace.setup.splits.forget.ids.tolist() == expected.tolist()
    without = StoredResults(workspace)._without_forget_set(options.resolve({"forget": "hardest:4%"})).without
    assert np.flatnonzero(without.train(np.arange(len(labels)), labels)).tolist() == expected.tolist()


def test_another_forget_seed_draws_other_samples_with_scores_and_a_reference_of_their_own():
    runs = [compare(forget="10%", forget_seed=seed, order="low-high")[0] for seed in (0, 1)]
    first, second = (library.scores(run.spec, run.provenance.base).samples for run in runs)
    assert len(first) == len(second) == 135 and len({*first} & {*second}) < 40
    assert np.flatnonzero(runs[1].spec.retrained.without.train(np.arange(1352), np.zeros(1352))).tolist() == second
    assert [each.label for each in series.group(runs)] == ["10%", "10% (forget seed 1)"]
    assert (runs[1].summary()["forget"], runs[1].summary()["forget_seed"]) == ("10%", 1)
