"""The screen's inner loops: multiply LANES edges, and compare the products while in cache."""

from typing import NamedTuple

import numpy as np

from cpmkit.kernels.parallel import helper, kernel
from cpmkit.kernels.products import Demand, Edges, Targets
from cpmkit.kernels.simd import (
    COLUMNS,
    LANES,
    add_lanes,
    add_product,
    compare_lanes,
    copy_lanes,
    lowest_bit,
    prefetch,
)
from cpmkit.kernels.sparse import empty_lanes

COARSE = 1e-4  # an error in r that is more than rounding
STRIP = 10  # panels of LANES edges that are read together
# A record says which of LANES edges pass. Its key is column × sets + set.
KEY, FIRST_EDGE, PASSING, NEGATIVE = range(4)


class Found(NamedTuple):
    """What passes in a tile."""

    records: np.ndarray  # uint32
    evidence: np.ndarray  # if graded, the |r| of each edge that passes, record by record
    peaks: np.ndarray  # per column, the largest |r| in the probe, or 0 if another tile beat it


class Panel(NamedTuple):
    """LANES edges, each at unit length. Past the last edge, nothing can pass."""

    operand: np.ndarray  # the blocks' rows × lanes
    norms: np.ndarray  # sets × lanes
    errors: np.ndarray  # likewise


class Doubts(NamedTuple):
    """A panel's records with lanes that need a closer look."""

    records: np.ndarray  # their places among the tile's
    lanes: np.ndarray  # as bits
    products: np.ndarray  # doubts × lanes


