"""A user's orders, proxy, metrics and method, from their files to the results."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from support import METHOD, command, compare, json_lines, shared_texts
from torch.nn import functional as F
from without_browser import opened, shown

import explorer
from explorer.analysis import method_table
from explorer.jobs import data_removal
from explorer.loading.sweep_runs import entries_of_sweep
from explorer.records.trajectories import Visit
from explorer.store import library, sweeps, tensors, weights

QUICK = "--batch-size", 23, "--epochs", 1, "--eval-points", 1, "--lr", 1e-4
PIECES = """
import numpy as np, torch

def brightness(model, inputs, labels):
    return inputs.mean((1, 2, 3))

def darkest_last(scores):
    import helper
    return helper.reverse(np.argsort(scores, kind="stable"))

def unseeded(scores):
    return np.random.permutation(len(scores))

def agreement(unlearned, retrained, test):
    return sum((unlearned(x).argmax(1) == retrained(x).argmax(1)).sum() for x, _ in test) / len(test.dataset)

def sizes(forget, retain, original):
    for parameter in original.parameters():
        parameter.data.zero_()
    return 1e6 * len(forget.dataset) + len(retain.dataset)

def nameless(a, b):
    return 0

def broken(scores):
    return scores.nope
"""


@pytest.fixture
def run(tmp_path, worker):
    (tmp_path / "mine.py").write_text(PIECES + METHOD)
    (tmp_path / "helper.py").write_text("def reverse(positions):\n    return positions[::-1]\n")
    return lambda *words: command(*words, cwd=tmp_path)


def visits(printed):
    return np.concatenate(library.rows(Visit, [printed["id"]])[0].batches).tolist()


def test_a_recipe_and_a_list_run_beside_each_other_under_their_names(run, setup, tmp_path):
    rows = setup.splits.forget.ids.tolist()
    (tmp_path / "my ids.csv").write_text(f"sample\n{rows[9]}\n{rows[2]}\n")
    words = "run", *QUICK, "--order", "low-high, hardest:5 then easy then hard, @my ids.csv, <b>Best</b>=hard then easy"
    easy_first, recipe, listed, named = printed = json_lines(run(*words, "--json"))
    ranked = visits(easy_first)
    assert visits(recipe) == ranked[-5:] + ranked[:46] + ranked[92:-5] + ranked[46:92]
    assert visits(listed) == [rows[9], rows[2], *(row for row in ranked if row not in (rows[9], rows[2]))]
    digest, ids = listed["order"].rpartition("@")[2], [each["id"] for each in printed]
    for text in (run(*words).stdout, shown("compare", runs=",".join(ids)), shared_texts(tmp_path, *ids)[0]):
        assert "hardest:5 then easy then hard" in text.replace("\u2060", "") and "my ids.csv" in text
    assert digest not in run(*words).stdout and "<b>Best" not in (tmp_path / "report.html").read_text("utf-8")
    assert json_lines(run("run", *QUICK, "--order", listed["order"], "--json"))[0]["id"] == listed["id"] != named["id"]
    assert any(digest in path.name for path in data_removal.files_of("digits")["your weights, scores and lists"])

    (tmp_path / "positions.csv").write_text("0\n1\n2\n3\n")
    assert "names samples that are not in the forget set: 0, 1, 2" in run("run", "--order", "@positions.csv").stderr


def test_own_orders_are_matched_and_tested_against_shuffles_and_each_other():
    runs = compare(
        order="random, A=hard then easy, B=easy then hard",
        seeds="0-2",
        batchnorm="frozen",
        match_forget=50,
        eval_points=1,
        batch_size=46,
    )
    retained = {order: np.mean([run.final.retain for run in runs if run.spec.order[0] == order]) for order in "AB"}
    said = shown("compare", runs=",".join(run.id for run in runs), view="equal")
    assert all(run.match.matched for run in runs) and "A acts like Random at" in said
    assert f"<td>B against A</td><td>{retained['B'] - retained['A']:+z.1f} ± " in said


def test_a_proxy_an_order_and_metrics_from_a_file(run, setup, tmp_path):
    pieces = "--proxy", "Light=mine.py:brightness", "--order", "mine.py:darkest_last,mine.py:unseeded"
    metrics = "--metric", "kl, Agree 1.0=mine.py:agreement, mine.py:sizes"
    dark, drawn = json_lines(run("run", *QUICK, *pieces, *metrics, "--json"))
    forget = setup.splits.forget
    assert (
        visits(dark) == forget.ids[forget.inputs().contiguous().mean((1, 2, 3)).argsort(stable=True).flip(0)].tolist()
    )

    models = {}
    for which in ("original", "retrained", "unlearned"):
        flag = [] if which == "unlearned" else [f"--{which}"]
        assert run("export", dark["id"], *flag, "--output", "m.safetensors").returncode == 0
        models[which] = setup.original.model.copy().module
        models[which].load_state_dict(load_file(tmp_path / "m.safetensors"))
    assert tensors.digest(models["original"].state_dict()) == dark["base"]
    assert [path.stem for path in weights.run_path("x").parent.glob("*-*")] == []
    own, target = (models[which](forget.inputs()).double().log_softmax(1) for which in ("unlearned", "retrained"))
    answers = [models[which](setup.splits.test.inputs()).argmax(1) for which in ("unlearned", "retrained")]
    assert not (target.argmax(1) == 3).any()
    expected = {
        "kl": F.kl_div(own, target, reduction="batchmean", log_target=True).item(),
        "Agree 1.0": (answers[0] == answers[1]).double().mean().item(),
        "sizes": 138_001_214,
    }
    (audit,) = json_lines(run("audit", dark["id"], "--json"))
    assert dark["metrics"] == audit["metrics"] == pytest.approx(expected, rel=1e-4)
    assert audit["metrics_retrained"] == pytest.approx(expected | {"kl": 0, "Agree 1.0": 1})
    assert audit["original"]["retain_test_acc"] > 95  # a metric only ever gets copies

    run("export", dark["id"], drawn["id"], "--output", "runs.csv")
    assert pd.read_csv(tmp_path / "runs.csv").kl[0] == pytest.approx(expected["kl"], rel=1e-4)
    said = shown("compare", runs=dark["id"], view="audit")
    assert "Agree 1.0" in said and "proxy Light" in said
    run("delete", drawn["id"], "--yes")
    (tmp_path / "mine.py").rename(tmp_path / "gone.py")
    (again,) = json_lines(run("run", *QUICK, "--proxy", drawn["proxy"], "--order", drawn["order"], "--json"))
    assert (again["id"], again["drift"]) == (drawn["id"], drawn["drift"])
    page = opened("run", ["more"], proxy=dark["proxy"], order=dark["order"], metric="kl")
    assert page.query_params["metric"] == "kl" and page.query_params["order"] == dark["order"]


def test_a_later_audit_keeps_the_metrics_of_an_earlier_one(run):
    (printed,) = json_lines(run("run", *QUICK, "--order", "random", "--metric", "kl", "--json"))
    (audit,) = json_lines(run("audit", printed["id"], "--metric", "mine.py:sizes", "--json"))
    assert audit["metrics"] == printed["metrics"] | {"sizes": 138_001_214}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--metric", "mine.py:nameless"], "It should take any of these, by their names: unlearned"),
        (["--proxy", "mine.py:darkest_last"], "It should take (model, inputs, labels)"),
        (["--order", "mine.py:broken"], "The order failed in line 26 of mine.py. AttributeError"),
        (["--order", "mine.py:missing"], "could not be imported"),
        (["--method", "mine.py:push", "--match-forget", 50], "--lr-param NAME"),
        (["--method", "mine.py:push", "--lr-param", "strenght"], "Did you mean 'strength'"),
        (["--method", "mine.py:push", "--lr-param", "strength", "--param", "strength=1"], "cannot be set too"),
        (["--lr-param", "strength"], "Only a method of your own"),
    ],
)
def test_a_piece_that_cannot_work_is_refused_with_the_cause(run, words, message):
    assert message in (done := run("run", *QUICK, *words)).stderr and done.returncode == 2


def test_a_whole_method_is_matched_on_the_parameter_that_is_named(run):
    shared = "run", "--method", "Ours=mine.py:push", "--order", "random", "--batchnorm", "frozen", "--eval-points", 1
    (matched,) = json_lines(run(*shared, "--lr-param", "strength", "--match-forget", 50, "--json"))
    (given,) = json_lines(run(*shared, "--param", f"strength={matched['lr']}", "--json"))
    assert matched["matched"] and matched["final"]["forget_train_acc"] == pytest.approx(50, abs=2)
    assert given["final"] == matched["final"] and "Ours" in shown("compare", runs=matched["id"])
    page = opened("run", ["more"], method=matched["method"], lr_param="strength", match_forget=50)
    assert page.query_params["lr_param"] == "strength" and float(page.query_params["match_forget"]) == 50


def test_the_api_pools_several_originals_with_own_orders_metrics_and_a_matched_method(cnn, setup, tmp_path):
    def push(model, forget, retain, lr=0.001):
        optimizer = torch.optim.SGD(model.parameters(), lr=lr)
        for x, y in forget:
            optimizer.zero_grad()
            (-F.cross_entropy(model(x), y)).backward()
            optimizer.step()

    def head_norm(unlearned):
        return unlearned[-1].weight.norm()

    def variant(scale, bias=0.0):
        model = setup.original.model.copy().module
        model[-1].weight.data *= scale
        model[-1].bias.data[3] += bias
        return model

    splits = setup.splits
    data = (splits.forget[:40] + splits.retain.stratified(90)).tensors(), splits.test.stratified(100).tensors()
    (tmp_path / "ids.csv").write_text("7\n3\n")
    originals, retrained = [variant(scale) for scale in (0.8, 0.9, 1)], [variant(scale, -99) for scale in (0.8, 0.9, 1)]
    orders = ["Mine=hard then easy", f"@{tmp_path / 'ids.csv'}"]
    given = {"batchnorm": "frozen", "batch_size": 8, "eval_points": 1, "metric": ["kl", head_norm]}
    result = explorer.compare(originals, *data, forget_class=3, method=push, order=orders, match_forget=50, **given)
    assert list(result.models) == [(order, 0, index) for index in range(3) for order in ("Mine", "ids.csv")]
    assert result.runs.matched.all() and result.samples.query("order == 'ids.csv'")["sample"].tolist()[:2] == [7, 3]
    with pytest.raises(ValueError, match="for each of the 3"):
        result.audit(retrained[0])
    audits = result.audit(retrained)
    assert audits["metrics.head_norm"].tolist() == pytest.approx([head_norm(m).item() for m in result.models.values()])

    table = explorer.table(result, columns=["forget_acc", "kl"], names={"Retrain": "Gold"}, figure=tmp_path / "f.pdf")
    assert table.method.tolist()[:3] == ["Original", "Gold", "Retrain, another seed"] and set(table.runs) == {3}
    assert table.kl.iloc[3] == pytest.approx(audits.query("order == 'Mine'")["metrics.kl"].mean())
    assert "retain_acc" not in table and (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
    assert " ± " in explorer.table(result, formatted=True)["Avg. gap"].iloc[-1]
    assert len(result.save("Three originals")) == 6
    (saved,) = method_table.tables(entries_of_sweep(*sweeps.listed().values()))
    assert [row.count for row in saved.methods] == [3, 3]


def test_the_api_pools_originals_that_a_callers_proxy_and_order_treat_differently(setup):
    def confidence(model, inputs, labels):
        return model(inputs).amax(1).detach()

    def lowest_first(scores):
        return scores.argsort()

    def variant(seed, bias=0.0):
        model = setup.original.model.copy().module
        model[-1].weight.data += 0.1 * torch.randn(model[-1].weight.shape, generator=torch.manual_seed(seed))
        model[-1].bias.data[3] += bias
        return model

    splits = setup.splits
    data = (splits.forget[:20] + splits.retain.stratified(45)).tensors(), splits.test.stratified(50).tensors()
    given = {"proxy": confidence, "order": lowest_first, "lr": 1e-5, "batch_size": 8, "eval_points": 1}
    result = explorer.compare([variant(0), variant(1)], *data, forget_class=3, batchnorm="frozen", **given)
    assert len({tuple(rows["sample"]) for _, rows in result.samples.groupby("base_seed")}) == 2
    result.audit([variant(0, -99), variant(1, -99)])
    assert explorer.table(result).runs.tolist() == [2, 2, 2, 2]
    result.save("Two originals")
    (saved,) = method_table.tables(entries_of_sweep(*sweeps.listed().values()))
    assert [row.count for row in saved.methods] == [2]
