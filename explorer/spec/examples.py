"""The comparison that the Run page opens with, as a link has its settings."""

# The paper's experiment in miniature. Every order survives it, whichever weights this machine trains.
EXAMPLE = {"batch_size": "4", "epochs": "1", "eval_points": "18", "lr": "1e-4"}
