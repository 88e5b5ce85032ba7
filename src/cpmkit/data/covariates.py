"""Covariates as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cpmkit.data.columns import (
    as_labels,
    as_numbers,
    as_table,
    is_missing,
    is_mostly_numbers,
    numbered_names,
    parse_numbers,
    spelt_like,
)
from cpmkit.data.names import is_named_like_site, names_only_a_site
from cpmkit.errors import InputError, suggest
from cpmkit.options import Options, as_tuple

MAX_LEVELS_PER_SUBJECT = 0.6
MANY_LEVELS = 10


@dataclass(frozen=True)
class Covariates:
    """One column per covariate. Dummies and splines are built later, inside each training set."""

    values: np.ndarray  # subjects × covariates, float64; a category is its index; NaN is missing
    names: tuple[str, ...]
    levels: tuple[tuple[str, ...] | None, ...]  # sorted categories, or None for a number
    splines: tuple[bool, ...]


def code_covariates(table: Any, options: Options) -> Covariates:
    """Decide for each column whether it is a number or a category, and code it.

    Text, booleans and pandas categories are categories. So are the columns that `categorical` or
    `harmonize` names, and whole numbers in a column named like site, scanner, centre or batch.
    """
    table = as_table(table, "covariate")
    names = tuple(table.columns)
    curved = named_columns(options.splines, names, "splines")
    declared = named_columns(options.categorical, names, "categorical")
    if site := site_column(options, names):
        declared.append(site)
    values = np.empty(table.shape)
    all_levels: list[tuple[str, ...] | None] = []
    for index, name in enumerate(names):
        column, levels = table[name], None
        if name in declared or _is_category(column, name in curved):
            codes, levels = as_labels(column)
            _check_category(name, len(levels), len(table), name in curved)
            values[:, index] = np.where(codes < 0, np.nan, codes)
        else:
            remedy = f" If it holds categories, list it in categorical (--categorical {name})."
            values[:, index] = as_numbers(column, remedy)
        all_levels.append(levels)
    return Covariates(values, names, tuple(all_levels), tuple(name in curved for name in names))


def recode(table: Any, like: Covariates) -> Covariates:
    """Code new subjects' covariates like the training ones. An unseen category is −1."""
    table = columns_like(table, like)
    values = np.empty(table.shape)
    for index, (name, levels) in enumerate(zip(like.names, like.levels, strict=True)):
        if levels is None:
            values[:, index] = as_numbers(table[name])
        else:
            codes, own = as_labels(table[name])
            known = pd.Index(levels).get_indexer(list(spelt_like(own, levels)))
            values[:, index] = np.append(known, np.nan)[codes]
    return Covariates(values, like.names, like.levels, like.splines)


def columns_like(table: Any, like: Covariates) -> pd.DataFrame:
    """The training covariates' columns: by name where both sides have names, else by position."""
    wanted = list(like.names)
    if table is None:
        raise InputError(f"The model was fitted with covariates. Pass {', '.join(wanted)}.")
    table = as_table(table, "covariate")
    found = list(table.columns)
    if wanted and match_by_position(found, wanted):
        if len(found) != len(wanted):
            raise InputError(
                f"There are {len(found)} covariates, but the model was fitted with {len(wanted)}. "
                f"Pass {', '.join(wanted)}, in this order."
            )
        return table.set_axis(wanted, axis=1)
    for name in wanted:
        if name not in found:
            raise InputError(f"The model needs the covariate {name!r}. {suggest(name, found)}")
    return table[wanted]


def match_by_position(*sides: Sequence[str]) -> bool:
    """Whether the covariates of some side came without names."""
    return any(list(names) == numbered_names("covariate", len(names)) for names in sides)


def named_columns(columns: Any, names: Sequence[str], option: str) -> list[str]:
    """The covariates that an option names, by name or by position."""
    found = []
    for column in () if columns is None else as_tuple(columns):
        if not names:
            raise InputError(f"{option} needs covariates. Pass some, or drop the option.")
        if not isinstance(column, str) and -len(names) <= column < len(names):
            column = names[column]
        if column not in names:
            raise InputError(
                f"{option} names {column!r}, which is not among the {len(names)} covariates. "
                + suggest(column, names)
            )
        found.append(column)
    return found


def site_column(options: Options, names: Sequence[str]) -> str | None:
    """The covariate that `harmonize` names, if it names one."""
    if options.harmonize in (None, "strata"):
        return None
    if not names:
        raise InputError(
            "harmonize names a covariate, and there are none. Pass the sites as a covariate, or as "
            "strata with harmonize='strata'."
        )
    return named_columns(options.harmonize, names, "harmonize")[0]


def _is_category(column: pd.Series, curved: bool) -> bool:
    name = str(column.name)
    if column.dtype.kind in "mM":
        raise InputError(f"{name!r} holds dates or times. Turn it into a number, such as days.")
    cells = column[~is_missing(column)].infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(cells):
        return True
    if not cells.empty and not is_mostly_numbers(cells):
        return True
    numbers = parse_numbers(cells)
    whole = np.isfinite(numbers) & (numbers == np.round(numbers))
    if curved or cells.empty:
        return False
    if not np.all(whole | np.isnan(numbers)):
        return False
    if names_only_a_site(name):
        return True
    n_values = len(np.unique(numbers[whole]))
    declare = f"If it holds categories, list it in categorical (--categorical {name})."
    if is_named_like_site(name) and n_values > 2:
        raise InputError(
            f"The covariate {name!r} holds {n_values} whole numbers, and its name leaves open "
            f"whether they are sites. {declare} If it is a measurement, add its unit or 'score' to "
            "its name, as in scanner_minutes."
        )
    is_text = bool(whole.all()) and all(isinstance(cell, str) for cell in cells)
    if is_text and n_values > MANY_LEVELS:
        raise InputError(
            f"The covariate {name!r} holds {n_values} whole numbers as text, which could be "
            f"categories. If it is a measurement, store it as numbers. {declare}"
        )
    return is_text or is_named_like_site(name)


def _check_category(name: str, n_levels: int, n_subjects: int, curved: bool) -> None:
    if curved:
        raise InputError(f"{name!r} is a category, so it takes no spline. Drop it from splines.")
    if n_levels > max(MAX_LEVELS_PER_SUBJECT * n_subjects, 5):
        raise InputError(
            f"The covariate {name!r} has {n_levels:,} categories for {n_subjects:,} subjects. "
            "If it is a measurement, store it as numbers. If it names families or people, pass "
            "it as groups instead."
        )
