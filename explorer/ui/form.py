"""The pickers for a comparison. They start from the page's link and keep it up to date."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from explorer.data import datasets, small_table
from explorer.engine.methods import STEP_MATCHED_VARIANTS, method_class
from explorer.errors import UserError
from explorer.jobs import client
from explorer.spec import catalog, forget_parser, method_parameters, options, user_methods, user_models
from explorer.spec.forget import ForgetSet
from explorer.spec.orders import ORDERS
from explorer.spec.registry import is_registered_name
from explorer.spec.settings import AUTO, Comparison, Origin, field_traits, title
from explorer.store import model_profiles, user_scores
from explorer.ui import links, visitor
from explorer.wording.escaping import markdown

_LISTED = "Listed samples…"


def _linked() -> dict[str, str]:
    return {key: value for key, value in st.query_params.items() if key in options.NAMES}


def _of_link(link: dict[str, str], launched: Comparison | None) -> Comparison:
    if launched is None:
        return options.resolve(link)
    # Links have given a job's class by its bare index, which may be the name of another.
    same = (link.get("dataset"), link.get("forget_class")) == (launched.dataset, str(launched.forget_class))
    return options.resolve(link | ({"forget_class": launched.forget_class} if same else {})) if link else launched


def visit(place: str) -> int:
    """Return the number of the form that is on screen, if it wrote the link, or else 0."""
    state = st.session_state
    on_screen = any(key.startswith(f"form-{state.get('form_round')}-") for key in map(str, state))
    return state.form_round if on_screen and (place, _linked()) == state.form_link else 0


def _start(place: str, fallback: Comparison | None, example: dict[str, str]) -> Comparison:
    """Return the settings of the link, read anew unless the form that is on screen wrote it."""
    state = st.session_state
    if not visit(place):
        state.form_round, state.form_link = state.get("form_round", 0) + 1, (place, _linked())
        state.form_typed = {}
        try:
            if ":" in _linked().get("model", "") + _linked().get("method", "") and visitor.identity() != client.OWNER:
                raise UserError("In a classroom only the built-in models and methods can be run.")
            state.form_start = _of_link(_linked() or ({} if fallback else example), fallback)
        except UserError as error:
            st.error(markdown(f"This link's settings cannot be used, so the defaults are shown. {error}"))
            state.form_start = options.resolve({})
    return state.form_start


def _parameters_of(method: str, schedule: str) -> list[str]:
    if not is_registered_name(method):
        return list(map(markdown, method_parameters.describe(method_class(method, schedule))))
    signature = user_methods.load(method).signature or user_methods.Signature()
    return [
        *map(markdown, signature.required),
        *(markdown(f"{name}={value}") for name, value in signature.defaults.items()),
    ]


def _choice_label(field: str, value: object) -> str:
    """Return a value's label in a picker. Versions of a user's method are told apart by their digests."""
    return str(value) if is_registered_name(str(value)) else catalog.label(field, value)


class _Form:
    def __init__(self, start: Comparison) -> None:
        self.start = start
        self.given: dict[str, Any] = {}

    def initial(self, field: str) -> Any:
        chosen = {other: self.given[other] for other in field_traits(field).follows}
        unchanged = all(str(getattr(self.start, other)) == str(value) for other, value in chosen.items())
        same_model = all(self.given.get(name) == getattr(self.start, name) for name in ("dataset", "model"))
        own_weights = {"weights": self.start.weights} if same_model else {}
        source = self.start if unchanged else options.resolve(own_weights | chosen)
        if field in st.session_state.form_typed:
            return st.session_state.form_typed[field]
        if not unchanged and field in user_models.PREPROCESSING_OPTIONS and is_registered_name(source.model):
            return user_models.load(source.model).feeding.get(field)
        if field == "base_seed":
            return links.settings_query(source)[field]
        return AUTO if field == "lr" and source.auto_lr else getattr(source, field)

    def key(self, field: str) -> str:
        return (
            f"form-{st.session_state.form_round}-{field}-{[self.given[other] for other in field_traits(field).follows]}"
        )

    def ask(self, widget: Callable[..., Any], field: str, **more: Any) -> None:
        choices = catalog.CHOICES.get(field, {}).values()
        notes = [str(Comparison.model_fields[field].description), *(f"**{c.label}**: {c.help}" for c in choices)]
        if field == "param":
            notes += _parameters_of(self.given["method"], self.given["schedule"])
        self.given[field] = widget(title(field), key=self.key(field), help="\n\n".join(notes), **more)

    def select(self, field: str, values: Sequence[Any] = (), **more: Any) -> None:
        initial, values = self.initial(field), list(values or catalog.CHOICES[field])
        if initial not in values:
            values.append(initial)
        label = dict(
            zip(values, catalog.make_distinct(_choice_label(field, value) for value in values), strict=True)
        ).get
        index = values.index(initial) if initial in values else 0
        self.ask(st.selectbox, field, options=values, index=index, format_func=label, **more)

    def typed(self, field: str, **more: Any) -> None:
        """Draw a text field for a setting.

        Numbers are typed as text, so that 1e-5 works and a mistake gets the same message as anywhere else.
        """
        initial = self.initial(field)
        text = "" if initial is None else ", ".join(map(str, initial)) if isinstance(initial, tuple) else str(initial)
        state, key = st.session_state, self.key(field)

        def keep() -> None:
            """Remember what was typed. It stays, where a default would follow the model and the data."""
            state.form_typed[field] = state[key]

        self.ask(st.text_input, field, value=text, max_chars=600, on_change=keep, **more)
        if "placeholder" in more:
            self.given[field] = self.given[field].strip() or None


def settings(
    place: str, fallback: Comparison | None = None, example: dict[str, str] | None = None
) -> tuple[Comparison | None, Any]:
    """Draw the form. Returns the comparison, None if it is not valid, and a place for the page's button."""
    form = _Form(_start(place, fallback, example or {}))
    front, action, folded = st.container(gap="xsmall"), st.container(gap="xsmall"), st.expander("More settings")
    try:
        with front:
            form.select("dataset", datasets.names())
            left, right = st.columns(2, gap="xsmall")
        with left:
            is_owner = visitor.identity() == client.OWNER
            form.select("model", [*catalog.MODELS, *(user_models.names() if is_owner else [])])
        with right:
            form.select("method", [*catalog.METHODS, *(user_methods.names() if is_owner else [])])
        with front:
            if form.given["method"] in STEP_MATCHED_VARIANTS:
                form.select("schedule")
            else:
                form.given["schedule"] = catalog.METHODS[form.given["method"]].schedule
        with folded:
            form.select("recipe")
            form.select("optimizer")
            origin = {field: form.given[field] for field in ("dataset", "model", "recipe")}
            form.select("batchnorm", disabled=not model_profiles.lookup(Origin(**origin)).batchnorm)
        with front:
            _forget_set(form, options.resolve(origin))
            form.select("proxy")
            _rate(form)
        with folded:
            _rest(form)
        with front:
            chosen = _with_own_files(form)
            if chosen.ignores_order:
                st.caption("No order can change this method, so it runs once.")
            if chosen.computed_orders and form.given["match_forget"] is None:
                st.caption(f"Computed orders are compared at equal forgetting: here at {chosen.match_forget:g}%.")
    except UserError as error:
        action.error(markdown(str(error)))
        return None, action
    st.session_state.form_link = place, links.settings_query(chosen)
    links.update_query(links.settings_query(chosen), dropping=options.NAMES)
    return chosen, action


