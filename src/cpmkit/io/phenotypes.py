"""The table of scores and covariates."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.data.columns import holds_level_na, is_number, label_text, parse_numbers
from cpmkit.data.ids import ID_NAMES, SUMMARY_ROWS, usual_id_column
from cpmkit.data.missing_codes import suspected_code
from cpmkit.data.names import clean, find_column, match_column, name_key
from cpmkit.errors import InputError
from cpmkit.io.tables import Table, read_table
from cpmkit.io.text import PathName, is_missing

QUANTITY = re.compile(r"[^\w\s]?\s?[-+(]?\d[\d.,'’\s]*\D{0,12}")
MANY_CATEGORIES = 10
DECLARE = "Write a plain number, or declare it missing with missing_values (--missing-values)."


def read_phenotypes(
    path: PathName,
    *,
    id_column: str | None = None,
    columns: Iterable[str] = (),
    categorical: Iterable[str] = (),
    missing_values: Iterable[object] | str | float = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table of phenotypes from text, a workbook, Parquet, R, Stata, SPSS or MATLAB.

    Parameters
    ----------
    path : path
        The table. Titles above its header and empty rows are skipped.
    id_column : str, optional
        The column of subject IDs, if it has none of the usual names such as `participant_id`.
    columns : list of str
        The columns that the analysis uses. A stray word among numbers, an undeclared code such as
        -9999, or one category in two spellings is an error in these.
    categorical : list of str
        Used columns that hold labels, which may mix numbers and words.
    missing_values : list
        Codes for a missing value: `-9999` for every column, `"age=99"` for one. `"age="` says that
        a column has no code, and is to be taken as written.
    sheet : str, optional
        The sheet of a workbook, if several could be meant.
    encoding : str, optional
        Of a text file that is not UTF-8, such as `"cp1252"`.

    Returns
    -------
    DataFrame
        Its index holds the IDs as text, if there are any. Used columns go by the names given here.
    """
    columns, categorical = as_names(columns), as_names(categorical)
    table = read_cells(Path(path), [*columns, *categorical], id_column, sheet, encoding)
    categorical += factors_among(columns, table)
    frame = phenotypes_from(table, id_column, columns, categorical, missing_values)
    return frame.astype({name: "category" for name in categorical if name in frame})


def factors_among(names: Iterable[str], table: Table) -> list[str]:
    return [name for name in names if match_column(name, table.factors)]


def read_cells(
    path: Path, used: Iterable[str], id_column: str | None, sheet: str | None, encoding: str | None
) -> Table:
    table = read_table(path, [*used, *([id_column] if id_column else ID_NAMES)], sheet, encoding)
    # NDA and ABCD describe each column below its name: no number, and a phrase for an ID.
    name = _id_column(table, id_column)
    if name is None or len(table.cells) < 3:
        return table
    first, *ids = table.cells[name]
    is_phrase = " " in first and not any(" " in label for label in ids)
    row, below = table.cells.iloc[0], table.cells.iloc[1]
    above_numbers = row[below.map(is_number)]
    if is_phrase and not all(map(is_missing, above_numbers)) and not any(map(is_number, row)):
        return replace(table, cells=table.cells.iloc[1:])
    return table


def as_names(names: Iterable[object] | str | float | None) -> list[str]:
    """One name or several, as a list."""
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int | float) else [str(n) for n in names]


def phenotypes_from(
    table: Table,
    id_column: str | None,
    columns: Sequence[str],
    categorical: Sequence[str],
    missing_values: Iterable[object] | str | float,
    also: Callable[[str], bool] = lambda _: True,
) -> pd.DataFrame:
    """The used columns of a table, checked, and those others that `also` accepts."""
    names = list(table.cells.columns)
    used = {find_column(n, names, table.source): n for n in reversed([*columns, *categorical])}
    labels = {find_column(name, names, table.source) for name in categorical}
    id_column = _id_column(table, id_column)
    everywhere, by_column = _declared_codes(as_names(missing_values), table)
    typed = {}
    for name, count in Counter(names).items():
        if name not in used and (count > 1 or name == id_column or not also(name)):
            continue
        codes = [] if name == id_column else everywhere + by_column.get(name, [])
        cells = _blank(list(table.cells[name]), codes)
        as_written = "" in by_column.get(name, [])
        if name in used and name != id_column and "na" not in map(str.lower, codes):
            cells = _with_level_na(table, name, cells, as_written)
        if name in labels or name == id_column:
            column = _labels(cells)
        elif name in used:
            column = _measurements(table, name, cells)
        else:
            column = _best_effort(table, name, cells)
        if name in used and name != id_column and not as_written:
            _refuse_codes(table, name, column, are_labels=name in labels)
            refuse_two_spellings(table, name, cells, f" If they differ, pass {_as_written(name)}.")
        typed[used.get(name, name)] = column
    frame = pd.DataFrame(typed, index=range(len(table.cells)))
    if id_column is not None:
        ids = [label_text(cell) for cell in _blank(list(table.cells[id_column]), [])]
        if summaries := [row for row, label in enumerate(ids) if name_key(label) in SUMMARY_ROWS]:
            row = summaries[0]
            raise InputError(
                f"{table.place(id_column, row)} holds {ids[row]!r}, which is no subject. Delete "
                "that row."
            )
        frame.index = pd.Index(ids, name=id_column)
    return frame


