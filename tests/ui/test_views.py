"""A page, its link and its report are three renderings of one view."""

import pytest
from support import METHOD, command, compare, json_lines, perform, request
from without_browser import opened, shown

from explorer.analysis import experiments, tour
from explorer.answers import audit, sweep, sweep_view
from explorer.answers.tour import STEPS
from explorer.jobs import client, locks
from explorer.loading import repeating
from explorer.parsing import options
from explorer.parsing.files import resolve_with_files
from explorer.records.runs import ids
from explorer.spec.request import about_run
from explorer.store import library, local, queue, shipped, sweeps
from explorer.ui import links
from explorer.ui.panels import report_panel
from explorer.wording.sample_history import NO_IMAGES


@pytest.fixture
def page_and_report(monkeypatch):
    """Gives the claims on a page, and what its Report button would write."""

    def open_with_report(page, **link):
        offered = []
        monkeypatch.setattr(report_panel, "download", lambda _key, contents, *_, **__: offered.append(contents))
        app = opened(page, **link)
        return [heading.value.replace("\\", "").replace("\u2060", "") for heading in app.subheader], offered[-1](), app

    return open_with_report


def claims(report):
    return [section.answers[section.usual or ""].claim for section in report.sections]


@pytest.mark.parametrize("name", shipped.experiments())
def test_a_sweeps_report_opens_with_what_its_page_says_under_other_choices(name, page_and_report):
    rows, link = sweep.finished(library.experiment_table(name)), {"experiment": name}
    view = sweep_view.of_link(library, rows, link)
    for place in range(1, len(view.choices)):  # each can change what the next offers
        for choice in sweep_view.of_link(library, rows, link).choices[place : place + 1]:
            link[choice.name] = str([*choice.options][-1])
    if choice := sweep_view.of_link(library, rows, link).closer_look:
        link[choice.name] = str([*choice.options][-1])
    said, report, app = page_and_report("sweeps", **link)
    assert said and claims(report)[: len(said)] == said
    assert any("lossy re-encode" in caption.value.replace("\\", "") for caption in app.caption) == name.startswith(
        "cifar10"
    )


@pytest.mark.parametrize("axis", [*experiments.AXES, sweep.EPOCH])
def test_the_page_can_be_drawn_along_each_axis(axis):
    has_it = (
        name
        for name in shipped.experiments()
        if axis in (*experiments.axes(sweep.finished(library.experiment_table(name))), sweep.EPOCH)
    )
    assert "Accuracy in percent" in shown("sweeps", experiment=next(has_it), axis=axis)


def test_adam_and_sgd_get_their_own_reports(page_and_report):
    sgd, adam = (
        page_and_report("sweeps", experiment="cifar10-equal", at_optimizer=name)[1] for name in ("sgd-momentum", "adam")
    )
    assert claims(sgd)[0].startswith("The order matters") and claims(adam)[0].startswith("The orders end within")


@pytest.mark.parametrize(
    "link",
    [
        {},
        {"view": "equal", "among": 1, "level": 10},
        {"view": "equal", "open": "matched", "target": 70},
        {"view": "cause"},
    ],
    ids=str,
)
def test_compares_report_opens_with_what_its_page_says(link, page_and_report):
    runs = ",".join(library.experiment_table("cifar10-equal").id)
    said, report, _ = page_and_report("compare", runs=runs, **{"view": "paths"} | link)
    assert claims(report)[: len(said)] == said and len(said) == 1 + ("open" in link)
    assert ("at 10% forget-train" in said[0]) == ("level" in link)


def test_the_tours_report_opens_a_step_at_the_pages_choice(page_and_report):
    said, report, _ = page_and_report("tour", step=8, choice="CIFAR-10, ResNet-18")
    assert [claims(report)[8]] == said == ["The order matters at 50% forget-train accuracy."]


@pytest.mark.parametrize(
    ("step", "choice", "settings"),
    [
        (8, "CIFAR-10, ResNet-18, Adam", {"dataset": "cifar10", "optimizer": "adam", "match_forget": 50}),
        (9, "CIFAR-10, ship", {"dataset": "cifar10", "forget_class": 8, "match_forget": 10}),
        (9, "Digits, small CNN", {"model": "cnn", "forget_class": 3}),
    ],
)
def test_try_it_yourself_has_the_chosen_set_up(step, choice, settings):
    assert (
        options.resolve(links.settings_query(repeating.settings_to_try(STEPS[step].show(library, choice))))
        .model_dump()
        .items()
        >= settings.items()
    )


def test_the_tour_opens_on_no_collapse_and_owns_up_to_later_ones():
    assert "collapsed" not in shown("tour", step=6) and "collapsed" in shown("tour", step=6, choice="BatchNorm frozen")
    assert "5 of the 9 runs collapse" in shown("tour", step=4)


def test_a_matched_comparisons_link_has_no_learning_rate_that_could_change():
    one, other = (options.resolve({"lr": rate}).matched_at(50) for rate in (1e-5, 3e-3))
    assert links.settings_query(one) == links.settings_query(other) and "lr" not in links.settings_query(one)


def test_further_shuffles_count_once_the_link_asks_for_them():
    runs = ",".join(ids(compare(order="random,high-low", batch_size=69, eval_points=1)))
    compare(order="random", seeds="0-4", batch_size=69, eval_points=1)
    assert "It takes 3 shuffles" in shown("compare", view="equal", runs=runs)
    assert "from 5 shuffles" in shown("compare", view="equal", runs=runs, further="yes")


