"""Tables with named columns, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.data.columns import is_number
from cpmkit.data.names import clean, name_key
from cpmkit.errors import InputError, suggest
from cpmkit.io.frames import is_frame_file, read_frame, read_mat_frame
from cpmkit.io.text import (
    count_rows,
    has_decimal_comma,
    read_lines,
    reading,
    separator_of,
    to_numbers,
)

HEADER_LINES = 30  # how far down the column names may stand


@dataclass(frozen=True)
class Table:
    """Cells as trimmed text. The index of `cells` holds the line numbers."""

    source: str
    cells: pd.DataFrame
    decimal_comma: bool = False
    factors: frozenset[str] = frozenset()  # columns that the file itself declares as categories
    unit: str = "line"

    def where(self, row: int | np.integer) -> str:
        return f"{self.unit} {self.cells.index[row]} of {self.source}"

    def place(self, column: str, row: int | np.integer) -> str:
        return f"Column {column!r}, {self.where(row)}"

    def numbers(self, column: str, cells: Sequence[str], remedy: str) -> np.ndarray:
        """The cells of a column as finite numbers or NaN."""
        values = to_numbers(
            cells, lambda row: self.place(column, row), remedy, decimal_comma=self.decimal_comma
        )
        if (infinite := np.isinf(values)).any():
            raise InputError(f"{self.place(column, infinite.argmax())} is infinite. {remedy}")
        return values


def read_table(
    path: Path, expected: Iterable[str], sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read a table whose header is the line that holds most of the `expected` names.

    A table without a header is read if the expected columns are numbers, counted from 1.
    """
    keys = {name_key(name) for name in expected}
    decimal_comma = False
    if is_workbook(path):
        rows = workbook_rows(path, keys, sheet)
    elif is_frame_file(path):
        return table_from_frame(read_frame(path), str(path))
    elif path.suffix.lower() == ".mat":
        return table_from_frame(read_mat_frame(path, keys), str(path))
    else:
        rows, separator = _text_rows(path, keys, encoding)
        decimal_comma = has_decimal_comma(chain(*rows.values()), separator)
    rows = {number: row for number, row in rows.items() if any(row)}
    if len(rows) < 2:
        raise InputError(f"{path} has no rows of data. It needs a header and a row for each entry.")
    if _lacks_header(rows, keys):
        rows = {0: [str(n + 1) for n in range(len(rows[min(rows)]))]} | rows
    top = 0 if 0 in rows else _header_line(rows, keys)
    names = rows[top]
    body = {number: row for number, row in rows.items() if number > top}
    if not body:
        raise InputError(f"{path} has no rows below its header on line {top}. Export it again.")
    body = _as_wide_as(names, body, path, top)
    cells = pd.DataFrame(list(body.values()), index=list(body), dtype=object)
    cells = cells[[column for column in cells if names[column] or cells[column].any()]]
    cells.columns = [names[column] or f"column {column + 1}" for column in cells]
    return Table(str(path), cells, decimal_comma)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")


def table_from_frame(frame: pd.DataFrame, source: str) -> Table:
    has_row_names = frame.index.names != [None] or frame.index.inferred_type == "string"
    if has_row_names and frame.index.name not in frame:
        frame = frame.reset_index()
    factors = [
        clean(name)
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and "mixed" not in dtype.categories.inferred_type
    ]
    cells = frame.astype(object).map(_cell_text).rename(columns=clean)
    cells = cells.set_axis(range(1, len(cells) + 1))
    return Table(source, cells, factors=frozenset(factors), unit="row")


def _cell_text(value: object) -> str:
    return "" if pd.isna(value) else clean(value)


def _hits(row: Iterable[str], keys: set[str]) -> int:
    return len(keys.intersection(map(name_key, row)))


def _lacks_header(rows: dict[int, list[str]], keys: set[str]) -> bool:
    """Columns are asked for by number, no line holds a name, and the first holds a number."""
    names = {key for key in keys if not key.isdecimal()}
    top = list(rows.values())[:HEADER_LINES]
    return names != keys and not any(_hits(r, names) for r in top) and any(map(is_number, top[0]))


