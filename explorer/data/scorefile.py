"""A user's own ordering: a CSV file of sample and score, as a spreadsheet may have saved it."""

import csv
import io
import json
import math
import re
from collections import Counter
from pathlib import Path

from explorer.errors import UserError, first_few
from explorer.paths import atomic, home
from explorer.spec import number_parser
from explorer.spec.identity import digest

FORMAT = 1
MAX_MB = 20


def _table(text: str) -> tuple[str, list[tuple[int, str, str]]]:
    """The delimiter, and the line number, sample and score of each row below the header."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
        for index, (_, cells) in enumerate(rows):
            header = [cell.casefold() for cell in cells]
            if "sample" in header and "score" in header:
                return delimiter, [_pick(header, line, cells) for line, cells in rows[index + 1 :]]
    raise UserError(
        "The score file needs a header row with the columns 'sample' and 'score', and must be saved as CSV UTF-8. "
        "The score download on the Run page is a template."
    )


def _pick(header: list[str], line: int, cells: list[str]) -> tuple[int, str, str]:
    if header.count("sample") + header.count("score") > 2:
        raise UserError("The score file has more than one 'sample' or 'score' column. Keep one of each.")
    named = max(index for index, name in enumerate(header) if name) + 1
    if any(cells[named:]):
        raise UserError(
            f"Line {line} has more cells than the header. With decimal commas, separate cells by semicolons."
        )
    cells = cells + [""] * len(header)
    return line, cells[header.index("sample")], cells[header.index("score")]


def _check_marks(rows: list[tuple[int, str, str]], delimiter: str) -> None:
    """Refuse a comma or point that could mark thousands. One in every score cannot change their order."""
    marked = {mark: [(line, text.replace("−", "-")) for line, _, text in rows if mark in text] for mark in ",."}
    commas, points = (all(number_parser.may_be_thousands(text, mark) for _, text in marked[mark]) for mark in ",.")
    if marked[","] and (marked["."] or (commas and (delimiter != ";" or len(marked[","]) < len(rows)))):
        name, (line, text) = "comma", marked[","][0]
    elif points and delimiter != "," and 0 < len(marked["."]) < len(rows):
        name, (line, text) = "point", marked["."][0]
    else:
        return
    raise UserError(
        f"Line {line}: the {name} in '{text[:40]}' could mark decimals or thousands. "
        "Write every score with the same number of decimals and no thousands separator."
    )


def _scores(rows: list[tuple[int, str, str]], delimiter: str) -> list[float]:
    _check_marks(rows, delimiter)
    scores = []
    for line, _, text in rows:
        try:
            scores.append(float(text.replace(",", ".").replace("−", "-")))
        except ValueError:
            scores.append(math.nan)
        if not math.isfinite(scores[-1]):
            raise UserError(f"Line {line}: the score '{text[:40]}' is not a finite number.")
    return scores


def _sample(line: int, text: str) -> int:
    if not (whole := re.fullmatch(r"(\d{1,12})([.,]00?)?", text)):
        raise UserError(f"Line {line}: the sample '{text[:40]}' is not a plain whole number, as in the template.")
    return int(whole[1])


def parse(content: bytes, samples: list[int]) -> dict[int, float]:
    """A score for each of `samples`, and for no other."""
    if len(content) > MAX_MB * 1e6:
        raise UserError(f"The score file is larger than the limit of {MAX_MB} MB.")
    try:
        delimiter, rows = _table(content.decode("utf-8-sig", errors="replace"))
    except csv.Error as error:
        raise UserError(f"The score file is not a CSV file ({error}). Save it as CSV UTF-8.") from error
    given = [_sample(line, text) for line, text, _ in rows]
    scores = dict(zip(given, _scores(rows, delimiter), strict=True))
    faults = {
        "Missing samples": sorted(set(samples) - set(given)),
        "Repeated samples": sorted(sample for sample, count in Counter(given).items() if count > 1),
        "Unknown samples (not in this forget set)": sorted(set(given) - set(samples)),
    }
    if any(faults.values()):
        listed = " ".join(f"{fault}: {first_few(which)}." for fault, which in faults.items() if which)
        raise UserError(f"The score file must give each forget sample once. {listed}")
    return {sample: scores[sample] for sample in samples}


def path(name: str) -> Path:
    return home("own") / f"{name}.scores-v{FORMAT}.json"


def save(scores: dict[int, float], file_name: str = "") -> str:
    """Store scores so that a run outlives the file. Returns the name by which a spec refers to them."""
    name = digest(list(scores.items()))
    with atomic(path(name)) as scratch:
        scratch.write_text(json.dumps(list(scores.items())), encoding="utf-8")
    if file_name:
        path(name).with_suffix(".name").write_text(file_name[:200], "utf-8", "replace")
    return name


def described(name: str) -> str:
    """By the name that the file last had, if that is known."""
    note = path(name).with_suffix(".name")
    return f"the scores of {note.read_text('utf-8')} ({name})" if note.exists() else f"the kept scores {name}"


def load(name: str, samples: list[int]) -> list[float]:
    scores = dict(json.loads(path(name).read_bytes())) if path(name).exists() else {}
    if list(scores) != samples:
        raise UserError("The score file for this forget set is not on this machine. Give it again.")
    return list(scores.values())
