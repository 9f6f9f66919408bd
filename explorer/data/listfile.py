"""A user's own forget set: a CSV file of training rows or file names, as a spreadsheet may have saved it."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from explorer.errors import UserError, first_few

MAX_MB = 20
COLUMNS = ("sample", "row", "id", "index", "file", "filename", "path")  # the first of these that a header has is read
_ROW = r"(\d{1,12})([.,]00?)?"


def _table(text: str, delimiter: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]


def _entries(text: str) -> list[str]:
    """The column that a header names or, without one, the only column or the only row."""
    tables = [_table(text, delimiter) for delimiter in ";\t|," if delimiter in text] or [_table(text, ",")]
    for rows in tables:
        for index, cells in enumerate(rows):
            header = [re.sub(r"[\s_]|s$", "", cell.casefold()) for cell in cells]
            if named := [header.index(name) for name in COLUMNS if name in header]:
                if any(any(row[len(header) :]) for row in rows[index + 1 :]):
                    raise UserError("A line of the list has more cells than its header. Put one sample on each line.")
                if not all(entries := ["".join(row[named[0] : named[0] + 1]) for row in rows[index + 1 :]]):
                    raise UserError(f"A line of the list has nothing under '{cells[named[0]]}'. Fill it in or drop it.")
                return entries
    filled = [[cell for cell in row if cell] for row in tables[0]]
    if len(filled) > 1 and any(len(row) > 1 for row in filled):
        raise UserError("The list has several columns. Name the one to read 'sample' (rows) or 'file' (file names).")
    return [cell for row in filled for cell in row]


def _endings(path: str) -> list[str]:
    """'a/b/c', 'b/c' and 'c'."""
    parts = re.split(r"[/\\]+", unicodedata.normalize("NFC", path).removeprefix("./"))
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _by_file(names: Sequence[str], files: Sequence[str]) -> list[int]:
    """A name may leave out folders at its start, or have more of them than the data set kept."""
    whole, partly = {_endings(file)[0]: row for row, file in enumerate(files)}, defaultdict(list)
    for row, file in enumerate(files):
        for ending in _endings(file):
            partly[ending].append(row)
    found = []
    for name in names:
        endings = _endings(name[-1000:])
        rows = [whole[each] for each in endings if each in whole][:1] or partly[endings[0]]
        if len(rows) > 1:
            candidates = first_few([files[row] for row in rows], 3)
            raise UserError(f"'{name[:80]}' could be {candidates}. Give its folders too.")
        if not rows:
            lacking = "a file of the training split" if files else "a file name, which this data set does not have"
            raise UserError(
                f"'{name[:80]}' in the list is neither a row, counted from 0, nor {lacking}. If it is a header, call "
                "the column 'sample' or 'file', and save it as CSV UTF-8."
            )
        found += rows
    return found


def checked(rows: Collection[int], usable: Collection[int]) -> list[int]:
    """Each once, ascending."""
    if not len(rows):
        raise UserError("The list names no sample. Put a row of the training split, or a file name, on each line.")
    if stray := sorted({*rows} - {*usable}):
        raise UserError(
            f"These rows are not among the {len(usable):,} that the model is trained on: {first_few(stray)}. Rows count "
            "from 0, and a recipe may use only a subset."
        )
    return sorted({*map(int, rows)})


def parse(content: bytes, usable: Collection[int], files: Sequence[str] = ()) -> list[int]:
    if len(content) > MAX_MB * 1e6:
        raise UserError(f"The list is larger than the limit of {MAX_MB} MB.")
    try:
        entries = _entries(content.decode("utf-8-sig", errors="replace"))
    except csv.Error as error:
        raise UserError(f"The list is not a CSV file ({error}). Save it as CSV UTF-8.") from error
    rows = [int(whole[1]) for entry in entries if (whole := re.fullmatch(_ROW, entry))]
    names = [entry for entry in entries if not re.fullmatch(_ROW, entry)]
    return checked(rows + (_by_file(names, files) if names else []), usable)
