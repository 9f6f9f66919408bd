import io
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, compare, perform, request

from explorer.analysis import scores
from explorer.data import sample_files
from explorer.errors import UserError
from explorer.parsing.files import resolve_with_files, with_scores
from explorer.spec.request import Request
from explorer.store import library
from explorer.user_files.kept_data import sample_lists
from explorer.wording import escaping

SAMPLES = [3, 8, 1200]
SPLIT = sample_files.TrainingSplit(1500, range(1500))


@pytest.mark.parametrize(
    "content",
    [
        "sample,score\n3,0.5\n8,-1.25\n1200,2e-7\n",
        "\ufeffsample,score\r\n3,0.5\r\n8,-1.25\r\n1200,2.00E-07\r\n",
        "sample;score\n3;0,5\n8;-1,25\n1200;2,00E-07",
        'sample,score\n3,"0,5"\n8,"-1,25"\n1200,"2e-7"',
        "My scores, final;;\n;;\n Score ;file;SAMPLE\n\n2e-7;猫.png;1200\n;;\n0.5;a,b.png;3\n-1.25;;8.0\n;;\n",
        "sep=;\rsample;score;\r3;0.5;\r8;−1.25;\r1200;2e-7;\r",
        "sample\tscore\n3\t0.5\n8\t-1.25\n1200\t2e-7\n",
    ],
)
def test_files_as_spreadsheets_save_them_give_the_same_scores(content):
    assert sample_files.read_scores(content.encode(), SAMPLES, SPLIT) == {3: 0.5, 8: -1.25, 1200: 2e-7}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sample,score\n3,1\n3,2\n9000,1\n1200,1", r"Missing samples: 8\. Repeated samples: 3\. Unknown .*: 9000\."),
        ("sample,score\n3,1\n8,\n1200,1", "Line 3: the score '' is not"),
        ("sample,score\n3,1\n8,inf\n1200,1", "Line 3: the score 'inf'"),
        ("sample,score\n3,0,5\n8,1\n1200,1", "Line 2 has more cells"),
        ('sample,score\n3,"1,234"\n8,1\n1200,1', "decimals or thousands"),
        ("sample;score\n3;1.234,5\n8;1\n1200;1", "decimals or thousands"),
        ("sample;score\n3;1\n8;1\n1.200;1", "Line 4: the sample '1.200'"),
        ("sample;score\n3;990\n8;1,000\n1200;1,010", "Line 3: the comma in '1,000' could mark decimals or thousands"),
        ("sample;score\n3;990\n8;1.000\n1200;1.010", "Line 3: the point in '1.000'"),
        ("sample\tscore\n3\t990\n8\t−1,000\n1200\t5", "decimals or thousands"),
        ("id,value\n3,1", "header row"),
        ("", "header row"),
    ],
)
def test_a_faulty_or_ambiguous_file_is_explained(content, message):
    with pytest.raises(UserError, match=message):
        sample_files.read_scores(content.encode(), SAMPLES, SPLIT)


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(UserError, match="limit of 20 MB"):
        sample_files.read_scores(bytes(20_000_001), SAMPLES, SPLIT)


def test_the_download_is_a_template_and_negating_it_swaps_the_orders():
    _, low_high, high_low = compare()
    template = scores.template(library.scores(low_high.spec, low_high.provenance.base), [])
    settings = with_scores(request().settings, escaping.csv(template.assign(score=-template.score)))
    _, own_low_high, own_high_low = perform(Request(settings=settings))
    assert own_low_high.spec.proxy == "file" and own_low_high.drift == high_low.drift != low_high.drift
    np.testing.assert_array_equal(own_high_low.final.per_class, low_high.final.per_class)


def test_three_decimals_in_every_score_are_decimals():
    assert sample_files.read_scores(b"sample;score\n3;1,250\n8;2,000\n1200;10,125", SAMPLES, SPLIT) == {
        3: 1.25,
        8: 2,
        1200: 10.125,
    }


FILES = ["train/cat/1.png", "train/cat/é.png", "train/dog/1.png", "train/dog/a, b.png"]
FOUR_FILES = sample_files.TrainingSplit(4, range(4), FILES)


