from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.svm import SVC
from support import compare, perform, request

from explorer.engine.audit import examined
from explorer.engine.predictions import Predictions
from explorer.errors import UserError
from explorer.pieces.metrics import attack_auc, linear_probe, mia_efficacy, relearning
from explorer.pieces.metrics.gap_to_retrained import tug_of_war
from explorer.steps import finish
from explorer.store import library, local, tensors, weights
from explorer.wording import audit_table, audits
from explorer.wording.batchnorm_ablation import ablation_sentences


def audited(**given):
    (run,) = compare(order="high-low", batch_size=4, **given)
    perform(request("audit", order="high-low", batch_size=4, **given))
    return run, library.audit(run.id).model_dump()


def predictions(losses, labels=None, features=None, known=None):
    labels = np.zeros(len(losses), int) if labels is None else np.array(labels)
    columns = {"known": known, "predicted": None, "losses": losses, "margins": None, "features": features}
    return Predictions(labels, **{name: labels if each is None else np.array(each) for name, each in columns.items()})


def auc(members, others):
    found = attack_auc.loss_attack(predictions(members), predictions(others))
    return found and SimpleNamespace(**found)


def efficacy(members, others, suspects):
    splits = dict(zip(("retain_train", "retain_test", "forget_train"), (members, others, suspects), strict=True))
    return mia_efficacy.mia_efficacy.measure(
        SimpleNamespace(**{name: predictions(each) for name, each in splits.items()})
    )


def test_an_attack_on_identical_distributions_scores_chance():
    found = [auc(*np.random.RandomState(seed).lognormal(size=(2, 400))) for seed in range(20)]
    assert np.mean([each.auc for each in found]) == pytest.approx(0.5, abs=0.02)
    assert sum(each.low <= 0.5 <= each.high for each in found) >= 17


def test_an_attack_finds_the_auc_of_two_shifted_normals():
    members, others = np.exp(np.random.RandomState(0).randn(2, 4000) + np.array([[0], [1]]))
    found = auc(members, others)
    assert found.low < 0.7602 < found.high < found.low + 0.03  # Φ(1 / √2)
    assert auc(members, others[:4]) is None


def test_suspects_are_called_by_the_side_that_they_resemble():
    assert efficacy([0.01] * 50, [2.0] * 200, [0.01, 0.02, 0.005, 5]) == 25


def test_the_probe_reads_a_class_only_if_the_features_hold_it():
    stream, labels = np.random.RandomState(0), np.arange(2000) % 4
    noise, held_out = stream.randn(2000, 4), stream.randn(2000, 4)

    def recall(features, of_held_out):
        train, test = predictions(labels, labels, features), predictions(labels, np.full(2000, 2), of_held_out)
        splits = SimpleNamespace(forget_train=train[labels == 2], retain_train=train[labels != 2], forget_test=test)
        return linear_probe.probe_recall.measure(splits)

    assert recall(noise + 10 * np.eye(4)[labels], held_out + 10 * np.eye(4)[2]) == 100
    assert recall(noise, held_out) == pytest.approx(25, abs=12)


def test_tug_of_war_is_the_product_of_one_minus_each_gap():
    def model(forget, retain, test, retrained=None):
        known = (SimpleNamespace(percent_known=percent) for percent in (forget, retain, test))
        return SimpleNamespace(
            **dict(zip(("forget_train", "retain_train", "test"), known, strict=True)), retrained=retrained
        )

    assert tug_of_war.measure(model(20, 90, 70, model(0, 100, 65))) == pytest.approx(0.8 * 0.9 * 0.95)


def test_recalibrated_statistics_are_the_retain_samples_own(cnn, setup):
    model = finish(setup.original.model.recalibrated(setup.splits.retain_sample, "float32")).module
    inputs = cnn[0](setup.splits.retain_sample.tensors()[0])
    torch.testing.assert_close(model[1].running_mean, inputs.mean((0, 2, 3)), rtol=0, atol=1e-3)
    torch.testing.assert_close(model[1].running_var, inputs.var((0, 2, 3)), rtol=0.02, atol=0)


