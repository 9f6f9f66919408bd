"""Reading a small table that a user saved: CSV as a spreadsheet or a script writes it, a NumPy array, or JSON."""

import csv
import io
import json
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from explorer.errors import UserError

MAX_MB = 20
MAX_COLUMNS = 1000  # of records
DELIMITERS = ";\t|,"


@dataclass(frozen=True)
class Table:
    header: list[str]  # in lower case, without spaces, underscores or a plural's s; empty if there is none
    rows: list[list[str]]
    lines: list[int]  # each row's line in the file
    delimiter: str = ","

    def column(self, name: str) -> list[str]:
        if self.header.count(name) > 1:
            raise UserError(f"The file has more than one '{name}' column. Keep one of them.")
        place = self.header.index(name)
        return [row[place] if place < len(row) else "" for row in self.rows]


def _column_name(cell: str) -> str:
    return re.sub(r"[\s_-]|(?<!s)s$", "", cell.casefold()).replace("indice", "index")


def _refuse_too_many(count: int, what: str, most: int) -> None:
    if count > most:
        raise UserError(f"The {what} has over {most:,} entries, far more than the training split has rows.")


def _from_values(values: object, what: str, most_entries: int) -> Table:
    """Make a table of a list of values, a list of records, or lists by their names."""
    if isinstance(values, dict) and all(isinstance(column, list) for column in values.values()):
        if len({len(column) for column in values.values()}) != 1:
            raise UserError(
                f"The {what} holds lists of different lengths: {', '.join(values)[:200]}. Save one of them."
            )
        _refuse_too_many(max(map(len, values.values())), what, most_entries)
        values = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
    if not isinstance(values, list):
        raise UserError(f"The {what} should hold one plain list.")
    _refuse_too_many(len(values), what, most_entries)
    are_records = all(isinstance(value, dict) for value in values)
    names = list(dict.fromkeys(name for value in values for name in value)) if are_records else []
    if len(names) > MAX_COLUMNS:
        raise UserError(f"The {what} has over {MAX_COLUMNS:,} columns.")
    rows = [[str(value.get(name, "")) for name in names] if names else [str(value)] for value in values]
    return Table([_column_name(name) for name in names], rows, list(range(1, len(rows) + 1)))


def _from_csv(text: str, known_columns: Collection[str], what: str, most_entries: int) -> Table:
    """The header is the first row that names a known column, and the delimiter is the one that finds it."""
    headless = []
    for delimiter in [candidate for candidate in DELIMITERS if candidate in text] or [","]:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        filled: list[tuple[int, list[str]]] = []
        for row in reader:
            if "".join(row).strip():
                _refuse_too_many(max(len(filled) + 1, len(row)), what, most_entries)
                filled.append((reader.line_num, [cell.strip() for cell in row]))
        lines, rows = [line for line, _ in filled], [row for _, row in filled]
        headless.append(Table([], rows, lines, delimiter))
        for index, cells in enumerate(rows):
            header = [_column_name(cell) for cell in cells]
            if not set(header).isdisjoint(known_columns):
                return _checked_width(Table(header, rows[index + 1 :], lines[index + 1 :], delimiter))
    return headless[0]


def _checked_width(table: Table) -> Table:
    width = max(place for place, name in enumerate(table.header) if name) + 1
    for line, row in zip(table.lines, table.rows, strict=True):
        if any(row[width:]):
            raise UserError(
                f"Line {line} has more cells than the header. Put one sample on each line and, with decimal commas, "
                "separate cells by semicolons."
            )
    return table


def read_table(content: bytes, what: str, known_columns: Collection[str], most_entries: int) -> Table:
    """Read a file that messages call `what`. One with too many entries is refused before they become text."""
    if len(content) > MAX_MB * 1e6:
        raise UserError(f"The {what} is larger than the limit of {MAX_MB} MB.")
    if content.startswith((b"PK\3\4", b"\x80")):
        raise UserError(f"The {what} is a workbook, an archive or a pickle. Save it as CSV UTF-8, .npy or .json.")
    try:
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
            if np.squeeze(array).ndim > 1:
                raise ValueError(f"its array has the shape {array.shape}, and not one dimension")
            _refuse_too_many(array.size, what, most_entries)
            if array.dtype.names:
                columns = {name: array[name].ravel().tolist() for name in array.dtype.names}
                return _from_values(columns, what, most_entries)
            return _from_values(array.ravel().tolist(), what, most_entries)
        text = content.decode("utf-8-sig", errors="replace")
        if re.fullmatch(r"\[.*\]|\{.*\}", text.strip(), re.DOTALL):
            return _from_values(json.loads(text), what, most_entries)
        return _from_csv(text, known_columns, what, most_entries)
    except UserError:
        raise
    except MemoryError as error:
        raise UserError(f"The {what} claims to hold more entries than fit in memory. Save it again.") from error
    except (csv.Error, ValueError, RecursionError) as error:
        raise UserError(f"The {what} cannot be read ({error}). Save it as CSV UTF-8, .npy or .json.") from error
