"""The target as numbers: a measurement, or 0 and 1 for two classes."""

from typing import Any

import numpy as np
import pandas as pd

from cpmkit.data.columns import as_labels, as_numbers, is_mostly_numbers, label_text, spelt_like
from cpmkit.errors import InputError, some
from cpmkit.options import Options

Classes = tuple[Any, Any]

MOST_GROUPS = 5  # up to this many whole numbers could be groups


def code_target(column: pd.Series, options: Options) -> tuple[np.ndarray, Classes | None]:
    """The values of a target without gaps, and its (negative, positive) classes if it has two."""
    positive_class = options.positive_class
    # Floats are spared being written as labels.
    count = column.nunique() if column.dtype.kind == "f" else len(as_labels(column)[1])
    if count < 2:
        raise InputError(
            f"The target {column.name!r} is {label_text(column.iloc[0])} for every subject, so "
            "there is nothing to predict. Choose a column that varies."
        )
    if count > 2 or options.target_type == "continuous":
        numbers = _measurement(column, options)
        if positive_class is not None:
            raise InputError(
                f"positive_class needs a target with two values as classes, but {column.name!r} "
                "is a measurement. Drop the option."
            )
        return numbers, None
    if pd.api.types.is_numeric_dtype(column):
        as_numbers(column)  # Inf is no class
    codes, _ = as_labels(column)
    first, second = (_plain(column.iloc[int(np.argmax(codes == code))]) for code in (0, 1))
    chosen = 1 if positive_class is None else class_index(positive_class, (first, second))
    if chosen == 1:
        return codes.astype(np.float64), (first, second)
    if chosen == 0:
        return 1.0 - codes, (second, first)
    raise InputError(
        f"positive_class is {positive_class!r}, which {column.name!r} does not hold. Choose "
        f"{first!r} or {second!r}."
    )


def recode_target(column: pd.Series, classes: Classes | None, options: Options) -> np.ndarray:
    """A new cohort's target, coded like the one that the model was trained on."""
    if classes is None:
        return _measurement(column, options) if len(column) > MOST_GROUPS else as_numbers(column)
    codes, levels = as_labels(column)
    indices = [class_index(level, classes) for level in levels]
    for level, index in zip(levels, indices, strict=True):
        if index is None:
            raise InputError(
                f"The target {column.name!r} holds {level!r}, but the model knows the classes "
                f"{classes[0]!r} and {classes[1]!r}. Code the target as in training."
            )
    return np.array(indices, np.float64)[codes]


def class_index(given: Any, classes: Classes) -> int | None:
    """Which of the two classes is meant, in any spelling that leaves no doubt."""
    known = [label_text(label) for label in classes]
    (spelling,) = spelt_like([label_text(given)], known)
    return known.index(spelling) if spelling in known else None


def _measurement(column: pd.Series, options: Options) -> np.ndarray:
    """The target as numbers, unless it is or could be several groups."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if declared or options.target_type == "binary" or not is_mostly_numbers(column):
        levels = as_labels(column)[1]
        if len(levels) > 2:
            raise InputError(
                f"The target {column.name!r} has {len(levels)} classes ({some(levels)}). A target "
                "is a measurement, or has two classes: keep two of them (--where), or merge some."
                + (" If it is a measurement, do not declare it categorical." if declared else "")
            )
    numbers = as_numbers(column)
    distinct = np.unique(numbers)
    could_be_groups = 2 < len(distinct) <= MOST_GROUPS and (distinct % 1 == 0).all()
    if could_be_groups and options.target_type is None:
        raise InputError(
            f"The target {column.name!r} holds only {some(map(label_text, distinct))}, which could "
            "be groups or a rating. If it is a rating or a count, pass target_type='continuous' "
            "(--target-type continuous). If they are groups, keep two (--where), or merge some."
        )
    return numbers


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float) else str(value).strip()
