"""Ridge regression beside unpenalised covariates, with the penalty tuned inside training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cpmkit.kernels.design import TrainingSet, dot_rows
from cpmkit.kernels.moments import deviations, tiles_of
from cpmkit.kernels.parallel import parallel_map
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import LinearModels, Variant
from cpmkit.targets import Target

# Multiples of the mean non-zero eigenvalue, so that the unit of the edges does not matter.
PENALTIES = np.logspace(4, -3, 15)

# A weight per feature, from the features (× training subjects, with the basis projected out), the
# target, that basis, the training rows, and the sample.
Solver = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Sample], np.ndarray]


class Spectrum(NamedTuple):
    """The eigenvectors and non-zero eigenvalues of a training set's kernel."""

    vectors: np.ndarray
    values: np.ndarray

    @classmethod
    def of_kernel(cls, kernel: np.ndarray, above_rounding: bool = True) -> Self:
        values, vectors = np.linalg.eigh(kernel)
        kept = (values > 1e-9 * values.max(initial=0)) & above_rounding
        return cls(vectors[:, kept], values[kept])

    @classmethod
    def of_features(cls, features: np.ndarray) -> Self:
        """From features × subjects, by whichever Gram matrix is smaller."""
        if len(features) >= features.shape[1]:
            return cls.of_kernel(features.T @ features)
        directions, values = cls.of_kernel(features @ features.T)
        return cls(features.T @ directions / np.sqrt(values), values)


@dataclass(frozen=True)
class RidgePath:
    """Ridge at every penalty, on a kernel with the covariates' `basis` projected out."""

    spectrum: Spectrum
    basis: np.ndarray
    penalties: np.ndarray
    # For the groups of each size: their members (groups × size), and what turns their errors into
    # those of a fit without them (penalties × groups × size × size).
    leaving_out: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, spectrum: Spectrum, basis: np.ndarray, groups: np.ndarray | None) -> Self:
        vectors, values = spectrum
        penalties = PENALTIES[:, None] * (values.mean() if len(values) else 1)
        # The hat matrix is directions × diag(shares) × directionsᵀ.
        directions = np.hstack([vectors, basis.T])
        shares = np.hstack([values / (values + penalties), np.ones((len(penalties), len(basis)))])
        groups = np.arange(len(vectors)) if groups is None else groups
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        blocks = (order[sizes == size].reshape(-1, size) for size in np.unique(sizes))
        inverses = [(members, _inverses(directions[members], shares)) for members in blocks]
        return cls(spectrum, basis, penalties, inverses)

    def solve(self, targets: np.ndarray, kind: Target) -> np.ndarray:
        """Rows × components, from rows × training subjects. `vectors` turns them into duals.

        Each row's penalty has the smallest exact leave-one-out error, leaving out whole groups.
        """
        vectors, values = self.spectrum
        residuals = targets - targets @ self.basis.T @ self.basis
        loadings = residuals @ vectors
        squares = np.zeros((len(self.penalties), len(targets)))
        for index, penalty in enumerate(self.penalties):
            errors = vectors @ (loadings * (values / (values + penalty))).T
            errors -= residuals.T
            for members, inverses in self.leaving_out:
                squares[index] += _squares(inverses[index], errors[members])
        factors = [kind.ridge_factor(least / len(vectors)) for least in squares.min(axis=0)]
        return loadings / (values + self.penalties[squares.argmin(axis=0)]) * np.c_[factors]


def _inverses(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of I − the hat matrix within each group, up to a rotation.

    Those whom the covariates fit exactly, like a site of one, do not count.
    """
    if rows.shape[1] == 1:
        free = 1 - shares @ (rows[:, 0] ** 2).T
        return 1 / np.where(free > 1e-9, free, np.inf)[..., None, None]
    hats = np.array([(rows * share) @ rows.swapaxes(1, 2) for share in shares])
    free, vectors = np.linalg.eigh(np.eye(rows.shape[1]) - hats)
    return vectors.swapaxes(-1, -2) / np.where(free > 1e-9, free, np.inf)[..., None]


def _squares(inverses: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Per row, from errors of shape groups × size × rows."""
    left_out = inverses * errors if errors.shape[1] == 1 else inverses @ errors
    return np.einsum("gsr,gsr->r", left_out, left_out)


def ridge_weights(
    features: np.ndarray, target: np.ndarray, basis: np.ndarray, rows: np.ndarray, sample: Sample
) -> np.ndarray:
    spectrum = Spectrum.of_features(features)
    path = RidgePath.of(spectrum, basis, None if sample.groups is None else sample.groups[rows])
    return features @ (spectrum.vectors @ path.solve(target[None], sample.kind)[0])


def baseline_weights(
    targets: np.ndarray, training: TrainingSet, variants: tuple[Variant, ...], kind: Target
) -> np.ndarray:
    """Variants × columns × design columns: each variant as it would be without any edges."""
    nothing = np.zeros((len(targets) * kind.width, 2, targets.shape[1]))
    return LinearModels.fit(nothing, targets, training, variants, kind).weights


@dataclass(frozen=True)
class RidgeModels:
    """A penalised weight for each selected edge, in place of one slope for their sum."""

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
        solve: Solver,
    ) -> Self:
        weights = baseline_weights(targets, training, variants, sample.kind)
        rows = training.rows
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
                    solved[variant.network, adjusted] = solve(
                        features, target[rows], basis, rows, sample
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


@dataclass(frozen=True)
class AllEdgeModels:
    """A weight for every edge's distance from its training mean."""

    edge_weights: np.ndarray  # variants × rows × edges
    weights: np.ndarray  # variants × rows × design columns

    def predict(self, sample: Sample, networks: Networks, design: np.ndarray) -> np.ndarray:
        def weigh(columns: slice) -> np.ndarray:
            values, _ = deviations(sample, columns, networks.mean[columns])
            return dot_rows(self.edge_weights[..., columns], values)

        parts = parallel_map(weigh, tiles_of(sample))
        return sample.kind.from_linear(sum(parts, dot_rows(self.weights, design)))


def _selected_values(networks: Networks, sample: Sample, column: int) -> np.ndarray:
    edges = np.concatenate([networks.selected.members(column, sign) for sign in range(2)])
    return networks.edge_values(sample, edges)
