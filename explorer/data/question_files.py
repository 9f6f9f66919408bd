"""Reading questions and answers from JSON Lines, JSON or CSV: a user's own, and TOFU's."""

import ast
import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from explorer.data.questions import HOLDOUT, Question, Questions
from explorer.errors import UserError, first_few
from explorer.spec.forget import TOFU_AUTHORS, TOFU_SUBJECTS

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
MAX_MB, MAX_QUESTIONS, MAX_CHARACTERS, MAX_WRONG_ANSWERS = 100, 200_000, 20_000, 20
NO_SUBJECT = "no subject"
_COLUMNS = {
    "question": r"questions?|prompt|q",
    "answer": r"answers?|response|completion|a",
    "subject": r"subjects?|topic|author|entity",
    "paraphrase": r"paraphrase|paraphrasedanswer",
    "wrong answers": r"(wrong|perturbed|incorrect)(answers?)?\d*",
    "split": r"split",
}
_SPLITS = {"": "train", "train": "train", HOLDOUT: HOLDOUT, "test": HOLDOUT}
_HOW = "Each record needs a question and an answer, under those names."
# TOFU's files, by their names on Hugging Face. Those of the holdout set are not in every copy.
TOFU_FILES = ("full", "forget10_perturbed", "retain_perturbed", "real_authors_perturbed", "world_facts_perturbed")
TOFU_HOLDOUT, TOFU_QUESTIONS_EACH = "holdout10", 20
Record = tuple[str, Mapping[str, Any]]  # where it stands in its file, and its values by their columns


def _meaning(column: object) -> str | None:
    name = re.sub(r"[\s_-]", "", str(column).casefold())
    return next((meaning for meaning, pattern in _COLUMNS.items() if re.fullmatch(pattern, name)), None)


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each value of a text with its line: one for JSON, and one after another for JSON Lines."""
    decoder, gap, position, line = json.JSONDecoder(parse_int=str, parse_float=str), re.compile(r"\s*"), 0, 1
    while (start := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        value, position = decoder.raw_decode(text, start)
        yield line, value
        line += text.count("\n", start, position)


def _json_records(text: str) -> list[Record]:
    values = list(_json_values(text))
    records = [(f"Line {line}", value) for line, value in values]
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict):
        lists = [value for value in whole.values() if isinstance(value, list | dict)]
        if "question" not in map(_meaning, whole):  # such as {"data": [...]}
            whole = lists[0] if len(lists) == 1 and isinstance(lists[0], list) else None
        elif len(lists) == len(whole):  # by columns, as pandas and Hugging Face's datasets save it
            columns = ([*column.values()] if isinstance(column, dict) else column for column in lists)
            whole = [dict(zip(whole, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(whole, list):
        records = [(f"Record {number}", value) for number, value in enumerate(whole, 1)]
    if odd := next((place for place, value in records if not isinstance(value, dict)), None):
        raise UserError(f"{odd} is no object with names and values. {_HOW}")
    return records


def _csv_records(text: str) -> list[Record]:
    """The header is the first row that names a question and an answer, and the delimiter is the one that finds it."""

    def is_header(row: list[str]) -> bool:
        return {"question", "answer"} <= {*map(_meaning, row)}

    lines = io.StringIO(text, newline=None).readlines()
    headers = (
        (number, delimiter)
        for number, line in enumerate(lines[:20])
        for delimiter in ",;\t|"
        if is_header([cell.strip(' "\n') for cell in line.split(delimiter)])
    )
    if (first_row := next(headers, None)) is None:
        raise UserError(f"No header names the columns question and answer. {_HOW}")
    start, delimiter = first_row
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    header, records = [cell.strip() for cell in next(reader)], list[Record]()
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"The file has more than one column '{repeated[0][:40]}'. Number them, or keep one.")
    width = max(place for place, name in enumerate(header) if name) + 1
    try:
        for row in reader:
            if "".join(row[width:]).strip():
                raise csv.Error("it has more cells than the header")
            if "".join(row).strip() and not is_header(row):  # joined files repeat their header
                records.append((f"Line {start + reader.line_num}", dict(zip(header, row, strict=False))))
    except csv.Error as error:
        raise UserError(
            f"Line {start + reader.line_num} cannot be read: {error}. Put text in double quotes if it has the "
            "delimiter or a quote, and write each quote within it twice."
        ) from error
    return records


def _records(path: Path) -> list[Record]:
    if path.stat().st_size > MAX_MB * 1e6:
        raise UserError(f"{path.name} is larger than the limit of {MAX_MB} MB.")
    try:
        text = path.read_text("utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        records = _csv_records(text) if path.suffix.lower() in (".csv", ".tsv") else _json_records(text)
    except UnicodeError as error:
        raise UserError(f"{path.name} is not text in UTF-8. Save it so; a spreadsheet calls that CSV UTF-8.") from error
    except UserError:
        raise
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path.name} is neither JSON nor JSON Lines: {str(error)[:200]}.") from error
    if not 0 < len(records) <= MAX_QUESTIONS:
        raise UserError(f"{path.name} has {len(records):,} questions. It takes 1 to {MAX_QUESTIONS:,}.")
    return records


def _text(value: object, what: str, place: str) -> str:
    if isinstance(value, list | tuple | dict):
        raise UserError(f"{place} has a list or an object as its {what}. Give one text.")
    is_missing = value is None or value != value  # pandas writes NaN
    text = "" if is_missing else unicodedata.normalize("NFC", str(value).replace("\r\n", "\n").strip())
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{place} has {len(text):,} characters in its {what}; the limit is {MAX_CHARACTERS:,}.")
    if re.search("[\ud800-\udfff]", text):
        raise UserError(f"{place} has half of a character in its {what}, as text has that was cut short. Mend it.")
    return text


def _several(value: object, place: str) -> list[str]:
    """Read wrong answers: one, a list, or a list that was written into a cell."""
    cell = _text(value, "wrong answers", place) if isinstance(value, str) else ""
    if re.fullmatch(r"(?s)\[\s*(['\"].*['\"]\s*)?\]", cell):
        with suppress(ValueError):
            return _several(json.loads(cell), place)
        try:
            if re.search(r"""['"]\s+['"]""", cell):  # NumPy prints no commas, and Python would join the texts
                raise ValueError
            value = ast.literal_eval(cell)
        except (ValueError, SyntaxError) as error:
            raise UserError(f'{place} has wrong answers that are no list such as ["one", "another"].') from error
    return [_text(item, "wrong answers", place) for item in (value if isinstance(value, list | tuple) else [value])]


