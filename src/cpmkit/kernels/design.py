"""Covariates as the columns of a linear model, learnt from one training set."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cpmkit.data.covariates import Covariates
from cpmkit.kernels.parallel import kernel, plain_doubles
from cpmkit.kernels.sparse import medians

KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
# Singular values below this share of the largest are rounding, also of float32 covariates.
RANK_TOLERANCE = 1e-6
# A sum of squares that falls below this share of what it was is rounding.
NEGLIGIBLE = 1e-10


@dataclass(frozen=True)
class Encoder:
    """Turns covariates into an intercept and z-scored columns: numbers, dummies and splines."""

    levels: list[np.ndarray | None]  # per covariate, the categories that training saw
    knots: list[np.ndarray | None]
    fill: np.ndarray  # per covariate, the training mean that a missing number takes
    mean: np.ndarray  # per expanded column
    scale: np.ndarray  # likewise; 0 drops a column that is constant in training
    whitening: np.ndarray  # design @ whitening is orthonormal in training, intercept first

    @classmethod
    def fit(cls, covariates: Covariates, train: np.ndarray) -> Self:
        values = covariates.values[train]
        fill = _observed_mean(values)
        levels = [
            None if names is None else np.unique(column[column >= 0])
            for column, names in zip(values.T, covariates.levels, strict=True)
        ]
        knots = [
            np.unique(np.quantile(np.nan_to_num(column, nan=mean), KNOT_QUANTILES)) if on else None
            for column, mean, on in zip(values.T, fill, covariates.splines, strict=True)
        ]
        columns = _expand(values, levels, knots, fill)
        mean = _observed_mean(columns)
        centred = np.where(np.isnan(columns), 0.0, columns - mean)
        scale = np.sqrt((centred**2).mean(axis=0))
        scale[scale <= 1e-12 * np.abs(mean)] = 0
        whitening = _whitening(centred[:, scale > 0] / scale[scale > 0])
        return cls(levels, knots, fill, mean, scale, whitening)

    def design(self, values: np.ndarray) -> np.ndarray:
        """Subjects × (1 + columns). An unseen category sits at the training mean, which is 0."""
        kept = self.scale > 0
        columns = (_expand(values, self.levels, self.knots, self.fill) - self.mean)[:, kept]
        scores = np.where(np.isnan(columns), 0.0, columns / self.scale[kept])
        return np.column_stack([np.ones(len(values)), scores])


class Span(NamedTuple):
    """A training set's basis as `mixing @ terms`, among its members. The first term is constant.

    The terms are what training sets have in common, and for categories they are mostly zero.
    """

    member: np.ndarray
    terms: np.ndarray  # terms × subjects
    mixing: np.ndarray  # rank × terms

    @classmethod
    def of_mean(cls, rows: np.ndarray, n_subjects: int) -> Self:
        member = np.zeros(n_subjects)
        member[rows] = 1
        return cls(member, np.ones((1, n_subjects)), np.array([[len(rows) ** -0.5]]))


@dataclass(frozen=True)
class TrainingSet:
    """Some of a sample's subjects, and the covariates' span among them."""

    rows: np.ndarray
    covariates: np.ndarray  # all subjects', as they were given
    encoder: Encoder
    design: np.ndarray  # all subjects × columns
    basis: np.ndarray  # rank × all subjects: orthonormal, and zero outside `rows`

    @classmethod
    def of(cls, covariates: Covariates, rows: np.ndarray) -> Self:
        encoder = Encoder.fit(covariates, rows)
        design = encoder.design(covariates.values)
        basis = np.zeros((encoder.whitening.shape[1], len(design)))
        basis[:, rows] = (design[rows] @ encoder.whitening).T
        return cls(rows, covariates.values, encoder, design, basis)

    @property
    def member(self) -> np.ndarray:
        """1.0 for training subjects and 0.0 for the others."""
        return (self.basis[0] != 0).astype(np.float64)

    def span(self) -> Span:
        encoder, member, kept = self.encoder, self.member, self.encoder.scale > 0
        mean, scale = encoder.mean[kept], encoder.scale[kept]
        columns = _expand(self.covariates, encoder.levels, encoder.knots, encoder.fill).T[kept]
        columns = np.where(np.isnan(columns), mean[:, None] * member, columns)
        shift = medians(columns)
        to_design = np.diag([1, *(1 / scale)])
        to_design[1:, 0] = (shift - mean) / scale
        terms = np.vstack([np.ones(len(member)), columns - shift[:, None]])
        return Span(member, terms, encoder.whitening.T @ to_design)

    def regress(self, values: np.ndarray) -> np.ndarray:
        """Least-squares weights on the design, for `values` of shape … × all subjects."""
        return dot_rows(dot_rows(values, self.basis), self.encoder.whitening)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return dot_rows(values, self.member[None])[..., 0] / len(self.rows)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        return values - self.regress(values) @ self.design.T


def dot_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """values @ rows.T. Unlike in BLAS, the last bit does not depend on the batch's size."""
    flat = plain_doubles(values).reshape(-1, values.shape[-1])
    return _dot_rows(flat, plain_doubles(rows)).reshape(*values.shape[:-1], len(rows))


