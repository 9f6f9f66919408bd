"""The fields of the form: what each starts from, and how it keeps its value."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from explorer.errors import UserError
from explorer.parsing import options
from explorer.pieces import task_kinds
from explorer.pieces.method import method_class
from explorer.spec import catalog
from explorer.spec.comparison import AUTO, Comparison, field_traits, title
from explorer.spec.image_settings import PREPROCESSING_OPTIONS
from explorer.ui import links
from explorer.user_files.user_code import is_registered_name, user_models
from explorer.wording.escaping import markdown


def _choice_label(field: str, value: object) -> str:
    """Return a value's label in a picker. Versions of a user's method are told apart by their digests."""
    if value is None:
        return "None"
    return str(value) if is_registered_name(str(value)) else catalog.label(field, value)


class Form:
    """A field in a closed section is not drawn, and keeps its value. A mistake in one field stops no other."""

    def __init__(self, start: Comparison) -> None:
        self.start = start
        self.given: dict[str, Any] = {}
        self.is_hidden = False
        self.mistakes: list[str] = []

    @contextmanager
    def within(self, place: DeltaGenerator | None) -> Iterator[None]:
        """Draw fields in a place or, without one, only take their values."""
        self.is_hidden = place is None
        with place or nullcontext():
            yield
        self.is_hidden = False

    def usual(self, given: dict[str, Any]) -> Comparison:
        """Return the defaults that go with some values or, if those are amiss, the form's first settings."""
        with suppress(UserError):
            return options.resolve({"dataset": self.given.get("dataset", self.start.dataset)} | given)
        return self.start

    def initial(self, field: str) -> Any:
        chosen = {other: self.given[other] for other in field_traits(field).follows}
        unchanged = all(str(getattr(self.start, other)) == str(value) for other, value in chosen.items())
        same_model = all(self.given.get(name) == getattr(self.start, name) for name in ("dataset", "model"))
        own_weights = {"weights": self.start.weights} if same_model else {}
        if field in st.session_state.form_typed:
            return st.session_state.form_typed[field]
        source = self.start if unchanged else self.usual(own_weights | chosen)
        if not unchanged and field in PREPROCESSING_OPTIONS and is_registered_name(source.model):
            return user_models.load(source.model).feeding.get(field)
        if field == "base_seed":
            return links.settings_query(source)[field]
        if field == "lr":
            source = source if source.match_forget is None else self.usual(own_weights | chosen)
            return source.lr_as_asked if source.match_forget is None else AUTO
        return source.param_as_asked if field == "param" else getattr(source, field)

    def key(self, field: str) -> str:
        followed = [self.given[other] for other in field_traits(field).follows]
        return f"form-{st.session_state.form_round}-{field}-{followed}"

    def value(self, key: str, initial: Any, draw: Callable[[Any], Any]) -> Any:
        """Return what a widget holds. `draw` gets the value that it had last, and is not called while it is hidden."""
        kept = st.session_state.form_values
        kept[key] = st.session_state.get(key, kept.get(key, initial))
        return kept[key] if self.is_hidden else draw(kept[key])

    def _built_in(self, field: str) -> list[str]:
        choices = catalog.CHOICES.get(field, {})
        return list(choices) if field == "dataset" else task_kinds.offered(choices, self.start.task)

    def _arguments(self, field: str) -> dict[str, Any]:
        choices = [catalog.CHOICES[field][name] for name in self._built_in(field)]
        notes = [str(Comparison.model_fields[field].description), *(f"**{c.label}**: {c.help}" for c in choices)]
        if field == "param":
            notes += map(markdown, method_class(self.given["method"], self.given["schedule"]).parameter_help())
        return {"label": title(field), "key": self.key(field), "help": "\n\n".join(notes)}

    def ask(self, widget: Callable[..., Any], field: str, takes: str = "value", **more: Any) -> None:
        self.given[field] = self.value(
            self.key(field), self.initial(field), lambda last: widget(**self._arguments(field), **{takes: last}, **more)
        )

    def select(self, field: str, values: Sequence[Any] = (), **more: Any) -> None:
        initial = self.initial(field)

        def draw(last: Any) -> Any:
            offered = list(dict.fromkeys([*(values or self._built_in(field)), initial, last]))
            labels = dict(zip(offered, catalog.make_distinct(_choice_label(field, v) for v in offered), strict=True))
            chosen: dict[str, Any] = {"options": offered, "index": offered.index(last), "format_func": labels.get}
            return st.selectbox(**self._arguments(field), **chosen, **more)

        self.given[field] = self.value(self.key(field), initial, draw)

    def several(self, field: str, values: Sequence[str], **more: Any) -> None:
        initial = list(self.initial(field))

        def draw(last: list[str]) -> list[str]:
            offered = list(dict.fromkeys([*values, *initial, *last]))
            labels = dict(zip(offered, catalog.make_distinct(_choice_label(field, v) for v in offered), strict=True))
            chosen: dict[str, Any] = {
                "options": offered,
                "default": last,
                "format_func": lambda value: labels.get(value, value),
            }
            return st.multiselect(**self._arguments(field), **chosen, **more)

        self.given[field] = self.value(self.key(field), initial, draw)

    def typed(self, field: str, **more: Any) -> None:
        """Draw a text field for a setting.

        Numbers are typed as text, so that 1e-5 works and a mistake gets the same message as anywhere else.
        """
        initial = self.initial(field)
        text = "" if initial is None else ", ".join(map(str, initial)) if isinstance(initial, tuple) else str(initial)
        text = catalog.format_exact(initial) if field == "lr" and isinstance(initial, float) else text
        state, key = st.session_state, self.key(field)

        def keep() -> None:
            """Remember what was typed. It stays, where a default would follow the model and the data."""
            state.form_typed[field] = state[key]

        def draw(last: str) -> str | None:
            return st.text_input(**self._arguments(field), value=last, max_chars=600, on_change=keep, **more)

        self.given[field] = self.value(key, state.form_typed.get(field, text), draw)
        if "placeholder" in more:
            self.given[field] = self.given[field].strip() or None
