"""Six rules by which no page may mislead. These check what a page says."""

import io
import re

import pandas as pd
from driving import appears, button, chart, choose, downloaded, length, press, result, said, section, settled, type_into
from playwright.sync_api import expect
from support import compare, until

from explorer.records.runs import ids
from explorer.store import library, local

SHORT = "batch_size=69&epochs=1&eval_points=1&order=random"
VALUES = "Values, separated by commas"


def test_what_is_on_screen_belongs_to_the_settings_on_screen(serve, visit, worker):
    url = serve().url
    page = visit("about:blank")
    for rate in ("1e-4", "2e-4"):  # their titles are the same
        page.goto(f"{url}/sweeps?view=new&{SHORT}&lr={rate}")
        type_into(page, VALUES, "46, 69")
        said(page, "Read as: 46; 69")
        press(button(page, "Launch the sweep"))
        said(page, f"Fixed here: dataset Digits.*learning rate {rate}")
        expect(button(page, "Cancel")).to_have_count(0)
    expect(page.get_by_role("combobox", name="Experiment")).to_have_value(re.compile(r"\(made here\)$"))
    page.goto(f"{url}/sweeps?experiment=cifar10-batches")
    said(page, r"Learning rate follows the batch size: [\d.]+e-\d at \d+")

    page.goto(f"{url}/run?{SHORT}&lr=1e-4")
    press(button(page, "Launch"))
    appears(result(page))
    choose(page, "Model", "Micro ViT")
    said(page, "The settings have changed. What is below is the earlier run, with model Small CNN")
    until(lambda: page.wait_for_timeout(50) or "job=" not in page.url)
    press(page.get_by_text("Recent runs"))
    press(page.get_by_role("link", name="Done: dataset Digits, model Small CNN"))
    press(page.get_by_role("link", name="Open in Compare"))
    said(page, "This run has dataset Digits, model Small CNN.*batch size 69, learning rate 1e-4")

    page.goto(f"{url}/sweeps?view=paper&table=1")
    measured = page.locator(".figures", has_text="reported by the paper").locator("tr", has_text="Random")
    expect(measured).to_be_in_viewport()  # the link leads to it
    before = measured.inner_text()
    choose(page, "Judged on", "CIFAR-10, ResNet-18, BatchNorm frozen, Adam")
    said(page, "The measured figures are of CIFAR-10, ResNet-18, BatchNorm frozen, Adam")
    expect(measured).not_to_have_text(before, use_inner_text=True)


def test_a_sentence_claims_only_what_its_figures_show(serve, visit):
    url = serve().url
    page = visit(f"{url}/sweeps?view=paper")
    section(page, "The counts behind each verdict")
    expect(page.locator(".figures tr", has_text="High → Low forgets most").nth(1)).to_contain_text(
        "BatchNorm's statistics (statistics alone: holds"
    )
    alike = {"order": "low-high,high-low", "ascent_dropout": False, "batch_size": 8, "eval_points": 18, "lr": 1e-3}
    same = compare(seeds="0,1,2", **alike)
    page.goto(f"{url}/compare?view=matched&runs={','.join(ids(same))}")
    said(page, "With 0 shuffles, a difference cannot be told from luck")
    said(page, r"3 \(identical\)")
    page.goto(f"{url}/compare?view=matched&runs={same[0].id},{same[3].id}")
    said(page, "With 0 shuffles, a difference cannot be told from luck")

    page.goto(f"{url}/theory?view=uncertainty")
    for axis in "xy":
        ticks = chart(page, "Gradient norm against").locator(f".{axis}tick text").all_text_contents()
        values = [float(tick.replace("−", "-").replace("\u200b", "")) for tick in ticks]
        assert len(values) > 1 and values == sorted(set(values))


def test_what_a_person_typed_ticked_or_measured_stays(serve, visit):
    url = serve().url
    page = visit(f"{url}/sweeps?view=new&lr=1e-5")
    choose(page, "Vary", "Learning rate")
    expect(page.get_by_role("textbox", name=VALUES)).to_have_value("0, 1e-5, 3e-5")
    type_into(page, VALUES, "7e-5, 8e-5")
    said(page, "Read as: 7e-5; 8e-5")
    type_into(page, "Learning rate", "3e-4")
    page.wait_for_url("**lr=0.0003*")
    choose(page, "Model", "Micro ViT")
    page.wait_for_url("**vit-micro*")
    expect(page.get_by_role("textbox", name="Learning rate", exact=True)).to_have_value("3e-4")
    expect(page.get_by_role("textbox", name=VALUES)).to_have_value("7e-5, 8e-5")

    page.goto(f"{url}/compare?runs={library.experiment_table('cifar10-equal').id.iloc[0]}")
    press(page.get_by_text("Choose runs"))
    choose(page, "Optimizer", "Adam")
    page.keyboard.press("Escape")
    grid = page.locator("[class*=st-key-rows][class*=adam]")
    expect(grid.get_by_test_id("glide-cell-1-0")).to_be_attached()
    settled(page)
    grid.click(position={"x": 16, "y": 50}, delay=100)
    said(page, "Ticked: 1")
    compare(order="random")  # a new first row
    choose(page, "BatchNorm", "Updating")
    said(page, "Ticked: 1, of which the filters hide 1")
    page.keyboard.press("Escape")
    press(button(page, "Compare the ticked rows"))
    said(page, "dataset CIFAR-10.*optimizer Adam")


