"""The per-example attack, where its answer is known."""

import json

import numpy as np
import pytest
import torch
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from support import CPU, command, compare, image_folder, json_lines, perform, request
from torch import nn
from torch.nn import functional as F

import explorer
from explorer.analysis import audits as verdicts
from explorer.data import sources
from explorer.engine.audit import likelihood_ratio, per_example
from explorer.engine.runtime import background
from explorer.errors import UserError
from explorer.jobs import client, data_removal, estimate, originals, removal
from explorer.jobs.execute import execute
from explorer.jobs.workspaces import Workspaces
from explorer.parsing import options, sweepfile
from explorer.records.audits import ReferenceMargins, RetrainedMargins
from explorer.records.trajectories import Step
from explorer.spec import per_example as asking
from explorer.spec.request import Request
from explorer.steps import Progress, finish
from explorer.store import bundles, library, local, queue, weights
from explorer.wording import audits
from explorer.wording import per_example as wording


def summary(original, unlearned, models=16, samples=60, seed=0, visited=None):
    """Each group's margins are shifted from the retrained ones'. Samples differ far more than models do."""
    stream = np.random.RandomState(seed)
    centres = 20 * stream.randn(samples)

    def margins(shift):
        return (centres + shift + stream.randn(samples) + 0.3 * stream.randn()).tolist()

    pairs = [
        ReferenceMargins(original=margins(original), unlearned=margins(unlearned), retrained=margins(0))
        for _ in range(models)
    ]
    return per_example.summarize(pairs, list(range(samples)), margins(unlearned), visited)


@pytest.mark.parametrize("shift", [0.5, -1, 2])
def test_gaussian_margins_give_the_auc_and_the_rate_of_the_formula(shift):
    stream = np.random.RandomState(0)
    centres = 20 * stream.randn(100)
    found = likelihood_ratio.attack(centres + shift + stream.randn(400, 100), centres + stream.randn(400, 100))
    assert found.auc == pytest.approx(norm.cdf(abs(shift) / 2**0.5), abs=0.015)
    assert found.true_positive_rate == pytest.approx(norm.cdf(abs(shift) - norm.ppf(0.99)), abs=0.015)


def test_the_aucs_are_scikit_learns_also_with_ties():
    members, others = np.random.RandomState(0).randint(0, 4, (2, 6, 5))
    found = likelihood_ratio.Attack(members, others)
    assert found.auc == pytest.approx(roc_auc_score(np.repeat([1, 0], 30), np.append(members, others)))
    one = roc_auc_score(np.repeat([1, 0], 6), np.append(members[:, 2], others[:, 2]))
    assert found.auc_by_sample[2] == pytest.approx(one)


def test_models_that_are_like_retrained_ones_are_at_the_floor():
    """An attack that had seen the attacked model would be far above it."""
    found = [summary(original=3, unlearned=0, models=8, seed=seed) for seed in range(12)]
    assert np.mean([each.auc for each in found]) == pytest.approx(0.5, abs=0.03)
    assert all(each.floor_auc == pytest.approx(0.5, abs=0.03) for each in found)
    assert [verdicts.exposure(each) for each in found].count("at the floor") >= 11


def test_a_test_that_fails_on_the_original_is_uninformative_and_offers_the_hardest_samples():
    (run,) = library.runs([library.experiment_table("digits-tour").id.iloc[0]])
    said = wording.sentence(run, summary(original=0, unlearned=0))
    assert "uninformative" in said and "hardest:4%" in said


@pytest.mark.parametrize(
    ("shift", "said"), [(2, "The class is still exposed"), (0, "is gone"), (None, "one threshold")]
)
def test_samples_that_the_attack_finds_are_never_called_gone(shift, said):
    (run,) = library.runs([library.experiment_table("digits-tour").id.iloc[0]])
    audit = library.audit(run.id)
    audit.unlearned, audit.recalibrated = audit.retrained, audit.retrained.model_dump()
    audit.relearn, audit.per_example = None, None if shift is None else summary(3, shift)
    assert said in audits.conclusion(run, audit) and ("gone" in audits.conclusion(run, audit)) == (shift != 2)


