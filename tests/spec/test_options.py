import shlex
from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import compare, request

from explorer.cli import running
from explorer.errors import UserError
from explorer.jobs import client, estimate
from explorer.parsing import options
from explorer.parsing.command_line import command_line
from explorer.parsing.files import resolve_with_files
from explorer.pieces.method import METHODS
from explorer.pieces.order import ORDERS
from explorer.pieces.proxy import computable_proxies
from explorer.pieces.task_kinds import IMAGES, TEXT, offered
from explorer.spec import catalog


def choice_for(task, name):
    return st.sampled_from(offered(catalog.CHOICES[name], task))


with_given_orders = st.fixed_dictionaries(
    {},
    optional={
        **{name: choice_for(IMAGES, name) for name in ("dataset", "model", "recipe", "optimizer")},
        **{name: choice_for(IMAGES, name) for name in ("batchnorm", "precision")},
        "proxy": st.sampled_from(list(computable_proxies(IMAGES))),
        "order": st.lists(st.sampled_from([name for name in ORDERS if not ORDERS[name].computed]), min_size=1),
        "seeds": st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=4),
        "forget_class": st.integers(0, 9),
        "lr": st.floats(0, 10),
        "batch_size": st.integers(1, 5000),
        "epochs": st.integers(1, 30),
        "ascent_dropout": st.booleans(),
        "stop_forget": st.floats(0, 100),
        "method": st.sampled_from(offered(METHODS, IMAGES)),
        "schedule": st.sampled_from(list(catalog.SCHEDULES)),
        "repair_epochs": st.integers(0, 2),
    },
)
with_any_orders = st.fixed_dictionaries(
    {"order": st.lists(st.sampled_from(list(ORDERS)), min_size=1)},
    optional={"order_rounds": st.integers(1, 200), "match_forget": st.floats(0, 100), "lr": st.floats(0, 10)},
)
with_text = st.fixed_dictionaries(
    {"dataset": choice_for(TEXT, "dataset")},
    optional={
        **{name: choice_for(TEXT, name) for name in ("model", "recipe", "optimizer", "precision")},
        "method": st.sampled_from(offered(METHODS, TEXT)),
        "schedule": st.sampled_from(list(catalog.SCHEDULES)),
        "lr": st.floats(0, 10) | st.sampled_from(["auto", "tuned"]),
        "lora": st.integers(1, 64),
    },
)
valid = with_given_orders | with_any_orders | with_text


@given(valid)
def test_a_permalink_brings_back_the_same_comparison(asked):
    settings = options.resolve(asked)
    assert options.resolve(dict(parse_qsl(urlencode(options.to_text(settings))))) == settings


@given(valid)
def test_the_shown_command_line_repeats_the_same_runs(asked):
    settings = options.resolve(asked)
    words = shlex.split(command_line(settings, settings.forget or str(settings.forget_class)))[2:]
    parsed = running.run.make_context("run", words).params
    assert resolve_with_files({name: parsed[name] for name in options.NAMES}) == settings


@given(
    st.dictionaries(
        st.sampled_from(options.NAMES),
        st.one_of(st.text(max_size=8), st.floats(), st.integers(), st.lists(st.integers(), max_size=2)),
        max_size=3,
    )
)
def test_garbled_settings_give_a_comparison_or_a_message(asked):
    try:
        assert options.resolve(asked).runs()
    except UserError as error:
        assert str(error).endswith((".", "PATH"))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"dataset": "cifar10", "forget_class": "automobil"}, "Did you mean 'automobile'"),
        ({"forget_class": "-1"}, "Unknown class '-1'"),
        ({"forget_class": 10}, "Unknown class '10'"),
        ({"lr": "-1e-5"}, "learning rate.*greater than or equal to 0"),
        ({"lr": "fast"}, "learning rate.*valid number"),
        ({"lr": "nan"}, "finite"),
        ({"epochs": 201}, "epochs.*less than or equal to 200"),
        (
            {"dataset": "cifar10", "recipe": "standard", "batch_size": 1, "epochs": 41},
            "205,000 steps; the limit is 200,000",
        ),
        ({"seeds": list(range(101))}, "seeds.*at most 100"),
        ({"order": "hi-low"}, "Did you mean 'high-low'"),
        ({"model": "resnet"}, "Did you mean 'resnet18'"),
        ({"dataset": "cifar"}, "Did you mean 'cifar10'"),
        ({"dataset": "tiny-imagenet", "forget_class": 50}, "only the first 20 classes"),
        ({"proxy": "file"}, "give a score file"),
    ],
)
def test_a_mistake_is_named(asked, message):
    with pytest.raises(UserError, match=message):
        options.resolve(asked)


def test_settings_as_people_type_them():
    typed = {"dataset": "cifar10", "forget_class": " Cat ", "order": "High-Low, random,", "seeds": "1, 1,2", "lr": "-0"}
    clean = {"dataset": "cifar10", "forget_class": 3, "order": ["high-low", "random"], "seeds": [1, 2], "lr": 0}
    assert [run.id for run in options.resolve(typed).runs()] == [run.id for run in options.resolve(clean).runs()]


def test_an_id_leaves_out_only_what_cannot_matter():
    def ids(**given):
        return [run.id for run in options.resolve(given).runs()]

    assert [a == b for a, b in zip(ids(), ids(proxy="loss"), strict=True)] == [True, False, False]
    assert ids(proxy="loss", passes=5) == ids(proxy="loss")
    assert ids(model="vit-micro", batchnorm="update") == ids(model="vit-micro", batchnorm="frozen")
    for change in ({"lr": 1}, {"base_seed": 1}, {"precision": "bfloat16"}, {"bn_momentum": 0.2}, {"dropout": 0.1}):
        assert not set(ids()) & set(ids(**change))


def test_the_forecast_says_what_must_come_first():
    first = estimate.forecast(request(dataset="cifar10", model="resnet18"))
    assert (
        "download CIFAR-10 (145 MB)" in first
        and "pretrained weights (47 MB)" in first
        and "train the original" in first
    )
    assert estimate.forecast(request()).startswith("Nothing needs")
    compare()
    assert "run before" in estimate.forecast(request())


def test_the_paper_recipe_warns_of_its_time_on_a_cpu():
    assert "days" in estimate.warning(request(dataset="cifar10", model="vit-b16", recipe="paper"))
    assert estimate.warning(request(dataset="cifar10", model="vit-b16")) is None


def test_a_malformed_device_is_refused_before_queuing():
    with pytest.raises(UserError, match="not a device"):
        client.submit([request()], device="cuda:first")
