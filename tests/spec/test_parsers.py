"""Numbers, lists and class names as people write them; and any text at all gives a value or a message."""

import math
from contextlib import suppress
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import image_folder

from explorer.data import sample_files, sources
from explorer.errors import UserError
from explorer.parsing import options, sweepfile
from explorer.parsing.files import resolve_with_files
from explorer.steps import finish


@pytest.fixture
def sweep(tmp_path):
    def read(text):
        (tmp_path / "sweep.toml").write_text(text, "utf-8")
        return sweepfile.read(tmp_path / "sweep.toml")

    return read


@pytest.mark.parametrize(
    "text", ["0-2", "0 1 2", "0, 1, 2, ", "0;1;2", "[0, 1, 2]", "0..2", "0 – 2", "0,1-2", "0 to 2"]
)
def test_seeds_as_people_type_them(text):
    assert options.resolve({"seeds": text}).seeds == (0, 1, 2)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("lr", "0,00001", 1e-5),
        ("lr", " 1,5E-5", 1.5e-5),
        ("batch_size", "1,024", 1024),
        ("match_forget", "12,5 %", 12.5),
    ],
)
def test_a_number_as_people_type_it(name, text, value):
    assert getattr(options.resolve({name: text}), name) == value


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("lr", "0,001, 0,002", [0.001, 0.002]),
        ("lr", "0, 0,5, 0,25", [0, 0.5, 0.25]),
        ("lr", "0,5; 1", [0.5, 1]),
        ("lr", "0,1e-5,1e-4", [0, 1e-5, 1e-4]),
        ("lr", "0.1,0.2", [0.1, 0.2]),
        ("lr", "1e-5 2e-5", [1e-5, 2e-5]),
        ("batch_size", "4,16,128", [4, 16, 128]),
        ("batch_size", "512, 1,024", [512, 1024]),
    ],
)
def test_a_list_as_people_type_it(name, text, values):
    assert list(map(float, options.values(name, text))) == values


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("lr", "0,001,0,002", "decimals or part two values"),
        ("lr", "0,1", "decimals or part two values"),
        ("lr", "0,1e-5, 1e-4", "decimals or part two values"),
        ("lr", "1,000; 2", "decimals or thousands"),
        ("batch_size", "1.000", "decimals or thousands"),
        ("seeds", "4-0", "should run upwards"),
        ("seeds", "0-999999999999", "at most 1,000"),
    ],
)
def test_an_ambiguous_list_is_refused(name, text, message):
    with pytest.raises(UserError, match=message):
        options.values(name, text)


def test_a_name_is_the_same_class_wherever_it_is_written(tmp_path, sweep):
    info, _ = finish(sources.add("numbered", image_folder(tmp_path / "images", list(map(str, range(12))), 2, 1)))

    def in_a_file(written):
        return info.classes[sweep(f"dataset = 'numbered'\nforget_class = {written}").runs()[0].forget_class]

    for name in info.classes:
        asked = resolve_with_files({"dataset": "numbered", "forget_class": name})
        assert info.classes[asked.forget_class] == name == in_a_file(f"'{name}'")
        assert options.resolve(options.to_text(asked)) == asked
    assert (in_a_file(1), in_a_file("'index:2'")) == ("1", "10")
    with pytest.raises(UserError, match='"2" or "index:4" for the class named 2; "10" or "index:2" for'):
        in_a_file(2)


def test_padded_and_capitalised_names_are_not_guessed_at(tmp_path):
    finish(sources.add("mine", image_folder(tmp_path / "images", ("01", "02", "30", "Cat ", "cAt"), 2, 1)))
    assert [options.resolve({"dataset": "mine", "forget_class": c}).forget_class for c in ("02", "30", "cAt")] == [
        1,
        2,
        4,
    ]
    for wanted in ("2", "cat"):
        with pytest.raises(UserError, match="ambiguous"):
            options.resolve({"dataset": "mine", "forget_class": wanted})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("lr = " + "{a = " * 5000, "nested too deeply"),
        ("lr = " + "9" * 5000, "thousands of digits"),
        ("seeds = 0x" + "f" * 5000, "thousands of digits"),
        ("a." * 40_000 + "a = 1", "dotted parts"),
        ("[" + '"a" . ' * 40_000 + "a]", "dotted parts"),
        ("[[grid]]\ntitle = 'x'", "Move it to the top"),
        ("seeds = '0-99'\nlr = " + str(list(range(100))), "30,000 runs"),
        ("weights = '~nobody-at-all/x'", "not the path of a file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_monstrous_sweep_file_gets_its_true_reason(sweep, text, message):
    with pytest.raises(UserError, match=message):
        sweep(text)


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=8).map("".join)


NUMBERS = made_of(*"0123,.;-e −%[]²٣", "000", "1e999", "nan", "9" * 400, "index:", "auto", "true", "random", "..")
SETTINGS = st.sampled_from([name for name in options.NAMES if name not in options.FILES])
SPLIT = sample_files.TrainingSplit(10, range(10))
THOROUGH = settings(max_examples=300)


@THOROUGH
@given(st.sampled_from([",", ";", "\t"]), st.lists(NUMBERS, min_size=2, max_size=2), made_of(*'\n\r",;\0', "score"))
def test_any_score_file_gives_finite_scores_or_a_message(mark, scores, tail):
    text = f"sample{mark}score\n3{mark}{scores[0]}\n8{mark}{scores[1]}{tail}"
    with suppress(UserError):
        read = sample_files.read_scores(text.encode(), [3, 8], SPLIT)
        assert list(read) == [3, 8] and all(map(math.isfinite, read.values()))


@THOROUGH
@given(SETTINGS, NUMBERS)
def test_any_typed_list_gives_settings_or_a_message(name, text):
    with suppress(UserError):
        assert all(options.resolve({name: value}).runs() for value in options.values(name, text))


@THOROUGH
@given(st.lists(st.tuples(st.sampled_from(options.NAMES), NUMBERS).map("=".join), max_size=2).map("&".join))
def test_any_link_gives_settings_that_link_back_or_a_message(link):
    try:
        asked = options.resolve(dict(parse_qsl(link)))
    except UserError:
        return
    assert options.resolve(options.to_text(asked)) == asked


VALUES = st.recursive(
    st.sampled_from(["1", "-1", "0.5", "inf", "true", "9" * 400, "2026-01-01", "12:00:00", "'0-2'", "''", "{}"])
    | NUMBERS.map(ascii),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]") | inner.map("{{a = {}}}".format)
    ),
    max_leaves=3,
)
KEYS = SETTINGS | st.sampled_from(["title", "format", "grid", "audit", "lr.a"])


@THOROUGH
@given(st.lists(st.tuples(KEYS, VALUES).map(" = ".join) | st.just("[[grid]]") | st.text(max_size=3), max_size=2))
def test_any_sweep_file_gives_runs_or_a_message(sweep, lines):
    with suppress(UserError):
        assert sweep("\n".join(lines)).runs()