def _forget_set(form: _Form, usual: Comparison) -> None:
    """Draw the picker of the forget set: the classes, an example of each other form, and whatever is typed."""
    info = datasets.describe(usual.dataset)
    names = info.classes[: usual.training.classes]
    start = form.start if form.start.dataset == usual.dataset else usual
    within = all(label < len(names) for request in start.forget_set.requests for label in request)
    initial, (a, b) = (start if within else usual).forget_set, names[:2]
    examples = [f"{a}+{b}", f"{a} then {b}"] if len(names) > 2 else []
    offered = list(dict.fromkeys([*names, initial.name(names), *examples, "10%", f"{a}:20%", "hardest:4%", _LISTED]))
    typed = st.selectbox(
        "Forget class or set",
        offered,
        offered.index(initial.name(names)),
        key=form.key("forget"),
        help="Choose a class, or type: cat+dog together, cat then dog in turn, 10% of all, cat:20% of one class, "
        "hardest:4% with the lowest margins.",
        accept_new_options=True,
    )
    if typed == _LISTED:
        upload = st.file_uploader("List of samples", key=form.key("forget_class"), max_upload_size=small_table.MAX_MB)
        if not upload:
            raise UserError("Upload a CSV file with a row of the training split, or a file name, on each line.")
        typed = options.save_sample_list(usual, upload.getvalue())
    form.given |= forget_parser.read(info, usual.training, typed).fields()