def refuse_two_spellings(table: Table, name: str, cells: Sequence[str], escape: str = "") -> None:
    """Male and male would silently become two categories."""
    seen: dict[str, str] = {}
    for row, cell in enumerate(cells):
        key = " ".join(unicodedata.normalize("NFKC", cell).casefold().rstrip(".").split())
        if not is_number(cell) and seen.setdefault(key, cell) != cell:
            raise InputError(
                f"{table.place(name, row)} holds {cell!r}, and another line holds {seen[key]!r}. "
                f"Spell each category in one way.{escape}"
            )


def _with_level_na(table: Table, name: str, cells: list[str], as_written: bool) -> list[str]:
    """Among words, NA is missing only where the file shows that it writes missing values so."""
    written = zip(table.cells[name], cells, strict=True)
    kept = [own if own.lower() == "na" else cell for own, cell in written]
    if kept == cells or not holds_level_na(pd.Series(kept)) or any(map(is_number, cells)):
        return cells
    if as_written:
        return kept
    is_only_mark = not any(is_missing(c) and c.lower() != "na" for c in table.cells[name])
    if is_only_mark and any(
        "NA" in (own := set(column)) and any(map(is_number, own))
        for _, column in table.cells.items()
    ):
        return cells
    row = [cell.lower() for cell in kept].index("na")
    raise InputError(
        f"{table.place(name, row)} holds {kept[row]!r}, which may be a category or a missing value."
        " If it is missing, pass --missing-values NA (missing_values in Python). If it is real, "
        f"pass {_as_written(name)}."
    )


def _as_written(name: str) -> str:
    return f"--missing-values '{name}=' to take the column as written"


def _id_column(table: Table, name: str | None) -> str | None:
    names = table.cells.columns
    return find_column(name, names, table.source) if name else usual_id_column(names, table.source)


def _declared_codes(entries: list[str], table: Table) -> tuple[list[str], dict[str, list[str]]]:
    everywhere: list[str] = []
    by_column: dict[str, list[str]] = {}
    for entry in entries:
        name, _, code = entry.rpartition("=")
        if name:
            column = find_column(name, table.cells.columns, table.source)
            by_column.setdefault(column, []).append(clean(code))
        else:
            everywhere.append(clean(entry))
    return everywhere, by_column


def _blank(cells: list[str], codes: list[str]) -> list[str]:
    """The cells, with "" for each missing one. -9999 also covers -9999.0."""

    def key(cell: str) -> str:
        return re.sub(r"(?<=\d)[.,]0*$", "", cell.casefold().replace("−", "-"))

    keys = set(map(key, codes))
    gone = {cell for cell in set(cells) if is_missing(cell) or (keys and key(cell) in keys)}
    return ["" if cell in gone else cell for cell in cells]


def _text(cells: Sequence[str]) -> pd.Series:
    return pd.Series([cell or np.nan for cell in cells], dtype=object)


def _numeric(values: np.ndarray) -> pd.Series:
    known = values[~np.isnan(values)]
    whole = (known == np.round(known)).all() and (np.abs(known) < 2**53).all()
    return pd.Series(values).astype("Int64" if whole else "float64")


def _labels(cells: list[str]) -> pd.Series:
    """Labels stay text, unless numbers lose nothing: no leading zero, no digit beyond float64."""
    cells = [label_text(cell) for cell in cells]
    if all(re.fullmatch(r"|0|-?[1-9][0-9]{0,14}", cell) for cell in set(cells)):
        return _numeric(np.array([float(cell or "nan") for cell in cells]))
    return _text(cells)


def _measurements(table: Table, name: str, cells: list[str]) -> pd.Series:
    """Numbers, unless the column is clearly one of categories."""
    filled = [cell for cell in cells if cell]
    numbers = [cell for cell in filled if is_number(cell)]
    words = set(filled) - set(numbers)
    # 1,204,350 and 45% are formatted numbers, and so is "23 years", but not "3T".
    quantities = {word for word in words if QUANTITY.fullmatch(word)}
    unitless = sum(not any(map(str.isalpha, word)) for word in quantities)
    many = len(quantities) > min(MANY_CATEGORIES, max(len(filled) / 2, 2))
    if (
        2 * len(numbers) >= len(filled)
        or len(set(numbers)) > len(words)
        or 2 * (len(quantities) if many else unitless) > len(words)
    ):
        remedy = f"{DECLARE} If the column holds categories, name it in --categorical."
        return _numeric(table.numbers(name, cells, remedy))
    return _text(cells)


def _best_effort(table: Table, name: str, cells: list[str]) -> pd.Series:
    """A column that the analysis does not use cannot stop it."""
    if any(re.match(r"0\d", cell) for cell in set(cells)):
        return _text(cells)
    try:
        return _numeric(table.numbers(name, cells, DECLARE))
    except InputError:
        return _text(cells)


def _refuse_codes(table: Table, name: str, column: pd.Series, *, are_labels: bool) -> None:
    values = parse_numbers(column)
    code = suspected_code(values, are_labels=are_labels)
    if code is not None:
        rows = np.flatnonzero(values == code)
        raise InputError(
            f"{table.place(name, rows[0])} holds {code:.10g} ({len(rows)} in all), far outside "
            "the other values. If that is a code for a missing value, declare it with "
            f"--missing-values={code:.10g} (missing_values in Python). If it is real, pass "
            f"{_as_written(name)}."
        )
