"""The one place where settings that were not given get their values: for commands, pages, sweeps and the API."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from explorer.errors import UserError
from explorer.pieces import method_parameters
from explorer.pieces.method import METHODS, PUBLISHED, STEP_MATCHED, STEP_MATCHED_VARIANTS, method_class
from explorer.pieces.task_kinds import TASKS, offered, task_of_model
from explorer.spec import catalog, computed_orders
from explorer.spec.comparison import Comparison
from explorer.spec.forget import ForgetSet
from explorer.spec.settings import MAX_STEPS, DataSizes, Settings


def dropout_by_default(settings: Settings) -> bool:
    """Return whether to add dropout during ascent. A model that someone else trained is unlearned as it is."""
    trained_by_us = not settings.weights and settings.dataset != catalog.IN_MEMORY
    method = settings.method_class
    our_own_loop = method.schedule == STEP_MATCHED and method.uses_lr
    return trained_by_us and our_own_loop and bool(settings.usual_settings.get("ascent_dropout", True))


def holds_out_retain_by_default(settings: Settings) -> bool:
    """Return whether a method leaves the reported retain samples alone. A step-matched one needs few of the rest."""
    return settings.schedule == STEP_MATCHED and settings.method_class.uses_lr and not settings.repair_epochs


def _usual_settings(draft: Comparison, sizes: DataSizes, class_sizes: Sequence[int]) -> dict[str, Any]:
    """Return the settings that suit a dataset, model, optimizer, BatchNorm mode and method."""
    usual = draft.task_defaults.usual_steps(draft, sizes.requests, class_sizes) | {
        "ascent_dropout": dropout_by_default(draft),
        "hold_out_retain": holds_out_retain_by_default(draft),
        # A tenth of the rate that the model was trained at. Adam takes larger steps than SGD at the same rate.
        "repair_lr": float(f"{draft.training.lr / (10 if draft.optimizer.startswith('adam') else 1):.2g}"),
    }
    usual |= ({"lr": 1e-5} if draft.dataset == catalog.IN_MEMORY else {}) | draft.usual_settings
    if draft.schedule == PUBLISHED or not draft.method_class.uses_lr:
        usual["eval_points"] = max(2, 8 // int(str(draft.usual_settings.get("epochs", 1))))
    return usual


def _schedule(given: Mapping[str, Any]) -> object:
    """Return the schedule that is asked for or implied. A setting that only the step-matched one has implies it."""
    name, asked = str(given.get("method", catalog.ASCENT)), given.get("schedule")
    if asked not in (None, *catalog.SCHEDULES):
        return asked  # and is then refused
    if name not in STEP_MATCHED_VARIANTS:
        return METHODS[name].schedule if name in METHODS else STEP_MATCHED
    weighted = "retain_weight" in given and not method_class(name, PUBLISHED).uses_retain_weight
    return asked or (STEP_MATCHED if weighted or "shared_pass" in given else PUBLISHED)


def _refuse_what_suits_another_task(draft: Comparison, given: Mapping[str, Any]) -> None:
    task = draft.task
    for name, value in task.unused_settings.items():
        if name in given and getattr(draft, name) != value:
            raise UserError(f"The setting {name} does not apply to {task.name}. Leave it out.")
    for field in ("recipe", "proxy", "optimizer", "method"):
        choices, value = catalog.CHOICES[field], getattr(draft, field)
        chosen = draft.method_class if field == "method" else choices.get(value)
        if task not in getattr(chosen, "tasks", TASKS):
            raise UserError(
                f"The {field} {value} is not for {task.name}. Choose from: {', '.join(offered(choices, task))}."
            )


def draft_of(given: Mapping[str, Any]) -> Comparison:
    """Validate what was given, with placeholders for the settings whose defaults depend on the rest."""
    placeholders = {"forget_class": 0, "lr": 0, "batch_size": 1, "epochs": 1, "eval_points": 1}
    task = task_of_model(str(given.get("model")))
    schedule = _schedule(given)
    method = given.get("method", catalog.ASCENT)
    settled = {"schedule": schedule, "proxy": given.get("proxy", task.usual_proxy)}
    settled["method"] = task.published_forms.get(str(method), method) if schedule == PUBLISHED else method
    draft = Comparison.model_validate(placeholders | dict(given) | settled)
    _refuse_what_suits_another_task(draft, given)
    usual = draft.usual_settings
    return draft.replace(**{name: usual[name] for name in ("optimizer", "batchnorm") if name in usual.keys() - given})


def _without_a_learning_rate(draft: Comparison) -> dict[str, Any]:
    """Return the settings that a method cannot use if it takes no steps of ours, as they are always stored."""
    label = draft.method_class.label
    is_clipped = draft.clip_norm is not None and not draft.repair_epochs
    if is_clipped or (draft.match_forget is not None and not draft.has_lr):
        remedy = " To match it, name the parameter that makes it forget more: --lr-param NAME"
        fault = f"{label} has no learning rate or gradient of ours, so it cannot be matched or clipped."
        raise UserError(fault if draft.method in METHODS else fault + remedy)
    for name, unset in (("lr", 0), ("epochs", 1)):
        if name in draft.parameters and getattr(draft, name) != unset:
            raise UserError(f"{label} has its own {name}. Set that as a parameter: {name}={getattr(draft, name)}")
    tunable = draft.method_class.tuned_parameters
    unused: dict[str, Any] = {"epochs": 1}
    if not draft.has_lr:
        unused |= {"lr": 0, "auto_lr": False, "tuned": bool(tunable) and draft.parameters.keys().isdisjoint(tunable)}
    if not draft.repair_epochs:
        unused |= {"optimizer": "sgd-momentum", "ascent_dropout": False}
        unused |= {} if draft.trains_on_forget else {"batchnorm": "frozen"}
    return unused


def _refuse_equal_labels(draft: Comparison) -> None:
    for field in ("order", "metric"):
        labels = Counter(catalog.label(field, name) for name in getattr(draft, field))
        if repeated := [label for label, count in labels.items() if count > 1]:
            raise UserError(f"Two of the {field}s are called '{repeated[0][:80]}'. Put NAME= before each, to name it.")


def with_defaults(
    given: Mapping[str, Any], class_sizes: Sequence[int], has_batchnorm: bool, forget_set: ForgetSet | None = None
) -> Comparison:
    """Complete and check a comparison. `forget_set` is needed only where it is a list that is not stored."""
    draft, given = draft_of(given), dict(given)
    if draft.computed_orders:
        given = computed_orders.with_implied_settings(given, forget_set or draft.forget_set, draft.task)
        draft = draft_of(given)
    _refuse_equal_labels(draft)
    sizes = draft.data_sizes(class_sizes, forget_set)
    usual = _usual_settings(draft, sizes, class_sizes)
    if not given.keys() & {"lr", "match_forget", "auto_lr", "tuned"}:
        is_tuned = draft.schedule == PUBLISHED or draft.lr_param is not None
        usual |= {"tuned": True} if is_tuned else draft.task_defaults.usual_search(draft)
    if draft.match_forget is not None:  # each run then finds its own
        given.pop("lr", None)
    given |= {"schedule": draft.schedule, "method": draft.method, "proxy": draft.proxy}
    if variant := draft.method_class.usual_parameters(draft.dataset, forget_set or draft.forget_set):
        given["param"] = variant | method_parameters.as_texts(given.get("param"))
    if not draft.method_class.uses_lr:
        given |= _without_a_learning_rate(draft)
    if not draft.repair_epochs:
        given["repair_lr"] = 0
    given["forget_seed"] = draft.forget_set.seed  # which is 0 unless the set is a random share
    if not has_batchnorm:
        given["batchnorm"] = "frozen"  # there are no statistics to update
    settings = Comparison.model_validate(usual | given)
    steps = sum(settings.epoch_steps(sizes))
    if settings.computed_orders:
        computed_orders.check(settings, len(sizes.requests), sum(sizes.requests))
    if steps > MAX_STEPS:
        raise UserError(f"That is {steps:,} steps; the limit is {MAX_STEPS:,}. Use fewer epochs or larger batches.")
    return settings