@pytest.mark.parametrize(
    "text",
    [
        "1\n3\n",
        "3, 1, 3",
        "\ufeffSample\r\n1\r\n\r\n3\r\n",
        "My list;\nscore;sample\n0,5;1,0\n0,7;3,0\n",
        ",ids\n0,1\n1,3\n",
        'file\ncat/e\u0301.png\n"C:\\data\\train\\dog\\a, b.png"\n',
        "é.png\n3\n",
    ],
)
def test_a_list_as_people_save_it(text):
    assert sample_files.read_sample_list(text.encode(), FOUR_FILES) == [1, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no sample"),
        ("1.png", "could be"),
        ("0,1\n2,3", "several columns"),
        ("4", "not among"),
        ("x\n1", "header"),
        ("sample,note\n1,a\n,b", "nothing under 'sample'"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        sample_files.read_sample_list(text.encode(), FOUR_FILES)


@given(st.text('013,;\t"\n./\\ é') | st.text())
def test_any_list_gives_rows_or_an_error(text):
    try:
        assert set(sample_files.read_sample_list(text.encode(), FOUR_FILES)) <= {0, 1, 2, 3}
    except UserError as error:
        assert str(error)


def as_npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        as_npy([3, 1]),
        as_npy([[False], [True], [False], [True]]),
        b"[1, 3]",
        b'{"indices": [1, 3]}',
        b"0\n1\n0\n1\n",
        b"1.000000000000000000e+00\n3.000000000000000000e+00\n",
        b"1.0E+00\n3.0E+00\n",
        b"sample,forget\n0,False\n1,True\n3,True\n",
        'id,file\n1,é.png\n2,"a, b.png"\n'.encode(),  # the id only counts the lines
    ],
)
def test_a_list_as_a_script_saves_it(content):
    assert sample_files.read_sample_list(content, FOUR_FILES) == [1, 3]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"0\n1\n1\n", "mask, but it has 3 entries"), ("sample,file\n0,é.png".encode(), "name different samples")],
)
def test_a_mask_of_another_length_or_columns_that_disagree_are_refused(content, cause):
    with pytest.raises(UserError, match=cause):
        sample_files.read_sample_list(content, FOUR_FILES)


@pytest.mark.parametrize("content", [b"sample,score\n0,5\n1,6\n2,7\n3,8", as_npy([5.0, 6, 7, 8])])
def test_scores_of_the_whole_training_split_give_those_of_the_forget_set(content):
    assert sample_files.read_scores(content, [1, 3], FOUR_FILES) == {1: 6, 3: 8}


PETS = sample_files.TrainingSplit(200, range(200), (), [row % 3 for row in range(200)], ["cat", "dog", "fish"])
TRUE_FOR_TWENTY = "\n".join(f"{row},{row < 20}" for row in range(200))


@pytest.mark.parametrize(
    "text",
    [
        f"sample,to_forget\n{TRUE_FOR_TWENTY}",
        json.dumps({"forget_indices": list(range(20))}),
        "sample,label,class name,note\n" + "\n".join(f"{row},{row % 3},{PETS.classes[row % 3]},x" for row in range(20)),
    ],
)
def test_a_column_that_is_understood_is_obeyed(text):
    assert sample_files.read_sample_list(text.encode(), PETS) == list(range(20))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"sample,unlearn_me\n{TRUE_FOR_TWENTY}".encode(), "column 'unlearnme'"),
        (f"sample,keep\n{TRUE_FOR_TWENTY}".encode(), "column 'keep'"),
        (json.dumps({"keep": [row < 20 for row in range(200)]}).encode(), "column 'keep'"),
        (b'{"retain": [3, 5, 8]}', "column 'retain'"),
        (b"retain\n3\n5\n8", "column 'retain'"),
        (b'{"labels": [0, 1, 2]}', "only label"),
        (b'[{"sample": 3}, {"sample": 5, "skip": true}]', "column 'skip'"),
        (as_npy(np.zeros(3, [("sample", int), ("keep", bool)])), "column 'keep'"),
        (b"sample,forget,remove\n3,1,0", "each mark samples"),
        (as_npy(PETS.labels), "looks like labels"),
        (b"sample,label\n3,cat\n4,fish", "sample 4 has the label 'fish', but here it is 'dog'"),
    ],
)
def test_a_column_that_is_not_understood_or_does_not_fit_is_never_passed_over(content, cause):
    with pytest.raises(UserError, match=cause):
        sample_files.read_sample_list(content, PETS)


@pytest.mark.parametrize("make", [lambda: as_npy(np.zeros(19_000_000, bool)), lambda: b"0\n" * 9_000_000])
def test_a_file_with_far_too_many_entries_is_refused_before_they_fill_the_memory(make):
    content = make()
    tracemalloc.start()
    with pytest.raises(UserError, match="far more than the training split has rows"):
        sample_files.read_sample_list(content, PETS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def test_scores_of_another_length_are_told_both_lengths():
    with pytest.raises(UserError, match="has 150 values, and the training split has 200 rows"):
        sample_files.read_scores(as_npy(np.arange(150.0)), [1], PETS)


def test_the_export_of_samples_is_a_list_of_them(tmp_path):
    (run,) = compare(order="high-low", forget="10%")
    command("export", run.id, "--samples", "--output", tmp_path / "samples.csv")
    again = resolve_with_files({"forget": "@samples.csv"}, tmp_path)
    assert sample_lists.load(again.forget_set.listed) == library.tracked_samples([run.id])[run.id].samples
