"""Each subject's sum over the edges of many networks, LANES subjects at a time.

A column's folds select much the same edges. So their networks are cut into pieces, each of the
edges that the same folds selected, and a piece is summed once for all its folds.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.parallel import helper, kernel, parallel_map, slices
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.simd import LANES, add_lanes, lowest_bit, missing_lanes, sum_rows
from cpmkit.kernels.sparse import SparseRows, empty_lanes, multiply

LONGEST_BLOCK = 45_000
MOST_SHARING = 10  # so many folds make up to 2¹⁰ pieces
EDGES_PER_PIECE = 6  # of a network, for each piece that it may be cut into
COLUMNS_AT_ONCE = 128
AHEAD = 24  # edges that are on their way from memory


class Pieces(NamedTuple):
    """Some columns' networks, within a part of the edges."""

    edges: np.ndarray  # counted from the part's first; then AHEAD zeros
    weights: np.ndarray  # beside `edges`, or one for all
    starts: np.ndarray  # where each piece starts in `edges`, and where the last one ends
    folds: np.ndarray  # per piece, a bit for each fold that has it
    firsts: np.ndarray  # per column and sign, its first piece; then the number of pieces


def network_sums(
    sample: Sample,
    selected: EdgeSets,
    mean: np.ndarray,
    sd: np.ndarray,
    standardize: bool,
    rough: bool = False,
) -> np.ndarray:
    """Sets × columns × sign × subjects, for `selected` of shape columns × sets (up to 64) × sign.

    The sums are float64 and read the edges as given, so no subject's depends on another's.
    `rough` sums take half the time: they are float32, and each network's are off by a constant.
    """
    n_columns, n_sets, _ = selected.shape
    assert n_sets <= 64
    sums = np.zeros((n_sets, n_columns, 2, sample.n_subjects))
    weights = 1 / np.where(sd > 0, sd, np.inf) if standardize else np.ones((0, 0))
    stored, summed = (np.float32, np.float32) if rough else (sample.values.dtype, np.float64)
    shift = (mean[0] if rough else np.zeros(sample.n_edges)).astype(sample.values.dtype)
    fills, summed_weights = mean - shift if rough else mean, weights.astype(summed, copy=False)
    used = _used_edges(selected.edges, selected.spans.reshape(-1, 2), sample.n_edges)
    chunks = slices(n_columns, COLUMNS_AT_ONCE)

    def add_part(part: slice) -> None:
        own = used[slice(*used.searchsorted([part.start, part.stop]))]
        spans, length = selected.within(part).spans, part.stop - part.start
        pieces = parallel_map(
            lambda columns: _cut(
                selected.edges, spans[columns], part.start, length, summed_weights
            ),
            chunks,
        )

        def add_subjects(subjects: slice) -> None:
            block, rows = _new_block(length, np.empty(0, stored)), sample.rows[subjects]
            missing = _fill_block(sample.values, rows, own, shift, block, part.start)
            for columns, each in zip(chunks, pieces, strict=True):
                corner = columns.start, subjects.start
                _add_pieces(block, missing, part.start, each, fills, sums, corner)

        parallel_map(add_subjects, slices(sample.n_subjects, LANES))

    for part in slices(sample.n_edges, block_length(sample.n_edges)):
        add_part(part)
    if standardize and not rough:
        sums -= _offsets(selected.edges, selected.spans, mean * weights)[..., None]
    return sums


def weighted_sums(sample: Sample, shift: np.ndarray, weights: list[csr_array]) -> np.ndarray:
    """Matrices × rows × subjects: each matrix times the edges less `shift`, 0 where missing."""
    sums = np.zeros((len(weights), weights[0].shape[0], sample.n_subjects))

    def add_part(part: slice) -> None:
        own = [matrix[:, part] for matrix in weights]
        used = (part.start + np.unique(np.concatenate([m.indices for m in own]))).astype(np.uint32)
        sparse = [
            SparseRows(m.indptr.astype(np.int64), m.indices.astype(np.int32), m.data) for m in own
        ]

        def add_subjects(subjects: slice) -> None:
            block, rows = _new_block(part.stop - part.start, shift), sample.rows[subjects]
            _fill_block(sample.values, rows, used, shift, block, part.start)
            for total, matrix in zip(sums, sparse, strict=True):
                total[:, subjects] += _product(matrix, block)[:, : len(rows)]

        parallel_map(add_subjects, slices(sample.n_subjects, LANES))

    for part in slices(sample.n_edges, block_length(sample.n_edges)):
        add_part(part)
    return sums


