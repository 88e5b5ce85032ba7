"""The logarithm or the partial correlations of each subject's shrunken correlation matrix."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from tempfile import TemporaryFile, gettempdir
from typing import ClassVar, Self

import numpy as np

from cpmkit.data.layout import Layout
from cpmkit.data.mapped_file import mapped_path
from cpmkit.errors import InputError
from cpmkit.kernels.parallel import parallel_map, slices
from cpmkit.kernels.sample import Sample
from cpmkit.options import Options

BLOCK_BYTES = 2**26
LARGEST = {"r": 1 + 1e-6, "z": 15.0}  # a z beyond this is an r within 1e-12 of 1
# Negative eigenvalues, as a share of the trace. Rounding and pairwise deletion stay far below.
MOST_NEGATIVE = 0.2
MOST_ZEROS, FEWEST_TO_JUDGE = 0.1, 10  # a share of the edges; regions
FILLING_ROUNDS = 5


class NoCorrelations(Exception):
    """Says why a matrix cannot hold correlations."""


@dataclass(frozen=True)
class Spectral:
    """A function of the eigenvalues of (1 − shrinkage) R + shrinkage I, for each connectome."""

    name: ClassVar[str] = "spectral"
    learns: ClassVar[bool] = False

    function: str  # "log" or "partial"
    shrinkage: float
    n_nodes: int
    order: str

    @classmethod
    def is_wanted(cls, options: Options) -> bool:
        return options.transform is not None

    @classmethod
    def fit(cls, sample: Sample, train: np.ndarray, options: Options) -> Self:
        layout = sample.layout
        assert options.transform is not None
        if layout is None or layout.n_nodes is None or layout.order not in ("upper", "lower"):
            raise InputError(
                f"transform={options.transform!r} needs whole symmetric matrices. Pass matrices, "
                "or give a table's edge_order, and do not keep both directions of an edge."
            )
        return cls(options.transform, options.shrinkage, layout.n_nodes, layout.order)

    def transform(self, sample: Sample) -> Sample:
        unit = sample.edge_values
        if unit is None:
            raise InputError(
                f"transform={self.function!r} must know whether the edges are Pearson's r or "
                "Fisher z, and the numbers cannot tell. Say which, with edge_values='r' or 'z' "
                "(--edge-values)."
            )
        n_edges = self.n_nodes * (self.n_nodes - 1) // 2
        pairs = Layout(n_edges, self.n_nodes, self.order).pairs
        assert pairs is not None
        below = pairs[:, 1].astype(np.intp) * self.n_nodes + pairs[:, 0]

        def of_subject(position: int) -> np.ndarray:
            connectomes = sample.values[sample.rows[position]].reshape(-1, n_edges)
            try:
                edges = [self._of_edges(_as_r(own, unit), below) for own in connectomes]
            except NoCorrelations as reason:
                who = sample.rows[position] if sample.ids is None else sample.ids[position]
                raise InputError(
                    f"transform={self.function!r} needs correlation matrices, but that of subject "
                    f"{who}, read as {unit}, {reason}. Check edge_values and a table's edge_order, "
                    "or exclude the subject. Streamline counts, covariances and thresholded "
                    "matrices take no transform."
                ) from None
            return np.concatenate(edges, dtype=sample.values.dtype)

        everyone = range(sample.n_subjects)
        parts = slices(len(everyone), max(BLOCK_BYTES // sample.values[0].nbytes, 1))
        blocks = (parallel_map(of_subject, everyone[part]) for part in parts)
        rows = (row for block in blocks for row in block)
        row_type = np.dtype((sample.values.dtype, (sample.n_edges,)))
        if len(parts) > 1 and mapped_path(sample.values):
            values = _on_disk(rows, row_type)
        else:
            values = np.fromiter(rows, row_type, len(everyone))
        return replace(sample, values=values, rows=np.arange(len(everyone)), edge_values=None)

    def _of_edges(self, r: np.ndarray, below: np.ndarray) -> np.ndarray:
        """`below` holds each edge's place in the lower triangle, which is all that `eigh` reads."""
        matrix = np.eye(self.n_nodes)
        matrix.ravel()[below] = r
        if not r.all():
            _refuse_sparse(matrix)
        gaps = np.isnan(r)
        if gaps.any():
            _fill_gaps(matrix)
        eigenvalues, vectors = np.linalg.eigh(matrix)
        if -eigenvalues[eigenvalues < 0].sum() > MOST_NEGATIVE * self.n_nodes:
            raise NoCorrelations(f"is far from positive definite (eigenvalue {eigenvalues[0]:.2g})")
        # No true correlation matrix reaches the floor.
        shrunken = np.maximum(
            (1 - self.shrinkage) * eigenvalues + self.shrinkage, self.shrinkage / 2
        )
        # As W Wᵀ, the product costs half.
        if self.function == "log":
            vectors *= np.sqrt(np.log(shrunken / shrunken[0]))  # the shift moves the diagonal only
            edges = (vectors @ vectors.T).take(below)
        else:
            vectors /= np.sqrt(shrunken)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            edges = -(vectors @ vectors.T).take(below)
        edges[gaps] = np.nan
        return edges


def _as_r(edges: np.ndarray, unit: str) -> np.ndarray:
    if (np.abs(edges) > LARGEST[unit]).any():
        raise NoCorrelations(f"holds the value {edges[np.nanargmax(np.abs(edges))]:g}")
    return np.tanh(edges, dtype=np.float64) if unit == "z" else edges


def _refuse_sparse(lower: np.ndarray) -> None:
    """Counts scaled to lie below 1 can be positive definite. Their zeros give them away."""
    linked = np.tril(lower > 0, -1)
    live = linked.any(axis=0) | linked.any(axis=1)  # some pipelines write 0 for a missing region
    if live.sum() >= FEWEST_TO_JUDGE and not (lower < 0).any():
        zeros = np.mean(lower[np.ix_(live, live)][np.tril_indices(live.sum(), -1)] == 0)
        if zeros > MOST_ZEROS:
            raise NoCorrelations(f"has no negative edge, and {zeros:.0%} that are exactly 0")


def _fill_gaps(lower: np.ndarray) -> None:
    """In place, and from this subject alone.

    A missing region becomes unrelated to the others, which is the same as leaving it out. A gap
    between two regions that are there takes what the matrix's main components predict.
    """
    gaps = np.isnan(lower)
    lower[gaps] = 0
    present = (gaps | gaps.T).sum(axis=0) < len(lower) - 1
    gaps &= np.outer(present, present)
    for _ in range(FILLING_ROUNDS if gaps.any() else 0):
        eigenvalues, vectors = np.linalg.eigh(lower)
        lower[gaps] = (vectors * np.maximum(eigenvalues - 1, 0) @ vectors.T)[gaps]


def _on_disk(rows: Iterable[np.ndarray], row_type: np.dtype) -> np.ndarray:
    """Mapped from a file without a name, which goes when the array does."""
    try:
        with TemporaryFile() as file:
            file.writelines(row.data for row in rows)
            file.flush()
            return np.memmap(file, row_type.base, "r").reshape(-1, *row_type.shape)
    except OSError as error:
        raise InputError(
            f"The transformed connectomes could not be written in {gettempdir()} "
            f"({error.strerror}). Set TMPDIR to a folder with room for a copy of them."
        ) from None
