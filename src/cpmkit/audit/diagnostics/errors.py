"""Scores within each site, sex or level of any other column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cpmkit.data.columns import as_labels, is_missing, parse_numbers
from cpmkit.data.names import is_named_like_site, names_relatives
from cpmkit.methods.linear import Variant
from cpmkit.methods.metrics import HeldOut, Key, score
from cpmkit.study.build import Study

COLUMNS = ["column", "level", "n", "metric", "value"]
FEW_LEVELS, MOST_LEVELS = 10, 200
FEWEST_FOR_CORRELATION = 3


def fullest(repeats: Sequence[HeldOut]) -> list[HeldOut]:
    """Only `full` where there is one, else `connectome`; with both networks."""
    variants = repeats[0].variants
    variant = Variant("full" if Variant("full", "both") in variants else "connectome", "both")
    index = [variants.index(variant)]
    return [
        replace(held, predictions=held.predictions[index], variants=(variant,)) for held in repeats
    ]


def errors_by(study: Study, repeats: Sequence[HeldOut]) -> pd.DataFrame:
    repeats = [replace(held, strata=None) for held in fullest(repeats)]
    [variant], kind = repeats[0].variants, repeats[0].kind
    tested = np.concatenate([held.subjects for held in repeats])
    errors = -np.hstack([kind.residuals(held.observed, held.predictions[0]) for held in repeats])
    rows = []
    for name in study.table.columns:
        codes, levels = _levels(study, name)
        if len(levels) < 2:
            continue
        members = codes == np.arange(len(levels))[:, None]
        members[:, np.setdiff1d(np.arange(len(codes)), tested)] = False
        scores, sizes = score(repeats, members, by_rank=False), members.sum(axis=1)
        for place in np.flatnonzero(sizes).tolist():
            values = {
                metric: scores[Key(*variant, metric)][place] for metric in kind.subgroup_metrics
            }
            if kind.width == 1:  # over all classes, the errors cancel
                values["bias"] = errors[:, members[place, tested]].mean()
            if "r" in values and sizes[place] < FEWEST_FOR_CORRELATION:
                values["r"] = np.nan
            rows += [(name, levels[place], sizes[place], *pair) for pair in values.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def _levels(study: Study, name: str) -> tuple[np.ndarray, Sequence[str]]:
    """A column's categories, or the quartiles of a measurement. Identifiers have neither."""
    column = study.table[name]
    categories = dict(zip(study.covariates.names, study.covariates.levels, strict=True))
    declared = name in (study.strata_name, study.group_name) or categories.get(name)
    nothing = np.empty(0), ()
    if not declared and names_relatives(name):
        return nothing
    numbers = parse_numbers(column)
    is_measurement = np.array_equal(np.isfinite(numbers), ~is_missing(column))
    if is_measurement and not (declared or is_named_like_site(name)):
        known = numbers[np.isfinite(numbers)]
        if len(np.unique(known)) > FEW_LEVELS:
            cuts = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="lower"))
            codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers))
            parts = [numbers[codes == code] for code in range(codes.max() + 1)]
            return codes, [f"{part.min():.4g} to {part.max():.4g}" for part in parts]
    codes, levels = as_labels(column)
    most = FEW_LEVELS if name == study.group_name else min(len(column) / 3, MOST_LEVELS)
    return (codes, levels) if len(levels) <= max(most, 2) else nothing
