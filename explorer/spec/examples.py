"""The Run page's opening example, and the questions that one click asks of it. Each is a link's settings."""

# With frozen statistics few rates forget in part, and they move with the base. So the rate is searched for.
EXAMPLE = {"batchnorm": "frozen", "batch_size": "4", "epochs": "1", "eval_points": "18", "lr": "auto"}
ANY_ORDER = "How much can order do?"
QUESTIONS = {
    "Does the order matter?": EXAMPLE,
    "Is it only BatchNorm?": EXAMPLE | {"batchnorm": "update", "lr": "0"},
    "Is it only the rate?": EXAMPLE | {"match_forget": "50"},
    ANY_ORDER: EXAMPLE | {"model": "vit-micro", "order": "random,low-high,high-low,optimized,adversarial"},
    "And with another method?": EXAMPLE | {"method": "neggrad+", "schedule": "step-matched"},
}
