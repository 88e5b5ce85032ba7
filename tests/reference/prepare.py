"""Steps that are learnt from the rows in `train` and applied to every row."""

import numpy as np
from pandas.api.types import is_numeric_dtype
from scipy.spatial.distance import squareform
from scipy.stats import rankdata


def impute(values, train):
    """Training means for NaN. A column that training lacks altogether becomes constant there."""
    means = np.ma.masked_invalid(values[train]).mean(axis=0).filled(0)
    return np.where(np.isnan(values), means, values)


def varies(values):
    """Per column, whether it varies by more than the rounding of its own size."""
    return np.ptp(values, axis=0) > 1e-13 * np.abs(values).max(axis=0, initial=0)


def zscore(values, train):
    """A column that is constant in training becomes 0."""
    sd = np.where(varies(values[train]), values[train].std(axis=0), np.inf)
    return (values - values[train].mean(axis=0)) / sd


def with_intercept(columns, train):
    return np.column_stack([np.ones(len(columns)), zscore(columns, train)])


def residualize(values, columns, train):
    design = with_intercept(columns, train)
    return values - design @ np.linalg.lstsq(design[train], values[train], rcond=1e-9)[0]


def natural_spline(x, knots):
    """The truncated power basis of Hastie, Tibshirani and Friedman (2009), equation 5.4."""

    def cubic(knot):
        rise = np.maximum(x - knot, 0) ** 3 - np.maximum(x - knots[-1], 0) ** 3
        return rise / (knots[-1] - knot)

    return np.column_stack([x, *(cubic(knot) - cubic(knots[-2]) for knot in knots[:-2])])


def encode(covariates, train, n_subjects, splines=(), ranked=False):
    """With `ranked`, numbers become ranks within training, and only those rows are of use."""
    blocks = [np.empty((n_subjects, 0))]
    for name, column in () if covariates is None else covariates.items():
        if is_numeric_dtype(column):
            block = impute(column.to_numpy(float)[:, None], train)
            if ranked:
                block[train] = rankdata(block[train], axis=0)
            if name in splines:
                knots = np.quantile(block[train], [0.05, 0.35, 0.65, 0.95])
                block = natural_spline(block[:, 0], knots)
        else:
            seen = sorted(column.iloc[train].dropna().unique())
            block = np.array([[value == level for level in seen[1:]] for value in column], float)
            block[~column.isin(seen)] = np.nan
            block = impute(block, train)
        blocks.append(block)
    return np.hstack(blocks)


def transform(edges, settings):
    """One subject's upper triangle, without gaps. tests/transforms has `logm` as its judge."""
    r = squareform(np.tanh(edges) if settings.edge_values == "z" else edges)
    shrunken = (1 - settings.shrinkage) * r + np.eye(len(r))
    if settings.transform == "log":
        vectors, values, _ = np.linalg.svd(shrunken)
        return squareform(vectors @ np.diag(np.log(values)) @ vectors.T, checks=False)
    precision = np.linalg.inv(shrunken)
    scale = np.sqrt(np.diag(precision))
    return squareform(-precision / np.outer(scale, scale), checks=False)


def combat(edges, sites, preserved, train):
    """Parametric empirical-Bayes ComBat (Johnson, Li and Rabinovic 2007), run to convergence."""
    levels = sorted(set(sites[train]))
    members = np.column_stack([sites == level for level in levels])
    preserved = zscore(preserved, train)
    usable = varies(edges[train])
    values = edges[:, usable]

    design = np.hstack([members, preserved])
    beta = np.linalg.lstsq(design[train], values[train], rcond=1e-9)[0]
    sd = (values[train] - design[train] @ beta).std(axis=0)
    kept = members[train].mean(axis=0) @ beta[: len(levels)] + preserved @ beta[len(levels) :]
    z = (values - kept) / sd

    for member in members.T:
        location, variance = _site_effects(z[train][member[train]])
        z[member] = (z[member] - location) / np.sqrt(variance)
    harmonized = edges.copy()
    harmonized[:, usable] = z * sd + kept
    return harmonized


def _site_effects(z):
    n = len(z)
    means, variances = z.mean(axis=0), z.var(axis=0, ddof=1)
    prior_mean, prior_variance = means.mean(), means.var(ddof=1)
    shape = variances.mean() ** 2 / variances.var(ddof=1) + 2
    scale = variances.mean() * (shape - 1)
    for _ in range(100):
        weight = n * prior_variance / (n * prior_variance + variances)
        location = weight * means + (1 - weight) * prior_mean
        variances = (scale + ((z - location) ** 2).sum(axis=0) / 2) / (n / 2 + shape - 1)
    return location, variances
