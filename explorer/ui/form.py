"""The pickers for a comparison. They start from the page's link and keep it up to date."""

import re

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from explorer.data import datasets, small_table
from explorer.errors import UserError
from explorer.jobs import client
from explorer.loading import attempts
from explorer.parsing import forget_parser, options
from explorer.parsing.files import save_sample_list, with_checked_orders, with_scores
from explorer.pieces import order_names
from explorer.pieces.method import METHODS, STEP_MATCHED_VARIANTS, UserFunction, method_class
from explorer.pieces.proxy import OWN_SCORES
from explorer.pieces.task_kinds import offered
from explorer.spec import catalog
from explorer.spec.comparison import Comparison, title
from explorer.spec.forget import LAST_PERCENT, ForgetSet
from explorer.spec.image_settings import PREPROCESSING_OPTIONS
from explorer.spec.origin import Origin
from explorer.store import model_profiles
from explorer.ui import elements, links, visitor
from explorer.ui.form_fields import Form
from explorer.user_files.kept_data import user_scores
from explorer.user_files.user_code import KEPT_CODE
from explorer.wording.differences import describe_settings
from explorer.wording.escaping import markdown

MAIN = ("dataset", "model", "proxy", "batch_size", "lr")
_TYPED, _LISTED = "Another set…", "Listed samples…"
_SETS = (
    "Type cat+dog together, cat then dog in turn, 10% of all, cat:20% of one class, hardest:4% with the lowest margins."
)


def _linked() -> dict[str, str]:
    return {key: value for key, value in st.query_params.items() if key in options.NAMES}


def linked_metrics() -> tuple[str, ...]:
    """Return the further metrics that the page's link asks for."""
    return options.resolve({"metric": st.query_params["metric"]}).metric if "metric" in st.query_params else ()


def _of_link(link: dict[str, str], launched: Comparison | None) -> Comparison:
    if launched is None:
        return options.resolve(link)
    # Links have given a job's class by its bare index, which may be the name of another.
    same = (link.get("dataset"), link.get("forget_class")) == (launched.dataset, str(launched.forget_class))
    return options.resolve(link | ({"forget_class": launched.forget_class} if same else {})) if link else launched


def current_form_version(place: str) -> int:
    """Return the number of the form that is on screen, if it wrote the link, or else 0."""
    state = st.session_state
    on_screen = any(key.startswith(f"form-{state.get('form_round')}-") for key in map(str, state))
    return state.form_round if on_screen and (place, _linked()) == state.form_link else 0


def _start(place: str, fallback: Comparison | None, example: dict[str, str]) -> Comparison:
    """Return the settings of the link, read anew unless the form that is on screen wrote it."""
    state = st.session_state
    if not current_form_version(place):
        state.form_round, state.form_link = state.get("form_round", 0) + 1, (place, _linked())
        state.form_typed, state.form_values = {}, {}
        try:
            names_code = ":" in (model := _linked().get("model", "")) and model not in catalog.MODELS
            names_code = names_code or bool(re.search(r":\w+@", " ".join(_linked().values())))
            if names_code and visitor.identity() != client.OWNER:
                raise UserError("In a classroom only the built-in models and methods can be run.")
            state.form_start = _of_link(_linked() or ({} if fallback else example), fallback)
        except UserError as error:
            st.error(markdown(f"This link's settings cannot be used, so the defaults are shown. {error}"))
            state.form_start = options.resolve({})
    return state.form_start


def _offered(form: Form, field: str) -> list[str]:
    """Return the task's built-in choices and, for the owner, the code that was registered in a terminal."""
    has_own = visitor.identity() == client.OWNER and (field != "model" or form.start.task.has_classes)
    return [*offered(catalog.CHOICES[field], form.start.task), *(KEPT_CODE[field].names() if has_own else [])]


def _start_anew_for_another_task(form: Form) -> None:
    """Few settings carry over from images to text, so a dataset of the other kind gets its own defaults."""
    if datasets.describe(dataset := form.given["dataset"]).task is not form.start.task:
        links.update_query({"dataset": dataset}, dropping=[*options.NAMES, "job", *attempts.history(links.current())])
        st.rerun()


def _lr_parameter(form: Form) -> None:
    method = METHODS[form.given["method"]]
    if issubclass(method, UserFunction) and method.number_parameters():
        form.select("lr_param", [None, *method.number_parameters()])
    else:
        form.given["lr_param"] = None


def _has_lr(form: Form) -> bool:
    return METHODS[form.given["method"]].uses_lr or form.given["lr_param"] is not None


