"""Forget sets as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import request

from explorer.data import datasets
from explorer.errors import UserError
from explorer.parsing import forget_parser, options
from explorer.parsing.command_line import command_line
from explorer.spec.forget import ForgetSet
from explorer.spec.recipes import Recipe

NAMES = ["cat", "dog", "cat+dog", "10%", "C++", "now then", "Egyptian cat"]


INFO = datasets.Info(name="x", revision="x", source="", classes=NAMES, train_counts=[10] * 7, test_counts=[2] * 7)


def read(text):
    return forget_parser.read(INFO, Recipe(8, 1, 0), text)


@pytest.mark.parametrize(
    ("text", "meant", "sizes"),
    [
        ("cat+dog", "index:2", [10]),
        ("10%", "index:3", [10]),
        ("now then", "index:5", [10]),
        (" Dog + cat ", "index:0+index:1", [20]),
        ("dog THEN egyptian cat+cat", "index:1 then index:0+index:6", [10, 20]),
        ("C++, then 10%", "index:4 then index:3", [10, 10]),
        ("20 %", "20%", [14]),
        ("0,5%", "0.5%", [1]),
        ("dog: 30%", "index:1:30%", [3]),
        ("Hardest: 10 %", "hardest:10%", [7]),
        ("C++:100%", "index:4", [10]),
    ],
)
def test_a_forget_set_as_people_type_it_and_an_exact_name_wins(text, meant, sizes):
    found = read(text)
    assert (str(found), found.sizes(INFO.train_counts)) == (meant, sizes)
    assert read(found.name(NAMES)) == found == ForgetSet.parse(meant)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cat then cat", "twice"),
        ("cat, dog", "by \\+"),
        ("0%", "no share"),
        ("nan%", "no share"),
        ("100%", "nothing to retain"),
        ("cat:20%+dog", "Only whole classes"),
        ("dog then 20%", "Only whole classes"),
        ("dog+cta", "Did you mean 'cat'"),
        ("@/etc/passwd", "no file by its path"),
        ("@0123456789ab", "not on this machine"),
    ],
)
def test_a_forget_set_that_cannot_be_meant_is_refused_with_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


@given(st.lists(st.sampled_from([*NAMES, "+", " then ", ":", "%", "@", "index:", "1", "e", "-", ".", ","]), max_size=6))
def test_any_text_gives_a_forget_set_that_reads_back_or_an_error(parts):
    try:
        found = read("".join(parts))
    except UserError:
        return
    assert read(found.name(NAMES)) == found == read(str(found))


def test_one_class_has_one_id_however_it_is_asked_for():
    assert len({request(**given).id for given in ({}, {"forget": "3"}, {"forget": "3:100%"})}) == 1
    assert request(forget="5+3").id == request(forget="3+5").id != request(forget="3 then 5").id
    assert request(forget="5 then 3").settings.retrained == request(forget="3+5").settings.retrained
    for text in ("3 then 5", "3:20%"):
        settings = request(forget=text, base_seed="0-2").settings
        assert options.resolve(options.to_text(settings)) == settings
        assert "--base-seed 0,1,2 " in command_line(settings, text)


def test_a_class_called_hardest_keeps_its_meaning():
    info = INFO.model_copy(update={"classes": ["hardest", *NAMES[1:]]})
    assert str(forget_parser.read(info, Recipe(8, 1, 0), "hardest:30%")) == "index:0:30%"


def test_a_forget_seed_is_part_of_the_id_only_where_it_draws_the_samples():
    def ids(forget):
        return {request(forget=forget, forget_seed=seed).run.id for seed in (0, 1)}

    assert [len(ids(forget)) for forget in ("10%", "3:20%", "3", "hardest:4%")] == [2, 2, 1, 1]
