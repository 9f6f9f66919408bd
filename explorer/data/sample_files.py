"""Users' files about training samples: a list of those to forget, their order, or a score for each."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from explorer import number_parser
from explorer.data.small_table import Table, read_table
from explorer.errors import UserError, first_few

_PLAIN_ROW_COLUMNS = ("sample", "row", "id", "index", "idx")
ROW_COLUMNS = (*_PLAIN_ROW_COLUMNS, *(f"forget{name}" for name in _PLAIN_ROW_COLUMNS))
FILE_COLUMNS = ("file", "filename", "path", "filepath")
MASK_COLUMNS = ("forget", "toforget", "mask", "forgetmask", "isforget", "selected", "remove", "delete")
LABEL_COLUMNS = ("label", "labelname", "class", "classname")  # which must agree with the dataset
PLACE_COLUMNS = ("position", "place", "rank", "step", "score")
_DESCRIBING_COLUMNS = ("score", "note", "comment", "", "unnamed:0")  # the last two are pandas' own index
_KEEPING_COLUMNS = ("keep", "retain", "keepmask", "retainmask")  # known only to be refused by name
_TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}


@dataclass(frozen=True)
class TrainingSplit:
    """What a file can refer to."""

    size: int
    usable: Collection[int]  # the rows that the model is trained on
    files: Sequence[str] = ()
    labels: Sequence[int] = ()
    classes: Sequence[str] = ()

    @property
    def most_entries(self) -> int:
        """What a file about it can hold, with room for repeats, and for one that was made for a somewhat larger set."""
        return 2 * self.size + 100_000


def _whole_number(text: str) -> int | None:
    """Read a whole number as it may be written: 3, 3.0, 3,00 or NumPy's 3.000e+00."""
    is_number = re.fullmatch(r"\d{1,12}([.,]00?)?|\d\.\d+[eE]\+0\d", text)
    if is_number and (value := float(text.replace(",", "."))).is_integer():
        return int(value)
    return None


def _flag(text: str) -> int | None:
    value = _TRUTH.get(text.casefold(), _whole_number(text))
    return value if value in (0, 1) else None


def _endings(path: str) -> list[str]:
    """Return 'a/b/c', 'b/c' and 'c'."""
    parts = re.split(r"[/\\]+", unicodedata.normalize("NFC", path).removeprefix("./"))
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _rows_of(entries: Sequence[str], files: Sequence[str], lines: Sequence[int] = ()) -> list[int]:
    """Look up rows and file names. A name may lack folders at its start, or have more than the dataset kept."""
    numbers = [_whole_number(entry) for entry in entries]
    exact, by_ending = {}, defaultdict(list)
    for row, file in enumerate(files if None in numbers else []):
        exact[_endings(file)[0]] = row
        for ending in _endings(file):
            by_ending[ending].append(row)

    def find(position: int) -> int:
        name, where = entries[position], f"Line {lines[position]}: the sample " if lines else ""
        endings = _endings(name[-1000:])
        rows = [exact[ending] for ending in endings if ending in exact][:1] or by_ending[endings[0]]
        if len(rows) > 1:
            candidates = first_few([files[row] for row in rows], 3)
            raise UserError(f"{where}'{name[:80]}' could be {candidates}. Give its folders too.")
        if not rows:
            lacking = "a file of the training split" if files else "a file name, which this dataset does not have"
            raise UserError(
                f"{where}'{name[:80]}' is neither a row, counted from 0, nor {lacking}. If it is a header, call the "
                "column 'sample' or 'file', and save it as CSV UTF-8."
            )
        return rows[0]

    return [find(position) if number is None else number for position, number in enumerate(numbers)]


def _samples_of(table: Table, split: TrainingSplit) -> list[int]:
    """Return the sample of each row. `sample` and file names say so themselves; an `id` may count anything."""
    by_row, by_file = ([name for name in names if name in table.header] for names in (ROW_COLUMNS, FILE_COLUMNS))
    certain = [name for name in by_row if name == "sample"] + (by_file[:1] if split.files or not by_row else [])
    readings = {}
    for name in certain or by_row:
        if "" in (cells := table.column(name)):
            raise UserError(f"Line {table.lines[cells.index('')]} has nothing under '{name}'. Fill it in or drop it.")
        readings[name] = _rows_of(cells, split.files, table.lines)
    (first, rows), *others = readings.items()
    for name, other_rows in others:
        if other_rows != rows:
            raise UserError(f"The columns '{first}' and '{name}' name different samples. Keep only the one you mean.")
    return rows


def _marked(flags: Sequence[int | None], split: TrainingSplit) -> list[int]:
    if len(flags) != split.size:
        raise UserError(
            f"This looks like a mask, but it has {len(flags):,} entries and the training split has {split.size:,} "
            "rows. Give one for each row, or list the rows to forget."
        )
    return [row for row, flag in enumerate(flags) if flag]


