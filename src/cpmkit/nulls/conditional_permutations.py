"""Permutations of classes, or of censored times, that keep their link with the covariates."""

import numpy as np
from scipy.linalg import orth

from cpmkit.kernels.design import RANK_TOLERANCE, TrainingSet
from cpmkit.kernels.parallel import kernel
from cpmkit.kernels.sample import Sample
from cpmkit.nulls.draws import BLOCK, Null
from cpmkit.nulls.exchange import Exchange
from cpmkit.nulls.terms import null_terms

N_SWEEPS = 40
N_PILOT_ROUNDS = 8
SLACK = 0.2  # the tether's variance, as a share of the target's


class ConditionalPermutations(Null):
    """Permutations whose projection on the null's terms stays near the data's.

    Under a logistic model, those with the very same projection are equally likely. Too few of them
    exist, so a tether holds the projection near an anchor, placed so that the draws centre on the
    data. As in Berrett et al. (2020), sweeps of pairwise swaps run backwards from the data to a
    hub, and forwards from there to each draw. Slow mixing then costs power and not level.

    `scores` (any number × subjects) are the functions of the target whose projections are held.
    Without them the target is 0 or 1, and is its own score.
    """

    def __init__(
        self,
        sample: Sample,
        target: np.ndarray,
        seed: int,
        scores: np.ndarray | None = None,
        what: str = "classes",
    ) -> None:
        # Chains that share random numbers drift together, which would make unlike targets alike.
        seed = sample.shared.own_seed if sample.shared else seed
        super().__init__(target, seed)
        self.method = (
            f"conditional permutations that keep the link of the {what} with the covariates"
        )
        self.scores = target[:, None].copy() if scores is None else _whitened(scores)
        rng = np.random.default_rng([seed, 1])
        exchange = Exchange(sample.n_subjects, sample.groups, sample.strata)
        self.sweeps = [swaps for _ in range(N_SWEEPS) for swaps in exchange.swaps(rng)]
        coarse = target if scores is None else scores[0]  # which affords the terms of two classes
        basis = _with_group_means(null_terms(sample, coarse).basis, sample)
        self.terms = np.ascontiguousarray(basis.T / np.sqrt(SLACK * self.scores[:, 0].var()))
        self.hub = np.arange(len(target), dtype=np.int32)[None]
        self.drift = self._data_less_anchor(rng)[None]
        self._walk(self.hub, self.drift, [swaps[:, ::-1] for swaps in self.sweeps[::-1]], rng)

    def _data_less_anchor(self, rng: np.random.Generator) -> np.ndarray:
        """Swaps wear the link away. Pilot chains tell how far the anchor must make up for that."""
        labels, size = self.hub.repeat(BLOCK, axis=0), self.scores.shape[1] * self.terms.shape[1]
        drift, gap = np.zeros((BLOCK, size)), np.zeros(size)
        for part in np.array_split(np.arange(len(self.sweeps)), N_PILOT_ROUNDS):
            self._walk(labels, drift, [self.sweeps[index] for index in part], rng)
            moved = drift.mean(axis=0) - gap
            drift, gap = drift + moved, gap + moved
        return gap

    def _block(self, rng: np.random.Generator) -> np.ndarray:
        labels = self.hub.repeat(BLOCK, axis=0)
        self._walk(labels, self.drift.repeat(BLOCK, axis=0), self.sweeps, rng)
        return self.target[labels]

    def _walk(
        self,
        labels: np.ndarray,
        drift: np.ndarray,
        sweeps: list[np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        for swaps in sweeps:
            chances = rng.random((len(labels), swaps.shape[1]), dtype=np.float32)
            _swap(labels, drift, np.ascontiguousarray(swaps), chances, self.terms, self.scores)


def _whitened(scores: np.ndarray) -> np.ndarray:
    """Subjects × uncorrelated mixtures of the scores, all of one variance."""
    distinct, which = np.unique(scores.T, axis=0, return_inverse=True)
    mean = scores.mean(axis=1)
    _, singular, directions = np.linalg.svd(scores.T - mean, full_matrices=False)
    kept = singular > RANK_TOLERANCE * singular[0]
    if not kept.any():  # a new cohort may hold one class only
        return np.arange(scores.shape[1], dtype=np.float64)[:, None]
    return ((distinct - mean) @ (directions[kept].T / singular[kept]))[which.ravel()]


def _with_group_means(basis: np.ndarray, sample: Sample) -> np.ndarray:
    """A covariate may act otherwise between groups than within, and once for a whole group."""
    groups = sample.groups
    if groups is None:
        return basis
    sizes = np.bincount(groups)[groups]
    linear = TrainingSet.of(sample.covariates, np.arange(sample.n_subjects)).basis
    means = np.array([np.bincount(groups, term)[groups] / sizes for term in linear])
    return orth(np.vstack([basis, means, means / sizes]).T, RANK_TOLERANCE).T


@kernel
def _swap(
    labels: np.ndarray,
    drift: np.ndarray,
    swaps: np.ndarray,
    chances: np.ndarray,
    terms: np.ndarray,
    scores: np.ndarray,
) -> None:
    """One sweep of each chain, in place. A chain's density has the factor exp(−‖drift‖² / 2).

    `labels` is chains × subjects: whose target each holds. `drift` is their scores @ terms, less
    the anchor.
    """
    moved, n_terms = np.empty(drift.shape[1]), terms.shape[1]
    for chain in range(len(labels)):
        for pair in range(swaps.shape[1]):
            gain, differ = 0.0, False
            for member in range(swaps.shape[2]):
                first, second = swaps[0, pair, member], swaps[1, pair, member]
                for k in range(scores.shape[1]):
                    change = scores[labels[chain, second], k] - scores[labels[chain, first], k]
                    if not change:
                        continue
                    for term in range(0 if differ else len(moved)):
                        moved[term] = drift[chain, term]
                    differ, at = True, np.uint64(k * n_terms)
                    for term in range(np.uint64(n_terms)):
                        moved[at + term] += change * (terms[first, term] - terms[second, term])
            if not differ:
                continue
            for term in range(len(moved)):
                gain += (drift[chain, term] ** 2 - moved[term] ** 2) / 2
            if chances[chain, pair] * (1 + np.exp(-gain)) < 1:
                for term in range(len(moved)):
                    drift[chain, term] = moved[term]
                for member in range(swaps.shape[2]):
                    first, second = swaps[0, pair, member], swaps[1, pair, member]
                    held = labels[chain, first]
                    labels[chain, first], labels[chain, second] = labels[chain, second], held
