import copy
import subprocess
import sys

import plotly.graph_objects as go
import pytest
import torch
from support import SHORT, compare
from torch import nn
from torch.utils.data import TensorDataset

import explorer

VIEWS = "compare", "sweeps", "theory", "tour"


@pytest.fixture
def digits(problem):
    return TensorDataset(*problem.train.tensors()), problem.test.tensors()


def test_the_api_gives_the_apps_numbers_and_figures(problem, digits):
    result = explorer.compare(problem.model, *digits, forget_class=3, proxy="loss", seeds=[0, 1], device="cpu", **SHORT)
    app = compare(proxy="loss", seeds="0,1")
    assert result.runs.forget_test_acc.tolist() == [run.final.forget_test_acc for run in app]
    assert result.runs.drift.tolist() == pytest.approx([run.drift for run in app], rel=1e-4)
    assert (len(result.steps), len(result.points), len(result.scores)) == (6 * 9, 6 * 4, 138)
    assert result.table.Ordering.tolist() == ["Original", "Random", "Low → High", "High → Low"]
    assert isinstance(result.figures["plane"], go.Figure) and {"weight_space", "scores"} <= result.figures.keys()


def test_the_callers_model_and_random_stream_are_untouched(problem, digits):
    model = copy.deepcopy(problem.model).train()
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
