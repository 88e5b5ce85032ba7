"""Which pair of nodes each column of a subjects × edges table is."""

from dataclasses import dataclass, field
from math import isqrt

import numpy as np

from cpmkit.errors import InputError

MAX_SUBJECTS = 1_000_000
MAX_NODES = 5_000
MAX_EDGES = MAX_NODES**2


@dataclass(frozen=True)
class Layout:
    """The meaning of the edge columns. Several connectomes stand side by side, in equal shares.

    Every field is a plain value, so a layout can be compared and stored as JSON.
    """

    n_edges: int  # over all connectomes
    n_nodes: int | None = None  # None: the columns are features without nodes
    order: str | None = None  # "upper", "lower", or "directed" (row by row, without the diagonal)
    node_names: tuple[str, ...] | None = None  # as the input labelled them
    feature_names: tuple[str, ...] | None = None  # a table's names, unless edge_order placed them
    connectome_names: tuple[str, ...] = ()  # empty for a single connectome
    from_table: bool = field(default=False, compare=False)  # given as subjects × edges

    @property
    def pairs(self) -> np.ndarray | None:
        """Edges × 2: each column's nodes, from 0. The smaller is first unless directed."""
        if self.n_nodes is None:
            return None
        if self.order == "directed":
            first, second = np.nonzero(~np.eye(self.n_nodes, dtype=bool))
        elif self.order == "lower":
            second, first = np.tril_indices(self.n_nodes, -1)
        else:
            first, second = np.triu_indices(self.n_nodes, 1)
        pairs = np.column_stack([first, second]).astype(np.int32)
        return np.tile(pairs, (max(len(self.connectome_names), 1), 1))

    @property
    def connectome_of_edge(self) -> np.ndarray:
        """For each column, the index of its connectome."""
        count = max(len(self.connectome_names), 1)
        return np.repeat(np.arange(count, dtype=np.int32), self.n_edges // count)

    def name_edge(self, edge: int) -> str:
        """A column, as a message names it."""
        pairs = self.pairs
        if pairs is not None:
            first, second = (self.node_names[n] if self.node_names else n + 1 for n in pairs[edge])
            name = f"the edge between nodes {first} and {second}"
        else:
            name = f"edge {self.feature_names[edge] if self.feature_names else edge + 1}"
        if self.connectome_names:
            name += f" of {self.connectome_names[self.connectome_of_edge[edge]]!r}"
        return name


def check_size(n_subjects: int = 1, n_nodes: int = 2, n_edges: int = 1) -> None:
    """Refuse sizes that no study has, before anything is allocated for them."""
    for count, what, low, high in (
        (n_subjects, "subjects", 1, MAX_SUBJECTS),
        (n_nodes, "nodes", 2, MAX_NODES),
        (n_edges, "edges", 1, MAX_EDGES),
    ):
        if not low <= count <= high:
            raise InputError(
                f"The connectomes have {count:,} {what}; cpmkit takes {low} to {high:,}. "
                "Check that these are the right data, with the axes in the right order."
            )


def count_nodes(n_edges: int, diagonal: bool = False) -> int | None:
    """The number of nodes whose triangle has this many entries, if there is one."""
    side = (isqrt(8 * n_edges + 1) - 1) // 2
    if side * (side + 1) // 2 != n_edges:
        return None
    return side if diagonal else side + 1


def diagonal_columns(n_nodes: int, order: str | None) -> np.ndarray:
    """Which columns lie on the diagonal, in a triangle that includes it."""
    first, second = (np.tril_indices if order == "lower" else np.triu_indices)(n_nodes)
    return first == second
