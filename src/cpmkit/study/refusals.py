"""Studies that would run, but whose result would be wrong."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cpmkit.data.columns import holds_level_na, parse_numbers
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.covariates import Covariates
from cpmkit.data.missing_codes import suspected_code
from cpmkit.data.names import name_key
from cpmkit.errors import InputError

FEWEST_PAIRS = 6  # fewer can correlate perfectly by chance


def check_count(n_included: int, needed: int, excluded: pd.DataFrame) -> None:
    if n_included < needed:
        counts = excluded["reason"].value_counts().head(3)
        causes = "; ".join(f"{count:,} for {reason!r}" for reason, count in counts.items())
        raise InputError(
            f"Only {n_included} subjects can be analysed, and it takes at least {needed}. "
            + (f"Left out: {causes}. Fill those gaps." if causes else "Add subjects.")
        )


def refuse_missing_codes(table: pd.DataFrame, levels: Sequence[object]) -> None:
    for (name, column), own in zip(table.items(), levels, strict=True):
        numbers = parse_numbers(column)
        code = suspected_code(numbers, are_labels=own is not None)
        if code is not None:
            raise InputError(
                f"{name!r} holds {code:.10g} for subject {column.index[numbers == code][0]}, far "
                "from its other values, which looks like a code for a missing value. Replace it "
                "with NaN (--missing-values does that for files). If it is a real value, pass a "
                "Series or DataFrame with .attrs['codes_checked'] = True."
            )


def refuse_level_na(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if not isinstance(column.dtype, pd.CategoricalDtype) and holds_level_na(column):
            raise InputError(
                f"{name!r} holds the text 'NA', which may be a category or a missing value. "
                "Replace it with NaN if it is missing, or use .astype('category') if it is real."
            )


def check_covariates(covariates: Covariates, target: np.ndarray) -> None:
    for name, levels, column in zip(
        covariates.names, covariates.levels, covariates.values.T, strict=True
    ):
        known = ~np.isnan(column)
        if not known.any():
            raise InputError(f"The covariate {name!r} is missing for everyone. Drop it.")
        pair = np.array([column[known], target[known]])
        if len(levels or ()) > 2 or known.sum() < FEWEST_PAIRS or not np.ptp(pair, axis=1).all():
            continue
        if abs(np.corrcoef(pair)[0, 1]) > 1 - 1e-10:
            raise InputError(
                f"The covariate {name!r} is the target itself, up to its coding, so nothing would "
                "be left to predict. Drop it from the covariates."
            )


def check_repeated_ids(ids: np.ndarray, groups: np.ndarray | None) -> None:
    rows = pd.DataFrame({"id": ids, "group": np.arange(len(ids)) if groups is None else groups})
    people = rows.drop_duplicates()["id"]
    if people.duplicated().any():
        raise InputError(
            f"Subject {people[people.duplicated()].iloc[0]} has several connectomes that no group "
            "keeps together, so one person could be in both training and test. Average each "
            "person's runs, or keep them together by passing the IDs as groups (--groups). If a "
            "pandas index only numbers the rows, as after concat, use .reset_index(drop=True)."
        )


def refuse_phenotypes_among_edges(
    connectomes: Connectomes, rows: np.ndarray, tables: dict[str, pd.DataFrame]
) -> None:
    """A wide table that also holds the target would predict it perfectly."""
    places: defaultdict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(connectomes.layout.feature_names or ()):
        places[name_key(name)].append(place)
    for table in tables.values():
        for name, column in table.items():
            for place in places.get(name_key(name), ()):
                edge = connectomes.values[rows, place]
                if np.isclose(edge, parse_numbers(column), rtol=0.01, atol=0).mean() > 0.5:
                    raise InputError(
                        f"The column {name!r} is among the edges too. Keep only the IDs and the "
                        "edges in the table of connectomes, or name the edges with edge_columns "
                        "(--edge-columns)."
                    )
