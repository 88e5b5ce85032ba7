"""From the screen's evidence to networks: thresholds, corrections, sparsity and components."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from cpmkit.kernels.components import keep_large_components
from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.moments import EdgeSummary
from cpmkit.kernels.parallel import kernel, parallel_map
from cpmkit.kernels.products import Demand
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.screen import critical_r, screen, screen_by_function, surprise
from cpmkit.options import Options, as_tuple

STRICTEST_FIRST = ("bonferroni", "sidak", "holm", "fdr_by", "fdr_bh", None)


class Rule(NamedTuple):
    """One candidate for tuning."""

    threshold: float | None = None
    correction: str | None = None
    sparsity: float | None = None


def rules_of(options: Options) -> list[Rule]:
    """The candidates, strictest first."""
    if options.sparsity is not None:
        return [Rule(sparsity=sparsity) for sparsity in sorted(set(as_tuple(options.sparsity)))]
    corrections = sorted(set(as_tuple(options.correction)), key=STRICTEST_FIRST.index)
    return [Rule(*pair) for pair in product(sorted(set(as_tuple(options.threshold))), corrections)]


def are_graded(rules: list[Rule]) -> bool:
    """Whether the rules need each candidate's evidence. One plain threshold does not."""
    return len(rules) > 1 or any(rule.correction or rule.sparsity for rule in rules)


@dataclass(frozen=True)
class Choices:
    """What each rule would select."""

    candidates: EdgeSets  # rows × sets × sign
    floors: np.ndarray  # rules × rows × sets × sign: the evidence that an edge must exceed
    summary: EdgeSummary
    peaks: np.ndarray | None  # per column, the largest |r| in the probe

    def select(self, rules: np.ndarray, sample: Sample, options: Options) -> EdgeSets:
        """The networks under a rule for each column and set."""
        rules = rules.repeat(sample.kind.width, axis=0)
        floors = np.take_along_axis(self.floors, rules[None, :, :, None], axis=0)
        return _filtered(self.candidates, floors, sample, options)

    def select_by_each(self, sample: Sample, options: Options) -> EdgeSets:
        """The networks under every rule: rule k of column c is column c × n_rules + k."""
        by_column, n_rules = sample.kind.by_column, len(self.floors)
        rows = by_column(np.arange(self.candidates.shape[0])).repeat(n_rules, axis=0).ravel()
        floors = by_column(self.floors.swapaxes(0, 1)).swapaxes(1, 2)
        return _filtered(self.candidates[rows], floors, sample, options)


def _filtered(
    candidates: EdgeSets, floors: np.ndarray, sample: Sample, options: Options
) -> EdgeSets:
    # Candidates without evidence were screened for the one rule.
    selected = candidates if candidates.evidence is None else candidates.above(floors)
    if options.connected_components and sample.graph is not None:
        return keep_large_components(selected, sample.graph, options.connected_components)
    return selected


def survey(
    sample: Sample,
    sets: list[TrainingSet],
    targets: np.ndarray,
    options: Options,
    probe: TrainingSet | None = None,
) -> Choices:
    """Screen once for all rules. The largest |r| in a `probe` set comes from the same product."""
    rules = rules_of(options)
    own = slice(len(sets))
    if callable(options.statistic):
        screened = screen_by_function(sample, sets, targets, options)
    else:
        everything = [*sets, probe] if probe else sets
        screened = screen(
            sample, everything, targets, _demand(sets, targets, rules, probe), options
        )
    candidates = screened.candidates[:, own]
    n_eligible = screened.summary.eligible[own].sum(axis=1)

    if options.sparsity is not None:
        wanted = np.maximum(np.round(np.outer([rule.sparsity for rule in rules], n_eligible)), 1)
        if not callable(options.statistic):
            candidates = _top_up(candidates, wanted[-1], sample, sets, targets, options)
        floors = np.stack([_sparsity_floors(candidates, counts) for counts in wanted])
    else:
        floors = np.empty((len(rules), *candidates.shape))
        for index, training in enumerate(sets):
            critical: Callable[..., np.ndarray] = (
                surprise if callable(options.statistic) else partial(critical_r, training=training)
            )
            for floor, rule in zip(floors, rules, strict=True):
                floor[:, index] = _p_floors(candidates[:, index], rule, n_eligible[index], critical)
    return Choices(candidates, floors, screened.summary, screened.peaks if probe else None)


def peak_correlations(
    sample: Sample, probe: TrainingSet, targets: np.ndarray, options: Options
) -> np.ndarray:
    """Per column, the largest |r| of any edge, where there is no product to share."""
    return screen(sample, [probe], targets, _demand([], targets, [], probe), options).peaks


def correlations(
    sample: Sample, sets: list[TrainingSet], target: np.ndarray, options: Options
) -> np.ndarray:
    """Sets × edges: every partial correlation with one target; NaN where not eligible."""
    # Exact where an edge could be a peak; elsewhere float32 is as good as the table needs.
    exact_from = np.array([critical_r(0.05, training) for training in sets])
    demand = _exact_demand(np.zeros((len(sets), 1)))._replace(exact_from=np.minimum(exact_from, 1))
    found = screen(sample, sets, target[None], demand, options).candidates[0]
    r = np.full((len(sets), sample.n_edges), np.nan)
    assert found.evidence is not None
    for index, sign in np.ndindex(found.shape):
        span = slice(*found.spans[index, sign])
        r[index, found.edges[span]] = found.evidence[span] * (1 - 2 * sign)
    return r


