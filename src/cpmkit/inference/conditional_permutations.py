"""The conditional null of classes: permutations that keep their link with the covariates."""

import numpy as np
from scipy.linalg import orth
from scipy.special import expit

from cpmkit.engine.design import RANK_TOLERANCE, TrainingSet
from cpmkit.engine.parallel import kernel
from cpmkit.engine.sample import Sample
from cpmkit.inference.draws import BLOCK, Null
from cpmkit.inference.exchange import Exchange
from cpmkit.inference.null_terms import null_terms

N_SWEEPS, N_SWEEPS_FITTED = 40, 10
SLACK = 0.2  # the tether's variance, as a share of the target's
PENALTY = 0.1  # per sweep, on each z-scored term: enough to keep the odds finite


class ConditionalPermutations(Null):
    """The conditional permutation test of Berrett et al. (2020), under a logistic model.

    Sweeps of pairwise swaps run backwards from the data to a hub, and forwards from there to each
    draw, so a chain that mixes slowly costs power and not level.

    The odds are fitted to the data, so free draws would add a second helping of chance to the link
    with the covariates. A tether keeps each draw's projection on the terms near the data's.
    """

    method = "conditional permutations under a logistic model of the covariates"

    def __init__(self, sample: Sample, target: np.ndarray, seed: int) -> None:
        super().__init__(target, seed)
        rng = np.random.default_rng([seed, 1])
        exchange = Exchange(sample.n_subjects, sample.groups, sample.strata)
        sweeps = [list(exchange.swaps(rng)) for _ in range(N_SWEEPS)]
        self.sweeps = [swaps for sweep in sweeps for swaps in sweep]
        basis = _with_group_means(null_terms(sample, target).basis, sample)
        fitted = [swaps for sweep in sweeps[:N_SWEEPS_FITTED] for swaps in sweep]
        self.log_odds = fit_log_odds(target, basis.T * np.sqrt(len(target)), fitted)
        self.terms = np.ascontiguousarray(basis.T / np.sqrt(SLACK * target.var()))
        self.hub = target[None].astype(np.int8)
        self.drift = np.zeros((1, len(basis)))
        self._walk(self.hub, self.drift, [swaps[:, ::-1] for swaps in self.sweeps[::-1]], rng)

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
            _swap(labels, drift, np.ascontiguousarray(swaps), chances, self.log_odds, self.terms)


def _with_group_means(basis: np.ndarray, sample: Sample) -> np.ndarray:
    """A covariate may act otherwise between groups than within, and once for a whole group."""
    groups = sample.groups
    if groups is None:
        return basis
    sizes = np.bincount(groups)[groups]
    linear = TrainingSet.of(sample.covariates, np.arange(sample.n_subjects)).basis
    means = np.array([np.bincount(groups, term)[groups] / sizes for term in linear])
    return orth(np.vstack([basis, means, means / sizes]).T, RANK_TOLERANCE).T


def fit_log_odds(target: np.ndarray, terms: np.ndarray, sweeps: list[np.ndarray]) -> np.ndarray:
    """The log odds under which the data best beat these swaps. `terms` is subjects × terms.

    Whatever a swap leaves alone, such as a stratum's or a family's share of cases, drops out.
    """
    lost = [np.empty((0, terms.shape[1]))]
    for first, second in sweeps:
        change = target[first] - target[second]
        differ = change.any(axis=1)
        gaps = terms[first[differ]] - terms[second[differ]]
        lost.append(np.einsum("pm,pmt->pt", change[differ], gaps))
    margins, weights = np.vstack(lost), np.zeros(terms.shape[1])
    penalty = PENALTY * N_SWEEPS_FITTED
    for _ in range(50):  # Newton's method
        wrong = expit(-margins @ weights)
        curvature = (margins.T * (wrong * (1 - wrong))) @ margins + penalty * np.eye(len(weights))
        step = np.linalg.solve(curvature, wrong @ margins - penalty * weights)
        weights += step
        if np.abs(step).max() < 1e-4:
            break
    return terms @ weights


@kernel
def _swap(
    labels: np.ndarray,
    drift: np.ndarray,
    swaps: np.ndarray,
    chances: np.ndarray,
    log_odds: np.ndarray,
    terms: np.ndarray,
) -> None:
    """One sweep of each chain, in place. A chain's density has the factor exp(−‖drift‖² / 2).

    `labels` is chains × subjects, and `drift` is (labels − the data) @ terms.
    """
    moved = np.empty(terms.shape[1])
    for chain in range(len(labels)):
        for pair in range(swaps.shape[1]):
            gain, differ = 0.0, False
            for member in range(swaps.shape[2]):
                first, second = swaps[0, pair, member], swaps[1, pair, member]
                change = labels[chain, second] - labels[chain, first]
                if change:
                    gain += change * (log_odds[first] - log_odds[second])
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
