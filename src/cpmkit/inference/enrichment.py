"""Whether a pair of canonical networks holds more selected edges than chance gives it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cpmkit.data.atlas import MOST_NETWORKS, Atlas, canonical_networks
from cpmkit.data.layout import Layout
from cpmkit.inference.p_values import p_values
from cpmkit.kernels.edge_sets import SIGNS, EdgeSets

PREFIX = "network_pair/"
POISSON_SPREAD = 0.5  # the standard deviation of the square root of a count


@dataclass(frozen=True)
class NetworkPairs:
    of_edge: np.ndarray  # each edge's row of `names`; one past the last if a node has no network
    names: np.ndarray  # pairs × 2

    @classmethod
    def of(cls, layout: Layout, atlas: Atlas | None) -> Self | None:
        if atlas is None or "network" not in atlas.regions:
            return None
        ends, networks = canonical_networks(layout, atlas)
        if not 1 < len(networks) <= MOST_NETWORKS:
            return None
        low, high = np.sort(ends, axis=1).T
        n = len(networks)
        codes, of_edge = np.unique(np.where(low < 0, n * n, low * n + high), return_inverse=True)
        pairs = np.column_stack(np.divmod(codes[codes < n * n], n))
        return cls(of_edge.astype(np.int32), np.array(networks, object)[pairs])

    def statistics(self, counted: EdgeSets, n_folds: int) -> dict[str, np.ndarray]:
        """For each sign and pair, the edges that a fold selects on average, in each column."""
        assert counted.evidence is not None
        n_pairs = len(self.names)
        totals = [
            np.bincount(
                self.of_edge[counted.edges[start:stop]], counted.evidence[start:stop], n_pairs
            )[:n_pairs]
            for start, stop in counted.spans.reshape(-1, 2)
        ]
        means = np.reshape(totals, (-1, len(SIGNS) * n_pairs)) / n_folds
        return {f"{PREFIX}{index}": own for index, own in enumerate(means.T)}

    def table(self, observed: dict[str, np.ndarray], nulls: dict[str, np.ndarray]) -> pd.DataFrame:
        """From the `statistics` of the observed run and of the permutations."""
        keys = [name for name in observed if name.startswith(PREFIX)]
        counts = np.column_stack([np.concatenate([observed[key], nulls[key]]) for key in keys])
        # Pairs differ in size and in how their edges move together, so each gets its own scale.
        # The observed run helps to set it, as every permutation does, which keeps the test exact.
        # The floor stops pairs that are nearly always empty from supplying every maximum.
        roots = np.sqrt(counts)
        excess = (roots - roots.mean(axis=0)) / np.maximum(roots.std(axis=0), POISSON_SPREAD)
        p_fwer = p_values(excess[0], excess[1:].max(axis=1))
        first, second = np.tile(self.names, (len(SIGNS), 1)).T
        return pd.DataFrame(
            {
                "sign": np.repeat(SIGNS, len(self.names)),
                "network_a": first.tolist(),
                "network_b": second.tolist(),
                "n_edges": counts[0],
                "null_mean": counts[1:].mean(axis=0),
                "p_fwer": np.where(counts[0] > 0, p_fwer, 1.0),
            }
        )
