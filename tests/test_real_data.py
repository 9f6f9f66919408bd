"""Real images and real pretrained weights. EXPLORER_TEST_DATA names the folder that holds the two archives."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import REAL_DATA, perform, request

from explorer.data import datasets, hub, sources
from explorer.spec.recipes import Recipe, SampleSizes
from explorer.spec.tasks import images
from explorer.steps import finish
from explorer.tasks.images import zoo
from explorer.tasks.images.preprocessing import recipe_samples

pytestmark = pytest.mark.skipif(
    not REAL_DATA, reason="EXPLORER_TEST_DATA is not set; these need real images and the network"
)


def test_cifar10_with_resnet18_shows_the_papers_order(cifar10_subset, monkeypatch):
    info, skipped = finish(sources.add("cifar10", cifar10_subset(200, 200)))
    assert "lossy re-encode" in info.source and not skipped
    quick = images.recipe_for("cifar10", "resnet18", "quick")
    monkeypatch.setattr(images, "recipe_for", lambda *_: replace(quick, size=48, epochs=1, lr=4e-3, test_per_class=50))
    monkeypatch.setattr(images, "sample_sizes", lambda *_: SampleSizes(100, 20, 20, 20))
    low_high, high_low = perform(
        request(dataset="cifar10", model="resnet18", order="low-high,high-low", lr=0, eval_points=1)
    )
    # An epoch on 2,000 images at 48 px gives about 45%, which rounding moves by several points. What matters is that
    # the labels fit the images: chance is 10%, and a class with shuffled or shifted labels would stay near it.
    assert low_high.original.test_acc > 30 and sum(each > 15 for each in low_high.original.per_class) >= 8
    assert "500 of 2,000 test" in low_high.provenance.subset
    assert high_low.final.forget_train_acc < low_high.final.forget_train_acc < low_high.original.forget_train_acc


def test_googles_vit_recognizes_tiny_imagenet_at_another_input_size():
    info, skipped = finish(sources.add("tiny-imagenet", Path(REAL_DATA, "tiny-imagenet-20.tar.xz")))
    assert (info.train_counts, info.test_counts, skipped) == ([500] * 20, [50] * 20, [])
    assert "Egyptian cat" in info.classes

    plan = zoo.make_blueprint(request(dataset="tiny-imagenet", model="vit-b16").settings, 20)
    model = zoo.build(plan, pretrained=finish(hub.download(zoo.GOOGLE_VIT, "model.safetensors"))).module.eval()
    few = Recipe(plan.preprocessing.size, 1, 0, classes=5, train_per_class=5, test_per_class=5)
    splits = recipe_samples(datasets.load("tiny-imagenet", info.revision), few, plan.preprocessing)
    with torch.no_grad():
        train, test = (model.forward_head(model.forward_features(s.tensors()[0]), pre_logits=True) for s in splits)
    centres = torch.stack([train[splits[0].labels == label].mean(0) for label in range(5)])
    assert (torch.cdist(test, centres).argmin(1).numpy() == splits[1].labels).mean() > 0.5  # chance is 0.2
