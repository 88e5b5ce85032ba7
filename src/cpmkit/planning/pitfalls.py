"""Five ways in which CPM misleads, each simulated beside the sound analysis."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import stdtr

from cpmkit.audit.halves import MEASURE, HalvesTest, half_folds
from cpmkit.data.covariates import Covariates
from cpmkit.inference.nulls import Shuffles
from cpmkit.inference.stability import agreement
from cpmkit.kernels.design import no_covariates
from cpmkit.kernels.parallel import threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.pipeline import Selected, fit_folds
from cpmkit.methods.kernel_ridge import KernelRidge
from cpmkit.methods.linear import CONNECTOME, COVARIATES, NETWORKS, variants_of
from cpmkit.methods.metrics import Key, Scores, pool, score
from cpmkit.options import Options
from cpmkit.progress import Progress, reporting
from cpmkit.simulate import BlockData, block_model, weighted_edge_model
from cpmkit.simulate.checks import check_whole
from cpmkit.study.splits import Fold
from cpmkit.targets import Continuous

THRESHOLD = 0.01
N_SPLITS = 100
N_RIDGE_SPLITS = 40  # each costs a decomposition
TEST_SHARE = 0.2
SIGNAL_WEIGHTS = (0, 0.2, 0.3, 0.4, 0.6, 1)
HELD_OUT_R = Key("connectome", "both", "r")

Rows = list[dict[str, float]]


@dataclass(frozen=True, repr=False)
class Pitfalls:
    """`tables` maps each pitfall's name to its measurements, with a row per data set."""

    tables: dict[str, pd.DataFrame]

    @property
    def summary(self) -> pd.DataFrame:
        """`pitfall`, `measure`, `mean`, `sd` and `median` over data sets, at the full signal."""
        parts = []
        for table in self.tables.values():
            if "signal" in table:
                table = table[table["signal"] == max(SIGNAL_WEIGHTS)].drop(columns="signal")
            measures = table.drop(columns="dataset").agg(["mean", "std", "median"]).T
            parts.append(measures.rename(columns={"std": "sd"}))
        return pd.concat(parts, keys=list(self.tables), names=["pitfall", "measure"]).reset_index()

    def __repr__(self) -> str:
        return self.summary.to_string(index=False, float_format="{:.3g}".format)


def simulate_pitfalls(
    *, n_datasets: int = 20, random_state: int = 0, progress: Progress | None = None
) -> Pitfalls:
    """Simulate the five pitfalls.

    CPM uses Pearson's r, p < 0.01, z-scored edges and 100 random 80/20 splits (40 beside ridge).

    Parameters
    ----------
    n_datasets : int
        For each pitfall. `screening` gets ten times as many, and `leakage` twice as many.
    random_state : int
    progress : callable, optional
        Called with the stage, steps done, steps in all and seconds left.

    Returns
    -------
    Pitfalls
        With the tables `screening`, `stability`, `leakage`, `confound` and `equal_weights`.
    """
    check_whole(2, n_datasets=n_datasets)
    check_whole(0, random_state=random_state)
    rng = np.random.default_rng(random_state)
    # Screening alone is cheap, and the leaky score varies much between data sets.
    each_round = ["screening"] * 10 + list(SIMULATIONS)[1:]
    steps = each_round * n_datasets + ["leakage"] * n_datasets
    measured: dict[str, list[Rows]] = {name: [] for name in SIMULATIONS}
    with threads(1):  # these designs are too small to gain from more
        for name in reporting(steps, "Data sets", progress):
            measured[name].append(SIMULATIONS[name](int(rng.integers(2**32))))
    return Pitfalls({name: _table(datasets) for name, datasets in measured.items()})


def _table(datasets: list[Rows]) -> pd.DataFrame:
    numbered = enumerate(datasets, start=1)
    return pd.DataFrame([{"dataset": number, **row} for number, rows in numbered for row in rows])


def _screening(seed: int) -> Rows:
    p = _whole_sample_p_values(block_model(120, 3000, loading=0, random_state=seed))
    return [{"edges_passing": (p < THRESHOLD).sum(), "smallest_p": p.min()}]


