"""The steps of the tour. Each has a question, one control, and an answer from the shipped runs for each choice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from explorer.analysis import experiments, series, tour
from explorer.analysis import scores as score_analysis
from explorer.answers import order, outcome
from explorer.answers.record import Answer, Strip
from explorer.charts import histograms, outcomes, paths, sweeps
from explorer.pieces.order import HIGH_LOW, LOW_HIGH, RANDOM
from explorer.pieces.proxy import PROXIES, computable_proxies
from explorer.pieces.task_kinds import IMAGES
from explorer.records.library import Library
from explorer.records.runs import Run, ids
from explorer.records.trajectories import Visit
from explorer.spec import catalog
from explorer.wording import outcome as outcome_wording
from explorer.wording import results_table
from explorer.wording import tour as wording
from explorer.wording.sample_history import timing


class Shown(NamedTuple):
    """An answer, and one way to try it."""

    answer: Answer
    settings: Mapping[str, Any] | None = None  # for the Run page
    like: Sequence[Run] = ()  # runs whose settings it gets
    in_compare: Mapping[str, str] | None = None  # a link's query


@dataclass(frozen=True)
class TourStep:
    question: str
    introduction: str  # our own text, in which **this** is bold
    show: Callable[[Library, Any], Shown]
    control: str = ""
    choices: Mapping[Any, str] | None = None  # by their values in a link
    usual: Any = None  # if not the first
    is_contest: bool = False  # whether the app lets the visitor run an order of their own


def _in_compare(runs: Sequence[Run], **more: str) -> dict[str, str]:
    return {"runs": ",".join(ids(runs))} | more


def _source(runs: Sequence[Run]) -> list[str]:
    first, seeds = runs[0], len({run.spec.seed for run in runs})
    return [
        f"Real runs: digits, {catalog.label('model', first.spec.model)}, forgetting the digit {first.forget_name}.",
        f"{f'{seeds} seeds (repeats with other random draws)' if seeds > 1 else 'One seed'}, on "
        f"{first.sizes.forget_test} + {first.sizes.retain_test} test images.",
    ]


def _race(library: Library, runs: Sequence[Run]) -> Answer:
    claim, *details = wording.ranking(runs)
    picture = [paths.over_time(outcome.curves(library, runs), "forget_acc")]
    return Answer(claim, [*details, *outcome_wording.mishaps(series.group(runs))], picture, True, _source(runs))


def _opening(library: Library, _choice: None) -> Shown:
    runs = tour.opening(library)
    curves, first = outcome.curves(library, runs), runs[0]
    source = (
        f"Real runs: ResNet-18 forgetting '{first.forget_name}' in CIFAR-10 ({first.provenance.data_source}). Means of "
        f"{len(curves[0].averaged)} seeds. The lines are of {first.sizes.live_forget} + {first.sizes.live_retain} test "
        "images, and the sentences of the whole test split."
    )
    picture = [paths.over_time(curves, "forget_acc")]
    return Shown(Answer(outcome_wording.claim(runs), outcome_wording.details(runs), picture, False, [source]))


def _success(library: Library, chosen: str) -> Shown:
    runs = tour.runs(library, "digits-tour", order=chosen, seed=0)
    audit = library.audit(runs[0].id)
    assert audit and audit.retrained  # shipped with the run
    claim = (
        f"After ascent the model still knows {audit.unlearned.forget:.0f}% of unseen {runs[0].forget_name}s. "
        f"A retrained one knows {audit.retrained.forget:.0f}%."
    )
    models = {"Original": audit.original, "After ascent": audit.unlearned, "Retrained": audit.retrained}
    answer = Answer(claim, picture=[outcomes.models(models)], notes=_source(runs))
    return Shown(answer, in_compare=_in_compare(tour.runs(library, "digits-tour"), view="audit"))


def _hardness(library: Library, proxy: str) -> Shown:
    run = tour.runs(library, "digits-classes", proxy=proxy, order=LOW_HIGH, seed=0)[0]
    scores = library.scores(run.spec, run.provenance.base)
    assert scores  # shipped with the run
    (_, lowest), (_, middle), (_, highest) = score_analysis.evenly_ranked(scores, 3)
    terms = {
        "mc-dropout": "Dropout switches off a random half of the model's features.",
        "grad-norm": "A gradient is the direction in which the weights would raise the error fastest.",
    }
    ranked = [(sample, f"{score:.2g}") for sample, score in score_analysis.evenly_ranked(scores, 14)]
    answer = Answer(
        f"The middle sample scores {middle:.2g}, and the hardest {highest:.2g}.",
        [
            f"The easiest of the {len(scores.values)} scores {lowest:.2g}.",
            PROXIES[proxy].help,
            terms.get(proxy, ""),
        ],
        [histograms.plain(scores)],
        strips=[Strip(run, ranked, f"Training images of the digit {run.forget_name}, from easy to hard")],
    )
    return Shown(answer, tour.USUAL | {"proxy": proxy})


def _order_matters(library: Library, digit: int) -> Shown:
    answer = _race(library, tour.runs(library, "digits-classes", forget_class=digit))
    walls = outcome.walls(library, tour.pictured(library), play=True)
    if walls and digit == tour.USUAL["forget_class"]:
        answer = replace(answer, walls=walls, notes=[*answer.notes, timing(walls.histories)])
    return Shown(answer, tour.USUAL | {"forget_class": digit})


def _better_or_slower(library: Library, target: int) -> Shown:
    runs = tour.experiment(library, "digits-matched")
    answer = replace(order.along_the_run(library, runs, target), notes=_source(runs))
    return Shown(answer, in_compare=_in_compare(runs, view="matched", target=str(target)))


def _rate_zero(library: Library, guess: str) -> Shown:
    usual, still = tour.runs(library, "digits-rates"), tour.runs(library, "digits-rates", lr=0)
    if guess == "ask":
        claim = f"At the usual learning rate of {catalog.label('lr', tour.USUAL['lr'])}, the digit goes like this."
        return Shown(replace(_race(library, usual), claim=claim, details=[]), tour.USUAL | {"lr": 0})
    scores = library.scores(still[-1].spec.replace(proxy=tour.USUAL["proxy"]), still[-1].provenance.base)
    assert scores  # shipped with the runs
    behind = outcome.curves(library, usual)
    still_curves = outcome.curves(library, still)
    race = paths.over_time(still_curves, "forget_acc", behind=behind, behind_name="Usual learning rate")
    remembered = histograms.by_ordering(series.group(still), scores, library.rows(Visit, ids(still)), remembered=True)
    cause = (
        "The cause is BatchNorm, a layer that keeps running averages of the batches that it sees. Batches of one class "
        "drag those statistics away, and they remember mostly the last batches: the strongly coloured bars."
    )
    claim = f"At a learning rate of 0, {tour.share_without_weights(usual, still):.0%} of the forgetting still happens."
    return Shown(Answer(claim, [cause], [race, remembered], True, _source(usual)), tour.USUAL | {"lr": 0})


def _what_is_left(library: Library, set_up: str) -> Shown:
    runs = tour.runs(library, "digits-rates", **tour.SET_UPS[set_up])
    return Shown(_race(library, runs), tour.USUAL | tour.SET_UPS[set_up])


def _large_batches(library: Library, experiment: str) -> Shown:
    rows = tour.rows(library, experiment, batch_size=None, epochs=None)
    by_batch = experiments.summarize_by(rows, "batch_size")
    large = rows[rows.batch_size <= 32].nlargest(1, "batch_size").iloc[0]
    claim, *details = wording.gap_by_batch(by_batch)
    picture, source = [sweeps.lines(by_batch, "batch_size", "forget")], _source(library.runs(rows.id.tolist()[:9]))
    answer = Answer(claim, details, picture, notes=source)
    return Shown(answer, tour.USUAL | {"batch_size": int(large.batch_size), "epochs": int(large.epochs)})


def _with_source(answer: Answer, runs: Sequence[Run]) -> Answer:
    return replace(answer, notes=[*answer.notes, *results_table.provenance_notes(runs)[:2]])


def _own_rates(library: Library, set_up: str) -> Shown:
    answer = order.at_equal_forgetting(runs := tour.matched(library, set_up), 50)
    return Shown(_with_source(answer, runs), like=[run for run in runs if run.target == 50])


def _any_order(library: Library, set_up: str) -> Shown:
    answer = order.how_much(library, runs := tour.computed(library, set_up))
    assert answer  # these runs have computed orders
    return Shown(_with_source(answer, runs), like=runs)


def _contest(library: Library, _choice: None) -> Shown:
    """Show the field on the shipped model. A visitor's order is only ever held against runs on the visitor's own."""
    answer = _any_order(library, tour.CONTEST_SET_UP).answer
    note = "These are shipped runs. Yours are all made on this machine's model."
    return Shown(replace(answer, strips=(), notes=[note]))


def _language_model(library: Library, _choice: None) -> Shown:
    runs = tour.of_a_language_model(library)
    first_seed = [run for run in runs if run.spec.seed == 0]
    claim, *details = wording.retained_at_target(first_seed, runs)
    answer = Answer(claim, details, walls=outcome.walls(library, first_seed, play=True))
    return Shown(answer, {"dataset": runs[0].spec.dataset})


def _named(values: Any) -> dict[Any, str]:
    return {value: str(value) for value in values}


STEPS = [
    TourStep(
        "Unlearning Explorer: same samples, another order, another model",
        "A classifier can be made to forget a class by **gradient ascent**: training in reverse. The paper “On the "
        "Path Dependence of Gradient Ascent-Based Unlearning” says that the order of the images matters. They come "
        "shuffled (**Random**), from easy to hard (**Low → High**), or from hard to easy (**High → Low**). **Forget "
        "accuracy** is on that class, and **retain accuracy** on the others.",
        _opening,
    ),
    TourStep(
        "What is unlearning, and what would success look like?",
        "To **unlearn** is to remove what some training data, the **forget set**, taught a model. The rest is the "
        "**retain set**. Success is to behave like a model **retrained** without the forget set, which is sure but "
        "slow.",
        _success,
        "The order of the samples",
        {RANDOM: "Shuffled", LOW_HIGH: "Easy ones first", HIGH_LOW: "Hard ones first"},
    ),
    TourStep(
        "Which samples are hard?",
        "A **proxy** is a cheap score for how hard the model finds a sample. **Low → High** takes the easy samples "
        "first, **High → Low** the hard ones, and **Random** shuffles them.",
        _hardness,
        "Proxy",
        {proxy: catalog.label("proxy", proxy) for proxy in computable_proxies(IMAGES)},
    ),
    TourStep(
        "Same samples, same steps: does the order matter?",
        "A **step** nudges the model towards getting a **batch** of four forget samples wrong, and one pass over them "
        "all is an **epoch**. Each step starts where the last one left the model: that is **path dependence**.",
        _order_matters,
        "The digit to forget",
        _named(range(10)),
        tour.USUAL["forget_class"],
    ),
    TourStep(
        "Is an order better, or only slower?",
        "An order that forgets less also does less damage, so end points are no fair test. Look **along the run** "
        "instead, and see what each retains as it passes the same forget accuracy.",
        _better_or_slower,
        "Stop at a forget accuracy of (%)",
        _named(range(10, 100, 10)),
        50,
    ),
    TourStep(
        "What happens at a learning rate of 0?",
        "The **learning rate** is the size of a step. At 0, no weight of the model changes at all.",
        _rate_zero,
        "Guess first: how much is still forgotten at 0?",
        {"ask": "No guess yet", "none": "Nothing is forgotten", "some": "A little is", "most": "Most of it still is"},
    ),
    TourStep(
        "Without BatchNorm's help, what is left?",
        "With BatchNorm **frozen**, or in a transformer, only the weights can forget. The **optimizer** turns "
        "gradients into steps: SGD's grow with the gradient, and **Adam** rescales them. Each set-up has its own "
        "learning rate.",
        _what_is_left,
        "Set-up",
        _named(tour.SET_UPS),
        "No BatchNorm, Adam",  # in which every run survives
    ),
    TourStep(
        "Do large batches wash the order out, or just take fewer steps?",
        "With larger batches an epoch has fewer steps, so the model hardly moves. To tell the two causes apart, give "
        "the larger batches more epochs, until all take about as many steps.",
        _large_batches,
        "Budget",
        {"digits-batches": "One epoch each", "digits-equal-steps": "Equal steps"},
    ),
    TourStep(
        "At equal forgetting, does the order still matter?",
        "Give each order **its own learning rate**, until all forget the same, with BatchNorm frozen. Where the curves "
        "coincide, the order was only a learning rate in disguise.",
        _own_rates,
        "Set-up",
        _named(tour.MATCHED),
    ),
    TourStep(
        "How much can any order do?",
        "The paper tries three orders. We can also **compute** one: estimate what each sample would cost at each step, "
        "and keep a rearrangement if it helps on training images. The same search, reversed, looks for the worst "
        "order. It does not always find one.",
        _any_order,
        "Set-up",
        _named(tour.COMPUTED),
    ),
    TourStep(
        "Can you beat the shuffle?",
        "Make **an order of your own** for the transformer. It gets the learning rate at which it forgets as much as "
        "the others, and wins if it retains more than luck gives a shuffle.",
        _contest,
        is_contest=True,
    ),
    TourStep(
        "And when a language model forgets facts?",
        "These are real runs of a tiny language model. It has learnt 400 facts about invented islands, and is to "
        "forget some of those islands. Below, each word of an answer fades as the model's **probability** for it "
        "falls. Every order has the learning rate at which it forgets as much as the others.",
        _language_model,
    ),
]
