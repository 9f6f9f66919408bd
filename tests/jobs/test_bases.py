import json
import math

import pytest
import timm
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import CPU, SHORT, compare, image_folder, perform, request

from explorer.data import datasets, sources
from explorer.engine.models import finetune
from explorer.errors import UserError
from explorer.jobs import originals
from explorer.parsing import options
from explorer.parsing.files import resolve_with_files
from explorer.pieces.task_kinds import IMAGES, offered
from explorer.spec import catalog
from explorer.spec.request import Request
from explorer.steps import Progress, finish
from explorer.store import tensors, weights
from explorer.tasks.images import zoo


def test_an_interrupted_fine_tune_resumes_from_its_last_epoch(home):
    spec = options.resolve({}).original
    data = finish(originals.load_training_data(spec, CPU))
    whole = finish(originals.load_or_train(spec, data)).digest
    weights.original_path(spec.id).unlink()

    first = originals.load_or_train(spec, data)
    next(event for event in first if event.fraction > 0.55)
    first.close()
    progress = []
    assert finish(originals.load_or_train(spec, data), progress.append).digest == whole
    assert min(each.fraction for each in progress) == 0.5
    assert not weights.checkpoint_path(spec.id).exists()
    assert not [event for event in originals.load_or_train(spec, data) if isinstance(event, Progress)]


def test_a_truncated_base_gets_a_message_and_is_made_again():
    (finished,) = compare(order="random")
    path = weights.original_path(finished.spec.original.id)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match="cut short"):
        compare(order="high-low")
    assert compare(order="random,high-low")[0] == finished


def test_plain_timm_loads_and_feeds_the_final_weights():
    (run,) = compare(model="vit-micro", order="high-low", lr=3e-3)
    with safe_open(weights.run_path(run.id), "pt") as file:
        notes = {name: json.loads(value) for name, value in file.metadata().items()}
    model = timm.create_model(notes["timm_name"], **notes["timm_arguments"]).eval()
    model.load_state_dict(load_file(weights.run_path(run.id)))
    images, how = datasets.load("digits", "published"), notes["preprocessing"]
    x = (torch.tensor(images.test_images) / 255 - torch.tensor(how["mean"])) / torch.tensor(how["std"])
    right = model(x.permute(0, 3, 1, 2)).argmax(1).numpy() == images.test_labels
    assert 100 * right.mean() == pytest.approx(run.final.test_acc) != run.original.test_acc


def with_weights(path, **given):
    return perform(Request(settings=resolve_with_files(SHORT | {"order": "random", "weights": path} | given)))


@pytest.mark.parametrize(
    "save",
    [
        save_file,
        torch.save,
        lambda state, path: torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in state.items()}}, path),
    ],
)
def test_own_weights_take_the_place_of_fine_tuning(home, tmp_path, save):
    (usual,) = compare(order="random", ascent_dropout=False)
    save(load_file(weights.original_path(usual.spec.original.id)), tmp_path / "mine")
    before = set(home.glob("bases/*"))
    (own,) = with_weights(tmp_path / "mine")
    assert own.final == usual.final and own.id != usual.id
    assert set(home.glob("bases/*")) == before


def test_weights_that_do_not_fit_name_the_layer(cnn, tmp_path):
    torch.save(cnn.state_dict() | {"12.weight": torch.zeros(7, 128)}, tmp_path / "mine.pt")
    with pytest.raises(UserError, match=r"12\.weight has shape \(7, 128\) where the model has \(10, 128\)"):
        with_weights(tmp_path / "mine.pt")


def test_truncated_weights_and_pickled_models_are_refused(cnn, tmp_path):
    torch.save(cnn, tmp_path / "whole-model.pt")
    torch.save(cnn.state_dict(), short := tmp_path / "short.pt")
    short.write_bytes(short.read_bytes()[:9000])
    for file, cause in (("whole-model.pt", "whole pickled model"), ("short.pt", "cut short")):
        with pytest.raises(UserError, match=cause):
            with_weights(tmp_path / file)


@pytest.mark.parametrize("recipe", offered(catalog.RECIPES, IMAGES))
@pytest.mark.parametrize("model", offered(catalog.MODELS, IMAGES))
@pytest.mark.parametrize("dataset", offered(catalog.DATASETS, IMAGES))
def test_every_model_takes_the_input_of_every_recipe(dataset, model, recipe):
    plan = zoo.make_blueprint(request(dataset=dataset, model=model, recipe=recipe).settings, classes=7)
    with torch.device("meta"):
        size = plan.preprocessing.size
        assert zoo.build(plan)(torch.empty(2, 3, size, size)).shape == (2, 7)


def test_final_weights_stay_under_the_cap_and_can_be_made_again(home, monkeypatch):
    (first,) = compare(order="high-low")
    bits = tensors.digest(tensors.load(weights.run_path(first.id))[0])
    monkeypatch.setenv("EXPLORER_WEIGHTS_GB", "0.001")
    compare(seeds="1,2")
    assert 0 < sum(path.stat().st_size for path in home.glob("weights/*")) <= 1e6
    assert not weights.run_path(first.id).exists()
    perform(request("weights", order="high-low"))
    assert tensors.digest(tensors.load(weights.run_path(first.id))[0]) == bits


@pytest.mark.parametrize(("bfloat16_seconds", "chosen"), [(0.5, "bfloat16"), (0.95, "float32"), (3, "float32")])
def test_fine_tuning_takes_bfloat16_only_where_it_was_timed_faster(workspaces, monkeypatch, bfloat16_seconds, chosen):
    timed = []

    def time_steps(*arguments):
        timed.append((yield from finetune.time_steps(*arguments)))
        return {"float32": 1, "bfloat16": bfloat16_seconds}

    monkeypatch.setattr(originals, "supports_bfloat16", lambda _: True)
    monkeypatch.setattr(originals, "time_steps", time_steps)
    workspace, spec = finish(workspaces.get(options.resolve({}), CPU)), options.resolve({"input_size": 16}).original
    for _ in range(2):
        assert (
            finish(originals._faster_precision(spec, workspace.original.model, workspace.original.data.train)) == chosen
        )
    (seconds,) = timed
    assert 0 < min(seconds.values()) <= max(seconds.values()) < math.inf


def test_own_images_get_a_recipe_that_is_sized_by_steps(tmp_path):
    finish(sources.add("mine", image_folder(tmp_path / "images")))
    recipe = options.resolve({"dataset": "mine"}).training
    assert [recipe.epochs_for(images) for images in (30, 3200, 6400, 100_000)] == [30, 10, 5, 3] and not recipe.flips
    assert options.resolve({"dataset": "mine", "recipe": "quick"}).training.epochs_for(3200) == 3
    (run,) = compare(dataset="mine", recipe=None, input_size=8, order="random")
    assert (run.spec.recipe, run.original.test_acc) == ("adaptive", 100)