def _rate(form: _Form) -> None:
    """Draw the field for one rate for all orders or, at the flick of a switch, a target in its place."""
    if not catalog.METHODS[form.given["method"]].uses_lr:
        form.typed("batch_size")
        form.given |= dict.fromkeys(("lr", "epochs", "match_forget"))
        return
    (left, right), target = st.columns(2, gap="xsmall"), form.initial("match_forget")
    help_text = Comparison.model_fields["match_forget"].description
    matching = st.toggle(title("match_forget"), target is not None, key=form.key("auto_lr"), help=help_text)
    with left:
        form.typed("batch_size")
    with right:
        if matching:
            shown = catalog.format_exact(
                ForgetSet.parse(form.given["forget"]).default_target if target is None else target
            )
            typed = st.text_input("Forget to (%)", shown, max_chars=40, key=form.key("match_forget"))
            form.given |= {"match_forget": typed, "lr": form.initial("lr")}
        else:
            form.typed("lr")
            form.given["match_forget"] = None


def _rest(form: _Form) -> None:
    """Draw a picker for every setting that has none yet, by its type."""
    orders = {"options": list(ORDERS), "format_func": lambda order: catalog.label("order", order)}
    form.ask(st.multiselect, "order", default=form.initial("order"), **orders)
    form.typed("seeds")
    for field in options.NAMES:
        if field in form.given or field in options.FILES:
            continue
        if field in catalog.CHOICES:
            form.select(field)
        elif Comparison.model_fields[field].annotation is bool:
            form.ask(st.toggle, field, value=form.initial(field))
        elif field == "param" and not _parameters_of(form.given["method"], form.given["schedule"]):
            form.given[field] = None
        elif Comparison.model_fields[field].default is None:
            form.typed(
                field,
                placeholder="as usual"
                if field in ("param", "weights_key", *user_models.PREPROCESSING_OPTIONS)
                else "off",
            )
        else:
            form.typed(field)


def _with_own_files(form: _Form) -> Comparison:
    given = form.given | {"weights": form.initial("weights")}
    if given["weights"]:
        st.caption("Starts from your own weights.")
    if given["proxy"] != catalog.OWN_SCORES:
        return options.resolve(given)
    upload = st.file_uploader("Score file", key=form.key("scores"), max_upload_size=small_table.MAX_MB)
    if upload:
        return options.with_scores(options.resolve(given | {"proxy": None}), upload.getvalue(), upload.name)
    if not (kept := form.initial("scores")):
        raise UserError("Upload a CSV file of sample and score. The score download under any result is a template.")
    st.caption(markdown(f"In use: {user_scores.described(kept)}. Upload another to replace it."))
    return options.resolve(given | {"scores": kept})