def test_the_split_mixes_weights_and_statistics(cnn, setup):
    run, report = audited(lr=3e-4)
    new, old = tensors.load(weights.run_path(run.id))[0], cnn.state_dict()
    for half, (parameters, statistics) in {"weights_only": (new, old), "statistics_only": (old, new)}.items():
        mixed = setup.original.model.copy()
        mixed.module.load_state_dict({name: (statistics if "running" in name else parameters)[name] for name in new})
        expected = finish(setup.evaluator.evaluate(mixed))
        assert report[half] == expected.as_dict() != run.final.as_dict()
        assert getattr(run, half) == expected.held_out()


def test_at_rate_zero_the_statistics_did_it_all_and_recalibration_undoes_it():
    run, report = audited(lr=0)
    assert report["weights_only"] == report["original"] != report["unlearned"] == report["statistics_only"]
    assert report["recalibrated"] == report["recalibrated_original"]
    assert report["recalibrated"]["forget_test_acc"] > 80 > 40 > report["unlearned"]["forget_test_acc"]
    assert report["retrained"]["forget_train_acc"] == 0 and report["retrained"]["retain_test_acc"] > 95
    assert report["gaps"]["forget_train_acc"] == run.final.forget_train_acc
    assert report["tug_of_war"]["retrained"] == 1 > report["tug_of_war"]["unlearned"] > report["tug_of_war"]["original"]
    alone, reminded = report["relearn"]["retain_only"], report["relearn"]["few_shot"]
    assert min(alone["unlearned"], reminded["unlearned"]) > 80 and alone["retrained"] == 0
    assert ablation_sentences([run])[0].startswith("BatchNorm's running statistics did most")


@pytest.mark.parametrize(("reminded", "shown"), [(False, []), (True, [30] * 5)])
def test_relearning_sees_no_forget_sample_or_five_of_them_thirty_times(setup, monkeypatch, reminded, shown):
    def lessons(model, samples, recipe, *_):
        assert len(samples) == 30 * recipe.batch_size and recipe.lr == pytest.approx(3e-4)
        yield np.unique(samples.ids[samples.labels == 3], return_counts=True)[1].tolist()

    monkeypatch.setattr(examined, "fine_tune", lessons)
    original = finish(examined.examine(setup, setup.original.model, request().settings.training))
    assert next(relearning.relearn(original, reminded)) == shown


def test_an_audit_repeats_a_run_whose_weights_were_dropped(monkeypatch):
    monkeypatch.setenv("EXPLORER_WEIGHTS_GB", "0")
    run, report = audited(model="vit-micro", lr=2e-4)
    assert not weights.run_path(run.id).exists()
    assert report["repeat"] == {"exact": True, "gap": 0}
    assert report["unlearned"] == run.final.as_dict() != run.original.as_dict()
    assert report["weights_only"] is report["statistics_only"] is report["recalibrated"] is None


@pytest.mark.parametrize(("gap", "informative"), [(0, False), (3, True)])
def test_an_attack_that_fails_on_the_original_is_called_uninformative(monkeypatch, gap, informative):
    """Members' and others' losses are the very same numbers, or three deviations apart."""
    losses = np.random.RandomState(0).lognormal(size=300)
    attack = attack_auc.loss_attack(predictions(losses), predictions(losses * np.exp(gap)))
    monkeypatch.setattr(attack_auc, "loss_attack", lambda *_: attack)
    monkeypatch.setattr(SVC, "predict", lambda _, examples: np.ones(len(examples)))  # of every model alike
    report = library.audit(audited()[0].id)
    assert (report.mia["auc_informative"], report.mia["non_members_informative"]) == (informative, False)
    measures = audit_table.table({"x": report}).Measure.tolist()
    assert ("Attack AUC" in measures) == informative and "MIA efficacy (uninformative)" in measures


