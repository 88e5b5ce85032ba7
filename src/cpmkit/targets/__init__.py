"""The kinds of target, and their metrics. A new kind is a module here, and an entry in `KINDS`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cpmkit.data.columns import label_text
from cpmkit.errors import InputError
from cpmkit.options import Options
from cpmkit.targets.base import Label, Target
from cpmkit.targets.binary import Binary, count_values
from cpmkit.targets.continuous import Continuous
from cpmkit.targets.metric import PARTIAL_R, Metric

__all__ = [
    "KINDS",
    "METRICS",
    "Continuous",
    "Label",
    "Metric",
    "Target",
    "code_target",
    "kind_named",
]

KINDS: tuple[type[Target], ...] = (Binary, Continuous)  # the first that takes a column gets it
METRICS = {metric.name: metric for kind in KINDS for metric in (*kind.metrics, PARTIAL_R)}


def code_target(column: pd.Series, options: Options) -> tuple[np.ndarray, Target]:
    """The values of a target without gaps, and its kind."""
    if count_values(column) < 2:
        raise InputError(
            f"The target {column.name!r} is {label_text(column.iloc[0])} for every subject, so "
            "there is nothing to predict. Choose a column that varies."
        )
    return next(filter(None, (kind.code(column, options) for kind in KINDS)))


def kind_named(name: str, classes: Sequence[Label] | None = None) -> Target:
    """The kind that was saved under this name, or this task."""
    for kind in KINDS:
        if name in (kind.name, kind.task):
            return kind(tuple(classes)) if classes else kind()
    raise InputError(f"This version of cpmkit knows no {name} target. Upgrade it.")