def _draw(form: Form, front: DeltaGenerator, more: DeltaGenerator | None) -> None:
    """Draw the five main choices in front, and all else under More. Each comes after those that its default follows."""
    with form.within(front):
        form.select("dataset", datasets.names())
        _start_anew_for_another_task(form)
        form.select("model", _offered(form, "model"))
        form.select("proxy", _offered(form, "proxy"))
    first_of_more = more and more.container()
    with form.within(more):
        form.select("method", _offered(form, "method"))
        if form.given["method"] in STEP_MATCHED_VARIANTS:
            form.select("schedule")
        else:
            form.given["schedule"] = METHODS[form.given["method"]].schedule
        _lr_parameter(form)
        form.select("recipe")
        form.select("optimizer")
        origin = {field: form.given[field] for field in ("dataset", "model", "recipe")}
        form.given |= form.start.task.unused_settings
        if form.start.task.has_batchnorm:
            form.select("batchnorm", disabled=not model_profiles.lookup(Origin(**origin)).batchnorm)
    with form.within(first_of_more):
        _forget_set(form, form.usual(origin), front)
        is_matched = _equal_forgetting(form)
    with form.within(front):
        _batch_size_and_rate(form, is_matched)
    _rest(form, more)


def _summary(form: Form, chosen: Comparison) -> list[str]:
    """Say what is forgotten and how, and which other settings under More are not as usual."""
    usual = form.usual({name: getattr(chosen, name) for name in ("dataset", "model", "method")})
    unsaid = (*MAIN, "method", "schedule", "forget", "forget_class", "match_forget", "eval_points", *options.FILES)
    unusual = [name for name in options.NAMES if name not in unsaid and getattr(chosen, name) != getattr(usual, name)]
    forgotten = chosen.forget_set.label(datasets.describe(chosen.dataset, chosen.revision).classes)
    how = catalog.label("method", chosen.method_name)
    sentences = [", ".join(filter(None, [f"Forgets '{forgotten}' by {how}", describe_settings(chosen, unusual)])) + "."]
    if chosen.ignores_order:
        sentences.append("No order can change this method, so it runs once.")
    if chosen.computed_orders and form.given["match_forget"] is None:
        sentences.append(f"Computed orders are compared at equal forgetting: here at {chosen.match_forget:g}%.")
    return sentences


def settings(
    place: str, fallback: Comparison | None = None, example: dict[str, str] | None = None, is_more_open: bool = False
) -> tuple[Comparison | None, DeltaGenerator, DeltaGenerator | None]:
    """Draw the form. Returns the comparison, None if it is not valid; a place for a button; and More, if it is open."""
    form = Form(_start(place, fallback, example or {}))
    front, action = st.container(gap="xsmall"), st.container(gap="xsmall")
    expander = st.expander("More", is_more_open, key="more", on_change="rerun")
    more = expander if expander.open else None
    _draw(form, front, more)
    try:
        with front:
            chosen = with_checked_orders(_with_own_files(form))
    except UserError as error:
        form.mistakes.append(str(error))
    if form.mistakes:
        action.error(markdown(form.mistakes[0]))
        return None, action, more
    with front:
        elements.caption(_summary(form, chosen))
    st.session_state.form_link = place, links.settings_query(chosen)
    links.update_query(links.settings_query(chosen), dropping=options.NAMES)
    return chosen, action, more


def _forget_set(form: Form, usual: Comparison, front: DeltaGenerator) -> None:
    """Draw the picker of the forget set: the classes, an example of each other form, and a field for any other."""
    info = datasets.describe(usual.dataset)
    names = info.classes[: usual.training.classes]
    start = form.start if form.start.dataset == usual.dataset else usual
    within = all(label < len(names) for request in start.forget_set.requests for label in request)
    initial, (a, b) = (start if within else usual).forget_set, (names * 2)[:2]
    examples = [f"{a}+{b}", f"{a} then {b}"] if len(names) > 2 else []
    named = [] if usual.task.has_classes else list(LAST_PERCENT)
    shares = ["10%", f"{a}:20%", "hardest:4%"]
    choices = list(dict.fromkeys([*named, *names, initial.name(names), *examples, *shares, _TYPED, _LISTED]))
    key, labels = form.key("forget"), {initial.name(names): initial.label(names)} if initial.listed else {}

    def draw(last: str) -> str | None:
        question = f"Forget {usual.task.words.group} or set"
        return st.selectbox(question, choices, choices.index(last), lambda text: labels.get(text, text), key)

    typed, kept = form.value(key, initial.name(names), draw), st.session_state.form_values
    if typed == _TYPED:  # in a field of its own, since a picker would complete what is typed to one of its options
        own_key = f"{key}-typed"
        typed = form.value(own_key, "10%", lambda last: st.text_input("Forget set", last, 600, own_key, help=_SETS))
    try:
        if typed == _LISTED:
            upload = front.file_uploader("List of samples", key=f"{key}-list", max_upload_size=small_table.MAX_MB)
            if not upload:
                raise UserError("Upload a CSV file with a row of the training split, or a file name, on each line.")
            typed = save_sample_list(usual, upload.getvalue(), upload.name)
        kept[f"{key}-valid"] = forget_parser.read(info, usual.training, typed)
    except UserError as error:
        form.mistakes.append(str(error))
    form.given |= kept.get(f"{key}-valid", initial).fields()  # after a mistake, the others follow the last valid set