def _header_line(rows: dict[int, list[str]], keys: set[str]) -> int:
    """Titles and export details above the header hold fewer of the names, and fewer cells."""
    top = list(rows)[:HEADER_LINES]
    filled = {number: sum(map(bool, rows[number])) for number in top}
    usual = np.median(list(filled.values()))
    return max(top, key=lambda number: (_hits(rows[number], keys), filled[number] > usual / 2))


def _text_rows(
    path: Path, keys: set[str], encoding: str | None
) -> tuple[dict[int, list[str]], str]:
    lines = read_lines(path, encoding)
    rough = {
        index: [cell.strip('" ') for cell in re.split(r'[\t;,]|" "', line)]
        for index, line in enumerate(lines[:HEADER_LINES])
        if line.strip("\t;, ")
    }
    if not rough:
        return {}, ","
    top = _header_line(rough, keys)
    header = lines[top]
    separator = separator_of(header, of_names=True)
    if separator == " ":
        # One column, unless spaces part the names.
        words = [word.strip('"') for word in header.split()]
        parted = _hits(words, keys) > _hits([header], keys) or any(map(str.isdecimal, keys))
        separator = " " if parted else "\t"
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, start = {}, 1
    with reading(path, "a table"):
        for row in reader:
            spans_lines = reader.line_num > start
            if spans_lines and any(_swallows_rows(cell, separator, len(row)) for cell in row):
                raise InputError(
                    f"A quotation mark on line {start} of {path} is never closed. Delete it."
                )
            rows[start], start = [clean(cell) for cell in row], reader.line_num + 1
    if top + 1 in rows and _has_row_names(rows, top + 1, lines, separator):
        rows[top + 1].insert(0, "")
    return rows, separator


def _has_row_names(rows: dict[int, list[str]], top: int, lines: list[str], separator: str) -> bool:
    """R's write.table starts each row with a name, and gives those no cell in the header."""
    body = {number: row for number, row in rows.items() if number > top and any(row)}
    if {len(row) for row in body.values()} != {len(rows[top]) + 1}:
        return False
    names = [row[0] for row in body.values()]
    if len(set(names)) < len(names) or not any(row[-1] for row in body.values()):
        return False
    quoted = all(lines[number - 1].startswith('"') for number in (top, *body))
    # Between commas, one more cell in each row is more likely a decimal comma.
    return quoted or (count_rows(names) and separator != ",")


def _swallows_rows(cell: str, separator: str, width: int) -> bool:
    return "\n" in cell and any(
        line.count(separator) >= max(width - 1, 1) for line in cell.split("\n")[1:]
    )


def workbook_rows(path: Path, keys: set[str], sheet: str | None) -> dict[int, list[str]]:
    engine = "calamine" if path.suffix.lower() in (".xls", ".ods") else "openpyxl"
    with reading(path, f"an {path.suffix.lower()} workbook"):
        frames = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine=engine
        )
    sheets = {
        name: dict(enumerate(frame.map(_cell_text).to_numpy().tolist(), 1))
        for name, frame in frames.items()
        if not frame.empty
    }
    if sheet is not None:
        if sheet not in sheets:
            raise InputError(f"{path} has no data on a sheet {sheet!r}. {suggest(sheet, sheets)}")
        return sheets[sheet]
    hits = {name: _hits(rows[_header_line(rows, keys)], keys) for name, rows in sheets.items()}
    best = [name for name in hits if hits[name] == max(hits.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} has several sheets that could be meant: {', '.join(best)}. Choose one with "
            "sheet (--sheet), or save it as a file of its own."
        )
    return sheets[best[0]] if best else {}


def _as_wide_as(
    names: list[str], body: dict[int, list[str]], path: Path, top: int
) -> dict[int, list[str]]:
    """Refuse a row whose cells may have slipped into other columns."""
    usual = Counter(map(len, body.values())).most_common(1)[0][0]
    named = max(position for position, name in enumerate(names, 1) if name)
    header = f"the header on line {top}" if top else "the first row"
    for number, row in body.items():
        if len(row) not in (len(names), max(usual, named)) or any(row[len(names) :]):
            raise InputError(
                f"Line {number} of {path} has {len(row)} cells, but {header} has "
                f"{len(names)}. Give each row one cell for each column, put quotes around a cell "
                "that holds a separator, and delete notes below the table."
            )
    return {number: (row + [""] * len(names))[: len(names)] for number, row in body.items()}
