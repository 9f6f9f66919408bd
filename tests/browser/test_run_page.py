import re

from driving import (
    appears,
    button,
    chart,
    choose,
    downloaded,
    press,
    reached,
    result,
    said,
    section,
    settled,
    tab,
    type_into,
)
from playwright.sync_api import expect
from support import CPU, command, image_folder, json_lines, request, stop_workers, until

from explorer.data import sources
from explorer.jobs import client, locks, speeds
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.records.runs import Run
from explorer.steps import finish
from explorer.store import database, library, local, queue

FORGETTING = "Accuracy on the forgotten class"
LONG = "/run?epochs=200&lr=0&eval_points=1"


def test_launch_watch_refresh_restart_and_cancel(serve, visit, home):
    server = serve()
    page = visit(server.url + LONG)
    press(button(page, "Launch"))
    appears(page.get_by_text(re.compile("Unlearning · about .* left")))
    plot = chart(page, FORGETTING)
    until(lambda: reached(plot))

    view = "plot => [plot._fullLayout.xaxis.range[1], plot._fullData.find(trace => trace.uid === 'low-high-0').visible]"
    plot.locator(".legendtoggle").nth(1).click()
    until(lambda: plot.evaluate(view)[1] == "legendonly")  # plotly waits for a double click, then redraws
    area = plot.locator(".nsewdrag").bounding_box()
    page.mouse.move(area["x"] + 20, area["y"] + 20)
    page.mouse.down()
    page.mouse.move(area["x"] + 150, area["y"] + 100, steps=4)
    page.mouse.up()
    until(lambda: plot.evaluate(view)[0] < 10_000)
    chosen, seen = plot.evaluate(view), reached(plot)
    until(lambda: reached(plot) > seen + 5)
    assert plot.evaluate(view) == chosen and chosen[1] == "legendonly"
    appears(page.get_by_text("Scores consumed in this epoch"))

    server.stop()
    server.start()
    page.reload()
    until(lambda: reached(chart(page, FORGETTING)) > seen)
    press(button(page, "Cancel"))
    appears(page.get_by_text("Cancelled. What was measured so far is kept."))
    assert reached(chart(page, FORGETTING)) > seen and {run.status for run in local.runs().values()} == {"cancelled"}

    until(lambda: plot.evaluate(view)[0] < 10_000)  # live charts rest between draws, so the text can come first
    appears(page.get_by_text("Launch starts them over, and replaces the points that were kept"))
    press(button(page, "Launch"))
    appears(page.get_by_text(re.compile("Unlearning · about .* left")))
    stop_workers(home)
    appears(page.get_by_text(re.compile("Failed. The worker process was killed during the unlearn phase")))


def test_a_newcomer_from_launch_to_audit_and_an_own_ordering(serve, visit, home, tmp_path, worker):
    for base in home.glob("bases/*"):
        base.unlink()
    page = visit(serve().url + "/run?dataset=digits&batch_size=8&epochs=1&eval_points=2")
    appears(page.get_by_text("First it must train the original model once"))
    type_into(page, "Learning rate", "-1")
    appears(page.get_by_text("it should be greater than or equal to 0"))
    expect(button(page, "Launch")).to_be_disabled()
    type_into(page, "Learning rate", "1e-5")
    press(button(page, "Launch"))
    appears(result(page))
    tab(page, "What did the forgetting?")
    appears(page.get_by_text("BatchNorm's running statistics did most of the forgetting"))
    appears(page.get_by_text("Device: CPU").or_(page.get_by_text(re.compile("Device: .*(cuda|mps)"))))

    runs = json_lines(command(*page.locator("pre code").inner_text().split()[1:], "--json"))
    assert len(local.runs()) == 3  # the command line named the very same runs
    row = page.locator(".figures tr", has_text="Low → High").first.locator("td").all_inner_texts()
    assert row[1:5] == [f"{value:.1f}" for value in runs[1]["final"].values()]

    scores = downloaded(page, "Download the scores").decode("utf-8-sig")
    tab(page, "Is it really gone?")
    press(page.get_by_role("button", name=re.compile("^Audit")))
    appears(page.locator(".figures th", has_text="High → Low, seed 0"))
    expect(page.locator("abbr", has_text="Tug of war")).to_have_attribute("title", re.compile("product of 1"))
    tab(page, "What did the forgetting?")
    press(button(page, "Again with learning rate 0"))
    expect(page.get_by_role("textbox", name="Learning rate")).to_have_value("0")
    until(lambda: sum(run.drift == 0 for run in local.runs().values()) == 3)

    type_into(page, "Batch size", "16")
    choose(page, "Proxy", "Your own scores")
    (tmp_path / "short.csv").write_text("\n".join(scores.splitlines()[:-1]))
    (tmp_path / "excel.csv").write_text("My scores;\n" + scores.replace(",", ";").replace(".", ","))
    page.locator("input[type=file]").set_input_files(tmp_path / "short.csv")
    appears(page.get_by_text("Missing samples"))
    page.locator("input[type=file]").set_input_files(tmp_path / "excel.csv")
    press(button(page, "Launch"))
    appears(result(page))
    until(lambda: sum(run.spec.proxy == "file" and run.status == "done" for run in local.runs().values()) == 2)
    page.reload()
    appears(page.get_by_text("In use: excel.csv"))
    page.goto(page.get_by_role("link", name="Open in Compare").evaluate("link => link.href") + "&view=proxies")
    press(page.get_by_role("button", name=re.compile("Score with every proxy")))
    appears(page.locator(".figures th", has_text="Gradient norm"))