def _exact_demand(floors: np.ndarray) -> Demand:
    n_sets = len(floors)
    return Demand(floors, np.zeros((n_sets, 0)), np.zeros(n_sets), np.zeros(n_sets, dtype=bool))


def _first_guess(sparsity: float) -> float:
    """A two-sided p that usually lets enough edges of each sign through."""
    return min(4 * sparsity, 1.0)


def _demand(
    sets: list[TrainingSet], targets: np.ndarray, rules: list[Rule], probe: TrainingSet | None
) -> Demand:
    p_values = np.array([rule.threshold or _first_guess(rule.sparsity or 0) for rule in rules])
    corrected = [rule.threshold or 0 for rule in rules if rule.correction]
    n_sets = len(sets) + (probe is not None)
    cuts, exact_from = np.zeros((n_sets, max(len(rules), 1))), np.zeros(n_sets)
    for index, training in enumerate(sets):
        cuts[index] = critical_r(p_values, training)
        if corrected:  # a corrected cut-off is not known yet, but nearly always lies beyond this
            exact_from[index] = critical_r(max(corrected) / 50, training)
        elif rules[0].sparsity is None:
            exact_from[index] = np.inf
    # An edge must exceed its cut-off.
    floors = np.nextafter(cuts.min(axis=1, keepdims=True), np.inf).repeat(len(targets), axis=1)
    return Demand(floors, cuts, exact_from, np.arange(n_sets) >= len(sets), are_graded(rules))


def _p_floors(
    candidates: EdgeSets, rule: Rule, n_eligible: int, critical: Callable[..., np.ndarray]
) -> np.ndarray:
    """Each correction is a cut-off that depends on k, the number of edges that it lets pass."""
    alpha, m = rule.threshold or 0, max(n_eligible, 1)
    if rule.correction is None:
        return critical(alpha)
    if rule.correction == "bonferroni":
        return critical(alpha / m)
    if rule.correction == "sidak":
        return critical(-np.expm1(np.log1p(-min(alpha, 1 - 1e-16)) / m))
    n_candidates = candidates.sizes.sum(axis=1)
    k = np.arange(n_candidates.max(initial=0) + 1)
    if rule.correction == "holm":
        cuts, start = critical(alpha / np.maximum(m - k, 1)), np.zeros_like(n_candidates)
    else:
        harmonic = (1 / np.arange(1, m + 1)).sum() if rule.correction == "fdr_by" else 1
        cuts, start = critical(alpha * np.maximum(k, 1) / (m * harmonic)), n_candidates
    return _settle(candidates.evidence, candidates.spans, cuts.astype(np.float32), start)[:, None]


def _top_up(
    candidates: EdgeSets,
    wanted: np.ndarray,
    sample: Sample,
    sets: list[TrainingSet],
    targets: np.ndarray,
    options: Options,
) -> EdgeSets:
    """Screen again, ever more loosely, the columns that have too few candidates of a sign."""
    p = _first_guess(max(as_tuple(options.sparsity)))
    while p < 1 and (short := np.asarray(candidates.sizes.min(axis=2) < wanted)).any():
        p = min(3 * p, 1.0)
        columns = np.flatnonzero(short.any(axis=1))
        floors = np.array([critical_r(p, training) for training in sets])
        demand = _exact_demand(np.where(short[columns], floors, np.inf).T.copy())
        again = screen(sample, sets, targets[columns], demand, options).candidates
        joined = EdgeSets.concatenate([candidates, again], axis=0)
        candidates = joined[: len(targets)]
        candidates.spans[short] = joined.spans[len(targets) :][short[columns]]
    return candidates


def _sparsity_floors(candidates: EdgeSets, wanted: np.ndarray) -> np.ndarray:
    """Just under the k-th strongest evidence, so that edges tied with it pass too."""
    floors = np.zeros(candidates.shape, dtype=np.float32)

    def fill(index: int) -> None:
        spans = candidates.spans[:, index].reshape(-1, 2)
        floors[:, index] = _kth(candidates.evidence, spans, int(wanted[index])).reshape(-1, 2)

    parallel_map(fill, range(len(wanted)))
    return np.nextafter(floors, np.float32(0))


@kernel
def _kth(evidence: np.ndarray, spans: np.ndarray, k: int) -> np.ndarray:
    """Each set's k-th largest value, by bisecting the bits: positive floats sort like integers."""
    bits = evidence.view(np.int32)
    kth = np.zeros(len(spans), dtype=np.int32)
    for index in range(len(spans)):
        values = bits[spans[index, 0] : spans[index, 1]]
        for bit in range(30, -1, -1):
            trial, count = np.int32(kth[index] | (1 << bit)), 0
            for entry in range(len(values)):
                count += values[entry] >= trial
            if count >= k:
                kth[index] = trial
    return kth.view(np.float32)


@kernel
def _settle(
    evidence: np.ndarray, spans: np.ndarray, cuts: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Repeat k ← edges beyond cuts[k]. From 0 this steps down, and from the top it steps up."""
    floors = np.empty(len(spans), dtype=np.float32)
    for column in range(len(spans)):
        k, previous = start[column], -1
        while k != previous:
            previous, k = k, 0
            for sign in range(2):
                values = evidence[spans[column, sign, 0] : spans[column, sign, 1]]
                for entry in range(len(values)):
                    k += values[entry] > cuts[previous]
        floors[column] = cuts[k]
    return floors
