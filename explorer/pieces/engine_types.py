"""The types of what the engine hands to a piece. They only annotate, so at run time none of them is loaded."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor as Tensor

    from explorer.engine.audit.examined import Examined as Examined
    from explorer.engine.method_context import Batch as Batch
    from explorer.engine.method_context import Context as Context
    from explorer.engine.models.adapter import ModelAdapter as ModelAdapter
    from explorer.engine.models.adapter import Outputs as Outputs
    from explorer.engine.predictions import Predictions as Predictions
    from explorer.engine.predictions import PredictionsBySplit as PredictionsBySplit
    from explorer.engine.samples import Samples as Samples
    from explorer.records.audits import Audit as Audit
    from explorer.spec.forget import ForgetSet as ForgetSet
    from explorer.spec.origin import Origin as Origin
    from explorer.spec.settings import Settings as Settings
else:
    Tensor = Examined = Batch = Context = ModelAdapter = Predictions = PredictionsBySplit = Samples = Any
    Audit = ForgetSet = Origin = Outputs = Settings = Any
