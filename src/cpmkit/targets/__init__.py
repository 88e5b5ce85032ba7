"""The kinds of target, and their metrics. A new kind is a module here, and an entry in `KINDS`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cpmkit.data.columns import label_text
from cpmkit.errors import InputError
from cpmkit.options import Options
from cpmkit.targets.base import Label, Target
from cpmkit.targets.binary import Binary, count_values
from cpmkit.targets.continuous import Continuous
from cpmkit.targets.metric import PARTIAL_R, Metric
from cpmkit.targets.multiclass import Multiclass
from cpmkit.targets.survival import Survival, censored_times

__all__ = [
    "KINDS",
    "METRICS",
    "Continuous",
    "Label",
    "Metric",
    "Survival",
    "Target",
    "code_target",
    "kind_named",
    "kind_of",
]

# The first that takes a column gets it.
KINDS: tuple[type[Target], ...] = (Survival, Binary, Multiclass, Continuous)
METRICS = {metric.name: metric for kind in KINDS for metric in (*kind.metrics, PARTIAL_R)}


def code_target(
    column: pd.Series, options: Options, event: pd.Series | None = None, kind: Target | None = None
) -> tuple[np.ndarray, Target]:
    """The values of a target without gaps, and its kind, which a model may have settled."""
    stated = kind.name if kind else options.target_type
    if event is not None:
        if stated not in (None, Survival.name):
            raise InputError(f"An event column goes with a time, not a {stated} target. Drop it.")
        column = censored_times(column, event, options)
        options = replace(options, target_type=Survival.name)
    elif stated == Survival.name:
        raise InputError(
            f"The time {column.name!r} needs a column that says who had the event, and who was "
            "censored. Pass it as event (--event)."
        )
    if kind:
        return kind.recode(column, options), kind
    if count_values(column) < 2:
        raise InputError(
            f"The target {column.name!r} is {label_text(column.iloc[0])} for every subject, so "
            "there is nothing to predict. Choose a column that varies."
        )
    return next(filter(None, (kind.code(column, options) for kind in KINDS)))


def kind_of(column: pd.Series, has_event: bool, options: Options) -> Target:
    return Survival() if has_event else code_target(column, options)[1]


def kind_named(name: str, classes: Sequence[Label] | None = None) -> Target:
    """The kind that was saved under this name, or this task."""
    for kind in KINDS:
        if name in (kind.name, kind.task):
            return kind(tuple(classes)) if classes else kind()
    raise InputError(f"This version of cpmkit knows no {name} target. Upgrade it.")
