"""What link the held-out predictions have with each covariate."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import betainc

from cpmkit.analysis.findings import Tables
from cpmkit.kernels.design import NEGLIGIBLE
from cpmkit.methods.linear import Variant
from cpmkit.methods.metrics import HeldOut
from cpmkit.study.build import Study

COLUMNS = ["model", "covariate", "r_target", "r_prediction", "p_value", "r_outright", "p_outright"]


def covariate_links(study: Study, runs: Mapping[str, Sequence[HeldOut]]) -> Tables:
    """`runs` maps a model's name to repeats that hold `connectome`/`both`."""
    if not study.covariates.names:
        return {}
    rows = range(study.kind.width)
    return {"covariate_links": study.kind.stack(_links(study, runs, row) for row in rows)}


def _links(study: Study, runs: Mapping[str, Sequence[HeldOut]], row: int) -> pd.DataFrame:
    covariates, rows = study.covariates, []
    response = study.kind.responses(study.target[None])[row]
    for model, repeats in runs.items():
        predicted = _mean_prediction(repeats, len(response), row)
        for name, levels, column in zip(
            covariates.names, covariates.levels, covariates.values.T, strict=True
        ):
            known = ~np.isnan(column + predicted)
            terms = column[known, None]
            if levels:
                terms = (terms == np.unique(terms)[1:]).astype(np.float64)
            target, own = response[known], predicted[known]
            # Relatives tell less than strangers, so the tests count each group once.
            n = int(known.sum()) if study.groups is None else len(np.unique(study.groups[known]))
            nothing = terms[:, :0]
            r_target, _ = _link(target, terms, nothing, n)
            given_target = _link(own, terms, target[:, None], n)
            rows.append((model, name, r_target, *given_target, *_link(own, terms, nothing, n)))
    return pd.DataFrame(rows, columns=COLUMNS)


def _mean_prediction(repeats: Sequence[HeldOut], n_subjects: int, row: int) -> np.ndarray:
    """Less the training means, which tell of the folds and not of the edges; NaN if untested."""
    totals, counts = np.zeros((2, n_subjects))
    for held in repeats:
        predicted = held.predictions[held.variants.index(Variant("connectome", "both")), row]
        added = predicted - np.nan_to_num(held.baseline[row])  # masks have no training mean
        totals[held.subjects] += np.where(np.abs(added) > 1e-7 * np.abs(predicted), added, 0)
        counts[held.subjects] += 1
    return totals / np.where(counts > 0, counts, np.nan)


def _link(values: np.ndarray, terms: np.ndarray, given: np.ndarray, n: int) -> tuple[float, float]:
    """The partial correlation and its F test. Several terms have a multiple one, with no sign."""
    if len(values) < 3 or not terms.size:
        return np.nan, np.nan
    columns = np.column_stack([values, terms])
    columns -= columns.mean(axis=0)
    squares = (columns**2).sum(axis=0)
    given = given - given.mean(axis=0)
    columns -= given @ np.linalg.lstsq(given, columns, rcond=None)[0]
    varies = (columns**2).sum(axis=0) > NEGLIGIBLE * squares
    if not (varies[0] and varies[1:].any()):
        return np.nan, np.nan
    values, terms = columns[:, 0], columns[:, 1:][:, varies[1:]]
    weights, _, rank, _ = np.linalg.lstsq(terms, values, rcond=None)
    share = min(((terms @ weights) ** 2).sum() / (values @ values), 1)
    df = n - 1 - given.shape[1] - rank
    sign = np.sign(weights[0]) if len(varies) == 2 else 1
    return sign * np.sqrt(share), betainc(df / 2, rank / 2, 1 - share) if df > 0 else np.nan
