"""A model's size and cost, for processes without torch: `python -m explorer.tasks.images.profile ORIGIN CLASSES`."""

import json
import sys

import torch
from torch.utils.flop_counter import FlopCounterMode

from explorer.spec import catalog
from explorer.spec.origin import Origin
from explorer.tasks.images import zoo
from explorer.tasks.images.classifier import Classifier
from explorer.tasks.images.preprocessing import Preprocessing


def forward_flop(model: Classifier, preprocessing: Preprocessing) -> int:
    """Count the floating-point operations of one image's forward pass."""
    model.set_mode(update_statistics=False)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(preprocessing(torch.zeros(1, preprocessing.size, preprocessing.size, 3)))
    return counter.get_total_flops()


def profile(origin: Origin, classes: int = 10) -> catalog.ModelChoice:
    blueprint = zoo.make_blueprint(origin, classes)
    model = zoo.build(blueprint)
    megabytes = sum(parameter.nbytes for parameter in model.module.parameters()) / 1e6
    return catalog.ModelChoice(
        label=origin.model,
        help="",
        batchnorm=bool(model.batchnorm_layers),
        # By the recipe's pixels, so that a model with an input size of its own is charged for that.
        mflop_per_pixel=forward_flop(model, blueprint.preprocessing) / 1e6 / origin.training.size**2,
        step_ms=0.8 * megabytes,  # as for ResNet-18 and ViT-B/16
        download_mb=round(megabytes) if blueprint.pretrained else 0,
    )


if __name__ == "__main__":
    measured = profile(Origin.model_validate_json(sys.argv[1]), int(sys.argv[2]))
    print("\n" + json.dumps({name: value for name, value in vars(measured).items() if name != "tasks"}))