def _stability(seed: int) -> Rows:
    # One seed gives the same edges at every weight, so the targets share one pass of the engine.
    sweep = [
        block_model(200, 800, signal=(weight, weight), noise_sd=1.25, random_state=seed)
        for weight in SIGNAL_WEIGHTS
    ]
    sample, targets = _sample_of(sweep[0].edges), np.array([data.target for data in sweep])
    scores, fitted = _cross_validate(sample, targets, _random_splits(sample, seed))
    jaccard = agreement(fitted.selected, sample.n_edges)[1]["jaccard"][:, NETWORKS.index("both")]
    options = replace(_options_for(sample), random_state=seed)
    null = Shuffles(sample, targets[0], seed)
    halves = HalvesTest(sample, half_folds(sample, options), options, null).overlap(targets)
    columns = {
        "signal": SIGNAL_WEIGHTS,
        "held_out_r": scores[HELD_OUT_R],
        "jaccard_splits": jaccard,
        "jaccard_halves": halves[f"{MEASURE}/both"],
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _leakage(seed: int) -> Rows:
    data = block_model(120, 1500, n_blocks=30, loading=0.7, random_state=seed)
    sample = _sample_of(data.edges)
    folds = _random_splits(sample, seed)
    proper, _ = _cross_validate(sample, data.target[None], folds)
    # The mistake on show: the test subjects' targets help to choose the edges.
    passed = _whole_sample_p_values(data) < THRESHOLD
    positive = data.target @ data.edges > 0
    networks = np.array([passed & positive, passed & ~positive])
    leaky, _ = _cross_validate(sample, data.target[None], folds, networks)
    return [{"proper_r": proper[HELD_OUT_R][0], "leaky_r": leaky[HELD_OUT_R][0]}]


def _confound(seed: int) -> Rows:
    data = block_model(180, 800, confound_x=1.1, confound_y=1.3, random_state=seed)
    sample = _sample_of(data.edges)
    folds = _random_splits(sample, seed)
    confound = Covariates(data.confound[:, None], ("confound",), (None,), (False,))
    raw, _ = _cross_validate(sample, data.target[None], folds)
    adjusted, _ = _cross_validate(replace(sample, covariates=confound), data.target[None], folds)
    return [
        {
            "raw_r": raw[HELD_OUT_R][0],
            "confound_r": adjusted[Key(*COVARIATES, "r")][0],
            "adjusted_r": adjusted[Key("increment", "both", "partial_r")][0],
        }
    ]


def _equal_weights(seed: int) -> Rows:
    data = weighted_edge_model(250, 800, random_state=seed)
    sample, targets = _sample_of(data.edges), data.target[None]
    folds = _random_splits(sample, seed)[:N_RIDGE_SPLITS]
    cpm = _cross_validate(sample, targets, folds)[0][HELD_OUT_R][0]
    options = replace(_options_for(sample), standardize=False)  # the edges are on one scale
    fits = KernelRidge(options).fit(sample, folds, targets, (CONNECTOME,)).fits
    ridge = score(pool(sample, folds, fits, targets, (CONNECTOME,)), by_rank=False)[HELD_OUT_R][0]
    return [{"cpm_r": cpm, "ridge_r": ridge, "ridge_gain": ridge - cpm}]


SIMULATIONS: dict[str, Callable[[int], Rows]] = {
    "screening": _screening,
    "stability": _stability,
    "leakage": _leakage,
    "confound": _confound,
    "equal_weights": _equal_weights,
}


def _whole_sample_p_values(data: BlockData) -> np.ndarray:
    df = len(data.target) - 2
    r = data.target @ data.edges / len(data.target)
    return 2 * stdtr(df, -np.abs(r) * np.sqrt(df / (1 - r**2)))


def _sample_of(edges: np.ndarray) -> Sample:
    return Sample(edges, np.arange(len(edges)), no_covariates(len(edges)), Continuous())


def _options_for(sample: Sample) -> Options:
    options = Options(threshold=THRESHOLD, standardize=True)
    return options.resolve(has_covariates=sample.has_covariates, has_nodes=False)


def _random_splits(sample: Sample, seed: int) -> list[Fold]:
    rng, n_subjects = np.random.default_rng([seed, 1]), sample.n_subjects
    tested = (rng.permutation(n_subjects) < TEST_SHARE * n_subjects for _ in range(N_SPLITS))
    return [Fold(np.flatnonzero(~test), np.flatnonzero(test), k) for k, test in enumerate(tested)]


def _cross_validate(
    sample: Sample, targets: np.ndarray, folds: list[Fold], networks: np.ndarray | None = None
) -> tuple[Scores, Selected]:
    variants = variants_of(sample.has_covariates, ("both",))
    fitted = fit_folds(sample, folds, targets, variants, _options_for(sample), networks=networks)
    return score(pool(sample, folds, fitted.fits, targets, variants), by_rank=False), fitted
