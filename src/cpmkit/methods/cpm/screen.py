"""Screen every edge against every target column, in several training sets."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from cpmkit.data.covariates import Covariates
from cpmkit.kernels.cells import Cells
from cpmkit.kernels.correlate import FIRST_EDGE, KEY, NEGATIVE, PASSING, Found, correlate
from cpmkit.kernels.design import NEGLIGIBLE, Span, TrainingSet
from cpmkit.kernels.edge_sets import EdgeSets, spans_of
from cpmkit.kernels.moments import STRIP, EdgeSummary, Moments, tiles_of
from cpmkit.kernels.parallel import kernel, parallel_map, slices
from cpmkit.kernels.products import Demand, Targets, prepare_edges, prepare_targets
from cpmkit.kernels.ranks import SortedRows
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.simd import bit_count, lowest_bit, prefetch
from cpmkit.options import Options


@dataclass(frozen=True)
class Screened:
    """Edges that may be selected, with their evidence: columns × training sets × sign."""

    candidates: EdgeSets
    summary: EdgeSummary
    peaks: np.ndarray  # per column, the largest |r| in a set of which no more is demanded


def screening_set(covariates: Covariates, rows: np.ndarray, options: Options) -> TrainingSet:
    """A training set with the covariates that its screen controls for: as ranks, for Spearman."""
    if options.statistic == "spearman" and covariates.names:
        numeric = np.flatnonzero([levels is None for levels in covariates.levels])
        fill = TrainingSet.of(covariates, rows).encoder.fill[numeric]
        ranked = covariates.values.copy()
        ranked[np.ix_(rows, numeric)] = SortedRows(ranked[:, numeric].T).ranks(rows, fill)
        covariates = replace(covariates, values=ranked)
    return TrainingSet.of(covariates, rows)


def critical_r(p: np.ndarray | float, training: TrainingSet) -> np.ndarray:
    """The partial correlation whose two-sided t test has this p-value."""
    df = len(training.rows) - 1 - len(training.basis)
    if df < 1:
        return np.full(np.shape(p), np.inf)
    t = stdtrit(df, np.asarray(p) / 2)
    with np.errstate(divide="ignore"):
        return (1 + df / t**2) ** -0.5


def screen(
    sample: Sample, sets: list[TrainingSet], targets: np.ndarray, demand: Demand, options: Options
) -> Screened:
    """The evidence is the absolute partial correlation. `targets` is columns × subjects."""
    summary = EdgeSummary.empty(len(sets), sample.n_edges)
    if options.statistic == "spearman":
        cells = Cells.of([Span.of_mean(training.rows, sample.n_subjects) for training in sets])
        tiles, ranked = slices(sample.n_edges, STRIP), _RankedSets(sets, targets, demand)

        def search(columns: slice, moments: Moments, eligible: np.ndarray) -> Found:
            tile = sample.values[sample.rows, columns]
            return ranked.search(tile, summary.mean[:, columns], eligible)
    else:
        cells, tiles = Cells.of([training.span() for training in sets]), tiles_of(sample)
        bases = [training.basis for training in sets]
        products = _Products(prepare_targets(targets, bases, cells.width), demand)

        def search(columns: slice, moments: Moments, eligible: np.ndarray) -> Found:
            return products.search(sample.values, sample.rows, columns.start, moments, eligible)

    def screen_tile(columns: slice) -> Found:
        moments = summary.read(sample, columns, cells, options.presence_filter)
        return search(columns, moments, summary.eligible[:, columns])

    found = parallel_map(screen_tile, tiles)
    candidates = _by_set(found, tiles, (len(targets), len(sets), 2), demand.graded)
    # Rounded like the edges' own correlations. The last bits of a float64 depend on the batch.
    peaks = np.max([each.peaks for each in found], axis=0).astype(np.float32)
    return Screened(candidates, summary, peaks.astype(np.float64))


class _Products:
    def __init__(self, targets: Targets, demand: Demand) -> None:
        self._targets, self._demand = targets, demand
        # The batch's largest value tightens the bounds. But evidence is exact or not by its
        # bound, and must not depend on the batch.
        self._largest = 1.0 if demand.graded else np.abs(targets.values).max()

    def search(
        self,
        values: np.ndarray,
        rows: np.ndarray,
        start: int,
        moments: Moments,
        eligible: np.ndarray,
    ) -> Found:
        """One tile's correlations. Clears `eligible` where the covariates explain an edge."""
        edges = prepare_edges(values, rows, start, moments, eligible, self._largest)
        eligible &= edges.norms < np.inf
        return correlate(edges, self._targets, self._demand)


