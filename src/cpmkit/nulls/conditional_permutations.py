"""The conditional null of classes: permutations that keep their link with the covariates."""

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
    """

    method = "conditional permutations that keep the link of the classes with the covariates"

    def __init__(self, sample: Sample, target: np.ndarray, seed: int) -> None:
        # Chains that share random numbers drift together, which would make unlike targets alike.
        seed = sample.shared.own_seed if sample.shared else seed
        super().__init__(target, seed)
        rng = np.random.default_rng([seed, 1])
        exchange = Exchange(sample.n_subjects, sample.groups, sample.strata)
        self.sweeps = [swaps for _ in range(N_SWEEPS) for swaps in exchange.swaps(rng)]
        basis = _with_group_means(null_terms(sample, target).basis, sample)
        self.terms = np.ascontiguousarray(basis.T / np.sqrt(SLACK * target.var()))
        self.hub, self.drift = target[None].astype(np.int8), self._data_less_anchor(rng)[None]
        self._walk(self.hub, self.drift, [swaps[:, ::-1] for swaps in self.sweeps[::-1]], rng)

    def _data_less_anchor(self, rng: np.random.Generator) -> np.ndarray:
        """Swaps wear the link away. Pilot chains tell how far the anchor must make up for that."""
        labels = self.target[None].astype(np.int8).repeat(BLOCK, axis=0)
        drift, gap = np.zeros((BLOCK, self.terms.shape[1])), np.zeros(self.terms.shape[1])
        for part in np.array_split(np.arange(len(self.sweeps)), N_PILOT_ROUNDS):
            self._walk(labels, drift, [self.sweeps[index] for index in part], rng)
            moved = drift.mean(axis=0) - gap
            drift, gap = drift + moved, gap + moved
        return gap

    def _block(self, rng: np.random.Generator) -> np.ndarray:
        labels = self.hub.repeat(BLOCK, axis=0)
        self._walk(labels, self.drift.repeat(BLOCK, axis=0), self.sweeps, rng)
        return labels.astype(np.float64)

    def _walk(
        self,
        labels: np.ndarray,
        drift: np.ndarray,
        sweeps: list[np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        for swaps in sweeps:
            chances = rng.random((len(labels), swaps.shape[1]), dtype=np.float32)
            _swap(labels, drift, np.ascontiguousarray(swaps), chances, self.terms)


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
) -> None:
    """One sweep of each chain, in place. A chain's density has the factor exp(−‖drift‖² / 2).

    `labels` is chains × subjects, and `drift` is labels @ terms, less the anchor.
    """
    moved = np.empty(terms.shape[1])
    for chain in range(len(labels)):
        for pair in range(swaps.shape[1]):
            gain, differ = 0.0, False
            for member in range(swaps.shape[2]):
                first, second = swaps[0, pair, member], swaps[1, pair, member]
                change = labels[chain, second] - labels[chain, first]
                if change:
                    for term in range(len(moved)):
                        before = moved[term] if differ else drift[chain, term]
                        moved[term] = before + change * (terms[first, term] - terms[second, term])
                    differ = True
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
