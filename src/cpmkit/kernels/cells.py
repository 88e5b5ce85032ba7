"""Subjects grouped by which training sets they are in, so that one pass serves all the sets.

Each set's sums are sums over whole cells: nothing held out is ever added and taken away again.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cpmkit.kernels.design import Span
from cpmkit.kernels.sparse import SparseRows


class Cells(NamedTuple):
    """Three sparse products that lead from subjects' values to each set's projections.

    Sets share most of their covariates' terms, and each distinct term is summed once per cell.
    Every set has `width` places for its terms and for its basis. The first is the constant's.
    """

    members: np.ndarray  # sets × subjects, 1.0 for those who train
    order: np.ndarray  # the subjects, cell by cell
    starts: np.ndarray  # where each cell starts in `order`, and where the last one ends
    trains: SparseRows  # sets × cells, 1.0 where the cell trains
    width: int
    within_cells: SparseRows  # (term, cell) × subjects in `order`
    over_cells: SparseRows  # (set, term) × (term, cell)
    to_basis: SparseRows  # (set, basis row) × (set, term)

    @classmethod
    def of(cls, spans: Sequence[Span]) -> Self:
        members = np.array([span.member for span in spans])
        order = np.lexsort(members)
        changes = (members[:, order[1:]] != members[:, order[:-1]]).any(axis=0)
        starts = np.flatnonzero(np.concatenate([[True], changes, [True]]))
        trains, cell_of = members[:, order[starts[:-1]]], np.cumsum([0, *changes])

        width = max(len(span.terms) for span in spans)
        distinct: dict[bytes, int] = {}
        used = np.full((len(spans), width), -1)
        for own, span in zip(used, spans, strict=True):
            own[: len(span.terms)] = [
                distinct.setdefault(each.tobytes(), len(distinct)) for each in span.terms
            ]
        terms = np.array([np.frombuffer(term)[order] for term in distinct])

        term, subject = np.nonzero(terms)
        sums, sum_of = np.unique(term * len(starts) + cell_of[subject], return_inverse=True)
        term_of_sum, cell_of_sum = np.divmod(sums, len(starts))
        counts = (used[..., None] == term_of_sum) & (trains[:, None, cell_of_sum] > 0)

        mixing = np.zeros((len(spans), width, width))
        for own, span in zip(mixing, spans, strict=True):
            own[: len(span.mixing), : len(span.terms)] = span.mixing
        index, row, place = np.nonzero(mixing)
        return cls(
            members,
            order,
            starts,
            SparseRows.of(trains),
            width,
            SparseRows.from_entries(sum_of, subject, terms[term, subject], len(sums)),
            SparseRows.of(counts.reshape(used.size, -1)),
            SparseRows.from_entries(
                index * width + row, index * width + place, mixing[index, row, place], used.size
            ),
        )
