"""The arrays that the engine works on."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import numpy as np

from cpmkit.data.covariates import Covariates
from cpmkit.data.layout import Layout
from cpmkit.options import Options

if TYPE_CHECKING:  # the kernels never look at the kind; it only travels with the arrays
    from cpmkit.targets import Target


class EdgeTransform(Protocol):
    """A step from edges to edges. One that `learns` is fitted anew in each training set."""

    name: ClassVar[str]
    learns: ClassVar[bool]

    @classmethod
    def is_wanted(cls, options: Options) -> bool: ...

    @classmethod
    def fit(cls, sample: "Sample", train: np.ndarray, options: Options) -> Self: ...

    def transform(self, sample: "Sample") -> "Sample": ...


@dataclass(frozen=True)
class SharedDraws:
    """Where a target stands among several, whose nulls are tested together."""

    units: np.ndarray  # each subject's group, or the subject, as numbered in the whole cohort
    n_units: int
    own_seed: int  # for draws that cannot be shared


@dataclass(frozen=True)
class Sample:
    """Subjects without their targets. They are `rows` of `values`, which is never copied."""

    values: np.ndarray  # all subjects × edges; float32 or float64, NaN where missing
    rows: np.ndarray
    covariates: Covariates
    kind: "Target"
    graph: np.ndarray | None = None  # edges × 2 nodes; see `graph_of`
    groups: np.ndarray | None = None
    strata: np.ndarray | None = None
    sites: np.ndarray | None = None  # to be harmonised
    transforms: tuple[EdgeTransform, ...] = ()  # those that `values` have been through
    # For a transform of whole matrices
    layout: Layout | None = None
    edge_values: str | None = None  # "r" or "z", if `values` are known to be that
    ids: np.ndarray | None = None  # to name a subject whose matrix is refused
    shared: SharedDraws | None = None

    def __post_init__(self) -> None:
        # Numba compiles again for read-only arrays, so make every input one.
        values = np.asarray(self.values).view()
        values.flags.writeable = False
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "rows", np.array(self.rows, dtype=np.int64))

    @property
    def n_subjects(self) -> int:
        return len(self.rows)

    @property
    def n_edges(self) -> int:
        return self.values.shape[1]

    @property
    def has_covariates(self) -> bool:
        return bool(self.covariates.names)

    def subset(self, positions: np.ndarray) -> Self:
        def take(labels: np.ndarray | None) -> np.ndarray | None:
            return None if labels is None else labels[positions]

        return replace(
            self,
            rows=self.rows[positions],
            covariates=replace(self.covariates, values=self.covariates.values[positions]),
            groups=take(self.groups),
            strata=take(self.strata),
            sites=take(self.sites),
            shared=self.shared and replace(self.shared, units=self.shared.units[positions]),
            ids=take(self.ids),
        )


def graph_of(layout: Layout) -> np.ndarray | None:
    """Each edge's nodes, numbered so that different connectomes share none."""
    pairs = layout.pairs
    if pairs is None:
        return None
    return pairs + layout.connectome_of_edge[:, None] * np.int32(layout.n_nodes or 0)
