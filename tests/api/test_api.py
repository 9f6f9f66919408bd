import copy
import pickle
import re
import subprocess
import sys

import plotly.graph_objects as go
import pytest
import torch
from support import SHORT, compare
from torch import nn
from torch.utils.data import TensorDataset
from without_browser import shown

import explorer
from explorer.paths import APP
from explorer.store import library, local, sweeps

VIEWS = "compare", "sweeps", "theory", "tour"


@pytest.fixture
def digits(setup):
    return TensorDataset(*setup.splits.train.tensors()), setup.splits.test.tensors()


def test_the_api_gives_the_apps_numbers_and_figures(cnn, digits):
    result = explorer.compare(
        cnn, *digits, forget_class=3, proxy="loss", seeds=[0, 1], device="cpu", ascent_dropout=True, **SHORT
    )
    app = compare(proxy="loss", seeds="0,1")
    assert result.runs.forget_test_acc.tolist() == [run.final.forget_test_acc for run in app]
    assert result.runs.drift.tolist() == pytest.approx([run.drift for run in app], rel=1e-4)
    assert (len(result.steps), len(result.points), len(result.scores)) == (6 * 9, 6 * 4, 138)
    assert result.table.Ordering.tolist() == ["Original", "Random", "Low → High", "High → Low"]
    assert isinstance(result.figures["plane"], go.Figure) and {"weight_space", "scores"} <= result.figures.keys()


def test_the_callers_model_and_random_stream_are_untouched(cnn, digits):
    model = copy.deepcopy(cnn).train()
    before, stream = copy.deepcopy(model.state_dict()), torch.get_rng_state()

    def meddling(given, x, y):
        given.train()(x).sum().backward()
        return x.mean((1, 2, 3))

    with torch.no_grad():
        result = explorer.compare(model, *digits, forget_class=3, proxy=meddling, **SHORT)
    assert result.runs.drift.min() > 0
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(module.training for module in model.modules()) and all(p.grad is None for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), stream)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"batchsize": 4}, "Did you mean 'batch_size'"),
        ({"lr": -1}, "learning rate"),
        ({"forget_class": 5}, "need samples of class 5"),
        ({"class_names": ["a"]}, "2 outputs"),
        ({"proxy": lambda model, x, y: [1.0]}, "one finite number for each"),
    ],
)
def test_mistakes_raise_a_value_error_that_names_them(given, message):
    data = torch.zeros(6, 3), [0, 1] * 3
    with pytest.raises(ValueError, match=message):
        explorer.compare(nn.Linear(3, 2), data, data, **{"forget_class": 0} | given)


def test_the_web_process_and_the_command_line_load_no_torch():
    modules = ", ".join(["explorer.cli", "explorer.ui.live", *(f"explorer.ui.views.{page}" for page in VIEWS)])
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)


def test_a_worker_starts_without_what_only_an_audit_needs():
    program = "import sys, explorer.jobs.scheduler; assert not {'sklearn', 'pandas'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("wrap", [lambda z, h: (z, h), lambda z, h: {"features": h, "logits": z}])
def test_a_model_that_views_and_returns_features_too(cnn, digits, wrap):
    class Ordinary(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = copy.deepcopy(cnn).to(memory_format=torch.contiguous_format)

        def forward(self, x):
            early = self.layers[:3](x.contiguous())
            return wrap(self.layers[3:](early), early.view(len(x), -1))

    plain, own = (explorer.compare(each, *digits, forget_class=3, **SHORT) for each in (cnn, Ordinary()))
    assert own.table.equals(plain.table)
    assert not isinstance(own.models["random", 0](digits[1][0]), torch.Tensor)


def test_an_own_loss_and_order_are_the_built_in_ones_when_they_say_the_same(cnn, digits):
    def ascent(logits, labels):
        return -nn.functional.cross_entropy(logits, labels)

    def downwards(scores):
        return (-scores).argsort(kind="stable")

    given = {"forget": [0, 3, 5, 8, 13, 21], **SHORT, "batch_size": 2}
    built_in = explorer.compare(cnn, *digits, order="high-low", **given)
    own = explorer.compare(cnn, *digits, order=downwards, method=ascent, **given)
    assert own.steps.drift.tolist() == pytest.approx(built_in.steps.drift.tolist(), rel=1e-4)
    assert own.samples["sample"].tolist() == built_in.samples["sample"].tolist() and ("downwards", 0) in own.models
    for bad, message in (({"order": lambda s: [0, 0]}, "each position"), ({"method": lambda z, y: 1}, "a tensor")):
        with pytest.raises(ValueError, match=message):
            explorer.compare(cnn, *digits, **given | bad)

    # Other weights must not hide behind the same id, and saving twice adds nothing.
    other = explorer.compare(own.models["downwards", 0], *digits, order="high-low", **given)
    again = pickle.loads(pickle.dumps(built_in))
    assert built_in.save("a") == again.save("a") != other.save("b") and len(local.runs()) == 2


def test_the_example_in_the_manual(cnn, digits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(import explorer.*?)```", (APP / "docs/own-model.md").read_text("utf-8"), re.S)
    exec(example, names := {"model": cnn, "train": digits[0], "test": digits[1]})
    result, (sweep,) = names["result"], sweeps.listed().values()
    assert result.runs.matched.all() and "Searching for learning rates" in capsys.readouterr().err
    assert (tmp_path / "figures/equal.pdf").read_bytes().startswith(b"%PDF") and (
        tmp_path / "figures/table.tex"
    ).exists()
    saved = library.sweep_runs(sweep)
    assert [run.final.retain_test_acc for run in saved] == result.runs.retain_test_acc.tolist()
    assert library.audit(saved[0].id).retrained is None and library.audit(saved[0].id).relearn
    assert "audit(…, retrained=model)" in shown("compare", runs=saved[0].id, view="audit")
    assert "outside_in" in shown("sweeps", experiment=sweep.id)
    for view in ("paths", "pictures", "equal", "matched", "damage", "cause", "audit", "proxies", "download"):
        assert "Accuracy in percent" in shown("compare", runs=",".join(run.id for run in saved), view=view)