def test_equal_forgetting_from_the_defaults(serve, visit, worker):
    page = visit(serve().url + "/run?batch_size=4&epochs=1&eval_points=2&order=random,high-low&target=80")
    press(page.get_by_role("button", name=re.compile(r"^Search \(")))
    said(page, "The orders cannot be compared at 80%")
    said(page, "statistics alone pass the target")
    expect(page.get_by_role("textbox", name="Forget to (%)")).to_have_value("80")
    press(button(page, "Search with BatchNorm frozen"))
    appears(page.get_by_text(re.compile("High → Low acts like Random at")))
    chart(page, "The learning rates that were tried")
    random, high_low = sorted(
        (run for run in local.runs().values() if run.spec.lr), key=lambda run: -ord(run.spec.order[0])
    )
    appears(page.get_by_text(f"Random retains {random.final.retain_test_acc:.1f}%"))
    appears(page.get_by_text(f"at {random.spec.lr / high_low.spec.lr:.2g} times the learning rate"))

    press(page.get_by_role("link", name="Open in Compare"))
    appears(page.get_by_text("They differ in order."))
    tab(page, "Does the order matter?")
    chart(page, "What each order retains at equal forgetting")
    appears(page.get_by_role("button", name=re.compile("Trace the curves")))


def test_each_next_question_keeps_its_job_and_takes_its_runs_in(serve, visit, worker):
    page = visit(serve().url + "/run?batch_size=23&epochs=1&eval_points=1&lr=1e-4&order=random,high-low")
    press(button(page, "Launch"))
    tab(page, "What did the forgetting?")
    press(button(page, "Again with BatchNorm frozen"))
    page.wait_for_url("**batchnorm=frozen*")
    said(page, "The weights did most")
    tab(page, "Does the order matter?")
    press(page.get_by_role("button", name=re.compile("Run 12 shuffles")))
    said(page, "from 12 shuffles")
    press(page.get_by_role("button", name=re.compile("Compare at 50%")))
    said(page, "High → Low acts like Random at")
    settled(page)
    assert "job=" in page.url and "lr=" not in page.url.replace("repair_lr", "")
    expect(page.get_by_text("The settings have changed")).to_have_count(0)


def test_a_legend_that_loses_a_row_stays_off_the_lines(serve, visit, worker):
    page = visit(serve().url + "/run?batch_size=23&epochs=1&eval_points=1&lr=1e-4")
    press(button(page, "Launch"))
    appears(result(page))
    settled(page)
    legend_height = "plot => plot._fullLayout.legend._height"
    overlap = """plot => plot.querySelector('.legend').getBoundingClientRect().bottom
        - plot.querySelector('.nsewdrag').getBoundingClientRect().top"""
    plot = chart(page, FORGETTING)
    one_row = plot.evaluate(legend_height)
    plot.evaluate("plot => (plot.parentElement.style.maxWidth = '300px')")
    until(lambda: plot.evaluate(legend_height) > one_row)
    plot.evaluate("plot => (plot.parentElement.style.maxWidth = '')")
    until(lambda: plot.evaluate(legend_height) == one_row)
    assert plot.evaluate(overlap) <= 0


