"""Tables in the binary formats of statistics programs, each read by its usual library."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpmkit.data.names import name_key
from cpmkit.errors import InputError, some
from cpmkit.io.text import reading

KINDS = {
    ".parquet": "Parquet",
    ".dta": "a Stata file",
    ".sav": "an SPSS file",
    ".rds": "an R file",
    ".rda": "an R file",
    ".rdata": "an R file",
}
MAX_MAT_COLUMNS = 200  # a wider array holds edges, not phenotypes


def is_frame_file(path: Path) -> bool:
    return path.suffix.lower() in KINDS


def read_frame(path: Path) -> pd.DataFrame:
    """The table in a Parquet, Stata, SPSS or R file. Labelled values come as their labels."""
    suffix = path.suffix.lower()
    with reading(path, KINDS[suffix]):
        if suffix == ".parquet":
            return pd.read_parquet(path)
        if suffix == ".dta":
            return pd.read_stata(path)
        if suffix == ".sav":
            return pd.read_spss(path)
        import rdata

        objects = {path.stem: rdata.read_rds(path)} if suffix == ".rds" else rdata.read_rda(path)
    frames = [name for name, value in objects.items() if isinstance(value, pd.DataFrame)]
    if len(frames) != 1:
        raise InputError(
            f"{path} holds {len(frames)} data frames among its objects ({some(objects)}). Save "
            "the one that is meant with saveRDS(as.data.frame(x), file)."
        )
    return objects[frames[0]].rename(columns=str)


def read_mat_frame(path: Path, keys: Collection[str]) -> pd.DataFrame:
    """A MATLAB file's vectors that are as long as the first one with a name in `keys`.

    A matrix gives the columns `name_1`, `name_2` and so on, or `1`, `2` if it is the only one and
    columns are asked for by number.
    """
    with reading(path, "a MATLAB file"):
        columns, matrices = {}, {}
        for name, value in read_variables(path).items():
            if isinstance(value, list):
                cells = [np.nan if np.size(cell) == 0 else cell for cell in value]
                if all(map(np.isscalar, cells)):
                    columns[name] = np.array(cells, object)
            elif isinstance(value, np.ndarray) and value.ndim == 1:
                columns[name] = value
            elif (
                isinstance(value, np.ndarray)
                and value.ndim == 2
                and len(value.T) <= MAX_MAT_COLUMNS
            ):
                matrices[name] = value
    by_number = len(matrices) == 1 and any(map(str.isdecimal, keys))
    for name, values in matrices.items():
        for number, column in enumerate(values.T, 1):
            columns[str(number) if by_number else f"{name}_{number}"] = column
    named = {name: len(column) for name, column in columns.items() if name_key(name) in keys}
    if not named:
        raise InputError(
            f"{path} has none of the columns that were named. It has: {some(columns) or 'none'}. "
            "Save each score as a vector; a MATLAB table needs writetable."
        )
    if len(set(named.values())) > 1:
        lengths = ", ".join(f"{name} has {length}" for name, length in named.items())
        raise InputError(f"The vectors in {path} differ in length: {lengths}. Make them alike.")
    return pd.DataFrame({n: c for n, c in columns.items() if len(c) in named.values()})


def read_variables(path: Path, names: list[str] | None = None) -> dict[str, Any]:
    """A MATLAB file's variables, or those with these names."""
    from pymatreader import read_mat

    with reading(path, "a MATLAB file"):
        return dict(_flattened(read_mat(path, variable_names=names)))


def _flattened(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A struct's fields go by `struct.field`. In a struct array, each is a list."""
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, value
