"""What is on offer. The page's choices, the command line's and the tests' all come from here."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

import numpy as np

from explorer.pieces.method import METHODS, PUBLISHED, STEP_MATCHED, STEP_MATCHED_VARIANTS
from explorer.pieces.metric import ON_REQUEST
from explorer.pieces.order import ORDERS
from explorer.pieces.proxy import PROXIES
from explorer.pieces.registry import NOTEBOOK, short_name
from explorer.pieces.task_kinds import HUGGING_FACE, IMAGES, MICRO_GPT, TASKS, TEXT, TaskKind
from explorer.spec.forget import TOFU_SUBJECTS
from explorer.user_files.kept_data import user_scores


@dataclass(frozen=True)
class Entry:
    label: str
    help: str
    tasks: tuple[TaskKind, ...] = field(default=TASKS, kw_only=True, repr=False)


@dataclass(frozen=True)
class DatasetChoice(Entry):
    classes: tuple[str, ...]
    train_counts: tuple[int, ...]
    test_counts: tuple[int, ...]
    size: int
    forget_class: int
    repository: str | None = None  # on Hugging Face
    download_mb: int = 0
    names_file: str | None = None  # in the repository, if `classes` only counts them
    tasks: tuple[TaskKind, ...] = field(default=(IMAGES,), kw_only=True, repr=False)


@dataclass(frozen=True)
class ModelChoice(Entry):
    batchnorm: bool
    mflop_per_pixel: float  # or for each token, of one forward pass; for time estimates
    step_ms: float  # what a training step costs whatever its batch size; for time estimates
    download_mb: int = 0
    tasks: tuple[TaskKind, ...] = field(default=(IMAGES,), kw_only=True, repr=False)


IN_MEMORY = "own"  # the dataset of a comparison in the Python API
DATASETS = {
    "digits": DatasetChoice(
        "Digits",
        "1,797 handwritten digits of 8×8 pixels, built in.",
        classes=tuple("0123456789"),
        train_counts=(134, 137, 133, 138, 136, 137, 136, 135, 131, 135),
        test_counts=(44, 45, 44, 45, 45, 45, 45, 44, 43, 45),
        size=8,
        forget_class=3,
    ),
    "cifar10": DatasetChoice(
        "CIFAR-10",
        "60,000 photographs of 32×32 pixels in 10 classes.",
        classes=("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
        train_counts=(5000,) * 10,
        test_counts=(1000,) * 10,
        size=32,
        forget_class=1,
        repository="uoft-cs/cifar10",
        download_mb=145,
    ),
    "tiny-imagenet": DatasetChoice(
        "Tiny ImageNet",
        "110,000 photographs of 64×64 pixels in 200 classes.",
        classes=tuple(str(index) for index in range(200)),  # the names come with the download
        train_counts=(500,) * 200,
        test_counts=(50,) * 200,
        size=64,
        forget_class=0,
        repository="zh-plus/tiny-imagenet",
        download_mb=160,
        names_file="dataset_infos.json",
    ),
    "facts": DatasetChoice(
        "Facts (text)",
        "400 questions and answers about 40 invented islands, built in.",
        classes=(),  # they come with the facts
        train_counts=(),
        test_counts=(),
        size=0,
        forget_class=0,
        tasks=(TEXT,),
    ),
    "tofu": DatasetChoice(
        "TOFU (text)",
        "4,000 questions and answers about 200 invented authors.",
        classes=TOFU_SUBJECTS,
        train_counts=(20,) * 200,
        test_counts=(20,) * 200,
        size=0,
        forget_class=0,
        repository="locuslab/TOFU",
        download_mb=3,
        tasks=(TEXT,),
    ),
}

SMALL_LANGUAGE_MODEL = "hf:EleutherAI/pythia-14m"
MODELS = {
    "cnn": ModelChoice("Small CNN", "Three convolutions with BatchNorm, trained from scratch.", True, 0.075, 2),
    "resnet18": ModelChoice("ResNet-18", "Pretrained on ImageNet; has BatchNorm.", True, 0.072, 35, 47),
    "resnet18-cifar": ModelChoice(
        "CIFAR ResNet-18", "With a 3×3 stem, at 32 px, trained from scratch.", True, 1.09, 35
    ),
    "vit-b16": ModelChoice("ViT-B/16", "A transformer pretrained on ImageNet; no BatchNorm.", False, 0.8, 300, 346),
    "vit-micro": ModelChoice("Micro ViT", "A small transformer trained from scratch; no BatchNorm.", False, 0.04, 3),
    MICRO_GPT: ModelChoice("Micro GPT", "A tiny language model, trained from scratch.", False, 2, 6, tasks=(TEXT,)),
    SMALL_LANGUAGE_MODEL: ModelChoice(
        "Pythia-14M", "A pretrained language model of 14 million weights.", False, 40, 60, 30, tasks=(TEXT,)
    ),
    "hf:HuggingFaceTB/SmolLM2-135M-Instruct": ModelChoice(
        "SmolLM2-135M", "A chat model of 135 million weights.", False, 700, 700, 270, tasks=(TEXT,)
    ),
}
TIMM = "timm:"
_OWN_MODEL = ModelChoice("Your own", "From your own code.", True, 0.1, 5)

ADAPTIVE, AS_IT_IS = "adaptive", "as-is"
RECIPES = {
    "quick": Entry("Quick", "A small input and, where needed, a subset: a model in a few minutes on two cores."),
    "standard": Entry("Standard", "More data, or all of it."),
    "paper": Entry("Paper", "The published recipe, on all the data. Meant for a GPU."),
    ADAPTIVE: Entry(
        "Adaptive", "For your own images: Quick, with more epochs for fewer images, and no mirroring.", tasks=(IMAGES,)
    ),
    AS_IT_IS: Entry("As it is", "No fine-tuning, for a model that knows the answers already.", tasks=(TEXT,)),
}


ASCENT = "ascent"
SCHEDULES = {
    PUBLISHED: Entry("Published", "As in its authors' code, with their defaults."),
    STEP_MATCHED: Entry("Step-matched", "Our variant for comparing orders: one retain batch a forget batch."),
}
_VARIANT = f" ({STEP_MATCHED})"

OPTIMIZERS = {
    "sgd-momentum": Entry("SGD with momentum", "Momentum 0.9, as in the paper's experiments."),
    "sgd": Entry("Plain SGD", "The paper's equation 1."),
    "adam": Entry("Adam", "Scales each parameter's step by its recent gradients."),
    "adamw": Entry("AdamW", "Adam with a weight decay of 0.01, as is usual for language models.", tasks=(TEXT,)),
}

BATCHNORM = {
    "update": Entry("Updating", "Batches of the forget class also move BatchNorm's running statistics."),
    "frozen": Entry("Frozen", "The statistics stay as they are, so only the weights can forget."),
}

STRICT = "strict-float32"
PRECISIONS = {
    "float32": Entry("float32", "As in plain PyTorch: on an NVIDIA card, TF32 convolutions and fused attention."),
    STRICT: Entry("Strict float32", "No TF32 and only deterministic kernels. It is slower on an NVIDIA card."),
    "bfloat16": Entry("bfloat16", "Mixed precision with float32 weights; faster where the hardware has it."),
}

CHOICES: dict[str, Mapping[str, Any]] = {
    "dataset": DATASETS,
    "model": MODELS,
    "recipe": RECIPES,
    "proxy": PROXIES,
    "order": ORDERS,
    "metric": ON_REQUEST,
    "method": METHODS,
    "schedule": SCHEDULES,
    "optimizer": OPTIMIZERS,
    "batchnorm": BATCHNORM,
    "precision": PRECISIONS,
}


def format_number(value: float) -> str:
    """Write a number with three significant digits, and small numbers as people type rates: 1e-4, 2.5e-6."""
    if not 0 < abs(value) < 0.01:
        return f"{value:.3g}"
    mantissa, exponent = f"{value:.2e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def format_exact(rate: float) -> str:
    """Write a rate with every digit, so that typing it gives the same run."""
    is_small = 0 < rate < 0.01
    return np.format_float_scientific(rate, trim="-", exp_digits=1) if is_small else repr(rate).removesuffix(".0")


def method_name(method: str, schedule: object) -> str:
    """Return a method's name for `label`, which says if it is our variant of a published one."""
    is_variant = schedule == STEP_MATCHED and method in STEP_MATCHED_VARIANTS
    return method + _VARIANT if is_variant else method