def to_question(place: str, record: Mapping[str, Any]) -> tuple[Question, str, str]:
    """Return a record's question, with the names of its subject and its split."""
    values, wrong = dict[str, str](), list[str]()
    for column, value in record.items():
        if (meaning := _meaning(column)) == "wrong answers":
            wrong += filter(None, _several(value, place))
        elif meaning and (text := _text(value, meaning, place)) and values.setdefault(meaning, text) != text:
            raise UserError(f"{place} has two columns that could each be the {meaning}. Keep one.")
    if lacking := [name for name in ("question", "answer") if name not in values]:
        filled = [str(name)[:40] for name, value in record.items() if str(value) not in ("", "None", "nan")]
        raise UserError(f"{place} has no {lacking[0]}. {_HOW} It has: {first_few(filled)}.")
    if len(wrong) > MAX_WRONG_ANSWERS:
        raise UserError(f"{place} has {len(wrong):,} wrong answers; the limit is {MAX_WRONG_ANSWERS}.")
    question = Question(values["question"], values["answer"], 0, values.get("paraphrase", ""), tuple(wrong))
    return question, " ".join(values.get("subject", NO_SUBJECT).split())[:100], values.get("split", "").casefold()


def read_own(path: Path) -> Questions:
    """Subjects are numbered as they first come, and rows keep the file's order.

    Spellings that differ only in case, width or a full stop are one subject, so that forgetting it misses none.
    """
    records, subjects, spellings = _records(path), dict[str, int](), dict[str, str]()
    sets: dict[str, list[Question]] = {"train": [], HOLDOUT: []}
    for place, record in records:
        question, subject, split = to_question(place, record)
        if split not in _SPLITS:
            raise UserError(
                f"{place} has the split '{split[:40]}'. Write train or holdout; --forget chooses what to forget."
            )
        subject = spellings.setdefault(unicodedata.normalize("NFKC", subject).casefold().rstrip("."), subject)
        label = subjects.setdefault(subject, len(subjects)) if _SPLITS[split] == "train" else 0
        sets[_SPLITS[split]].append(question._replace(subject=label))
    if len(train := sets.pop("train")) < 3:
        raise UserError(
            f"{path.name} has {len(train)} questions to train on. It takes three: one to forget, and two to retain."
        )
    columns = dict.fromkeys(str(column) for _, record in records for column in record if column)
    skipped = [f"the column '{column[:40]}'" for column in columns if not _meaning(column)][:20]
    counts = [sum(bool(getattr(example, part)) for example in train) for part in ("paraphrase", "wrong_answers")]
    held_out = len(sets[HOLDOUT])
    note = f"{counts[0]:,} have a paraphrase, and {counts[1]:,} have wrong answers. {held_out:,} more are held out."
    return Questions("a file of questions", list(subjects), train, sets if sets[HOLDOUT] else {}, skipped, [note])


def read_tofu(folder: Path, source: str) -> Questions:
    """Read TOFU's files. Its rows keep their places in full.json, which has the authors one after another."""
    if lacking := [f"{name}.json" for name in TOFU_FILES if not (folder / f"{name}.json").is_file()]:
        raise UserError(f"TOFU is a folder with its files as Hugging Face names them. This lacks {first_few(lacking)}.")
    names = [name for name in (*TOFU_FILES, TOFU_HOLDOUT) if (folder / f"{name}.json").is_file()]
    sets = {name: [to_question(*record)[0] for record in _records(folder / f"{name}.json")] for name in names}
    if len(rows := sets.pop("full")) != TOFU_QUESTIONS_EACH * len(TOFU_AUTHORS):
        raise UserError(f"full.json has {len(rows):,} questions, and TOFU's has 4,000. Add it under another name.")
    with_wrong_answers = {example[:2]: example for name in TOFU_FILES[1:3] for example in sets.pop(name)}
    train = [
        with_wrong_answers.get(example[:2], example)._replace(subject=TOFU_AUTHORS.index(row // TOFU_QUESTIONS_EACH))
        for row, example in enumerate(rows)
    ]
    further = {name.removesuffix("_perturbed").replace(TOFU_HOLDOUT, HOLDOUT): own for name, own in sets.items()}
    return Questions(source, list(TOFU_SUBJECTS), train, further)
