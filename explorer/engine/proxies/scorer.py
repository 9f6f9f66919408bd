"""What a proxy makes: a function from a batch of samples to their scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from explorer.engine.samples import Samples


class Scored(NamedTuple):
    values: np.ndarray
    logits: Tensor | None = None  # of a plain forward pass, if the proxy made one


Scorer = Callable[[Samples], Scored]