def rows_from_entries(entries: Sequence[str], split: TrainingSplit) -> list[int]:
    """Read a plain list: of rows or file names or, where it is all 0 and 1, a mask over the training split."""
    flags = [_flag(entry) for entry in entries]
    is_mask = None not in flags and (len(flags) > 2 or any(entry.casefold() in _TRUTH for entry in entries))
    if is_mask:
        return _checked_rows(_marked(flags, split), split)
    return _refusing_labels(_rows_of(entries, split.files), split)


def _refusing_labels(rows: Sequence[int], split: TrainingSplit) -> list[int]:
    """Return listed rows as `_checked_rows` does, unless they repeat as the labels of some samples would."""
    repeats = len(rows) - len({*rows})
    if repeats and max(rows) < len(split.classes):
        raise UserError(
            f"This looks like labels, not rows: its {len(rows):,} entries have only {len({*rows}):,} different values. "
            "List each row to forget once, or forget a class by its name."
        )
    return _checked_rows(rows, split)


def _checked_rows(rows: Collection[int], split: TrainingSplit) -> list[int]:
    """Return each row once, ascending."""
    if not rows:
        raise UserError("The list names no sample. Put a row of the training split, or a file name, on each line.")
    if stray := sorted({*rows} - {*split.usable}):
        raise UserError(
            f"These rows are not among the {len(split.usable):,} that the model is trained on: {first_few(stray)}. "
            "Rows count from 0, and a recipe may use only a subset."
        )
    return sorted({*rows})


def _refuse_unknown_columns(table: Table) -> None:
    """A column such as `keep` or `unlearn` may say which rows are meant, so none is passed over."""
    known = {*ROW_COLUMNS, *FILE_COLUMNS, *MASK_COLUMNS, *LABEL_COLUMNS, *_DESCRIBING_COLUMNS}
    if {"run", "sample", "forgottenat"} <= {*table.header}:  # our own export, which adds the settings that differ
        return
    if unknown := [name for name in table.header if name not in known]:
        raise UserError(
            f"The list has the column '{unknown[0][:40]}', whose meaning is not known. List the samples to forget "
            "under 'sample' or 'file', or mark them with 1 or true under 'forget', and drop the other columns."
        )
    if len(masks := [name for name in table.header if name in MASK_COLUMNS]) > 1:
        raise UserError(f"The columns {first_few(masks)} each mark samples. Keep only the one you mean.")
    if table.header and not {*table.header} & {*ROW_COLUMNS, *FILE_COLUMNS, *MASK_COLUMNS}:
        raise UserError(f"The list has only {first_few(table.header)}. Name its rows to forget 'sample'.")


def _refuse_other_labels(table: Table, rows: Sequence[int], split: TrainingSplit) -> None:
    """Labels that differ from the dataset's show that the list was made for another order of its rows."""
    for name in {*table.header} & {*LABEL_COLUMNS}:
        for line, row, cell in zip(table.lines, rows, table.column(name), strict=True):
            if row >= len(split.labels) or not cell:
                continue
            own = split.classes[split.labels[row]]
            if _whole_number(cell) != split.labels[row] and cell.lstrip("'").casefold() != own.casefold():
                raise UserError(
                    f"Line {line}: sample {row} has the {name} '{cell[:40]}', but here it is '{own}'. The list may be "
                    "for another copy of the data, whose rows are in another order."
                )


def read_sample_list(content: bytes, split: TrainingSplit) -> list[int]:
    headings = (*ROW_COLUMNS, *FILE_COLUMNS, *MASK_COLUMNS, *_KEEPING_COLUMNS)
    _refuse_unknown_columns(table := read_table(content, "list", headings, split.most_entries))
    mask_column = next((name for name in MASK_COLUMNS if name in table.header), None)
    if not set(table.header).isdisjoint((*ROW_COLUMNS, *FILE_COLUMNS)):
        flags = [_flag(cell) for cell in (table.column(mask_column) if mask_column else ["1"] * len(table.rows))]
        if None in flags:
            raise UserError(f"Line {table.lines[flags.index(None)]}: '{mask_column}' should be 0, 1, true or false.")
        _refuse_other_labels(table, rows := _samples_of(table, split), split)
        if mask_column:
            return _checked_rows([row for row, flag in zip(rows, flags, strict=True) if flag], split)
        return _refusing_labels(rows, split)
    if mask_column:
        return rows_from_entries(table.column(mask_column), split)
    return rows_from_entries(_plain_entries(table), split)


