"""Whether rounding the weights undoes the unlearning, as Zhang et al. (arXiv 2410.16454) found that it can."""

from functools import partial

from explorer.pieces.engine_types import Examined
from explorer.pieces.metric import METRICS, Metric
from explorer.pieces.task_kinds import TEXT
from explorer.steps import Steps

GROUP = 128  # weights that share a scale


def after_rounding(bits: int, examined: Examined) -> Steps[float]:
    rounded = examined.model.rounded(bits, GROUP)
    return (yield from examined.setup.evaluator.predict(rounded, examined.setup.splits.forget)).percent_known


for _bits in (8, 4):
    METRICS.add(
        Metric(
            partial(after_rounding, _bits),
            "Forget probability after the weights of the model's blocks are rounded to the nearest of "
            f"{2**_bits} levels.",
            f"rounded_to_{_bits}_bits",
            f"Rounded to {_bits} bits",
            needs=("model",),
            position=7,
            tasks=(TEXT,),
            recovers=f"rounding to {_bits} bits gives",
        )
    )
