"""compare_text on a caller's own model."""

import copy

import peft
import plain_transformers as plain
import pytest
import torch
import transformers
from without_browser import shown

import explorer


@pytest.fixture
def sets(micro_gpt):
    return micro_gpt.tokenizer, micro_gpt.forget[:16], micro_gpt.retain[:30]


def test_by_default_each_order_forgets_half_and_the_models_have_the_reported_figures(micro_gpt, sets):
    before, (tokenizer, forget, retain) = copy.deepcopy(micro_gpt.model.state_dict()), sets
    result = explorer.compare_text(micro_gpt.model, *sets)
    assert result.runs["order"].tolist() == ["random", "low-high", "high-low"] and not result.runs.collapsed.any()
    assert result.runs.forget_probability.tolist() == pytest.approx([50] * 3, abs=1)
    for run in result.runs.itertuples():
        model = result.models[run.order, 0]
        assert type(model) is type(micro_gpt.model)
        found = [plain.probability(model, tokenizer, items) for items in (forget, retain)]
        assert [run.forget_probability, run.retain_probability] == pytest.approx(found, rel=1e-4)
    assert all(torch.equal(tensor, before[name]) for name, tensor in micro_gpt.model.state_dict().items())
    assert not [name for table in (result.runs, result.points) for name in table if name.endswith("_acc")]
    assert result.samples.groupby("order").final_probability.mean().tolist() == pytest.approx([50] * 3, abs=1)
    assert "at 50% forget probability" in shown("compare", runs=",".join(result.save("Mine")), view="equal")


def test_the_prompt_is_the_callers(micro_gpt, sets):
    result = explorer.compare_text(micro_gpt.model, *sets, "{question}", lr=0, order="random")
    expected = plain.probability(micro_gpt.model, *sets[:2], prompt="{question}")
    assert result.runs.forget_probability[0] == pytest.approx(expected, rel=1e-4) and expected < 80


def test_an_adapter_is_unlearned_alone_whoever_added_it(micro_gpt, sets):
    given = {"order": "random", "lr": 0.02}
    ours = explorer.compare_text(micro_gpt.model, *sets, lora=2, **given)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, target_modules=["c_attn"], fan_in_fan_out=True)
    theirs = explorer.compare_text(peft.get_peft_model(copy.deepcopy(micro_gpt.model), config), *sets, **given)
    for result, kind in ((ours, transformers.GPT2LMHeadModel), (theirs, peft.PeftModel)):
        model = result.models["random", 0]
        assert isinstance(model, kind)
        assert 90 > plain.probability(model, *sets[:2]) == pytest.approx(result.runs.forget_probability[0], rel=1e-3)
        assert torch.equal(model.get_input_embeddings().weight, micro_gpt.model.get_input_embeddings().weight)


def test_a_users_method_proxy_and_metric_get_what_transformers_takes(micro_gpt, sets):
    def push(model, forget, retain, lr=1e-3):
        optimizer = torch.optim.SGD(model.parameters(), lr)
        for batch, kept in zip(forget, retain, strict=False):
            optimizer.zero_grad()
            (model(**kept).loss - model(**batch).loss).backward()
            optimizer.step()

    def length(model, inputs, labels):
        return (labels >= 0).sum(1)

    def forget_loss(unlearned, forget):
        return unlearned(**next(iter(forget))).loss

    given = {"method": push, "proxy": length, "order": "low-high", "batch_size": 4, "match_forget": 60}
    result = explorer.compare_text(micro_gpt.model, *sets, **given)
    assert result.scores.score.tolist() == [plain.token_count(sets[0], item) for item in sets[1]]
    model = result.models["low-high", 0]
    assert plain.probability(model, *sets[:2]) == pytest.approx(60, abs=1)
    summed = sum(
        plain.mean_loss(model, sets[0], item).item() * count
        for item, count in zip(sets[1], result.scores.score, strict=True)
    )
    assert result.audit(metric=forget_loss)["metrics.forget_loss"][0] == pytest.approx(
        summed / result.scores.score.sum(), rel=1e-3
    )


def small(tokenizer, kind, **more):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32} | more
    return transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes)
    )


@pytest.mark.filterwarnings("ignore:The original model gives")
@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("llama", {}),
        ("gpt_neox", {}),
        ("gemma2", {"head_dim": 16, "num_key_value_heads": 1, "final_logit_softcapping": 0.1}),
        ("opt", {"ffn_dim": 32, "word_embed_proj_dim": 16}),
        ("mamba", {}),
    ],
)
def test_each_family_gives_the_figures_of_plain_calls(sets, kind, more):
    model, (tokenizer, forget, retain) = small(sets[0], kind, **more), sets
    result = explorer.compare_text(
        model, tokenizer, forget[:4], retain[:4], order="random", lr=0.01, batch_size=2, eval_points=1
    )
    unlearned = result.models["random", 0]
    assert result.runs.forget_probability[0] == pytest.approx(
        plain.probability(unlearned, tokenizer, forget[:4]), rel=1e-4
    )
    assert result.runs.forget_probability[0] < result.runs.original_forget_probability[0]


def test_what_cannot_work_is_refused_with_the_cause(micro_gpt, sets):
    model, (tokenizer, forget, retain) = micro_gpt.model, sets
    for arguments, keywords, message in (
        ((small(tokenizer, "bert"), *sets), {}, "must be causal"),
        ((torch.nn.Linear(2, 2), *sets), {}, "no causal model"),
        ((model, tokenizer, [{"question": "Why?", "answer": "It " * 300}], retain), {}, "Nothing is cut"),
        ((model, tokenizer, [{"question": "Why?"}], retain), {}, "Item 0 of 'forget' has no answer"),
        ((model, tokenizer, forget, forget), {}, "in both"),
        ((model, *sets), {"prompt": "Answer:"}, "must have {question}"),
        ((model, *sets), {"method": "salun"}, "not for text"),
        ((model, *sets), {"batchnorm": "update"}, "does not apply to text"),
    ):
        with pytest.raises(ValueError, match=message):
            explorer.compare_text(*arguments, **keywords)