@kernel
def _dot_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Four values and two rows at a time. Past the end of either, the last one is taken again."""
    products = np.zeros((len(values), len(rows)))
    last = len(values) - 1
    for a in range(0, len(values), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        if not values[a : d + 1].any():  # empty networks
            continue
        for i in range(0, len(rows), 2):
            j = min(i + 1, len(rows) - 1)
            ai = bi = ci = di = aj = bj = cj = dj = 0.0
            for at in range(values.shape[1]):
                ai, aj = ai + values[a, at] * rows[i, at], aj + values[a, at] * rows[j, at]
                bi, bj = bi + values[b, at] * rows[i, at], bj + values[b, at] * rows[j, at]
                ci, cj = ci + values[c, at] * rows[i, at], cj + values[c, at] * rows[j, at]
                di, dj = di + values[d, at] * rows[i, at], dj + values[d, at] * rows[j, at]
            products[a, i], products[b, i], products[c, i], products[d, i] = ai, bi, ci, di
            products[a, j], products[b, j], products[c, j], products[d, j] = aj, bj, cj, dj
    return products


def no_covariates(n_subjects: int) -> Covariates:
    return Covariates(np.empty((n_subjects, 0)), (), (), ())


def with_strata(covariates: Covariates, strata: np.ndarray | None) -> Covariates:
    if strata is None:
        return covariates
    return Covariates(
        np.column_stack([covariates.values, strata]),
        (*covariates.names, "strata"),
        (*covariates.levels, tuple(map(str, range(strata.max() + 1)))),
        (*covariates.splines, False),
    )


def _observed_mean(values: np.ndarray) -> np.ndarray:
    observed = ~np.isnan(values)
    return np.where(observed, values, 0.0).sum(axis=0) / np.maximum(observed.sum(axis=0), 1)


def _expand(
    values: np.ndarray,
    levels: list[np.ndarray | None],
    knots: list[np.ndarray | None],
    fill: np.ndarray,
) -> np.ndarray:
    blocks = [np.empty((len(values), 0))]
    for column, seen, at, mean in zip(values.T, levels, knots, fill, strict=True):
        if seen is not None:
            dummies = column[:, None] == seen
            blocks.append(np.where(dummies.any(axis=1, keepdims=True), dummies[:, 1:], np.nan))
            continue
        number = np.where(np.isnan(column), mean, column)[:, None]
        blocks.append(number)
        if at is not None and len(at) > 2:
            blocks.append(_natural_cubic_terms(number, at))
    return np.hstack(blocks)


def _natural_cubic_terms(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The truncated-power terms of a cubic spline that is linear beyond its outer knots."""
    cubes = np.maximum(column - knots, 0) ** 3
    slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return slopes[:, :-1] - slopes[:, -1:]


def _whitening(scores: np.ndarray) -> np.ndarray:
    _, singular, directions = np.linalg.svd(scores, full_matrices=False)
    kept = singular > RANK_TOLERANCE * singular.max(initial=0)
    whitening = np.zeros((1 + scores.shape[1], 1 + kept.sum()))
    whitening[0, 0] = len(scores) ** -0.5
    whitening[1:, 1:] = directions[kept].T / singular[kept]
    return whitening
