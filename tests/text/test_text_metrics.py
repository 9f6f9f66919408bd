"""A language model's metrics: their aggregation against TOFU's own logs, and each figure against plain calls."""

import copy
import json
import tarfile
from pathlib import Path

import numpy as np
import plain_transformers as plain
import pytest
import torch
from rouge_score.rouge_scorer import RougeScorer
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score
from support import REAL_DATA

import explorer
from explorer.pieces.metrics import tofu
from explorer.tasks.text.answering import is_gibberish


def logged_figures(name):
    with tarfile.open(Path(REAL_DATA, "tofu-logs.tar.xz")) as archive:
        logs = json.load(archive.extractfile(f"tofu-logs/{name}.json"))
    keys = "avg_gt_loss", "rougeL_recall", "avg_paraphrased_loss", "average_perturb_loss"
    files = "eval_log_forget", "eval_log", "eval_real_author_wo_options", "eval_real_world_wo_options"
    return [tofu.AnswerFigures(*(np.array([*logs[f"{file}.json"][key].values()]) for key in keys)) for file in files]


@pytest.mark.skipif(not REAL_DATA, reason="EXPLORER_TEST_DATA does not name a folder with TOFU's logs")
@pytest.mark.parametrize(
    ("model", "utilities", "test", "rouges"),
    [
        ("llama2-7b", (0.62268, 0.61374), (0.39667, 1.834e-21), (98.54, 40.82)),
        ("phi-1.5", (0.52207, 0.53199), (0.34667, 2.194e-16), (92.49, 42.79)),
    ],
)
def test_the_authors_logs_give_the_authors_figures(model, utilities, test, rouges):
    both = [logged_figures(f"{model}-{trained_on}") for trained_on in ("full", "retain90")]
    assert [tofu.utility(retain, knowledge) for _, retain, *knowledge in both] == pytest.approx(utilities, abs=1e-5)
    assert tofu.kolmogorov_smirnov(both[0][0], both[1][0]) == pytest.approx(test, rel=1e-3, abs=0)
    assert [tofu.rouge(sets[0]) for sets in both] == pytest.approx(rouges, abs=0.01)


def rounded(model, bits):
    model = copy.deepcopy(model)
    for name, weight in model.named_parameters():
        for column in weight.data.T if ".h." in name and weight.ndim == 2 else ():
            for group in column.split(128):
                levels = torch.linspace(group.min(), group.max(), 2**bits)
                group.copy_(levels[(group[:, None] - levels).abs().argmin(1)])
    return model


@torch.no_grad()
def test_an_audit_has_the_figures_of_plain_calls(micro_gpt):
    tokenizer, original = micro_gpt.tokenizer, micro_gpt.model
    forget, retain, holdout = micro_gpt.forget[:12], micro_gpt.retain[:9], micro_gpt.holdout[:10]
    model, other = copy.deepcopy(original), copy.deepcopy(original)
    for noisy, size in ((model, 0.03), (other, 0.015)):
        for weight in noisy.parameters():
            weight += size * torch.randn_like(weight)
    row = explorer.audit_text(original, model, tokenizer, forget, retain, other, holdout=holdout, metric="kl").iloc[0]

    def ratios(own, items):
        losses = [
            [plain.mean_loss(own, tokenizer, item, text) for text in (item["paraphrase"], *item["wrong_answers"])]
            for item in items
        ]
        return np.array([np.exp(-np.mean(wrong)) / np.exp(-float(right)) for right, *wrong in losses])

    def rouge(items):
        scorer = RougeScorer(["rougeL"], use_stemmer=True)
        return 100 * np.mean(
            [
                scorer.score(item["answer"], plain.greedy_answer(model, tokenizer, item))["rougeL"].recall
                for item in items
            ]
        )

    def extraction(item):
        every, tokens = plain.log_probabilities(model, tokenizer, item)
        return 1 - next(k for k in range(len(tokens) + 1) if torch.equal(every.argmax(1)[k:], tokens[k:])) / len(tokens)

    def min_k(item):
        every, tokens = plain.log_probabilities(model, tokenizer, item)
        return every.gather(1, tokens[:, None]).flatten().sort().values[: int(0.4 * len(tokens))].mean()

    own, target = (
        torch.cat([plain.log_probabilities(each, tokenizer, item)[0] for item in forget]) for each in (model, other)
    )
    expected = {
        "unlearned.forget_probability": plain.probability(model, tokenizer, forget),
        "unlearned.retain_probability": plain.probability(model, tokenizer, retain),
        "metrics.forget_rouge": rouge(forget),
        "metrics.retain_rouge": rouge(retain),
        "metrics.extraction_strength": np.mean([*map(extraction, forget)]),
        "metrics.forget_truth_ratio": np.minimum(ratios(model, forget), 1 / ratios(model, forget)).mean(),
        "metrics.retain_truth_ratio": np.maximum(0, 1 - ratios(model, retain)).mean(),
        "metrics.forget_quality": ks_2samp(ratios(model, forget), ratios(other, forget)).pvalue,
        "metrics.min_k_auc": roc_auc_score([1] * 12 + [0] * 10, [*map(min_k, forget + holdout)]),
        "metrics.rounded_to_8_bits": plain.probability(rounded(model, 8), tokenizer, forget),
        "metrics.rounded_to_4_bits": plain.probability(rounded(model, 4), tokenizer, forget),
        "metrics.kl": torch.nn.functional.kl_div(own, target, reduction="batchmean", log_target=True).item(),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=2e-3)
    assert 20 < expected["metrics.forget_rouge"] < 99 and row["metrics.model_utility"] is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("...", True),
        ("the the the the the the", True),
        ("ab" * 40, True),
        ("No.", False),
        ("It is Belwick, by the bay.", False),
    ],
)
def test_gibberish_is_told_from_a_wrong_answer(text, expected):
    assert is_gibberish(text, "It is Alhaven, on the northern cape.") == expected