def test_the_band_grows_while_an_order_is_computed(serve, visit, worker):
    settings = "model=vit-micro&batch_size=23&epochs=1&eval_points=1&order=random,adversarial&order_rounds=3&lr=3e-3"
    page = visit(f"{serve().url}/run?{settings}")
    press(button(page, "Launch"))
    said(page, "So far: (Reordering|The search found no)")
    said(page, "not bounds")
    chart(page, "The best and the worst order found")
    appears(result(page))
    tab(page, "Does the order matter?")
    (computed,) = [run for run in local.runs().values() if run.spec.found_order]
    samples = [int(line.split(",")[0]) for line in downloaded(page, "The adversarial order (CSV)").decode().split()[1:]]
    assert samples == sorted(library.found_order(computed).samples)
    page.goto(result(page).evaluate("link => link.href") + "&view=equal")
    expect(page.locator(".ladder img").first).to_have_attribute(
        "alt", f"Training sample {library.found_order(computed).samples[0]}"
    )


def test_a_method_and_a_typed_sequence(serve, visit, worker):
    page = visit(serve().url + "/run?batch_size=16&epochs=1&eval_points=2&order=random")
    section(page, "More")
    choose(page, "Method", "Random labels")
    expect(page.get_by_role("textbox", name="Learning rate", exact=True)).to_have_value("tuned")
    choose(page, "Forget class or set", "Another set")
    type_into(page, "Forget set", "5 then 3")
    page.wait_for_url("**forget=index*")
    type_into(page, "Learning rate", "1e-3")
    page.wait_for_url("**lr=0.001*")
    section(page, "More")  # what it holds stays when it is closed
    press(button(page, "Launch"))
    chart(page, "Forgetting 5 then 3: accuracy on 5")
    (run,) = local.runs().values()
    appears(page.get_by_text(f"to {run.final.per_class[5]:.0f}% at the end"))
    expect(page.locator("pre code")).to_contain_text(re.compile("--forget '5 then 3' .*--method relabel"))


def test_garbled_links_get_a_message_and_names_stay_text(serve, visit, tmp_path, worker):
    name = "![x](y) **b** <i>:red[c] :smile: $x$ www.a.example"
    finish(sources.add("<b>*mine*", image_folder(tmp_path / "images", (name, "猫"))))
    server = serve()
    page = visit(server.url + "/run?lr=fast")
    appears(page.get_by_text("This link's settings cannot be used"))
    for path, message in (
        ("run?job=zzz", "is not on this machine"),
        ("compare?runs=zzz", "There is no run zzz"),
        ("?step=99", "is not on offer"),
    ):
        page.goto(f"{server.url}/{path}")
        appears(page.get_by_text(message))

    page.goto(f"{server.url}/compare?runs=zzz")
    press(button(page, "Show the latest runs instead"))
    said(page, "These 3 runs share dataset Digits")

    page.goto(server.url + "/run?dataset=%3Cb%3E*mine*&forget_class=0&lr=1e-5&input_size=8")
    press(button(page, "Launch"))
    press(page.get_by_role("link", name="Open in Compare"))
    page.wait_for_url("**/compare?*")
    page.goto(page.url + "&view=damage")
    assert name in chart(page, "are taken for").locator(".xtick text").all_text_contents()
    caption = page.get_by_test_id("stCaptionContainer").filter(has_text="Forgetting")
    assert (
        name in caption.inner_text().replace("\u2060", "")
        and caption.locator("img, a, strong, em, .katex").count() == 0
    )