@kernel
def correlate(edges: Edges, targets: Targets, demand: Demand) -> Found:
    (n_sets, n_columns), n_edges = targets.norms.shape, len(edges.shift)
    n_keys, n_panels = n_sets * n_columns, min(STRIP, -(-n_edges // LANES))
    operands = empty_lanes(n_panels * len(targets.block_rows), np.float32)
    operands = operands.reshape(n_panels, len(targets.block_rows), LANES)
    norms = np.empty((n_panels, n_sets, LANES), dtype=np.float32)
    errors = np.empty_like(norms)
    doubts = Doubts(
        np.empty(n_keys, dtype=np.int64),
        np.empty(n_keys, dtype=np.uint64),
        np.empty((n_keys, LANES), dtype=np.float32),
    )
    by_edge = np.empty((LANES, len(edges.rows)))
    found = Found(np.empty((0, 4), np.uint32), np.empty(0, np.float32), np.zeros(n_columns))
    n_records = n_evidence = np.int64(0)
    for first in range(0, n_edges, LANES):
        slot = first // LANES % n_panels
        if slot == 0:
            _fill_panels(edges, targets.block_rows, first, operands, norms, errors)
        panel = Panel(operands[slot], norms[slot], errors[slot])
        most_evidence = n_evidence + (n_keys * LANES if demand.graded else 0)
        if len(found.records) < n_records + n_keys or len(found.evidence) < most_evidence:
            found = _copied(found, n_records, n_evidence, n_records + n_keys, most_evidence, 3)
        n_records, n_doubts = _propose(
            panel, first, targets, demand, found.records, n_records, doubts
        )
        if n_doubts:
            n_evidence = _settle(
                panel, edges, targets, demand, doubts, n_doubts, by_edge, found, n_evidence
            )
    return _copied(found, n_records, n_evidence, n_records, n_evidence, 1)


@helper
def _copied(
    found: Found, n_records: int, n_evidence: int, records_room: int, evidence_room: int, times: int
) -> Found:
    records = np.empty((times * records_room, 4), dtype=np.uint32)
    evidence = np.empty(times * evidence_room, dtype=np.float32)
    old, new = found.records.ravel(), records.ravel()
    for index in range(4 * n_records):
        new[index] = old[index]
    for index in range(n_evidence):
        evidence[index] = found.evidence[index]
    return Found(records, evidence, found.peaks)


@helper
def _fill_panels(
    edges: Edges,
    block_rows: np.ndarray,
    first: int,
    operands: np.ndarray,
    norms: np.ndarray,
    errors: np.ndarray,
) -> None:
    n_subjects, rank = len(edges.rows), edges.projections.shape[1]
    stop = min(first + len(operands) * LANES, len(edges.shift))
    shift, fill, scale = edges.shift[first:stop], edges.fill[first:stop], edges.scale[first:stop]
    line = np.zeros(len(operands) * LANES, dtype=np.float32)
    for index, row in enumerate(block_rows):
        later = block_rows[min(index + 2, len(block_rows) - 1)]
        if later < n_subjects:  # rows lie too far apart for the processor to foresee
            at_later = edges.rows[later] * edges.values.shape[1] + edges.start
            for edge in range(first, stop, 64 // edges.values.itemsize):
                prefetch(edges.values, at_later + edge)
        if row < n_subjects:
            source = edges.values[edges.rows[row], edges.start + first : edges.start + stop]
            for edge in range(len(scale)):
                value = source[edge] - shift[edge]
                line[edge] = (fill[edge] if np.isnan(value) else value) * scale[edge]
        else:
            of_set, basis_row = divmod(row - n_subjects, rank)
            projection = edges.projections[of_set, basis_row, first:stop]
            for edge in range(len(scale)):
                line[edge] = projection[edge] * scale[edge]
        for panel in range(len(operands)):
            copy_lanes(line, panel * LANES, operands, (panel * len(block_rows) + index) * LANES)
    for panel, index, lane in np.ndindex(norms.shape):
        edge = first + panel * LANES + lane
        inside = edge < stop
        norms[panel, index, lane] = (
            edges.norms[index, edge] * edges.scale[edge] if inside else np.inf
        )
        errors[panel, index, lane] = edges.errors[index, edge] if inside else 0.0


@helper
def _propose(
    panel: Panel,
    first_edge: int,
    targets: Targets,
    demand: Demand,
    records: np.ndarray,
    n_records: int,
    doubts: Doubts,
) -> tuple[int, int]:
    """Append a record wherever an edge may pass. Returns the numbers of records and of doubts."""
    (n_sets, n_columns), (operand, norms, errors) = targets.norms.shape, panel
    # A row for each set and column of a group. The last set is the total.
    products = empty_lanes((n_sets + 1) * COLUMNS, np.float32)
    n_rows = n_sets * COLUMNS
    words, passing = np.empty(n_rows, dtype=np.uint64), np.empty(n_rows + 1, dtype=np.uint64)
    bars = np.full(n_rows, np.inf, dtype=np.float32)
    n_doubts = 0
    for group in range(len(targets.blocks)):
        _multiply(targets.blocks, group, targets.steps, operand, products)
        for index in range(n_sets):
            for slot in range(COLUMNS):
                column, row = np.uint64(group * COLUMNS + slot), index * COLUMNS + slot
                if column < n_columns:
                    bars[row] = demand.floors[index, column] * targets.norms[index, column]
                else:
                    bars[row] = np.inf
                words[row] = compare_lanes(
                    products,
                    (n_rows + slot) * LANES,
                    row * LANES,
                    bars[row],
                    norms,
                    errors,
                    index * LANES,
                )[0]
        n_passing = np.uint64(0)
        for row in range(n_rows):  # without a branch, which would be unpredictable
            passing[n_passing] = row
            n_passing += np.uint64(words[row] != 0)

        for place in range(n_passing):
            own = passing[place]
            of_set, of_group = (
                np.uint32(own) // np.uint32(COLUMNS),
                np.uint32(own) % np.uint32(COLUMNS),
            )
            total, record = np.uint64(n_rows + of_group), np.uint64(n_records)
            may_pass, passes, negative = compare_lanes(
                products, total * LANES, own * LANES, bars[own], norms, errors, of_set * LANES
            )
            records[record, KEY] = (group * COLUMNS + of_group) * n_sets + of_set
            records[record, FIRST_EDGE] = first_edge
            records[record, PASSING], records[record, NEGATIVE] = may_pass, negative
            doubted = may_pass if demand.graded | demand.peak_only[of_set] else may_pass & ~passes
            if doubted:
                doubt = np.uint64(n_doubts)
                doubts.records[doubt], doubts.lanes[doubt] = record, doubted
                for lane in range(norms.shape[1]):
                    doubts.products[doubt, lane] = products[total, lane] - products[own, lane]
                n_doubts += 1
            n_records += 1
    return n_records, n_doubts


@helper
def _multiply(
    blocks: np.ndarray, group: int, steps: np.ndarray, operand: np.ndarray, products: np.ndarray
) -> None:
    size = COLUMNS * LANES
    for step in range(len(steps)):
        start, length, block = steps[step, 0], steps[step, 1], steps[step, 2]
        adding, to_total = steps[step, 3] != 0, steps[step, 4] != 0
        at_left = (group * len(operand) + start) * COLUMNS
        add_product(blocks, at_left, operand, start * LANES, length, products, block * size, adding)
        if to_total:
            for lane in range(0, size, LANES):
                add_lanes(products, block * size + lane, products, products.size - size + lane)


@helper
def _settle(
    panel: Panel,
    edges: Edges,
    targets: Targets,
    demand: Demand,
    doubts: Doubts,
    n_doubts: int,
    by_edge: np.ndarray,
    found: Found,
    n_evidence: int,
) -> int:
    """Correct the doubted records, and append their evidence. Returns its new length."""
    records, evidence, peaks = found
    norms, errors, target_norms, products = (
        panel.norms,
        panel.errors,
        targets.norms,
        doubts.products,
    )
    floors, cuts, graded = demand.floors, demand.cuts, demand.graded
    first_edge, transposed = np.int64(records[doubts.records[0], FIRST_EDGE]), False
    for doubt in range(n_doubts):
        record, lanes = np.uint64(doubts.records[doubt]), doubts.lanes[doubt]
        column, index = divmod(records[record, KEY], np.uint32(len(norms)))
        floor, exact_from = floors[index, column], demand.exact_from[index]
        peak_only, target_norm = demand.peak_only[index], target_norms[index, column]
        passing, negative = (
            np.uint64(records[record, PASSING]),
            np.uint64(records[record, NEGATIVE]),
        )
        while lanes:
            lane = lowest_bit(lanes)
            bit = np.uint64(1) << lane
            lanes ^= bit
            unit = 1 / (norms[index, lane] * target_norm)
            size, error = abs(products[doubt, lane]) * unit, errors[index, lane] * unit
            close = (size + error >= exact_from) | ((exact_from < np.inf) & (error > COARSE))
            for cut in range(cuts.shape[1]):
                close |= abs(size - cuts[index, cut]) <= error
            if close and size + error >= floor:
                if not transposed:
                    _transpose(edges, first_edge, by_edge)
                    transposed = True
                edge = first_edge + np.int64(lane)
                r = _exact(by_edge[lane], edges, edge, targets, np.int64(index), np.int64(column))
                size, negative = abs(r), negative | bit if r < 0 else negative & ~bit
            if peak_only and size >= floor:
                # Threads may race for the floor, but any value is in some tile's peaks.
                floor = floors[index, column] = size
                peaks[column] = max(peaks[column], size)
            if peak_only or size < floor:
                passing ^= bit
            elif graded:
                evidence[np.uint64(n_evidence)] = size
                n_evidence += 1
        records[record, PASSING], records[record, NEGATIVE] = passing, negative
    return n_evidence


@helper
def _transpose(edges: Edges, first_edge: int, by_edge: np.ndarray) -> None:
    values, shift = edges.values, edges.shift[first_edge : first_edge + LANES]
    start = np.uint64(edges.start + first_edge)
    for subject, row in enumerate(edges.rows):
        for lane in range(np.uint64(len(shift))):
            by_edge[lane, subject] = values[np.uint64(row), start + lane] - shift[lane]


@helper
def _exact(
    values: np.ndarray, edges: Edges, edge: int, targets: Targets, index: int, column: int
) -> float:
    """One correlation in float64, from the training subjects alone."""
    cross, mean = 0.0, edges.means[index, edge]
    member, target = targets.members[index], targets.values[column]
    for subject in range(len(values)):
        value = mean if np.isnan(values[subject]) else values[subject]
        cross += value * member[subject] * target[subject]
    for row in range(targets.projections.shape[2]):
        cross -= edges.projections[index, row, edge] * targets.projections[index, column, row]
    return cross / (edges.norms[index, edge] * targets.norms[index, column])
