"""Connectomes that are copies of each other, or nearly so.

No fixed similarity can tell them: with few edges, or a few strong factors, strangers come close
too. A copy stands out by being far nearer than the subject's other neighbours.
"""

import numpy as np
import xxhash

from cpmkit.kernels.parallel import parallel_map, slices
from cpmkit.kernels.sample import Sample

CANDIDATE_EDGES, MOST_EDGES = 4096, 1024
REFERENCE_SUBJECTS = 256
# An edge's spread is its range, but at most WILD times the range without its tails.
TAIL, WILD = 0.1, 10
NEIGHBOUR = 5  # whose distance is the yardstick; a subject may have this many near copies less one
NEAR = 0.5
SIMILAR = 0.8
FALSE_ALARMS = 1e-3  # the expected number of pairs that come so near by chance
BLOCK_ENTRIES = 4_000_000
STREAM = 202


def find_duplicates(sample: Sample, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs × 2 positions, and each pair's similarity; the most similar first."""
    profiles, step = _profiles(sample, np.random.default_rng([seed, STREAM]))
    first_seen: dict[bytes, int] = {}
    digests = (xxhash.xxh3_128_digest(profile.data) for profile in profiles)
    original = np.array([first_seen.setdefault(digest, i) for i, digest in enumerate(digests)])
    is_copy = original != np.arange(len(original))
    distinct = np.flatnonzero(~is_copy)
    k = min(NEIGHBOUR, (len(distinct) - 1) // 2)
    if k < 1:
        return np.empty((0, 2), np.int64), np.empty(0)

    neighbours, squares = _nearest(np.nan_to_num(profiles[distinct], copy=False), 2 * k)
    yardstick = np.empty(len(profiles))
    yardstick[distinct] = np.minimum(squares[:, k - 1], np.median(squares[:, k - 1]))
    yardstick = yardstick[original]

    # A gap took the median in that search, which may hide how near the nearest neighbour is.
    suspect = squares[:, :k] < NEAR**2 * yardstick[distinct, None]
    suspect[:, 0] |= np.isnan(profiles).any(axis=1)[distinct]
    subjects, places = np.nonzero(suspect)
    close = distinct[np.column_stack([subjects, neighbours[subjects, places]])]
    copies = np.column_stack([original[is_copy], np.flatnonzero(is_copy)])
    pairs = np.unique(np.sort(np.vstack([close, copies]), axis=1), axis=0)

    apart, similarity, n_shared = _compare(profiles, pairs)
    dimension = np.clip(_dimension(squares + step, k), 1, n_shared)
    near = np.minimum(NEAR, (FALSE_ALARMS / (k * len(profiles))) ** (1 / dimension))
    # Coarse values can be equal by chance, so no pair counts as nearer than one step.
    apart = (apart + step) * profiles.shape[1] / n_shared
    found = (apart < near**2 * yardstick[pairs].min(axis=1)) & (similarity >= SIMILAR)
    order = np.argsort(-similarity[found], kind="stable")
    return pairs[found][order], similarity[found][order]


def _compare(profiles: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each pair's squared distance and similarity on the edges that both have, and their number."""
    measures = np.empty((3, len(pairs)))
    for block in slices(len(pairs), BLOCK_ENTRIES // MOST_EDGES):
        both = profiles[pairs[block].T]
        shared = ~np.isnan(both).any(axis=0)
        first, second = np.where(shared, both, 0)
        apart = ((first - second) ** 2).sum(axis=-1)
        lengths = (first**2 + second**2).sum(axis=-1)
        similarity = 1 - apart / np.where(lengths > 0, lengths, 1)
        measures[:, block] = apart, similarity, np.maximum(shared.sum(axis=1), 1)
    return measures


def _dimension(squares: np.ndarray, k: int) -> float:
    """In d dimensions, the number of neighbours within a distance grows as its d-th power.

    Copies slow that growth just before the k-th neighbour and small clusters just after it, so the
    faster of the two counts.
    """
    estimates = []
    for inner, outer in (((k + 1) // 2, k), (k, 2 * k)):
        growth = np.log(squares[:, outer - 1] / squares[:, inner - 1]).mean() / 2
        estimates.append((1 / np.arange(inner, outer)).sum() / max(growth, 1e-9))
    return max(estimates)


def _profiles(sample: Sample, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Subjects × some edges that vary, less their medians and over their spreads.

    Also the square of the usual step from one value of an edge to the next.
    """
    edges = rng.permutation(sample.n_edges)[:CANDIDATE_EDGES]
    reference = np.sort(rng.permutation(sample.rows)[:REFERENCE_SUBJECTS])
    ordered = np.sort(sample.values[np.ix_(reference, edges)].T, axis=1)  # NaN goes last
    n_values = 1 + (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1)
    kept = np.flatnonzero(n_values > 1)[:MOST_EDGES]
    if not len(kept):
        return np.zeros((sample.n_subjects, 1), np.float32), 1.0
    kept = kept[np.argsort(edges[kept])]
    ordered = ordered[kept].astype(np.float64)
    last = (~np.isnan(ordered)).sum(axis=1) - 1
    tail = np.ceil(TAIL * last).astype(int)
    places = np.column_stack([0 * last, tail, last // 2, last - tail, last])
    least, low, median, high, most = np.take_along_axis(ordered, places, axis=1).T
    bulk = np.where(high > low, high - low, most - least)
    spread = np.minimum(most - least, WILD * bulk)

    profiles = np.empty((sample.n_subjects, len(kept)), np.float32)
    for block in slices(sample.n_subjects, BLOCK_ENTRIES // MOST_EDGES):
        values = sample.values[np.ix_(sample.rows[block], edges[kept])]
        profiles[block] = np.clip((values - median) / spread, -1, 1)
    return profiles, float(np.median(bulk / spread / (n_values[kept] - 1)) ** 2)


def _nearest(profiles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Subjects × their nearest neighbours in order, and the squared distances to them."""
    lengths = np.einsum("se,se->s", profiles, profiles)

    def search(block: slice) -> tuple[np.ndarray, np.ndarray]:
        squares = (-2 * profiles[block]) @ profiles.T
        squares += lengths
        np.fill_diagonal(squares[:, block], np.inf)
        nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
        found = np.take_along_axis(squares, nearest, axis=1) + lengths[block, None]
        order = np.argsort(found, axis=1)
        return np.take_along_axis(nearest, order, 1), np.take_along_axis(found, order, 1)

    blocks = slices(len(profiles), max(BLOCK_ENTRIES // len(profiles), 1))
    neighbours, squares = map(np.vstack, zip(*parallel_map(search, blocks), strict=True))
    return neighbours, np.maximum(squares, 0).astype(np.float64)