def position(field: str, value: object) -> int:
    """Return where a value stands in the lists of a setting. Those that are in none come last."""
    listed = value.removesuffix(_VARIANT) if field == "method" and isinstance(value, str) else value
    return [*CHOICES.get(field, ()), listed].index(listed)


def label(field: str, value: object) -> str:
    """Return how a setting's value reads on a page."""
    if isinstance(value, float):
        return format_number(value)
    if field == "scores" and value:
        return user_scores.described(str(value))
    if field == "method" and str(value).endswith(_VARIANT):
        return label(field, str(value).removesuffix(_VARIANT)) + _VARIANT
    if field == "model" and str(value).startswith((NOTEBOOK, HUGGING_FACE)) and value not in MODELS:
        return short_name(str(value)).rpartition("/")[2]
    choice = CHOICES.get(field, {}).get(str(value))
    return choice.label if choice else str(value)


def exact_label(field: str, value: object) -> str:
    """Return a label in which a number has every digit, and a switch or a missing value reads as on or off."""
    if value is None or isinstance(value, bool):
        return "on" if value else "off"
    return format_exact(value) if isinstance(value, float) else label(field, value)


def order_name(order: str) -> str:
    """Return a built-in order as it is typed, and a user's as it is called."""
    return order if order in ORDERS else label("order", order)


def method_labels(names: Iterable[str]) -> dict[str, str]:
    """Return a label for each method. Users' functions of one name get their files, and versions their digests."""
    methods = list(dict.fromkeys(names))

    def spellings(name: str) -> list[str]:
        typed = name.removeprefix(NOTEBOOK)
        return [label("method", name), typed.partition("@")[0], typed]

    uses = Counter(spelling for name in methods for spelling in set(spellings(name)))
    return {name: next((spelling for spelling in spellings(name) if uses[spelling] == 1), name) for name in methods}


def make_distinct(labels: Iterable[str]) -> list[str]:
    """Return the labels, with a number after each that would repeat an earlier one."""
    result: dict[str, None] = {}
    for label in labels:
        numbered = (f"{label} ({number})" for number in count(2))
        result[next(candidate for candidate in chain([label], numbered) if candidate not in result)] = None
    return list(result)


def model_choice(name: str) -> ModelChoice:
    """Return the entry whose defaults a model has: ResNet-18's for a `timm:` one, and Pythia's for an `hf:` one."""
    like = MODELS[SMALL_LANGUAGE_MODEL] if name.removeprefix(NOTEBOOK).startswith(HUGGING_FACE) else _OWN_MODEL
    return MODELS.get(name, MODELS["resnet18"] if name.startswith(TIMM) else like)
