"""Ridge regression beside unpenalised covariates, with the penalty tuned inside training."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cpmkit.kernels.design import TrainingSet, dot_rows
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import LinearModels, Variant
from cpmkit.targets import Target

# Multiples of the mean non-zero eigenvalue, so that the unit of the edges does not matter.
PENALTIES = np.logspace(4, -3, 15)


class Spectrum(NamedTuple):
    """The eigenvectors and non-zero eigenvalues of a training set's kernel."""

    vectors: np.ndarray
    values: np.ndarray

    @classmethod
    def of_kernel(cls, kernel: np.ndarray) -> Self:
        values, vectors = np.linalg.eigh(kernel)
        kept = values > 1e-9 * values.max(initial=0)
        return cls(vectors[:, kept], values[kept])

    @classmethod
    def of_features(cls, features: np.ndarray) -> Self:
        """From features × subjects, by whichever Gram matrix is smaller."""
        if len(features) >= features.shape[1]:
            return cls.of_kernel(features.T @ features)
        directions, values = cls.of_kernel(features @ features.T)
        return cls(features.T @ directions / np.sqrt(values), values)


def ridge_duals(
    spectrum: Spectrum,
    basis: np.ndarray,
    target: np.ndarray,
    groups: np.ndarray | None,
    kind: Target,
) -> np.ndarray:
    """A weight per training subject, for a kernel with the covariates' `basis` projected out.

    The penalty has the smallest exact leave-one-out error, leaving out whole groups.
    """
    vectors, values = spectrum
    if not len(values):
        return np.zeros(len(target))
    residual = target - target @ basis.T @ basis
    loadings = residual @ vectors
    penalties = PENALTIES[:, None] * values.mean()
    kept = values / (values + penalties)
    errors = residual - (kept * loadings) @ vectors.T
    # The hat matrix is directions × diag(shares) × directionsᵀ.
    directions = np.hstack([vectors, basis.T])
    shares = np.hstack([kept, np.ones((len(kept), len(basis)))])
    squares = _left_out_squares(errors, directions, shares, groups)
    best = squares.argmin()
    duals = vectors @ (loadings / (values + penalties[best]))
    return duals * kind.ridge_factor(squares[best] / len(target))


def _left_out_squares(
    errors: np.ndarray, directions: np.ndarray, shares: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Per penalty. Those whom the covariates fit exactly, like a site of one, do not count."""
    if groups is None:
        free = 1 - shares @ (directions**2).T
        return ((errors / np.where(free > 1e-9, free, np.inf)) ** 2).sum(axis=1)
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    squares = np.zeros(len(errors))
    for size in np.unique(sizes):
        members = order[sizes == size].reshape(-1, size)
        rows = directions[members]
        for index, share in enumerate(shares):
            free = np.eye(size) - (rows * share) @ rows.swapaxes(1, 2)
            values, vectors = np.linalg.eigh(free)
            along = (errors[index, members][:, None] @ vectors)[:, 0]
            squares[index] += ((along / np.where(values > 1e-9, values, np.inf)) ** 2).sum()
    return squares


def baseline_weights(
    targets: np.ndarray, training: TrainingSet, variants: tuple[Variant, ...], kind: Target
) -> np.ndarray:
    """Variants × columns × design columns: each variant as it would be without any edges."""
    nothing = np.zeros((len(targets) * kind.width, 2, targets.shape[1]))
    return LinearModels.fit(nothing, targets, training, variants, kind).weights


@dataclass(frozen=True)
class RidgeModels:
    """Ridge on the selected edges: a weight for each, in place of one slope for their sum."""

    edge_weights: list[np.ndarray]  # per column: variants × its positive, then its negative edges
    weights: np.ndarray  # variants × columns × design columns

    @classmethod
    def fit(
        cls,
        sample: Sample,
        networks: Networks,
        targets: np.ndarray,
        training: TrainingSet,
        variants: tuple[Variant, ...],
    ) -> Self:
        weights = baseline_weights(targets, training, variants, sample.kind)
        rows = training.rows
        groups = None if sample.groups is None else sample.groups[rows]
        edge_weights = []
        for column, target in enumerate(sample.kind.responses(targets, training)):
            values = _selected_values(networks, sample, column)
            signs = np.repeat([0, 1], networks.selected.sizes[column])
            fitted = np.zeros((len(variants), len(values)))
            solved: dict[tuple[str, bool], np.ndarray] = {}
            for index, variant in enumerate(variants):
                adjusted = variant.model == "full" or networks.adjustment is not None
                basis = training.basis[: None if adjusted else 1, rows]
                used = np.array(variant.uses)[signs]
                if (variant.network, adjusted) not in solved:
                    features = values[np.ix_(used, rows)]
                    features -= features @ basis.T @ basis
                    solved[variant.network, adjusted] = features @ ridge_duals(
                        Spectrum.of_features(features), basis, target[rows], groups, sample.kind
                    )
                fitted[index, used] = solved[variant.network, adjusted]
                # The edges were residualized, or at least centred; the design takes that over.
                taken_out = training.regress(fitted[index] @ values)
                weights[index, column, : None if adjusted else 1] -= taken_out[
                    : None if adjusted else 1
                ]
            edge_weights.append(fitted)
        return cls(edge_weights, weights)

    def predict(self, sample: Sample, networks: Networks, design: np.ndarray) -> np.ndarray:
        linear = dot_rows(self.weights, design)
        for column, edge_weights in enumerate(self.edge_weights):
            linear[:, column] += edge_weights @ _selected_values(networks, sample, column)
        return sample.kind.from_linear(linear)


def _selected_values(networks: Networks, sample: Sample, column: int) -> np.ndarray:
    edges = np.concatenate([networks.selected.members(column, sign) for sign in range(2)])
    return networks.edge_values(sample, edges)