def block_length(n_edges: int) -> int:
    """Edges are summed in even parts, each of which fits in the cache."""
    return -(-n_edges // -(-n_edges // LONGEST_BLOCK))


@kernel
def _new_block(n_edges: int, like: np.ndarray) -> np.ndarray:
    return empty_lanes(n_edges, like.dtype)


@kernel
def _product(matrix: SparseRows, block: np.ndarray) -> np.ndarray:
    product = np.empty((len(matrix.starts) - 1, LANES))
    multiply(matrix, block, product)
    return product


@kernel
def _cut(
    edges: np.ndarray, spans: np.ndarray, first_edge: int, n_edges: int, weights: np.ndarray
) -> Pieces:
    """`weights` is folds × all edges, or empty. Folds with weights of their own share nothing."""
    n_columns, n_folds = spans.shape[:2]
    sizes = spans[..., 1] - spans[..., 0]
    room = sizes.sum()
    cut, starts = np.empty(room + AHEAD, np.int32), np.empty(room + 1, np.int64)
    folds, firsts = np.empty(room, np.uint64), np.zeros(2 * n_columns + 1, np.int64)
    cut_weights = np.ones(room if len(weights) else 1, weights.dtype)
    patterns, union = np.zeros(n_edges, np.uint16), np.empty(n_edges + 1, np.uint32)
    cursors = np.zeros(1 << MOST_SHARING, np.int64)
    end = n_pieces = 0
    for column, sign in np.ndindex(n_columns, 2):
        affordable = np.log2(max(sizes[column, :, sign].sum() / (n_folds * EDGES_PER_PIECE), 2))
        most = 1 if len(weights) else min(round(affordable), MOST_SHARING)
        sharing = -(-n_folds // -(-n_folds // most))
        for low in range(0, n_folds, sharing):
            count = np.uint64(0)
            for fold in range(low, min(low + sharing, n_folds)):
                start, stop = spans[column, fold, sign, 0], spans[column, fold, sign, 1]
                for entry in range(np.uint64(start), np.uint64(stop)):
                    edge = np.uint32(edges[entry] - first_edge)
                    union[count] = edge
                    count += np.uint64(patterns[edge] == 0)
                    patterns[edge] |= 1 << (fold - low)
            cursors[: 1 << sharing] = 0
            for edge in union[:count]:
                cursors[patterns[edge]] += 1
            for pattern in range(1 << sharing):
                size = cursors[pattern]
                if size:
                    starts[n_pieces], cursors[pattern] = end, end
                    folds[n_pieces] = np.uint64(pattern) << np.uint64(low)
                    end, n_pieces = end + size, n_pieces + 1
            for edge in union[:count]:
                place = np.uint64(cursors[patterns[edge]])
                cursors[patterns[edge]] += 1
                cut[place], patterns[edge] = edge, 0
                if len(weights):
                    cut_weights[place] = weights[low, first_edge + np.int64(edge)]
        firsts[2 * column + sign + 1] = n_pieces
    starts[n_pieces] = end
    cut[end : end + AHEAD] = 0
    return Pieces(
        cut[: end + AHEAD].copy(),
        cut_weights,
        starts[: n_pieces + 1].copy(),
        folds[:n_pieces].copy(),
        firsts,
    )


@kernel
def _add_pieces(
    block: np.ndarray,
    missing: np.ndarray,
    first_edge: int,
    pieces: Pieces,
    fills: np.ndarray,
    sums: np.ndarray,
    corner: tuple[int, int],
) -> None:
    """Add to `sums`, from the column and the subject at `corner`, in the weights' precision."""
    (edges, weights, starts, folds, firsts), (first_column, first_subject) = pieces, corner
    n_lanes, step = min(LANES, sums.shape[3] - first_subject), np.int64(len(weights) > 1)
    of_piece, totals = empty_lanes(1, weights.dtype), empty_lanes(len(sums), weights.dtype)
    incomplete, one = missing.max() > 0, np.uint64(1)
    gapped = np.empty(len(sums) * len(block) + 1, dtype=np.uint64)
    for network in range(len(firsts) - 1):
        first, stop = firsts[network], firsts[network + 1]
        if first == stop:
            continue
        totals[:] = 0
        for piece in range(np.uint64(first), np.uint64(stop)):
            low, high = starts[piece], starts[piece + one]
            sum_rows(block, edges, weights, step, low, high, of_piece, 0, AHEAD)
            own = folds[piece]
            while own:
                add_lanes(of_piece, 0, totals, lowest_bit(own) * np.uint64(LANES))
                own &= own - one

        if incomplete:
            _add_fills(pieces, first, stop, missing, first_edge, fills, gapped, totals)
        for fold in range(len(sums)):
            out = sums[fold, first_column + network // 2, network % 2, first_subject:]
            for lane in range(n_lanes):
                out[lane] += totals[fold, lane]


@helper
def _add_fills(
    pieces: Pieces,
    first: int,
    stop: int,
    missing: np.ndarray,
    first_edge: int,
    fills: np.ndarray,
    gapped: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Where a subject lacks an edge of these pieces, each fold adds its own mean."""
    edges, weights, starts, folds, _ = pieces
    n_gapped, piece, one = np.uint64(0), np.uint64(first), np.uint64(1)
    for entry in range(np.uint64(starts[first]), np.uint64(starts[stop])):
        gapped[n_gapped] = entry
        n_gapped += np.uint64(missing[np.uint32(edges[entry])] != 0)
    for entry in gapped[:n_gapped]:
        while np.uint64(starts[piece + one]) <= entry:
            piece += one
        edge, own = np.uint32(edges[entry]), folds[piece]
        weight = weights[entry] if len(weights) > 1 else weights[0]
        while own:
            fold, gaps = lowest_bit(own), np.uint64(missing[edge])
            fill = weight * fills[fold, np.uint64(first_edge + edge)]
            while gaps:
                totals[fold, lowest_bit(gaps)] += fill
                gaps &= gaps - one
            own &= own - one


@kernel
def _used_edges(edges: np.ndarray, spans: np.ndarray, n_edges: int) -> np.ndarray:
    """The edges worth reading: those in some network, or all once networks hold very many."""
    wanted = np.zeros(n_edges, dtype=np.bool_)
    seen = 0
    for index in range(len(spans)):
        for entry in range(spans[index, 0], spans[index, 1]):
            wanted[edges[entry]] = True
        seen += spans[index, 1] - spans[index, 0]
        if seen > 10 * n_edges:
            break
    used = np.empty(n_edges, dtype=np.uint32)
    count = 0
    for edge in range(n_edges):
        if wanted[edge] or seen > 10 * n_edges:
            used[count] = edge
            count += 1
    return used[:count]


@kernel
def _offsets(edges: np.ndarray, spans: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sets × columns × sign: the sum of a set's `values` over each of its networks."""
    offsets = np.zeros((spans.shape[1], spans.shape[0], 2))
    for fold, column, sign in np.ndindex(offsets.shape):
        for entry in range(spans[column, fold, sign, 0], spans[column, fold, sign, 1]):
            offsets[fold, column, sign] += values[fold, edges[entry]]
    return offsets


@kernel
def _fill_block(
    values: np.ndarray,
    rows: np.ndarray,
    used: np.ndarray,
    shift: np.ndarray,
    block: np.ndarray,
    first_edge: int,
) -> np.ndarray:
    """Write the rows, less `shift`, as lanes with 0 where missing. Returns those lanes' bits."""
    missing, last = np.zeros(len(block), dtype=np.uint32), len(rows) - 1
    for first in range(0, len(used), 128):
        strip = used[first : first + 128]
        for lane in range(0, LANES, 4):
            a, b = rows[min(lane, last)], rows[min(lane + 1, last)]
            c, d = rows[min(lane + 2, last)], rows[min(lane + 3, last)]
            for edge in strip:
                less, at = shift[edge], np.uint32(edge - first_edge)
                block[at, lane] = values[a, edge] - less
                block[at, lane + 1] = values[b, edge] - less
                block[at, lane + 2] = values[c, edge] - less
                block[at, lane + 3] = values[d, edge] - less
        for edge in strip:
            at = np.uint32(edge - first_edge)
            missing[at] = gaps = missing_lanes(block, at * LANES)
            while gaps:
                block[at, lowest_bit(gaps)] = 0
                gaps &= gaps - np.uint64(1)
    return missing