def test_the_half_that_is_hidden_better_is_named_by_the_order_of_visits():
    left = np.repeat([0, 3], 30)
    for visited, half in ((np.arange(60), "first"), (np.arange(60)[::-1], "last")):
        assert f"came {half} better" in wording.first_against_last(summary(3, left, visited=visited))
    assert wording.first_against_last(summary(3, 1, visited=np.arange(60))).startswith("Neither half")


@pytest.fixture
def tiny(tmp_path):
    """Settings whose models train in a tenth of a second."""
    finish(sources.add("tiny", image_folder(tmp_path / "images", train=12)))
    return {"dataset": "tiny", "input_size": 8, "forget": "hardest:25%", "batchnorm": "frozen", "batch_size": 3}


def test_a_run_at_rate_zero_is_as_exposed_as_the_original_and_reference_models_are_trained_once(tiny, monkeypatch):
    (still,), (moved,) = (compare(**tiny, order="high-low", lr=lr) for lr in (0, 0.05))
    trained, train = [], originals._train
    monkeypatch.setattr(originals, "_train", lambda spec, data: trained.append(spec.id) or train(spec, data))
    workspaces, (asked,) = Workspaces(), asking.requests(still.spec.comparison(), 4, spread=False)
    cut_short = execute(asked, workspaces, CPU)
    next(event for event in cut_short if isinstance(event, ReferenceMargins))
    cut_short.close()
    perform(asked, workspaces)
    found = library.audit(still.id).per_example
    assert (found.auc, found.tpr_at_1pct, found.models) == (found.original_auc, found.original_tpr_at_1pct, 4)
    assert len(trained) == len(set(trained)) == 1 + 2 * 4

    requests = asking.requests(moved.spec.comparison(), 4)
    assert "Nothing needs downloading or training" in estimate.forecast(*requests)
    for each in requests:
        perform(each, workspaces)
    other = library.audit(moved.id).per_example
    assert len(trained) == 9 and not estimate.total_seconds(requests)
    assert other.samples.retrained == found.samples.retrained and other.samples.unlearned != found.samples.unlearned
    assert (
        sum(weights.original_path(original_id).exists() for original_id in trained) == 1 + 4
    )  # the rest left only margins
    removal.delete_runs([moved])
    assert len(local.matching(ReferenceMargins)) == 4


@pytest.mark.parametrize("cores", [1, 2])
def test_the_progress_of_training_a_pair_never_goes_back(tiny, cores):
    (run,) = compare(**tiny, order="random")
    with background.using_cores(cores):
        events = list(execute(asking.requests(run.spec.comparison(), 4)[0], Workspaces(), CPU))
    fractions = [event.fraction for event in events if isinstance(event, Progress) and event.phase == "fine-tune"]
    assert fractions == sorted(fractions) and fractions[0] < 0.5 and fractions[-1] > 0.9


@pytest.mark.parametrize("kind", ["reference", "audit"])
def test_a_second_worker_that_reaches_a_sweeps_audit_early_waits_for_its_run(tiny, kind):
    comparison = request(**tiny, order="random")
    early = Request(kind=kind, settings=comparison.settings, reference=0 if kind == "reference" else None)
    first, second = execute(comparison, Workspaces(), CPU), execute(early, Workspaces(), CPU)
    next(_ for _ in first if local.runs())
    assert next(event for event in second if isinstance(event, Progress) and event.phase == "wait")
    finish(first), finish(second)
    (run,) = local.runs().values()
    assert run.status == "done" and len(local.rows(Step, [run.id])) == run.steps
    assert library.audit(run.id) if kind == "audit" else len(local.matching(ReferenceMargins)) == 1


def test_each_reference_model_forgets_as_much_as_the_run_however_the_run_got_its_rate():
    def reference_accuracies(run):
        for each in asking.requests(run.spec.comparison(), 4)[:2]:
            perform(each)
        return [100 * np.mean(np.array(each.unlearned) > 0) for each in local.matching(ReferenceMargins)]

    given = {"order": "low-high", "batchnorm": "frozen", "eval_points": 1}
    (matched,) = compare(**given, match_forget=60)
    after_matching = reference_accuracies(matched)
    assert after_matching == pytest.approx([matched.final.forget_train_acc] * 2, abs=2)

    local.delete_keyed(["search-*", "margins-*"])
    (fixed,) = compare(**given, lr=matched.spec.lr)
    assert fixed.id == matched.id and reference_accuracies(fixed) == after_matching
    (elsewhere,) = compare(**given, lr=matched.spec.lr, base_seed=asking.reference_seed(matched.spec, 0))
    assert abs(elsewhere.final.forget_train_acc - 60) > 4  # so the run's own rate would not have done


