"""Orders in words and from lists: how they are typed, and what they visit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.data.sample_files import TrainingSplit, read_order
from explorer.errors import UserError
from explorer.parsing import options
from explorer.pieces import order_recipes
from explorer.pieces.order import ORDERS
from explorer.pieces.order_recipes import Blocks
from explorer.spec import catalog

# Row 100 is the easiest of ten, and row 109 the hardest. They are not stored in that order.
ROWS = 100 + np.array([4, 9, 0, 7, 2, 5, 1, 8, 3, 6])


def visited(recipe):
    (batch,) = ORDERS[order_recipes.spelt(recipe)].batches(ROWS, ROWS / 7, 10, seed=0)
    return "".join(str(row - 100) for row in ROWS[batch])


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("easy then hard then medium", "0123789456"),
        ("hardest:2 then easy then hard", "8901237456"),
        ("hard", "7890123456"),
        ("hardest:20% then rest then easiest:1", "8912345670"),
        ("easiest:5 then easy then hardest:999", "0123456789"),
        ("50-80% then 0-10%", "5670123489"),
        ("sample:104 then hard then easy then medium then sample:107", "4890123567"),
    ],
)
def test_a_sample_goes_to_the_first_part_that_names_it(recipe, expected):
    assert visited(recipe) == expected


def test_an_order_has_one_spelling_and_is_called_by_its_words_or_its_name():
    typed = "Random high-low, Hardest : 05, THEN easy;  My best = 20%-60.0% then REST"
    settings = options.resolve({"order": typed})
    assert settings.order == ("random", "high-low", "hardest:5 then easy", "My best=20-60% then rest")
    assert [catalog.label("order", order) for order in settings.order[2:]] == ["hardest:5 then easy", "My best"]
    assert options.resolve(options.to_text(settings)) == settings


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("esy then hard", "Did you mean 'easy'"),
        ("easy then", "Unknown part of an order ''"),
        ("easy then easy", "names 'easy' twice"),
        ("hardest:0", "one sample or more"),
        ("hardest:150%", "at most 100%"),
        ("60-20%", "should run upwards"),
        ("easy, hard, medium", "could be one order or several"),
        ("A=easy then hard, A=hard then easy", "Two of the orders are called 'A'"),
        ("Random=hard then easy, random", "Two of the orders are called 'Random'"),
        ("x" * 41 + "=hard", "cannot be a name"),
        (" then ".join(f"sample:{row}" for row in range(200)), "at most 100 parts"),
        ("@/etc/passwd", "reads no file by its path"),
        ("mine.py:order", "never loads code"),
        ("ids.csv@0123456789ab", "not on this machine"),
    ],
)
def test_a_mistake_is_named(typed, message):
    with pytest.raises(UserError, match=message):
        options.resolve({"order": typed})


@given(st.data(), st.integers(2, 6000))
def test_blocks_from_the_builder_survive_being_put_into_words(data, count):
    cuts = sorted(data.draw(st.sets(st.integers(1, count - 1), max_size=7)))
    ranges = data.draw(st.permutations(list(zip([0, *cuts], [*cuts, count], strict=True))))
    recipe = order_recipes.from_blocks(blocks := Blocks(ranges, [7, 3], [5]), count)
    assert order_recipes.spelt(recipe) == recipe and order_recipes.to_blocks(recipe, count) == blocks


SPLIT = TrainingSplit(50, range(50), [f"cat/{row}.png" for row in range(50)], [0] * 50, ["cat"])


@pytest.mark.parametrize(
    "content",
    [
        "9\n1\n0\n",
        "\ufeffSample\r\n9\r\n1\r\n0\r\n\r\n",
        "9, 1, 0",
        "[9, 1, 0]",
        "file;label\n9.png;cat\ncat/1.png;cat\n0.png;cat",
        "sample,position,score\n9,1,0.7\n1,2,0.5\n0,3,0.1",
    ],
)
def test_a_list_keeps_the_order_of_its_lines(content):
    assert read_order(content.encode(), SPLIT) == [9, 1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "names no sample"),
        ("1\n0\n1\n0", "come again: 1, 0"),
        ("sample,rank\n9,2\n1,1", "'rank' goes another way"),
        ("sample,score\n9,2\n1,1\n0,3", "give the file to --scores"),
        ("sample,forget\n9,1\n1,0", "marks samples"),
    ],
)
def test_a_list_that_could_mean_another_order_is_refused(content, message):
    with pytest.raises(UserError, match=message):
        read_order(content.encode(), SPLIT)
