"""Conditions on the phenotypes, such as `func_mean_fd < 0.2`. Nothing in them is evaluated."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cpmkit.data.columns import is_number, parse_numbers
from cpmkit.data.ids import loose_key
from cpmkit.data.names import clean, find_column
from cpmkit.errors import InputError, suggest

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(
    r"(?P<column>.+?)\s*(?P<relation>[<>=!]=|[<>=]|\s(?:not\s+)?in\s)\s*(?P<values>[^<>=!&|]+)"
)


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    relation: str
    values: tuple[str, ...]

    def holds(self, table: pd.DataFrame) -> np.ndarray:
        """For each row, whether it meets the condition. A missing value meets none."""
        column, is_id = self._column(table)
        if self.relation in ORDERINGS:
            limit = self._number(self.values[0])
            return ORDERINGS[self.relation](self._numbers(column), limit)
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
            found = np.isin(self._numbers(column), [self._number(v) for v in self.values])
        else:
            found = self._among(column, is_id)
        return (found != (self.relation in ("!=", "not in"))) & column.notna().to_numpy()

    def reasons(self, table: pd.DataFrame) -> dict[int, str]:
        """Why each row that fails the condition is left out."""
        column, _ = self._column(table)
        known = column.notna().to_numpy()
        return {
            int(row): f"{'failing' if known[row] else 'no value for'} the filter {self.text}"
            for row in np.flatnonzero(~self.holds(table))
        }

    def _column(self, table: pd.DataFrame) -> tuple[pd.Series, bool]:
        index_name = [] if table.index.name in (None, *table) else [table.index.name]
        name = find_column(self.column, [*table, *index_name], "the phenotypes")
        is_id = name == table.index.name
        column = table.index.to_series().astype(object) if is_id else table[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object).infer_objects()
        return column, is_id

    def _among(self, column: pd.Series, is_id: bool) -> np.ndarray:
        cells = column.map(str).to_numpy(object)
        levels = set(cells[column.notna()])
        wanted = set()
        for value in self.values:
            key = loose_key if is_id else str.casefold
            found = {value} & levels or {level for level in levels if key(level) == key(value)}
            if not found:
                raise InputError(
                    f"In the filter {self.text!r}, nobody's {self.column} is {value!r}. "
                    f"{suggest(value, sorted(levels))}"
                )
            wanted |= found
        return np.array([cell in wanted for cell in cells], bool)

    def _number(self, value: str) -> float:
        if not is_number(value) or "," in value:
            raise InputError(
                f"The filter {self.text!r} needs a number with a decimal point, not {value!r}."
            )
        return float(value.replace("−", "-"))

    def _numbers(self, column: pd.Series) -> np.ndarray:
        numbers = parse_numbers(column)
        if (words := np.isnan(numbers) & column.notna().to_numpy()).any():
            raise InputError(
                f"The filter {self.text!r} compares numbers, but {self.column} holds "
                f"{column.iloc[words.argmax()]!r}. Use ==, !=, in or not in on text."
            )
        return numbers


def parse_conditions(where: str | Iterable[str] | None) -> list[Condition]:
    """Conditions that must all hold. One text may join several with `and`."""
    texts = [where] if isinstance(where, str) else list(where or ())
    outside_quotes = r"""\s+and\s+(?=(?:[^"]*"[^"]*")*[^"]*$)(?=.*(?:[<>=]|\sin\s))"""
    return [_parse(clean(part)) for text in texts for part in re.split(outside_quotes, text)]


def _parse(text: str) -> Condition:
    found = _CONDITION.fullmatch(text)
    if found is None or re.search(r"[<>=&|]", found["column"]):
        raise InputError(
            f"The filter {text!r} cannot be read. Write a column, one of < <= > >= == != in, "
            "'not in', and a value, as in 'age >= 18' or 'site in NYU,PITT'. Join conditions "
            "with 'and'."
        )
    relation = " ".join(found["relation"].split())
    values = [found["values"]]
    if relation.endswith("in"):
        values = found["values"].strip("[]() ").split(",")
    return Condition(
        text, _unquoted(found["column"]), relation, tuple(_unquoted(value) for value in values)
    )


def _unquoted(text: str) -> str:
    return text.strip().strip("\"'`")
