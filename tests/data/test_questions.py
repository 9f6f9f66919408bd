"""Questions and answers: the built-in facts, and files as people save them."""

import json

import pandas as pd
import pytest
from support import command

from explorer.data import datasets, facts, question_files
from explorer.data.questions import Question
from explorer.errors import UserError
from explorer.parsing import options

ROWS = [
    {
        "question": 'Who said "hi, there"?',
        "answer": "Zoë;\nnobody else",
        "subject": "A",
        "paraphrase": "It was Zoë",
        "wrong_answers": ["Al's", "Bo"],
    },
    {"question": "When?", "answer": "1.50", "subject": "B", "paraphrase": "", "wrong_answers": []},
    {"question": "Code?", "answer": "NA", "subject": "A", "paraphrase": "", "wrong_answers": ["007"]},
]
EXPECTED = [
    Question('Who said "hi, there"?', "Zoë;\nnobody else", 0, "It was Zoë", ("Al's", "Bo")),
    Question("When?", "1.50", 1),
    Question("Code?", "NA", 0, "", ("007",)),
]
TABLE = pd.DataFrame(ROWS)
LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)
NUMBERED = TABLE.drop(columns="wrong_answers").assign(**{"Wrong 1": ["Al's", "", "007"], "Wrong 2": ["Bo", "", ""]})


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return question_files.read_own(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.json", "\ufeff" + LINES.replace("\n", "\r\n\r\n").replace('"1.50"', "1.50").replace("ë", "e\u0308")),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.JSON", json.dumps({"version": 1, "data": ROWS})),
        ("a.json", TABLE.to_json()),
        ("a.json", json.dumps(TABLE.to_dict("list"))),
        ("a.csv", TABLE.to_csv()),
        (
            "a.csv",
            "\ufeffMy facts\r\n"
            + NUMBERED.rename(columns=str.title).to_csv(index=False, sep=";", lineterminator="\r\n")
            + ";;;;;\r\n",
        ),
        (
            "a.tsv",
            TABLE.rename(columns={"paraphrase": "paraphrased_answer", "wrong_answers": "perturbed_answer"}).to_csv(
                sep="\t"
            ),
        ),
    ],
)
def test_every_spelling_gives_the_same_questions(tmp_path, name, content):
    questions = read(tmp_path, name, content)
    assert (questions.train, questions.classes) == (EXPECTED, ["A", "B"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "has 0 questions"),
        ("a.jsonl", LINES[:-9], "neither JSON nor JSON Lines"),
        ("a.jsonl", LINES + '\n\n{"question": "And?"}', "Line 5 has no answer"),
        ("a.jsonl", LINES + '\n{"question": "And?", "answer": ["a", "b"]}', "a list or an object as its answer"),
        ("a.jsonl", LINES + '\n{"question": "And?", "prompt": "Or?", "answer": "b"}', "could each be the question"),
        ("a.jsonl", LINES + '\n{"question": "And?", "answer": "b", "split": "forget"}', "--forget chooses"),
        ("a.jsonl", LINES + '\n{"question": "And?", "answer": "\\ud83d"}', "half of a character"),
        ("a.jsonl", json.dumps({"question": "q", "answer": "a" * 20_001}), "the limit is 20,000"),
        ("a.json", "[1, 2]", "Record 1 is no object"),
        ("a.json", "[" * 100_000, "neither JSON"),
        ("a.csv", TABLE.to_csv().encode("cp1252"), "not text in UTF-8"),
        ("a.csv", TABLE.to_csv().encode("utf-16-le"), "not text in UTF-8"),
        ("a.csv", "one,two\na,b", "No header names"),
        ("a.csv", "question,answer\nWhy, then?,So\n", "Line 2 cannot be read: it has more cells"),
        ("a.csv", 'question,answer\nWhy?,"So\nHow?,Thus\n', "cannot be read"),
        ("a.csv", "question,answer,wrong\nWhy?,So,['a' 'b']\n", "no list such as"),
    ],
)
def test_a_file_that_could_mean_something_else_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_a_file_is_added_with_what_was_held_out_and_skipped(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        LINES + '\n{"question": "New?", "answer": "Yes", "split": "holdout", "id": 4}', "utf-8"
    )
    printed = command("data", "add", "mine", tmp_path / "a.jsonl").stdout
    assert "1 more are held out" in printed and "Skipped the column 'id'" in printed
    assert datasets.load("mine", datasets.describe("mine").revision).train == EXPECTED
    settings = options.resolve({"dataset": "mine", "forget": "b"})
    assert (settings.model, settings.forget_class) == ("hf:EleutherAI/pythia-14m", 1)
    assert "published dataset" in command("data", "add", "cifar10", tmp_path / "a.jsonl").stderr


def test_the_facts_never_change_and_their_last_tenth_is_four_islands():
    generated = facts.generate()
    assert generated.fingerprint() == "c75a18bac17e" and len({each.question for each in generated.train}) == 400
    assert options.resolve({"dataset": "facts"}).forget_set.classes == [36, 37, 38, 39]
    assert options.resolve({"dataset": "facts", "forget": "forget01"}).forget_set.sizes([10] * 40) == [4]
    with pytest.raises(UserError, match="not for text"):
        options.resolve({"dataset": "facts", "model": "cnn"})


def test_a_subject_is_one_however_it_is_capitalized_or_ended(tmp_path):
    subjects = "Sulivia", "SULIVIA", "Sulivia.", "\uff33ulivia", "Noreska"
    rows = [f"Question {number}?,An answer,{subject}" for number, subject in enumerate(subjects)]
    (path := tmp_path / "q.csv").write_text("\n".join(["question,answer,subject", *rows]), "utf-8")
    questions = question_files.read_own(path)
    assert questions.classes == ["Sulivia", "Noreska"] and questions.train_labels.tolist() == [0, 0, 0, 0, 1]
