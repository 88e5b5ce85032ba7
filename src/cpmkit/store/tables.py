"""Tables as TSV files that come back exactly, and that no spreadsheet reads as formulas."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

ROWS_AT_ONCE = 100_000
FORMULA_STARTS = ("=", "+", "-", "@")

Schema = dict[str, Any]


def write_table(table: pd.DataFrame, path: Path) -> Schema:
    """Write a table without its index, and return what `read_table` needs to restore its types.

    A missing number is NaN and missing text is an empty cell. Text that is empty, or that starts
    like a formula or with an apostrophe, gets an apostrophe in front.
    """
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("\t".join(_text_cell(str(name)) for name in table.columns) + "\n")
        for start in range(0, len(table), ROWS_AT_ONCE):
            part = table.iloc[start : start + ROWS_AT_ONCE]
            columns = [_cells(column) for _, column in part.items()]
            file.write("\n".join(map("\t".join, zip(*columns, strict=True))) + "\n")
    return {"n_rows": len(table), "columns": [_describe(column) for _, column in table.items()]}


def read_table(path: Path, schema: Schema) -> pd.DataFrame:
    """The table that `write_table` wrote. Raises ValueError if the file no longer fits `schema`."""
    columns = schema["columns"]
    if not columns:
        return pd.DataFrame(index=range(schema["n_rows"]))
    with path.open("rb") as file:  # cut inside its last row, it would still have the right shape
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        if file.read() != b"\n":
            raise ValueError(f"{path.name} is cut off")
    # Read as text: pandas' own conversions turn the ID 007 into 7, and may round the last digit.
    cells = pd.read_csv(path, sep="\t", dtype=object, na_filter=False, skip_blank_lines=False)
    names = [column["name"] for column in columns]
    if len(cells) != schema["n_rows"] or list(map(_unescape, cells.columns)) != names:
        raise ValueError(f"{path.name} has other rows or columns than were saved")
    return pd.DataFrame(
        {
            column["name"]: _restore(found.to_numpy(), column)
            for column, (_, found) in zip(columns, cells.items(), strict=True)
        }
    )


def _cells(column: pd.Series) -> list[str]:
    """Each distinct value is formatted once: most columns have few."""
    codes, distinct = pd.factorize(column)
    if column.dtype.kind not in "biuf":
        texts = [*map(_value_cell, distinct), ""]
    elif column.dtype == np.float32:
        texts = [*np.asarray(distinct).astype(str).tolist(), "NaN"]
    else:
        texts = [*map(repr, distinct.tolist()), "NaN"]
    return np.array(texts, object)[codes].tolist()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def _value_cell(value: Any) -> str:
    return str(value) if _is_number(value) else _text_cell(str(value))


def _text_cell(text: str) -> str:
    if not text or text[0] in "'\t\r" or text.lstrip().startswith(FORMULA_STARTS):
        text = "'" + text
    if any(character in text for character in '\t\r\n"'):
        return '"' + text.replace('"', '""') + '"'
    return text


def _unescape(cell: str) -> str:
    return cell.removeprefix("'")


def _describe(column: pd.Series) -> Schema:
    schema: Schema = {"name": str(column.name), "dtype": str(column.dtype)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = [value if _is_number(value) else str(value) for value in column.cat.categories]
        schema |= {"categories": categories, "ordered": bool(column.cat.ordered)}
    if schema["dtype"] in ("object", "category"):
        distinct = column.unique()
        schema["numbers"] = {str(v): v for v in distinct if _is_number(v) and not pd.isna(v)}
        schema["none"] = any(value is None for value in distinct)
    return schema


def _restore(cells: np.ndarray, schema: Schema) -> pd.Series:
    dtype = schema["dtype"]
    if dtype == "category":
        dtype = pd.CategoricalDtype(schema["categories"], schema["ordered"])
    kind = pd.api.types.pandas_dtype(dtype).kind
    if kind == "f":
        return pd.Series(cells.astype(np.float64)).astype(dtype)
    codes, texts = pd.factorize(cells)
    values: list[Any]
    if kind in "biu":
        parse = {"True": True, "False": False}.__getitem__ if kind == "b" else int
        values = [None if text == "NaN" else parse(text) for text in texts]
    else:
        numbers, missing = schema.get("numbers", {}), None if schema.get("none") else np.nan
        values = [numbers.get(text, _unescape(text)) if text else missing for text in texts]
    distinct = pd.Series(values, dtype=object)
    if dtype != "object":
        distinct = distinct.astype(dtype).where(distinct.notna())
    return distinct.take(codes).reset_index(drop=True)
