"""How much the folds' selections agree. Each measure is columns × (positive, negative, both)."""

import numpy as np

from cpmkit.inference.intervals import Z_95
from cpmkit.kernels.edge_sets import EdgeSets, spans_of
from cpmkit.kernels.parallel import helper, kernel, parallel_map, slices
from cpmkit.kernels.simd import bit_count


def agreement(selected: EdgeSets, n_edges: int) -> tuple[EdgeSets, dict[str, np.ndarray]]:
    """For columns × folds × sign: each edge's count of folds as evidence, Jaccard and Nogueira.

    The counted edges, columns × sign, are in no particular order.
    """
    n_columns, n_folds, _ = selected.shape
    sizes = selected.sizes.sum(axis=1)
    spans = spans_of(np.minimum(sizes, n_edges))
    room = spans[-1, -1, 1]
    edges, counts = np.empty(room, dtype=np.int32), np.empty(room, dtype=np.float32)
    squares, jaccard = np.empty((n_columns, 2)), np.empty((n_columns, 3))
    parallel_map(
        lambda at: _tally(
            selected.edges,
            selected.spans[at],
            n_edges,
            edges,
            counts,
            spans[at],
            squares[at],
            jaccard[at],
        ),
        slices(n_columns, 32),
    )
    sizes, squares = (np.column_stack([each, each.sum(axis=1)]) for each in (sizes, squares))
    share = sizes / (n_folds * n_edges)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = (sizes * n_folds - squares) / (n_folds * (n_folds - 1) * n_edges)
        nogueira = np.where(share < 1, 1 - variance / (share * (1 - share)), np.nan)
    return EdgeSets(edges, spans, counts), {"jaccard": jaccard, "nogueira": nogueira}


def nogueira_interval(sets: list[np.ndarray], index: float, n_edges: int) -> tuple[float, float]:
    """The asymptotic 95% interval of Nogueira et al. (2018), from each fold's edges."""
    if np.isnan(index):
        return np.nan, np.nan
    frequency = np.bincount(np.concatenate(sets), minlength=n_edges) / len(sets)
    shares = np.array([len(edges) for edges in sets]) / n_edges
    shared = np.array([frequency[edges].sum() for edges in sets]) / n_edges
    mean = shares.mean()
    influence = shared - shares * mean + index / 2 * (2 * shares * mean - shares - mean + 1)
    margin = Z_95 * 2 * (influence / (mean * (1 - mean))).std() / np.sqrt(len(sets))
    return index - margin, min(index + margin, 1.0)


@kernel
def _tally(
    edges: np.ndarray,
    spans: np.ndarray,
    n_edges: int,
    counted: np.ndarray,
    counts: np.ndarray,
    counted_spans: np.ndarray,
    squares: np.ndarray,
    jaccard: np.ndarray,
) -> None:
    n_folds = spans.shape[1]
    slots = np.full(n_edges, -1, dtype=np.int32)
    # Each fold's set becomes bits, over just the edges that some fold selected.
    bits = np.zeros((2, n_folds, n_edges // 64 + 1), dtype=np.uint64)
    end = counted_spans[0, 0, 0]  # the sets are packed, since most of their room stays unused
    for column in range(len(spans)):
        n_words = np.int64(0)
        for sign in range(2):
            start, n_counted = end, 0
            for fold in range(n_folds):
                for entry in range(spans[column, fold, sign, 0], spans[column, fold, sign, 1]):
                    edge = np.uint32(edges[np.uint64(entry)])
                    if slots[edge] < 0:
                        slots[edge] = n_counted
                        counted[start + n_counted], counts[start + n_counted] = edge, 0
                        n_counted += 1
                    slot = np.uint32(slots[edge])
                    counts[np.uint64(start + slot)] += 1
                    bits[sign, fold, slot >> 6] |= np.uint64(1) << np.uint64(slot & 63)
            end = start + n_counted
            counted_spans[column, sign, 0], counted_spans[column, sign, 1] = start, end
            n_words = max(n_words, np.int64(n_counted // 64 + 1))
            squares[column, sign] = 0.0
            for entry in range(start, end):
                slots[counted[entry]] = -1
                squares[column, sign] += np.float64(counts[entry]) ** 2
        _mean_jaccard(bits, n_words, spans[column], jaccard[column])
        bits[:, :, :n_words] = 0


@helper
def _mean_jaccard(bits: np.ndarray, n_words: int, spans: np.ndarray, means: np.ndarray) -> None:
    """Over the pairs of folds in which at least one selected something."""
    totals, pairs = np.zeros(3), np.zeros(3)
    for first in range(len(spans)):
        for second in range(first):
            both_shared = both_union = 0.0
            for sign in range(2):
                shared = np.uint64(0)
                for word in range(n_words):
                    shared += bit_count(bits[sign, first, word] & bits[sign, second, word])
                union = spans[first, sign, 1] - spans[first, sign, 0] - np.float64(shared)
                union += spans[second, sign, 1] - spans[second, sign, 0]
                totals[sign] += shared / max(union, 1.0)
                pairs[sign] += union > 0
                both_shared, both_union = both_shared + shared, both_union + union
            totals[2] += both_shared / max(both_union, 1.0)
            pairs[2] += both_union > 0
    for network in range(3):
        means[network] = totals[network] / pairs[network]
