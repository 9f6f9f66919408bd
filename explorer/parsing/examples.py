"""The settings that the Run page opens with, and those of the Theory page."""

from explorer.parsing import options
from explorer.spec.request import Request

# As a link has them. Every order survives this miniature of the paper, whichever weights this machine trains.
EXAMPLE = {"batch_size": "4", "epochs": "1", "eval_points": "18", "lr": "1e-4"}
THEORY_MODELS = ("vit-micro", "cnn")


def theory_request(model: str, pair: tuple[int, int] | None = None) -> Request:
    """Return a check on digits, under the conditions that the equations need. No pair means the two extreme samples."""
    conditions = {"optimizer": "sgd", "batchnorm": "frozen", "ascent_dropout": False, "batch_size": 16}
    return Request(kind="theory", settings=options.resolve({"model": model, "lr": 2e-3} | conditions), pair=pair)
