"""Who may trade places: whole groups of one size, and members within a group, inside a stratum."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np


class Exchange:
    def __init__(
        self, n_subjects: int, groups: np.ndarray | None, strata: np.ndarray | None
    ) -> None:
        self.n_subjects = n_subjects
        strata = np.zeros(n_subjects, dtype=np.int64) if strata is None else strata
        members: dict[int, list[int]] = defaultdict(list)
        for subject in np.argsort(strata, kind="stable").tolist():
            members[subject if groups is None else groups[subject]].append(subject)
        # Groups are alike if their members are in the same strata, which also fixes their size.
        alike, stratum_of = defaultdict(list), strata.tolist()
        for group in members.values():
            alike[tuple(stratum_of[subject] for subject in group)].append(group)
        self.kinds = [(np.array(seats), np.array(rows)) for seats, rows in sorted(alike.items())]

    def permutations(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Count × subjects: whose target each subject takes."""
        donors = np.empty((count, self.n_subjects), dtype=np.int64)
        for seats, groups in self.kinds:
            order = rng.permuted(np.tile(np.arange(len(groups)), (count, 1)), axis=1)
            donors[:, groups] = _reseat(groups[order], seats, rng)
        return donors

    def swaps(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Random disjoint swaps, 2 × pairs × members: between groups, then within them."""
        between: dict[int, list[np.ndarray]] = defaultdict(list)
        within = []
        for seats, groups in self.kinds:
            shuffled = _reseat(rng.permutation(groups), seats, rng)
            between[len(seats)].append(shuffled[: len(groups) // 2 * 2].reshape(2, -1, len(seats)))
            seated = _reseat(groups, seats, rng)
            for stratum in np.unique(seats):
                peers = seated[:, seats == stratum]
                within.append(peers[:, : peers.shape[1] // 2 * 2].reshape(-1, 2).T[..., None])
        for parts in (*between.values(), within):
            if (pairs := np.concatenate(parts, axis=1)).size:
                yield pairs


def _reseat(groups: np.ndarray, seats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle each group's members (the last axis) among the seats of their own stratum."""
    if len(seats) == 1:
        return groups
    return np.take_along_axis(groups, np.argsort(seats + rng.random(groups.shape)), axis=-1)
