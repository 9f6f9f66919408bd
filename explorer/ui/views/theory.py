"""The views of the Theory page."""

from collections.abc import Callable

import numpy as np
import streamlit as st

from explorer.analysis import theory
from explorer.answers.choices import Choice
from explorer.answers.record import Answer
from explorer.charts import histograms
from explorer.charts import theory as charts
from explorer.charts.record import Chart
from explorer.parsing.examples import THEORY_MODELS, theory_request
from explorer.records.theory_checks import PairCheck, TheoryCheck
from explorer.spec import catalog
from explorer.spec.request import Request
from explorer.store import library, original_digests
from explorer.ui import answer_layout, job_controls, links
from explorer.wording import theory as wording

_SLIDERS = [
    ("Step size η", "eta", 0.02, 0.6, 0.02, 0.3),
    ("Curvature of loss i", "curve_i", 0.25, 3, 0.25, 1.5),
    ("Curvature of loss j", "curve_j", 0.25, 3, 0.25, 1.5),
    ("Non-quadratic term", "quartic", 0, 1, 0.1, 0.2),
]


def _slider(label: str, name: str, lowest: float, highest: float, step: float, default: float) -> float:
    values = np.arange(lowest, highest + step / 2, step).round(2).tolist()
    return links.choice(st.select_slider, label, name, values, default, "{:g}".format)


def toy_view() -> None:
    top, sliders = st.container(), st.columns(4)
    values = []
    for column, slider in zip(sliders, _SLIDERS, strict=True):
        with column:
            values.append(_slider(*slider))
    toy = theory.toy(*values)
    claim, *details = wording.toy(toy)
    answer = Answer(claim, details, [charts.toy_landscape(toy), charts.toy_gap(toy)])
    with top, answer_layout.show("toy", answer, claim):
        st.latex(r"\theta_{ij} - \theta_{ji} \approx \eta^2 (H_j g_i - H_i g_j)")


def _show(key: str, sentences: list[str], figures: list[Chart], revision: str, *notes: str) -> None:
    answer_layout.show(key, Answer(sentences[0], sentences[1:], figures, notes=notes), revision)


def _origin(check: PairCheck, usual: PairCheck) -> str:
    said = f"The original model has the weights {check.provenance.base[:6]}."
    if check.provenance.base == usual.provenance.base:
        return said
    return f"{said} The opening pair was measured on other weights, {usual.provenance.base[:6]}."


def _pair(request: Request, usual: TheoryCheck) -> None:
    ranks = range(len(usual.entropy))
    labels = {rank: f"number {rank + 1}" for rank in ranks}
    with st.container(horizontal=True):
        pair = tuple(
            links.offer(st.selectbox, Choice(name, f"Sample {name}, from the easiest", labels, usual_rank), width=220)
            for name, usual_rank in (("i", ranks[0]), ("j", ranks[-1]))
        )
    if pair[0] == pair[1]:
        st.warning("A sample commutes with itself. Choose two different ones.")
        return
    asked = request if pair == (ranks[0], ranks[-1]) else request.model_copy(update={"pair": pair})
    if (check := library.theory_check(asked, PairCheck)) is None:
        st.caption("It is measured on the original model that this machine trains.")
        job_controls.offer("Measure this pair", [asked])
        return
    gaps = theory.frame(check.pair)
    title = f"Gap between the two orders of number {pair[0] + 1} and number {pair[1] + 1}"
    figures = [charts.gap(gaps, title, 9, check.bound), charts.cosine(gaps)]
    notes = wording.bound(check), _origin(check, usual)
    _show("pair", wording.agreement(theory.agreement(gaps)), figures, asked.id, *notes)
    if asked is request and original_digests.current(request.settings.original) not in (None, usual.provenance.base):
        job_controls.offer("Measure it on this machine's model, like your own pairs", [request])
    st.latex(r"\theta_{ij} - \theta_{ji} \approx \eta^2\,(H_j g_i - H_i g_j) \qquad (9)")
    st.latex(r"\|\theta_{ij} - \theta_{ji}\| \le \eta^2\,(\|H_j\|\,\|g_i\| + \|H_i\|\,\|g_j\|) \qquad (10)")


def _epoch(request: Request, check: TheoryCheck) -> None:
    gaps = theory.frame(check.epoch)
    figures = [charts.gap(gaps, "Gap between the ends of High → Low and Low → High", 11), charts.cosine(gaps)]
    method = (
        f"The prediction is the difference between the two orders' sums, over one epoch of {check.steps} batches. "
        "High → Low takes Low → High's batches backwards, so that the first-order terms cancel."
    )
    _show("epoch", wording.agreement(theory.agreement(gaps)), figures, request.id, method)
    st.latex(r"\textstyle\sum_{t<s} \eta^2\, H_{\pi(s)}\, g_{\pi(t)} \qquad (11)")


def _retain(request: Request, check: TheoryCheck) -> None:
    method = (
        f"On {check.retain_size} retain training samples, at learning rate "
        f"{catalog.format_number(request.settings.lr)}. Dropping the first-order term assumes that the original model "
        "is a minimum of the retain loss; it was trained on the forget class too."
    )
    rise = charts.retain_rise(theory.frame(check.retain))
    _show("retain", wording.rise(check.retain[-1]), [rise], request.id, method)
    st.latex(r"\Delta\mathcal{L}_R \approx \tfrac12\, \Delta\theta^\top H_R\, \Delta\theta \qquad (12)")


def _uncertainty(request: Request, check: TheoryCheck) -> None:
    sentences = [
        f"Uncertainty and gradient norm have a rank correlation of {theory.rank_correlation(check):.2f}.",
        f"Appendix A.1.5 takes the one as a stand-in for the other. These are {len(check.entropy)} forget samples.",
    ]
    scatter = histograms.against(check.entropy, check.grad_norm, ("mc-dropout", "grad-norm"))
    _show("uncertainty", sentences, [scatter], request.id)


def _on_a_network(draw: Callable[[Request, TheoryCheck], None]) -> Callable[[], None]:
    def view() -> None:
        names = {"vit-micro": "Micro ViT (smooth)", "cnn": "Small CNN (ReLU, with kinks)"}
        networks = Choice("model", "Network", {model: names[model] for model in THEORY_MODELS})
        model = links.offer(st.segmented_control, networks, label_visibility="collapsed")
        request = theory_request(model)
        check = library.theory_check(request, TheoryCheck)
        assert check  # shipped
        draw(request, check)
        st.caption(
            f"{catalog.label('model', model)} with {check.parameters:,} parameters, forgetting the digit "
            f"{request.settings.forget_class}. These equations need plain SGD, frozen BatchNorm statistics, no "
            "dropout and a twice-differentiable loss, which ReLU and max-pooling are not at their kinks. The "
            "measurements are made under the first three conditions, with Hessian-vector products in float64; the "
            "Micro ViT meets the fourth too."
        )

    return view


VIEWS = {
    "toy": ("A toy", toy_view),
    "pair": ("Two samples (9, 10)", _on_a_network(_pair)),
    "epoch": ("A whole epoch (11)", _on_a_network(_epoch)),
    "retain": ("Retain loss (12)", _on_a_network(_retain)),
    "uncertainty": ("Uncertainty (A.1.5)", _on_a_network(_uncertainty)),
}
