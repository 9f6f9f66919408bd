"""Models and data as people bring them to `explorer.compare`."""

import copy

import pytest
import torch
from support import SHORT
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune
from torch.utils.data import DataLoader, Dataset, TensorDataset

import explorer

GIVEN = SHORT | {"forget_class": 3, "order": "high-low", "batchnorm": "frozen", "lr": 1e-3, "eval_points": 1}


@pytest.fixture
def data(setup):
    return setup.splits.test.tensors()


def drifts(model, data, **given):
    return explorer.compare(model, data, data, **GIVEN | given).steps.drift.tolist()


def test_the_model_is_unlearned_as_it_is_without_added_dropout(cnn, data):
    assert drifts(cnn, data) == drifts(cnn, data, ascent_dropout=False) != drifts(cnn, data, ascent_dropout=True)


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1), nn.Sigmoid()])
@pytest.mark.parametrize("proxy", ["mc-dropout", "grad-norm"])
def test_a_model_that_ends_in_probabilities_is_unlearned_by_its_logits(cnn, data, last, proxy):
    expected = drifts(cnn, data, proxy=proxy)
    assert drifts(copy.deepcopy(cnn).append(last), data, proxy=proxy) == pytest.approx(expected, rel=1e-3)


def test_probabilities_that_are_no_softmax_of_the_head_are_read_by_their_logarithms(cnn, data):
    class Halved(nn.Module):
        def forward(self, logits):
            return logits / 2

    expected = drifts(cnn.append(Halved()), data)
    assert drifts(cnn.append(nn.Softmax(1)), data) == pytest.approx(expected, rel=1e-3)


class AlwaysDropping(nn.Module):
    def forward(self, x):
        return F.dropout(x)


@pytest.mark.parametrize(
    ("layer", "message"),
    [(nn.BatchNorm1d(128, track_running_stats=False), "layer 12 has track_running"), (AlwaysDropping(), "chance")],
)
def test_a_model_without_a_fixed_answer_for_a_sample_is_refused(cnn, data, layer, message):
    with pytest.raises(ValueError, match=message):
        drifts(cnn.insert(12, layer), data)


def test_a_pruned_model_runs_and_stays_pruned(cnn, data):
    prune.l1_unstructured(cnn[12], "weight", 0.2)
    result = explorer.compare(cnn, data, data, **GIVEN)
    unlearned = result.models["high-low", 0]
    unlearned(data[0])
    assert result.runs.drift[0] > 0 and torch.equal(unlearned[12].weight == 0, cnn[12].weight == 0)


@pytest.mark.parametrize("keys", [("image", "label"), ("pixel_values", "labels"), ("scan", "Target")])
def test_a_dataset_of_dicts_gives_the_same_as_one_of_pairs(cnn, data, keys):
    class Records(Dataset):
        def __len__(self):
            return len(data[1])

        def __getitem__(self, row):
            return {"file": f"{row}.png", "row": row, keys[0]: data[0][row], keys[1]: int(data[1][row])}

    assert drifts(cnn, Records()) == drifts(cnn, data) == drifts(cnn, dict(zip(keys, data, strict=True)))


def test_data_that_leaves_its_inputs_open_is_refused(cnn, data):
    for wrong, message in (
        ([{"left": x, "right": x, "label": y} for x, y in zip(*data, strict=True)], "left, right, label"),
        (DataLoader(TensorDataset(*data)), r"Give its \.dataset"),
    ):
        with pytest.raises(ValueError, match=message):
            drifts(cnn, wrong)
