"""Many small sets of edges, kept in one array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cpmkit.kernels.parallel import kernel, parallel_map, slices

SIGNS = ("positive", "negative")


@dataclass(frozen=True)
class EdgeSets:
    """An array of edge sets. Its last axis is the sign, and each set is ascending."""

    edges: np.ndarray  # int32
    spans: np.ndarray  # shape + (2,): where each set starts and stops in `edges`
    evidence: np.ndarray | None = None  # beside `edges`: larger is stronger

    @classmethod
    def from_masks(cls, masks: np.ndarray) -> Self:
        """From booleans of shape … × sign × edges."""
        return cls(np.nonzero(masks)[-1].astype(np.int32), spans_of(masks.sum(axis=-1)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self], axis: int) -> Self:
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(len(part.edges) for part in parts[:-1])])
        evidence = [part.evidence for part in parts if part.evidence is not None]
        return cls(
            np.concatenate([part.edges for part in parts]),
            np.concatenate([p.spans + at for p, at in zip(parts, offsets, strict=True)], axis),
            np.concatenate(evidence) if evidence else None,
        )

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.edges, np.ascontiguousarray(self.spans[index]), self.evidence)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spans.shape[:-1]

    @property
    def sizes(self) -> np.ndarray:
        return self.spans[..., 1] - self.spans[..., 0]

    def members(self, *index: int) -> np.ndarray:
        start, stop = self.spans[index]
        return self.edges[start:stop]

    def masks(self, n_edges: int) -> np.ndarray:
        masks = np.zeros((*self.shape, n_edges), dtype=bool)
        for index in np.ndindex(self.shape):
            masks[index][self.members(*index)] = True
        return masks

    def strongest(self) -> np.ndarray:
        """Each set's largest evidence; 0 for an empty set."""
        return _largest(self.evidence, self.spans.reshape(-1, 2)).reshape(self.shape)

    def refine(self, keep: Callable[..., None], per_set: np.ndarray, *shared: Any) -> Self:
        """Subsets chosen by a kernel `keep(edges, spans, kept, kept_spans, per_set, *shared)`.

        The kernel writes each subset from its span's start, and moves the span's stop.
        """
        spans = self.spans.reshape(-1, 2)
        kept_spans = spans_of(self.sizes.ravel())
        kept = np.empty(self.sizes.sum(), dtype=np.int32)
        parallel_map(
            lambda at: keep(self.edges, spans[at], kept, kept_spans[at], per_set[at], *shared),
            slices(len(spans), 2048),
        )
        return type(self)(kept, kept_spans.reshape(self.spans.shape))

    def above(self, floors: np.ndarray) -> Self:
        """The edges whose evidence exceeds their set's floor."""
        return self.refine(_keep_above, floors.astype(np.float32).ravel(), self.evidence)

    def supported_by(self, others: Self, at_least: int, n_edges: int) -> Self:
        """For sets of shape C × sign: the edges in at least so many of `others`, C × K × sign."""
        voters = np.ascontiguousarray(others.spans.swapaxes(1, 2)).reshape(-1, others.shape[1], 2)
        return self.refine(_keep_supported, voters, others.edges, at_least, n_edges)

    def within(self, part: slice) -> Self:
        """The edges from `part.start` to before `part.stop`."""
        spans = _narrowed(self.edges, self.spans.reshape(-1, 2), part.start, part.stop)
        return type(self)(self.edges, spans.reshape(self.spans.shape), self.evidence)

    def compact(self) -> Self:
        """A copy that holds on to nothing but its own edges."""
        spans = spans_of(self.sizes)
        return type(self)(_gather(self.edges, self.spans.reshape(-1, 2), self.sizes.sum()), spans)


def spans_of(sizes: np.ndarray) -> np.ndarray:
    """The spans of sets of these sizes, laid end to end."""
    stops = np.cumsum(sizes, dtype=np.int64).reshape(sizes.shape)
    return np.stack([stops - sizes, stops], axis=-1)


def votes_needed(fraction: float, n_folds: int) -> int:
    """The fewest folds that make up at least this fraction."""
    return max(int(np.ceil(fraction * n_folds - 1e-9)), 1)


@kernel
def _largest(evidence: np.ndarray, spans: np.ndarray) -> np.ndarray:
    largest = np.zeros(len(spans))
    for index in range(len(spans)):
        for entry in range(spans[index, 0], spans[index, 1]):
            largest[index] = max(largest[index], evidence[entry])
    return largest


@kernel
def _narrowed(edges: np.ndarray, spans: np.ndarray, start: int, stop: int) -> np.ndarray:
    narrowed = np.empty_like(spans)
    for index in range(len(spans)):
        own = edges[spans[index, 0] : spans[index, 1]]
        narrowed[index, 0] = spans[index, 0] + np.searchsorted(own, start)
        narrowed[index, 1] = spans[index, 0] + np.searchsorted(own, stop)
    return narrowed


@kernel
def _gather(edges: np.ndarray, spans: np.ndarray, total: int) -> np.ndarray:
    gathered = np.empty(total, dtype=np.int32)
    end = 0
    for index in range(len(spans)):
        for entry in range(spans[index, 0], spans[index, 1]):
            gathered[end] = edges[entry]
            end += 1
    return gathered


@kernel
def _keep_above(
    edges: np.ndarray,
    spans: np.ndarray,
    kept: np.ndarray,
    kept_spans: np.ndarray,
    floors: np.ndarray,
    evidence: np.ndarray,
) -> None:
    for index in range(len(spans)):
        end, floor = np.uint64(kept_spans[index, 0]), floors[index]
        for entry in range(np.uint64(spans[index, 0]), np.uint64(spans[index, 1])):
            kept[end] = edges[entry]
            end += np.uint64(evidence[entry] > floor)
        kept_spans[index, 1] = end


@kernel
def _keep_supported(
    edges: np.ndarray,
    spans: np.ndarray,
    kept: np.ndarray,
    kept_spans: np.ndarray,
    voters: np.ndarray,
    voter_edges: np.ndarray,
    at_least: int,
    n_edges: int,
) -> None:
    votes = np.zeros(n_edges, dtype=np.int32)
    for index in range(len(spans)):
        for entry in range(spans[index, 0], spans[index, 1]):
            votes[edges[entry]] = 0
        for voter in range(voters.shape[1]):
            for entry in range(voters[index, voter, 0], voters[index, voter, 1]):
                votes[voter_edges[entry]] += 1
        end = kept_spans[index, 0]
        for entry in range(spans[index, 0], spans[index, 1]):
            kept[end] = edges[entry]
            end += votes[edges[entry]] >= at_least
        kept_spans[index, 1] = end
