"""NBS and TFCE on selection frequency."""

from dataclasses import replace

import numpy as np

from cpmkit.kernels.components import label_components
from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.parallel import kernel, parallel_map, slices
from cpmkit.options import Options

TFCE_STEP = 0.1


def score_edges(counted: EdgeSets, n_folds: int, graph: np.ndarray, options: Options) -> EdgeSets:
    """Replace each edge's count of folds by its component's size, or by its TFCE score.

    Both are a sum over heights of weight × size^power; NBS has one height.
    """
    if options.subnetwork_test == "tfce":
        heights = np.arange(1, 11) * TFCE_STEP
        weights, power, intensity = heights**2 * TFCE_STEP, 0.5, False
    else:
        heights = np.array([options.nbs_threshold], dtype=np.float64)
        weights, power, intensity = np.ones(1), 1.0, options.nbs_statistic == "intensity"
    scores = np.empty(len(counted.edges))
    spans, n_nodes = counted.spans.reshape(-1, 2), int(graph.max()) + 1
    parallel_map(
        lambda at: _score(
            counted.edges,
            counted.evidence,
            spans[at],
            n_folds,
            graph,
            n_nodes,
            heights,
            weights,
            power,
            intensity,
            scores,
        ),
        slices(len(spans), 128),
    )
    return replace(counted, evidence=scores)


@kernel
def _score(
    edges: np.ndarray,
    counts: np.ndarray,
    spans: np.ndarray,
    n_folds: int,
    graph: np.ndarray,
    n_nodes: int,
    heights: np.ndarray,
    weights: np.ndarray,
    power: float,
    intensity: bool,
    scores: np.ndarray,
) -> None:
    parents, sizes = np.empty(n_nodes, dtype=np.int32), np.zeros(n_nodes)
    for index in range(len(spans)):
        start, count = spans[index, 0], spans[index, 1] - spans[index, 0]
        entries, members = np.empty(count, dtype=np.int64), np.empty(count, dtype=np.int32)
        for place in range(count):
            entries[place], scores[start + place] = start + place, 0.0
        for level in range(len(heights)):  # ascending, so each level keeps part of the last
            height, kept = heights[level], 0
            for place in range(count):
                entry = entries[place]
                entries[kept], members[kept] = entry, edges[entry]
                kept += counts[entry] >= height * n_folds - 1e-9
            count = kept
            labels = label_components(members[:count], graph, parents)
            for place in range(count):
                excess = max(np.float64(counts[entries[place]]) / n_folds - height, 0.0)
                sizes[labels[place]] += excess if intensity else 1.0
            for place in range(count):
                size = sizes[labels[place]]
                scores[entries[place]] += weights[level] * (np.sqrt(size) if power < 1 else size)
            for label in labels:
                sizes[label] = 0.0