def test_a_classroom_beside_a_second_server_and_the_command_line(serve, visit, worker):
    database.set_note(f"{speeds._prefix(gpu=False)}-product", speeds.USUAL_PRODUCT_GFLOPS)  # keeps within the limit
    classroom, private = serve("--classroom"), serve()
    code, teachers = (classroom.process.stdout.readline().split()[-1] for _ in range(2))

    def join(page):
        press(page.get_by_role("button", name="Enter the class code"))
        page.get_by_role("textbox", name="Class code").fill(code.lower())
        press(button(page, "Join"))
        expect(page.get_by_role("button", name="Enter the class code")).to_have_count(0)

    worker.rest = 1
    first = visit(classroom.url + "/run?epochs=150&lr=0&eval_points=1")
    press(button(first, "Launch"))
    appears(first.get_by_text("Starting work needs the class code"))
    join(first)
    press(button(first, "Launch"))
    first.wait_for_url("**job=*")
    first.reload()
    expect(button(first, "Cancel")).to_be_enabled()
    token = next(cookie["value"] for cookie in first.context.cookies() if cookie["name"] == "explorer_visitor")
    assert code not in first.url.upper() and token not in first.url

    second = visit(first.url)
    until(lambda: reached(chart(second, FORGETTING)))
    expect(button(second, "Cancel").first).to_be_disabled()
    assert teachers != code
    owner = visit(first.url.replace(classroom.url, private.url))
    press(button(owner, "Launch"))
    until(lambda: queue.asked_by(client.OWNER))
    press(button(first, "Cancel"))
    expect(button(first, "Cancel").first).to_be_disabled()
    appears(first.get_by_text("Others have asked for this too"))
    assert {run.status for run in local.runs().values()} == {"running"}
    press(second.get_by_text("All unfinished work"))
    second.get_by_role("textbox", name="Teacher's code").fill(teachers)
    press(button(second, "Show"))
    press(button(second, "Cancel for everyone"))
    appears(first.get_by_text("Cancelled."))
    worker.rest = 0
    assert [run["status"] for run in json_lines(command("run", "--order", "random", "--epochs", 1, "--json"))] == [
        "done"
    ]
    owner.goto(private.url + "/compare")
    expect(owner.locator(".figures tr", has_text="Random").first).to_contain_text("69")


def test_the_result_is_shown_while_its_ablation_is_measured(serve, visit, worker):
    asked = request(order="random")
    (job,) = client.jobs_for([asked], "auto", False)
    job.status, job.worker = "running", "this-test"  # if it were queued even for a moment, the worker could take it
    queue.add([job], client.OWNER)
    queue.report(job.id, "unlearn", 0.5, 60)
    with locks.try_acquire(["this-test"]):
        page = visit(f"{serve().url}/run?job={job.id}")
        said(page, "Unlearning")
        events = execute(asked, Workspaces(), CPU, job.id)
        early = next(event for event in events if isinstance(event, Run) and event.final)
        queue.report(job.id, "ablate", 0, 60)
        said(page, "Separating the weights from BatchNorm's statistics")
        expect(page.locator(".figures tr", has_text="Random")).to_contain_text(f"{early.final.forget_test_acc:.1f}")
        finish(events)
        queue.end(job.id, "done")
    tab(page, "What did the forgetting?")
    said(page, "with the new statistics alone")
    bars = chart(page, "Weights or statistics?").locator(".bars .point")
    expect(bars.first).to_be_attached()


def test_a_mistake_in_one_field_changes_no_other(serve, visit, worker):
    page = visit(serve().url + "/run?lr=3e-4")
    choose(page, "Proxy", "Loss")
    section(page, "More")
    choose(page, "Precision", "Strict")
    choose(page, "Forget class or set", "Another set")
    type_into(page, "Forget set", "35%")
    said(page, "Forgets '35%'")
    for typed, is_valid in (("3 and 5", False), ("3+5", True)):
        type_into(page, "Forget set", typed)
        expect(button(page, "Launch")).to_be_enabled(enabled=is_valid)
        expect(page.get_by_role("combobox", name="Proxy")).to_have_value("Loss")
    page.wait_for_url("**forget=index*")
    section(page, "More")
    type_into(page, "Batch size", "x")
    expect(button(page, "Launch")).to_be_disabled()
    type_into(page, "Batch size", "7")
    page.wait_for_url("**batch_size=7*")
    assert all(kept in page.url for kept in ("proxy=loss", "precision=strict-float32", "forget=index%3A3%2Bindex%3A5"))