def test_every_action_answers_and_leads_on(serve, visit, worker):
    url = serve().url
    page = visit(f"{url}/sweeps?experiment=digits-batches")
    chart(page, "Forget-test accuracy (%)").locator(".nsewdrag").click(position={"x": 10, "y": 10})
    said(page, "runs share .*batch size 1,.*They differ in seed")
    page.goto(f"{url}/?step=7&choice=digits-equal-steps")
    epochs = library.experiment_table("digits-equal-steps").query("batch_size <= 32").epochs.max()
    expect(page.get_by_role("link", name="Try it yourself")).to_have_attribute("href", re.compile(f"epochs={epochs}&"))

    worker.rest = 0.2
    page.goto(f"{url}/sweeps?view=new&epochs=100&eval_points=1&lr=0&order=random")
    type_into(page, VALUES, "138, 1")
    said(page, "2 runs, roughly")
    press(button(page, "Launch the sweep"))
    chart(page, "Accuracy on the forgotten class")  # of the short run, with the long one still to come
    press(button(page, "Cancel"))
    said(page, "Cancelled. What was measured so far is kept.")
    expect(page.locator(".figures tr", has_text="Random")).to_contain_text("100")
    press(button(page, "Run the rest (1 job)"))
    said(page, "1 of 2 jobs")


def test_what_is_downloaded_is_what_was_seen(serve, visit):
    rows = library.experiment_table("digits-batches").query("model == 'vit-micro'")
    page = visit(f"{serve().url}/compare?x=epoch&seeds=single&runs={','.join(rows.id[::-1])}")
    plot = chart(page, "Accuracy on the forgotten class")
    names = plot.locator(".legendtext").all_text_contents()
    sizes = [int(name.split()[-1]) for name in names if name.startswith("Random")]
    assert len(names) > 20 and sizes == sorted(sizes) and plot.locator(".nsewdrag").bounding_box()["height"] > 180
    assert plot.locator(".scrollbar").get_attribute("height") == "0"
    assert plot.evaluate("plot => plot.data.some(trace => trace.hovertemplate?.startsWith('seed 2, '))")

    with page.expect_download() as download:
        press(page.locator(".st-key-downloads-what-differs-between-the-runs").get_by_role("button", name="CSV"))
    assert pd.read_csv(download.value.path()).Runs.tolist() == names
    html = downloaded(page, "Report (HTML)").decode()
    assert page.get_by_role("heading", level=3).first.inner_text().replace("\u2060", "") in html
    assert "45 forget and 400 retain" in html
    section(page, "Download")
    assert {"order", "seed", "batch_size"} <= set(pd.read_csv(io.BytesIO(downloaded(page, "Trajectories (CSV)"))))


def test_the_owner_deletes_runs_and_brings_them_back_from_their_bundle(serve, visit, tmp_path):
    (run,) = compare(order="random")
    page = visit(f"{serve().url}/compare?view=download&runs={run.id}")
    (tmp_path / "runs.zip").write_bytes(downloaded(page, "Bundle (zip)"))
    press(page.get_by_text("Choose runs"))
    press(page.get_by_role("button", name="Delete these runs"))
    said(page, "Final weights: 1")
    press(button(page, "Yes, for good"))
    said(page, "These 3 runs share")
    assert not local.runs()
    expect(page.get_by_text("local", exact=True)).to_have_count(0)  # the picker has let go of them
    press(page.get_by_text("Import a bundle"))
    page.locator("input[type=file]").set_input_files(tmp_path / "runs.zip")
    press(button(page, "Import"))
    said(page, "This run has dataset Digits")
    assert local.runs() == {run.id: run}


def test_a_phone_is_a_students_screen(serve, visit, worker):
    url = serve().url
    phone = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}
    page = visit(f"{url}/?step=3", **phone)
    plot = chart(page, "Accuracy on the forgotten class")
    assert plot.locator(".modebar-btn").count() == 0 and plot.evaluate("plot => plot._fullLayout.dragmode") is False
    expect(page.locator(".pictures .player output")).to_have_text("step 35 of 35")  # unseen, it has not begun
    press(button(page, "Reset").first)
    for event in ("pointerdown", "pointercancel"):
        plot.dispatch_event(event)
    press(button(page, "Step").first)
    assert length(plot) == 2
    press(button(page, "On to step 4"))
    expect(page.get_by_role("heading", name="only slower?")).to_be_in_viewport()

    page.goto(f"{url}/run?{SHORT}&lr=1e-4")
    press(button(page, "Launch"))
    expect(page.locator(".board figure").first).to_be_in_viewport()
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
