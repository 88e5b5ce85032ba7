"""Connected components of a few selected edges, by union-find."""

import numpy as np

from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.parallel import helper, kernel


def keep_large_components(selected: EdgeSets, graph: np.ndarray, min_edges: int) -> EdgeSets:
    per_set = np.full(selected.sizes.size, min_edges)
    return selected.refine(_keep_large, per_set, graph, int(graph.max()) + 1)


@helper
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def label_components(edges: np.ndarray, graph: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """For each edge, the node that stands for its component. `parents` is scratch, one per node."""
    for edge in edges:
        parents[graph[edge, 0]], parents[graph[edge, 1]] = graph[edge, 0], graph[edge, 1]
    for edge in edges:
        first, second = _root(parents, graph[edge, 0]), _root(parents, graph[edge, 1])
        parents[max(first, second)] = min(first, second)
    labels = np.empty(len(edges), dtype=np.int32)
    for index in range(len(edges)):
        labels[index] = _root(parents, graph[edges[index], 0])
    return labels


@kernel
def _keep_large(
    edges: np.ndarray,
    spans: np.ndarray,
    kept: np.ndarray,
    kept_spans: np.ndarray,
    min_edges: np.ndarray,
    graph: np.ndarray,
    n_nodes: int,
) -> None:
    parents = np.empty(n_nodes, dtype=np.int32)
    extents = np.zeros(n_nodes, dtype=np.int32)
    for index in range(len(spans)):
        members = edges[spans[index, 0] : spans[index, 1]]
        labels = label_components(members, graph, parents)
        for label in labels:
            extents[label] += 1
        end = kept_spans[index, 0]
        for entry in range(len(members)):
            kept[end] = members[entry]
            end += extents[labels[entry]] >= min_edges[index]
        kept_spans[index, 1] = end
        for label in labels:
            extents[label] = 0