def _equal_forgetting(form: Form) -> bool:
    if not _has_lr(form):
        return False
    key, help_text = form.key("auto_lr"), Comparison.model_fields["match_forget"].description
    is_on = form.initial("match_forget") is not None
    return form.value(key, is_on, lambda last: st.toggle(title("match_forget"), last, key=key, help=help_text))


def _batch_size_and_rate(form: Form, is_matched: bool) -> None:
    """Draw the field for one learning rate for all orders or, at equal forgetting, a target in its place."""
    if not METHODS[form.given["method"]].uses_lr:
        form.given["epochs"] = None
    if not _has_lr(form):
        form.typed("batch_size")
        form.given |= dict.fromkeys(("lr", "match_forget"))
        return
    left, right = st.columns(2, gap="xsmall")
    with left:
        form.typed("batch_size")
    with right:
        if is_matched:
            target, key = form.initial("match_forget"), form.key("match_forget")
            shown = catalog.format_exact(
                ForgetSet.parse(form.given["forget"]).default_target(form.start.task) if target is None else target
            )
            typed = form.value(key, shown, lambda last: st.text_input("Forget to (%)", last, max_chars=40, key=key))
            form.given |= {"match_forget": typed, "lr": None}
        else:
            form.typed("lr")
            form.given["match_forget"] = None


def _field_by_type(form: Form, field: str) -> None:
    if field in catalog.CHOICES:
        form.select(field)
    elif Comparison.model_fields[field].annotation is bool:
        form.ask(st.toggle, field)
    elif field == "param" and not method_class(form.given["method"], form.given["schedule"]).parameter_help():
        form.given[field] = None
    elif Comparison.model_fields[field].default is None:
        is_usual = field in ("param", "weights_key", *PREPROCESSING_OPTIONS)
        form.typed(field, placeholder="as usual" if is_usual else "off")
    else:
        form.typed(field)


def _rest(form: Form, more: DeltaGenerator | None) -> None:
    """Draw a picker for every setting that has none yet, unless it cannot matter under those before it."""
    with form.within(more):
        form.several("order", _offered(form, "order"), accept_new_options=True)
        form.several("metric", _offered(form, "metric"))
        form.typed("seeds")
        for field in [name for name in options.NAMES if name not in form.given and name not in options.FILES]:
            if more and field in form.usual(form.given | {"weights": form.initial("weights")}).idle_settings:
                st.session_state.form_typed.pop(field, None)  # a mistake there could not be mended
                st.session_state.form_values.pop(form.key(field), None)
                form.given[field] = form.initial(field)
            else:
                _field_by_type(form, field)


def _with_own_files(form: Form) -> Comparison:
    given = form.given | {"weights": form.initial("weights")}
    if any(given[name] != getattr(form.start, name) for name in ("dataset", "forget_class", "forget")):
        given["order"] = list(map(order_names.without_single_samples, given["order"]))  # they are of another set
    if given["weights"]:
        st.caption("Starts from your own weights.")
    if given["proxy"] != OWN_SCORES:
        return options.resolve(given)
    upload = st.file_uploader("Score file", key=form.key("scores"), max_upload_size=small_table.MAX_MB)
    if upload:
        return with_scores(options.resolve(given | {"proxy": None}), upload.getvalue(), upload.name)
    if not (kept := form.initial("scores")):
        raise UserError("Upload a CSV file of sample and score. The score download under any result is a template.")
    st.caption(markdown(f"In use: {user_scores.described(kept)}. Upload another to replace it."))
    return options.resolve(given | {"scores": kept})