class _RankedSets:
    """Ranks differ between training sets, so these share one sort but no product."""

    def __init__(self, sets: list[TrainingSet], targets: np.ndarray, demand: Demand) -> None:
        sorted_targets = SortedRows(targets)

        def prepare(index: int) -> tuple[np.ndarray, Cells, _Products]:
            rows, (member, terms, mixing) = sets[index].rows, sets[index].span()
            cells = Cells.of([Span(member[rows], terms[:, rows], mixing)])
            ranks = sorted_targets.ranks(rows).T.astype(np.float64, order="C")
            prepared = prepare_targets(ranks, [sets[index].basis[:, rows]], cells.width)
            return rows, cells, _Products(prepared, demand.of_set(index))

        self._sets = parallel_map(prepare, range(len(sets)))

    def search(self, tile: np.ndarray, means: np.ndarray, eligible: np.ndarray) -> Found:
        sorted_edges = SortedRows(tile.T)
        parts = []
        for index, (rows, cells, products) in enumerate(self._sets):
            ranks, everyone = sorted_edges.ranks(rows, means[index]), np.arange(len(rows))
            ranks.flags.writeable = False  # like a sample's values, to share their kernels
            moments = Moments.of(ranks, everyone, slice(0, ranks.shape[1]), cells)
            found = products.search(ranks, everyone, 0, moments, eligible[index : index + 1])
            found.records[:, KEY] = found.records[:, KEY] * len(self._sets) + index
            parts.append(found)
        records, evidence, peaks = zip(*parts, strict=True)
        return Found(np.concatenate(records), np.concatenate(evidence), np.max(peaks, axis=0))


def screen_by_function(
    sample: Sample, sets: list[TrainingSet], targets: np.ndarray, options: Options
) -> Screened:
    """Call the user's statistic on each edge. The evidence is −log p, or |r| for sparsity."""
    assert callable(options.statistic)
    summary = EdgeSummary.of(sample, [training.rows for training in sets], options.presence_filter)
    tiles, found, no_peaks = tiles_of(sample), [], np.zeros(len(targets))
    for columns in tiles:
        raw = sample.values[sample.rows, columns].T
        records, sizes = [], []
        for index, training in enumerate(sets):
            edges = np.where(np.isnan(raw), summary.mean[index, columns, None], raw)
            adjusted = options.selection_input == "residualized"
            x, y = (
                (training.residuals(values) if adjusted else values).take(training.rows, axis=1)
                for values in (edges, targets)
            )
            eligible = summary.eligible[index, columns]
            eligible &= x.var(axis=1) > NEGLIGIBLE * summary.sd[index, columns] ** 2
            for column in range(len(targets)):
                for edge in np.flatnonzero(eligible):
                    r, p = options.statistic(x[edge], y[column])
                    evidence = abs(r) if options.sparsity else surprise(p)
                    if abs(r) > 0 and evidence > 0:
                        records.append((column * len(sets) + index, edge, 1, r < 0))
                        sizes.append(evidence)
        table = np.array(records, dtype=np.uint32).reshape(-1, 4)
        found.append(Found(table, np.array(sizes, dtype=np.float32), no_peaks))
    return Screened(_by_set(found, tiles, (len(targets), len(sets), 2), True), summary, no_peaks)


def surprise(p: np.ndarray | float) -> np.ndarray:
    return -np.log(np.maximum(p, 1e-300))


def _by_set(
    found: list[Found], tiles: list[slice], shape: tuple[int, ...], graded: bool
) -> EdgeSets:
    """A counting sort of the tiles' records, in a few runs that threads can share."""
    runs = slices(len(found), -(-len(found) // 4))
    counts = np.zeros((len(runs), int(np.prod(shape))), dtype=np.int64)

    def count(run: int) -> None:
        for each in found[runs[run]]:
            _count(each.records, counts[run])

    parallel_map(count, range(len(runs)))
    spans = spans_of(counts.sum(axis=0))
    cursors = spans[:, 0] + np.cumsum(counts, axis=0) - counts
    edges = np.empty(counts.sum(), dtype=np.int32)
    evidence = np.empty(len(edges) if graded else 0, dtype=np.float32)

    def place(run: int) -> None:
        for each, tile in zip(found[runs[run]], tiles[runs[run]], strict=True):
            _place(each, tile.start, cursors[run], edges, evidence)

    parallel_map(place, range(len(runs)))
    return EdgeSets(edges, spans.reshape(*shape, 2), evidence if graded else None)


@kernel
def _count(records: np.ndarray, counts: np.ndarray) -> None:
    for index in range(len(records)):
        passing, negative = records[index, PASSING], records[index, NEGATIVE]
        counts[2 * records[index, KEY]] += bit_count(passing & ~negative)
        counts[2 * records[index, KEY] + 1] += bit_count(passing & negative)


@kernel
def _place(
    found: Found, start: int, cursors: np.ndarray, edges: np.ndarray, evidence: np.ndarray
) -> None:
    records, sizes, one = found.records, found.evidence, np.uint64(1)
    n_placed = np.uint64(0)
    for index in range(len(records)):
        later = np.uint64(2 * records[np.uint64(min(index + 24, len(records) - 1)), KEY])
        for sign in (later, later + one):
            prefetch(edges, cursors[sign] + 8)
            if len(evidence):
                prefetch(evidence, cursors[sign] + 8)
        key, first_edge = np.uint64(2 * records[index, KEY]), start + records[index, FIRST_EDGE]
        passing, negative = np.uint64(records[index, PASSING]), np.uint64(records[index, NEGATIVE])
        while passing:
            lane = lowest_bit(passing)
            passing &= passing - one
            own = key + (negative >> lane & one)
            place = np.uint64(cursors[own])
            cursors[own] += 1
            edges[place] = first_edge + np.int64(lane)
            if len(evidence):
                evidence[place] = sizes[n_placed]
                n_placed += one
