"""A new method, metric, proxy or order is one file: the examples of CONTRIBUTING.md touch nothing else."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch
from support import command, compare, json_lines
from torch.nn import functional as F
from without_browser import opened, shown

from explorer.errors import UserError
from explorer.parsing import options
from explorer.paths import APP, PACKAGE
from explorer.pieces.method import METHODS
from explorer.pieces.metric import METRICS
from explorer.pieces.order import ORDERS
from explorer.pieces.proxy import PROXIES
from explorer.records.trajectories import Point, Step, Visit
from explorer.store import library, local, sweeps, tensors, weights

EXAMPLES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", (APP / "CONTRIBUTING.md").read_text("utf-8"), re.S))


@pytest.fixture
def registered(monkeypatch):
    for registry in (METHODS, METRICS, PROXIES, ORDERS):
        monkeypatch.setattr(registry, "_pieces", registry._pieces)
    for path, source in EXAMPLES.items():
        exec(source, {"__name__": path})
    yield
    library.experiment_table.cache_clear()  # its tables have a column for each metric
    library.shipped_table.cache_clear()


def test_the_files_alone_put_the_pieces_in_the_options_and_load_no_torch(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "explorer", ignore=shutil.ignore_patterns("results"))
    for path, source in EXAMPLES.items():
        (tmp_path / path).write_text(source, "utf-8")
    program = "import sys; sys.modules['torch'] = None; from explorer.records.runs import Run; print(Run.columns())\n"
    program += "from explorer.cli import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", program, "run", "--help"], cwd=tmp_path, text=True)
    offered = "bad-teacher,impair-repair", "descent_epochs", "entropy,margin", "adversarial,outside-in", "forget_loss"
    assert [text for text in offered if text not in "".join(printed.split())] == []


def test_the_order_visits_the_samples_as_the_proxy_ranks_them(registered, cnn, setup):
    (run,) = compare(proxy="margin", order="outside-in")
    best_two = cnn(setup.splits.forget.inputs()).topk(2).values
    hard_first = setup.splits.forget.ids[(best_two[:, 0] - best_two[:, 1]).argsort()]
    assert library.rows(Visit, [run.id])[0].batches[0][:4] == hard_first[[-1, 0, -2, 1]].tolist()
    assert "Outside in" in shown("compare", runs=run.id) and "Margin" in shown("compare", runs=run.id)


def test_a_metric_of_predictions_is_in_every_runs_results(registered, cnn, setup, tmp_path):
    (run,) = compare(order="random")
    loss = F.cross_entropy(cnn(setup.splits.forget.inputs()), torch.from_numpy(setup.splits.forget.labels)).item()
    (printed,) = json_lines(command("list", "--json"))
    assert printed["final"]["forget_loss"] > printed["original"]["forget_loss"] == pytest.approx(loss, rel=1e-3)
    command("export", "--output", tmp_path / "runs.csv")
    assert pd.read_csv(tmp_path / "runs.csv").forget_loss.tolist() == pytest.approx([printed["final"]["forget_loss"]])
    older = library.experiment_table("digits-tour").id[0]
    assert f"<td>{printed['final']['forget_loss']:.3f}</td>" in shown("compare", runs=f"{run.id},{older}")


def test_a_metric_that_needs_the_retrained_model_is_in_audits_and_in_the_table(registered, setup, tmp_path, worker):
    (tmp_path / "s.toml").write_text("lr = 1e-4\nbatch_size = 16\norder = 'random'\naudit = true")
    (printed,) = json_lines(command("sweep", tmp_path / "s.toml", "--json"))
    (audit,), (run,) = json_lines(command("audit", printed["id"], "--json")), library.runs([printed["id"]])
    predicted = []
    for path in (weights.run_path(run.id), weights.original_path(run.spec.retrained.id)):
        (model := setup.original.model.copy()).load_weights(tensors.load(path)[0])
        predicted.append(model(setup.splits.forget.inputs()).argmax(1))
    expected = 100 * (predicted[0] == predicted[1]).double().mean().item()
    assert audit["metrics"] == {"agreement": pytest.approx(expected)} and audit["metrics_retrained"]["agreement"] == 100
    assert re.search(rf"Agreement with retraining +0.0 +{expected:.1f} +100.0", command("audit", run.id).stdout)
    command("export", "--sweep", tmp_path / "s.toml", "--table", "--output", tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv").agreement.tolist() == pytest.approx([0, 100, expected])


def test_its_first_phase_is_ascent_and_its_second_lowers_the_retain_loss(registered):
    given = {"order": "high-low", "batchnorm": "frozen", "lr": 1e-3}
    (ascent,), (both,) = compare(**given), compare(**given, method="impair-repair", param="descent_epochs=2")
    assert (ascent.steps, both.steps) == (9, 27)
    assert [step[1:] for step in local.rows(Step, [both.id])[:9]] == [
        step[1:] for step in local.rows(Step, [ascent.id])
    ]
    retain_loss = library.table(Point, [both.id]).set_index("step").retain_loss
    assert retain_loss[27] < retain_loss[9] > retain_loss[0]


def test_it_is_swept_by_its_parameter_and_offered_on_the_pages(registered, tmp_path, worker):
    grid = "method = 'impair-repair'\nparam.descent_epochs = [1, 2]\nlr = 1e-4\nbatch_size = 69\norder = 'random'"
    (tmp_path / "sweep.toml").write_text(grid)
    runs = json_lines(command("sweep", tmp_path / "sweep.toml", "--json"))
    assert [(run["param"], run["steps"]) for run in runs] == [({"descent_epochs": 1}, 6), ({"descent_epochs": 2}, 8)]
    assert "Impair, then repair" in shown("sweeps", experiment=next(iter(sweeps.listed())))

    page = opened("run", ["more"], method="impair-repair", param="descent_epochs=3")
    (picker,) = [box for box in page.selectbox if box.label == "Method"]
    assert picker.options[picker.index] == "Impair, then repair" and page.query_params["param"] == "descent_epochs=3"


def test_a_parameter_is_typed_and_moves_no_id_at_its_default():
    def run_id(**given):
        return options.resolve({"method": "npo", "schedule": "step-matched", "lr": 1e-4} | given).runs()[0].id

    assert run_id() == run_id(param="beta=1") != run_id(param="beta=0.5") == run_id(param=" beta = 5e-1 ")
    for wrong, message in (("beta=-1", "greater than 0"), ("bta=1", "Did you mean 'beta'"), ("beta", "NAME=VALUE")):
        with pytest.raises(UserError, match=message):
            run_id(param=wrong)