def test_an_audits_claim_is_of_every_seed_and_names_the_damage():
    table = library.experiment_table("cifar10-table")
    for (method, _), rows in table.groupby(["method", "forget_class_name"]):
        app = opened("compare", view="audit", runs=",".join(rows.id))
        claim = app.subheader[0].value.replace("\\", "")
        (conclusions,) = [table.proto.body for table in app.get("html") if "<th>Conclusion</th>" in table.proto.body]
        assert ("not gone" in claim) == ("not gone" in conclusions) and conclusions.count(", seed ") == len(rows), (
            method
        )
        lost = (rows.original_retain_test_acc - rows.retain_test_acc).max()
        assert (f"fell by up to {lost:.0f} points" in claim) == (lost > 5) or "damaged" in claim, method


def test_orders_of_one_batch_are_never_held_against_each_other():
    runs = ",".join(ids(compare(batch_size=256, seeds="0-2", eval_points=1)))
    for view in ("paths", "equal"):
        claim = opened("compare", runs=runs, view=view).subheader[0].value
        assert "no order can matter" in claim and "Low" not in claim


def test_a_sweep_of_methods_opens_on_the_methods_and_calls_them_by_name(worker, tmp_path, page_and_report):
    (tmp_path / "mine.py").write_text(METHOD)
    grids = [
        'method = "mine.py:push"',
        'method = "ssd"\nparam = {selection_weighting = 2}',
        'method = "ascent"\nlr = 1e-4',
    ]
    text = 'order = "random"\nbatch_size = 69\nepochs = 1\n' + "".join(f"[[grid]]\n{grid}\n" for grid in grids)
    (tmp_path / "methods.toml").write_text(text)
    assert len(json_lines(command("sweep", tmp_path / "methods.toml", "--json"))) == 3
    said, report, app = page_and_report("sweeps", experiment=next(iter(sweeps.listed())))
    assert "made here" in app.selectbox[0].options[0] and app.selectbox(key="link-axis").value == "method"
    assert said[0].startswith("Forget accuracy ends between")
    assert not any("0 at" in note for section in report.sections for note in section.answers[""].notes[-1:])
    (ssd,) = [run for run in local.runs().values() if run.spec.method == "ssd"]
    text = shown("compare", runs=ssd.id)
    assert text.startswith("SSD leaves") and "learning rate" not in text


def test_more_offers_only_what_applies():
    def offered(**link):
        app = opened("run", ["more"], **link)
        return {each.label for each in (*app.text_input, *app.toggle, *app.expander)}

    special = {"Order rounds", "Forget seed", "Repair's learning rate", "Retain weight", "Weights key"}
    assert not special & offered() and {"Find a learning rate", "BatchNorm momentum"} <= offered()
    assert special - offered(method="neggrad+", forget="10%", repair_epochs=1) == {"Order rounds", "Weights key"}
    assert not {"Find a learning rate", "Gradient clipping"} & offered(method="ssd")


def test_a_launch_on_two_original_models_is_one_recent_run(worker):
    runs = json_lines(
        command("run", "--base-seed", "0,1", "--order", "random", "--batch-size", 69, "--epochs", 1, "--json")
    )
    assert [len(jobs) for jobs in queue.recent_launches(5)] == [2]
    assert opened("compare").query_params["runs"] == ",".join(run["id"] for run in runs)


def test_compare_opens_on_runs_that_have_a_wall():
    app = opened("compare", open="pictures")
    assert app.query_params["runs"] == ",".join(ids(tour.pictured(library)))
    (walls,) = [each for each in app.get("bidi_component") if "walls-" in each.proto.id]
    assert b"forget samples in the order of their first visits" in walls.proto.SerializeToString()


def test_a_list_is_called_by_its_file(tmp_path):
    (tmp_path / "requests.csv").write_text("sample\n3\n5\n8\n")
    settings = resolve_with_files({"forget": "@requests.csv"}, tmp_path)
    (run,) = perform(request(forget=settings.forget, order="random"))
    assert f"Forgetting 'requests.csv ({settings.forget})'" in shown("compare", runs=run.id).replace("\u2060", "")


def test_missing_pictures_are_mentioned_once_under_two_computed_orders():
    assert shown("sweeps", view="experiments", experiment="cifar10-orders").count(NO_IMAGES) == 1


def test_a_page_takes_in_work_that_ends_while_it_is_drawn(worker, monkeypatch):
    (run,) = perform(request(order="random"))
    (job,) = client.jobs_for([about_run("audit", run.spec)], "auto", False)
    job.status, job.worker = "running", "this-test"
    queue.add([job], client.OWNER)
    is_it_gone = audit.is_it_gone

    def answer_and_then_end_the_job(*arguments):
        answers = is_it_gone(*arguments)
        if queue.get(job.id).active:
            perform(job.request)
            queue.end(job.id, "done")
        return answers

    with locks.try_acquire(["this-test"]):
        page = opened("compare", runs=run.id, view="audit")
        assert "That takes an audit." in [heading.value for heading in page.subheader]
        monkeypatch.setattr(audit, "is_it_gone", answer_and_then_end_the_job)
        page.run()
    assert any(button.label.startswith("Audit each sample") for button in page.button)