def test_training_on_a_spare_core_changes_no_bit(tiny):
    spec, digests = options.resolve(tiny | {"recipe": "quick"}).original, set()
    for cores in (1, 2):
        weights.original_path(spec.id).unlink(missing_ok=True)
        with background.using_cores(cores):
            digests.add(finish(originals.load_or_train(spec, finish(originals.load_training_data(spec, CPU)))).digest)
    assert len(digests) == 1


def test_a_sweep_key_the_command_and_a_bundle(tiny, tmp_path, worker, monkeypatch):
    keys = tiny | {"recipe": "quick", "order": "random", "lr": 0.01, "per_example": True, "models": 4}
    (path := tmp_path / "sweep.toml").write_text("\n".join(f"{name} = {json.dumps(keys[name])}" for name in keys))
    (run,) = json_lines(command("sweep", path, "--json"))
    (printed,) = json_lines(command("audit", run["id"], "--per-example", "--models", 4, "--json"))
    assert {"auc", "tpr_at_1pct", "original_auc", "floor_auc"} <= printed["per_example"]["intervals"].keys()
    assert printed["per_example"]["models"] == 4 and "per-example attack" in printed["conclusion"]
    (more,) = json_lines(command("audit", run["id"], "--per-example", "--models", 5, "--json"))
    assert more["per_example"]["models"] == 5
    assert "from 4 to 128" in command("audit", run["id"], "--per-example", "--models", 1).stderr

    stored = library.audit(run["id"])
    bundles.write(tmp_path / "runs.zip", library.runs([run["id"]]))
    local.write([stored.model_copy(update={"per_example": None})])
    bundles.import_bundle(bundles.read(tmp_path / "runs.zip"))
    assert library.audit(run["id"]) == stored


def test_own_weights_have_no_recipe(tmp_path):
    settings = options.resolve(
        {"weights": weights.save_user_weights(weights.original_path(options.resolve({}).original.id))}
    )
    with pytest.raises(UserError, match="only you have the recipe"):
        asking.requests(settings)
    (path := tmp_path / "sweep.toml").write_text("models = 4")
    with pytest.raises(UserError, match="per_example = true"):
        sweepfile.read(path)


def test_the_api_takes_a_training_function_and_finds_memorised_samples():
    inputs, labels, sizes = torch.randn(90, 60), torch.arange(90) % 3, []

    def train_model(x, y, seed):
        sizes.append(len(x))
        model = nn.Linear(60, 3)
        optimizer = torch.optim.SGD(model.parameters(), 1)
        for _ in range(30):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        return model

    train, test = (inputs[:60], labels[:60]), (inputs[60:], labels[60:])
    with pytest.warns(UserWarning, match="near chance"):  # the labels are noise, which only memory gets right
        result = explorer.compare(train_model(*train, 0), train, test, forget="hardest:20%", lr=0, order="random")
    with pytest.raises(ValueError, match="train_model"):
        result.audit(per_example=True)
    (row,) = result.audit(per_example=True, models=6, train_model=train_model).to_dict("records")
    assert sorted(sizes[1:]) == [48] * 7 + [60] * 6
    assert row["per_example.auc"] == row["per_example.original_auc"] > 0.95 and "still finds them" in row["conclusion"]


def test_removing_the_data_takes_the_reference_models_also_those_that_were_half_trained(tiny, home):
    before, (run,) = {*home.glob("bases/*")}, compare(**tiny, order="random")
    perform(Request(kind="audit", settings=run.spec.comparison()))
    first, second, *_ = asking.requests(run.spec.comparison(), 4)
    queue.add(
        [job.model_copy(update={"status": "cancelled"}) for job in client.jobs_for([second], "auto", False)], "me"
    )
    perform(first)
    cut_short = execute(second, Workspaces(), CPU)
    next(_ for _ in cut_short if len([*home.glob("bases/*-v1")]) == 2)  # the checkpoints of both
    cut_short.close()
    data_removal.remove("tiny")
    assert {*home.glob("bases/*")} == before and not [*home.glob("own/*")] and not local.matching(ReferenceMargins)
    assert not local.matching(RetrainedMargins)
