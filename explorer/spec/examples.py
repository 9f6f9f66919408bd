"""Comparisons that the pages open with or offer, as a link has their settings."""

# The paper's experiment in miniature. Every order survives it, whichever weights this machine trains.
EXAMPLE = {"batch_size": "4", "epochs": "1", "eval_points": "18", "lr": "1e-4"}
ANY_ORDER = EXAMPLE | {"model": "vit-micro", "lr": "auto", "order": "random,low-high,high-low,optimized,adversarial"}