def _plain_entries(table: Table) -> list[str]:
    """Return the cells of a single column or a single row."""
    filled = [[cell for cell in row if cell] for row in table.rows]
    if len(filled) > 1 and any(len(row) > 1 for row in filled):
        raise UserError("The list has several columns. Name the one to read 'sample' (rows) or 'file' (file names).")
    return [cell for row in filled for cell in row]


def _refuse_other_orders(table: Table) -> None:
    """The lines are the order, so a column that could be one too must go the same way."""
    for name in sorted({*table.header} & {*PLACE_COLUMNS}):
        places = [_score(line, cell) for line, cell in zip(table.lines, table.column(name), strict=True)]
        if places != sorted(places) and not (name == "score" and places == sorted(places, reverse=True)):
            raise UserError(
                f"An order goes down the lines of its list, but the column '{name}' goes another way. Sort the file "
                "by it or drop it. To sort by a score, give the file to --scores."
            )
    if masks := [name for name in table.header if name in (*MASK_COLUMNS, *_KEEPING_COLUMNS)]:
        raise UserError(f"The column '{masks[0]}' marks samples, but an order only lists them. Drop it.")


def read_order(content: bytes, split: TrainingSplit) -> list[int]:
    """Return the samples that a file lists, first visited first."""
    table = read_table(content, "list", (*ROW_COLUMNS, *FILE_COLUMNS), split.most_entries)
    _refuse_other_orders(table)
    if table.header:
        _refuse_other_labels(table, rows := _samples_of(table, split), split)
    else:
        rows = _rows_of(_plain_entries(table), split.files)
    if not rows:
        raise UserError("The list names no sample. Put a row of the training split, or a file name, on each line.")
    if repeated := [row for row, count in Counter(rows).items() if count > 1]:
        raise UserError(f"An order lists each sample once, but these come again: {first_few(repeated)}.")
    return rows


def _refuse_ambiguous_marks(cells: dict[int, str], delimiter: str) -> None:
    """Refuse a comma or point that could mark thousands. One in every score cannot change their order."""
    marked = {mark: {line: text for line, text in cells.items() if mark in text} for mark in ",."}
    commas, points = (
        all(number_parser.may_be_thousands(text, mark) for text in marked[mark].values()) for mark in ",."
    )
    if marked[","] and (marked["."] or (commas and (delimiter != ";" or len(marked[","]) < len(cells)))):
        name, line = "comma", min(marked[","])
    elif points and delimiter != "," and 0 < len(marked["."]) < len(cells):
        name, line = "point", min(marked["."])
    else:
        return
    raise UserError(
        f"Line {line}: the {name} in '{cells[line][:40]}' could mark decimals or thousands. "
        "Write every score with the same number of decimals and no thousands separator."
    )


def _score(line: int, text: str) -> float:
    try:
        score = float(text.replace(",", "."))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise UserError(f"Line {line}: the score '{text[:40]}' is not a finite number.")
    return score


def read_scores(content: bytes, forget_rows: list[int], split: TrainingSplit) -> dict[int, float]:
    """Return a score for each forget sample. The file may score other rows of the training split too."""
    table = read_table(content, "score file", ["score"], split.most_entries)
    is_plain = all(len(row) == 1 for row in table.rows) and not {*table.header} & {*ROW_COLUMNS, *FILE_COLUMNS}
    if "score" in table.header and not set(table.header).isdisjoint((*ROW_COLUMNS, *FILE_COLUMNS)):
        samples, column = _samples_of(table, split), table.column("score")
    elif is_plain and len(table.rows) == split.size:
        samples, column = list(range(split.size)), [row[0] for row in table.rows]
    elif is_plain and table.rows:
        raise UserError(
            f"The score file has {len(table.rows):,} values, and the training split has {split.size:,} rows. Give one "
            "for each row, or add a column 'sample' that says whose they are."
        )
    else:
        raise UserError(
            "The score file needs a header row with the columns 'sample' and 'score', and must be saved as CSV UTF-8. "
            "The score download on the Run page is a template."
        )
    cells = {line: text.replace("−", "-") for line, text in zip(table.lines, column, strict=True)}
    _refuse_ambiguous_marks(cells, table.delimiter)
    counts, lines = Counter(samples), dict(zip(samples, table.lines, strict=True))
    faults = {
        "Missing samples": [row for row in forget_rows if counts[row] == 0],
        "Repeated samples": [row for row in forget_rows if counts[row] > 1],
        "Unknown samples (not in the training split)": sorted(row for row in counts if row >= split.size),
    }
    if any(faults.values()):
        listed = " ".join(f"{fault}: {first_few(rows)}." for fault, rows in faults.items() if rows)
        raise UserError(f"The score file must give each forget sample once. {listed}")
    return {row: _score(lines[row], cells[lines[row]]) for row in forget_rows}
