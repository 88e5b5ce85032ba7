"""Reading one column of phenotypes: as numbers, or as labels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cpmkit.errors import InputError

MISSING = ("", ".", "n/a", "na", "nan", "-nan", "null", "<na>", "#n/a")
NUMBER = r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?"


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell, re.IGNORECASE | re.ASCII) is not None


def label_text(label: object) -> str:
    """A label as text, such that 1, 1.0 and "1" agree while "007" stays as it is."""
    if isinstance(label, tuple):
        return "_".join(map(label_text, label))
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    text = str(label).strip()
    return text.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text


def as_table(values: Any, what: str) -> pd.DataFrame:
    """Per-subject values as a DataFrame. Columns without a name are named after `what`."""
    if isinstance(values, pd.Series):
        table = values.to_frame(what if values.name is None else values.name)
    elif isinstance(values, pd.DataFrame):
        table = values
    else:
        try:
            if isinstance(values, np.ndarray):  # pandas cannot take another machine's byte order
                values = values.astype(values.dtype.newbyteorder("="), copy=False)
            if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
                values = {what: values}
            table = pd.DataFrame(list(values) if isinstance(values, tuple) else values)
        except (TypeError, ValueError):
            raise InputError(
                f"The {what} must be an array, a Series or a DataFrame with one row for each "
                f"subject, not {values!r:.60}."
            ) from None
    names = [str(name) for name in table.columns]
    if table.columns.equals(pd.RangeIndex(len(names))):
        names = numbered_names(what, len(names))
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The column {repeated!r} is given twice. Give it once.")
    table = table.set_axis(names, axis=1).infer_objects()
    for name, column in table.items():
        if column.dtype == object and not all(map(pd.api.types.is_hashable, column)):
            raise InputError(f"The column {name!r} holds lists. Give one value for each subject.")
    return table


def numbered_names(what: str, count: int) -> list[str]:
    return [what] if count == 1 else [f"{what}_{index}" for index in range(count)]


def is_missing(column: pd.Series) -> np.ndarray:
    missing = column.isna().to_numpy()
    if pd.api.types.is_numeric_dtype(column):
        return missing
    text = _lower_case(column)
    marked = missing | text.isin(MISSING).to_numpy(bool)
    spelt_na = (text == "na").to_numpy(bool, na_value=False)
    if spelt_na.any() and np.isnan(parse_numbers(column[~marked])).any():
        return marked & ~spelt_na  # among words, NA may be North America
    return marked


def holds_level_na(column: pd.Series) -> bool:
    """Whether the text NA stands among words, where it may or may not mean a missing value."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    return bool((_lower_case(column[~is_missing(column)]) == "na").any())


def _lower_case(column: pd.Series) -> pd.Series:
    return column.astype(str).str.strip().str.lower()


def as_labels(column: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each cell's code (−1 where missing), and the levels: numbers by size, then text."""
    present = ~is_missing(column)
    found, distinct = pd.factorize(column[present])
    texts = [label_text(value) for value in distinct]
    levels = tuple(sorted(set(texts), key=_numbers_first))
    codes = np.full(len(column), -1, np.int64)
    codes[present] = pd.Index(levels).get_indexer(texts)[found]
    return codes, levels


def spelt_like(labels: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """Labels in the spelling of the known ones: a new table may say 01 for 1, or TRUE for True."""

    def key(text: str) -> float | str:
        number = _number(text)
        word = text.casefold()
        return {"false": 0.0, "true": 1.0}.get(word, word if np.isnan(number) else number)

    spellings = defaultdict(list)
    for label in known:
        spellings[key(label)].append(label)
    return tuple(found[0] if len(found := spellings[key(own)]) == 1 else own for own in labels)


def parse_numbers(column: pd.Series) -> np.ndarray:
    """The cells as float64, with NaN for whatever is not a number."""
    if pd.api.types.is_numeric_dtype(column) and column.dtype.kind != "c":
        return column.to_numpy(np.float64, na_value=np.nan)
    return np.array([_number(cell) for cell in column], np.float64)


def as_numbers(column: pd.Series, remedy: str = "") -> np.ndarray:
    """The cells as float64, with NaN where missing. Refuses words and infinite values."""
    numbers = parse_numbers(column)
    stray = ~np.isfinite(numbers) & ~is_missing(column)
    if stray.any():
        row = int(stray.argmax())
        raise InputError(
            f"{column.name!r} should hold finite numbers, but for subject {column.index[row]} it "
            f"holds {str(column.iloc[row])!r}. Correct that cell, or mark it as missing (NaN, or "
            f"--missing-values).{remedy}"
        )
    return numbers


def is_mostly_numbers(column: pd.Series) -> bool:
    return 2 * np.sum(~np.isnan(parse_numbers(column))) > np.sum(~is_missing(column))


def _number(cell: object) -> float:
    if not isinstance(cell, str | Real | np.bool_) or "_" in str(cell):  # float("1_2") is 12
        return np.nan
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _numbers_first(text: str) -> tuple[float, str]:
    number = _number(text)
    return (np.inf if np.isnan(number) else number), text
