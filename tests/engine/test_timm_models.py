"""`timm:` models, one of each family, with random weights."""

import json
from dataclasses import asdict

import pytest
import timm
import torch
from support import compare, image_folder, perform, request

from explorer.data import sources
from explorer.errors import UserError
from explorer.jobs import estimate, speeds
from explorer.parsing.files import resolve_with_files
from explorer.spec.origin import Origin
from explorer.spec.request import Request
from explorer.steps import finish
from explorer.store import model_profiles
from explorer.tasks.images import profile, zoo
from explorer.tasks.images.outputs import Classes
from explorer.tasks.images.wrapping import wrap

FAMILIES = {  # whether it has BatchNorm, and the input that it gets
    "test_resnet": (True, 64),
    "test_efficientnet": (True, 64),
    "mobilenetv3_small_050": (True, 64),
    "test_convnext": (False, 64),
    "test_vit": (False, 160),
    "inception_v3": (True, 96),
    "deit_tiny_distilled_patch16_224": (False, 224),
    "levit_128s": (True, 224),
}


@pytest.fixture
def profiled_here(monkeypatch):
    """Spares each test a process that loads torch."""
    monkeypatch.setattr(
        model_profiles, "_profile", lambda given, *_: json.dumps(asdict(profile.profile(Origin(**json.loads(given)))))
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_runs_on_own_images(tmp_path, profiled_here, name):
    finish(sources.add("mine", image_folder(tmp_path / "images", ("ant", "bee"), train=2, test=1)))
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=2).eval()
    torch.save(model.state_dict(), tmp_path / "mine.pt")
    given = {"dataset": "mine", "model": f"timm:{name}", "weights": tmp_path / "mine.pt", "order": "high-low"}
    (run,) = perform(Request(settings=resolve_with_files(given | {"epochs": 2, "eval_points": 1, "lr": 1e-4})))
    batchnorm, size = FAMILIES[name]
    assert (run.status, run.steps, run.spec.batchnorm) == ("done", 2, "update" if batchnorm else "frozen")
    assert run.drift > 0 and bool(run.weights_only) == batchnorm
    assert zoo.make_blueprint(run.spec, 2).preprocessing.size == size


@pytest.mark.parametrize("name", ["deit_tiny_distilled_patch16_224", "levit_128s"])
def test_dropout_comes_before_both_heads(name):
    torch.manual_seed(0)
    model, x = timm.create_model(name, num_classes=3).eval(), torch.randn(2, 3, 224, 224)
    first, second = model.get_classifier()
    first, second = (getattr(head, "linear", head) for head in (first, second))
    torch.testing.assert_close(
        wrap(model, x, Classes(2, False))(x, before_head=torch.zeros_like)[1], (first.bias + second.bias) / 2
    )


def test_a_model_is_profiled_in_a_process_of_its_own_and_forecast_by_its_size():
    given = {"dataset": "cifar10", "batch_size": None, "lr": None}
    transformer, resnet = request(model="timm:vit_small_patch16_224", **given), request(model="resnet18", **given)
    assert transformer.settings.batchnorm == "frozen" and transformer.settings.lr == resnet.settings.lr
    # timm publishes 4.6 GMACs at 224 px for the one and 1.82 for the other, which runs at 64 px here.
    costs = [
        speeds.seconds_of_parts(each.settings, model_profiles.lookup(each.settings))[0]
        for each in (transformer, resnet)
    ]
    assert costs[0] / costs[1] == pytest.approx(4.6 / (1.82 * (64 / 224) ** 2), rel=0.1)
    assert estimate.total_seconds([transformer]) > 15 * estimate.total_seconds(
        [resnet]
    )  # the download takes as long for both


def test_weights_that_only_a_url_has_are_refused_not_replaced_by_random_ones(home, profiled_here):
    before = set(home.glob("bases/*"))
    with pytest.raises(UserError, match=r"not on Hugging Face, only at https://.*--weights"):
        compare(model="timm:legacy_seresnet18")
    assert set(home.glob("bases/*")) == before


def test_a_misspelt_model_is_named_with_the_nearest(monkeypatch):
    monkeypatch.setattr(model_profiles, "_profile", lambda *_: None)
    with pytest.raises(UserError, match="Did you mean 'resnet50'"):
        compare(model="timm:resnet500")