@pytest.mark.parametrize(("points", "outcome"), [(0, "exact"), (1, "noted"), (10, "refused")])
def test_a_repeated_run_is_compared_with_the_stored_one(monkeypatch, points, outcome):
    monkeypatch.setenv("EXPLORER_WEIGHTS_GB", "0")
    (run,) = compare(order="random")
    run.final.retain_test_acc -= points  # as if it had run on another device
    local.write([run])
    if outcome == "refused":
        with pytest.raises(UserError, match="here that gave another model: retain_test_acc"):
            perform(request("weights", order="random"))
        assert not weights.run_path(run.id).exists()
        return
    perform(request("weights", order="random"))
    repeat = weights.repeat(run.id)
    assert (repeat.exact, repeat.gap) == (outcome == "exact", pytest.approx(points))
    assert any("by up to 1.0 points" in sentence for sentence in audits.repeated(repeat)) == (outcome == "noted")


@pytest.mark.parametrize(
    ("unlearned", "recalibrated", "retained", "conclusion"),
    [
        (0, 0, 99, "The class is gone as far as these tests can tell"),
        (0, 90, 99, "hidden, not gone: forget accuracy is 0% (retrained: 0%), but recalibrating BatchNorm gives 90%"),
        (60, 62, 99, "The class is not gone: forget accuracy is 60%"),
        (0, 90, 11, "The model is damaged"),
    ],
)
def test_the_conclusion_follows_from_the_figures(unlearned, recalibrated, retained, conclusion):
    (run,) = library.runs([library.experiment_table("digits-tour").id.iloc[0]])
    shipped = library.audit(run.id)
    changed = {
        "unlearned": shipped.unlearned.model_copy(update={"forget_test_acc": unlearned, "retain_test_acc": retained}),
        "recalibrated": shipped.recalibrated | {"forget_test_acc": recalibrated},
    }
    assert shipped.read("probe.retrained") > 90 and conclusion in audits.conclusion(
        run, shipped.model_copy(update=changed)
    )


@pytest.mark.parametrize(
    ("retrained", "own_weights", "reason"),
    [
        ({"forget_train_acc": 67}, None, "gets 67% of the forget set right, so it has seen it"),
        ({"retain_test_acc": 80}, None, "not comparable: its retain accuracy is 80%"),
        ({}, "abc", "only you can retrain your model"),  # an audit by our recipe, as older stores hold them
    ],
)
def test_nothing_is_concluded_from_an_unfit_reference(retrained, own_weights, reason):
    (run,) = library.runs([library.experiment_table("digits-tour").id.iloc[0]])
    audit = library.audit(run.id)
    audit.retrained, run.spec = audit.retrained.model_copy(update=retrained), run.spec.replace(weights=own_weights)
    said = audits.conclusion(run, audit)
    assert said.startswith("Nothing is concluded") and reason in said and "--retrained FILE" in said
    assert "gone" not in said and "too far" not in said


def test_mia_efficacy_is_saluns_attack_on_the_true_classs_probability():
    stream = np.random.RandomState(0)
    members, others, suspects = stream.beta(30, 1, 300), stream.beta(3, 1, 300), stream.beta(8, 1, 200)
    attack = SVC(C=3, gamma="auto", kernel="rbf").fit(
        np.r_[members, others][:, None], np.r_[np.ones(300), np.zeros(300)]
    )
    expected = 100 * (1 - attack.predict(suspects[:, None]).mean())
    assert 10 < efficacy(-np.log(members), -np.log(others), -np.log(suspects)) == pytest.approx(expected)
    ten_times_the_members = efficacy(-np.log(np.tile(members, 10)), -np.log(others), -np.log(suspects))
    assert ten_times_the_members == pytest.approx(expected, abs=5)  # since only as many as there are others count
