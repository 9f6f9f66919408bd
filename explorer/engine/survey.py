"""What a model is like, for processes without torch: `python -m explorer.engine.survey ORIGIN CLASSES` prints it."""

import json
import sys
from dataclasses import asdict

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from explorer.engine import layers, models
from explorer.spec import catalog
from explorer.spec.settings import Origin


def forward_flop(model: nn.Module, size: int) -> int:
    """Of one image."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 3, size, size))
    return counter.get_total_flops()


def survey(origin: Origin, classes: int = 10) -> catalog.ModelChoice:
    plan = models.blueprint(origin, classes)
    model = models.build(plan).eval()
    megabytes = sum(parameter.nbytes for parameter in model.parameters()) / 1e6
    return catalog.ModelChoice(
        label=origin.model,
        help="",
        batchnorm=bool(layers.batchnorms(model)),
        # By the recipe's pixels, so that a model with an input size of its own is charged for that.
        mflop_per_pixel=forward_flop(model, plan.preprocessing.size) / 1e6 / origin.training.size**2,
        step_ms=0.8 * megabytes,  # as for ResNet-18 and ViT-B/16
        download_mb=round(megabytes) if plan.pretrained else 0,
    )


if __name__ == "__main__":
    print("\n" + json.dumps(asdict(survey(Origin.model_validate_json(sys.argv[1]), int(sys.argv[2])))))
