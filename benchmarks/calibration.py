"""How often each test gives p ≤ 0.05 in random studies without an effect.

Options are the defaults but for the design's folds and 99 permutations, with which a test can be
exact at 0.05. Exits with 1 if a test rejects more than 5.4% overall, or if a pair of design
features lifts it over 5% + 3.7 standard errors.
"""

import sys
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.designs import FEATURES, SIZES, Design, Population
from benchmarks.simulation import parser_for, prepare, repeat
from benchmarks.tables import header, row
from cpmkit.analysis.validation import Estimates, headline_of
from cpmkit.errors import InputError
from cpmkit.inference.p_values import p_values
from cpmkit.inference.permutation_test import PermutationTest
from cpmkit.inference.stability import agreement
from cpmkit.inference.subnetworks import score_edges
from cpmkit.methods.linear import variants_of
from cpmkit.methods.metrics import pool, score
from cpmkit.methods.registry import method_of
from cpmkit.study.sample import sample_of

ALPHA = 0.05
HIGHEST_RATE, HIGHEST_EXCESS = 0.054, 3.7
SUBNETWORK_TESTS = {
    "NBS": {"subnetwork_test": "nbs"},
    "NBS, intensity": {"subnetwork_test": "nbs", "nbs_statistic": "intensity"},
    "TFCE": {"subnetwork_test": "tfce"},
}
TESTS = ["headline", "p_fwer", *SUBNETWORK_TESTS]


def smallest_p_values(**arguments: Any) -> dict[str, float]:
    """Each test's smallest p-value, as `analyze` gives it, but all from one pass of the engine."""
    study, splits, options = prepare(**{"n_permutations": 99} | arguments)
    sample, folds = sample_of(study), splits.folds
    variants = variants_of(sample.has_covariates, ("both",))
    test = PermutationTest.of(sample, study.target, splits, variants, method_of(options))
    if test.null.is_too_narrow():
        return {}
    targets = np.vstack([study.target, test.null.draw(0, options.n_permutations)])
    fitted = test.method.fit(sample, folds, targets, variants, probe=test.probe)
    statistics = test.statistics(fitted, targets)

    observed = [
        held.columns(slice(0, 1)) for held in pool(sample, folds, fitted.fits, targets, variants)
    ]
    values = {key: value[0] for key, value in score(observed).items()}
    key = headline_of(Estimates(observed, values, {}))
    tested = {
        "headline": statistics[str(key)] * (1 if key.measure.larger_is_better else -1),
        "p_fwer": statistics["max_abs_r"],
    }
    if sample.graph is not None:
        counted, _ = agreement(fitted.selected, sample.n_edges)
        for name, settings in SUBNETWORK_TESTS.items():
            scored = score_edges(counted, len(folds), sample.graph, replace(options, **settings))
            tested[name] = sample.kind.by_column(scored.strongest()).max(axis=(1, 2))
    found = {name: float(p_values(column[0], column[1:])) for name, column in tested.items()}
    return found if fitted.selected.sizes[: sample.kind.width].any() else found | {"headline": 1.0}


def random_study(seed: int, effect: float = 0.0, **fixed: Any) -> dict[str, Any]:
    """A random design's features, and its p-values unless cpmkit refuses it or gives none."""
    rng = np.random.default_rng(seed)
    fewest, beyond = SIZES["nodes"][0], SIZES["nodes"][-1]
    nodes = int(fewest * (beyond / fewest) ** rng.random() ** 2)  # mostly few, to spare time
    design = Design.draw(rng, **{"nodes": nodes} | fixed)
    population = Population(design, effect, rng)
    try:
        found = smallest_p_values(
            **population.study(rng), **population.options(), random_state=seed
        )
    except InputError:
        found = {}
    return design.features() | found


def rates_by(studies: pd.DataFrame, n_features: int) -> pd.DataFrame:
    """Each test's rate, and `n`, for every combination of the levels of so many features."""
    rejected = studies[TESTS] <= ALPHA
    rows = {}
    for names in combinations([*FEATURES, *SIZES], n_features):
        for levels, part in rejected.groupby([studies[name] for name in names]):
            label = ", ".join(f"{name}: {level}" for name, level in zip(names, levels, strict=True))
            rows[label] = {"n": len(part), **part.mean()}
    return pd.DataFrame(rows).T


def draw_rates(rates: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    shown = ["headline", "p_fwer", "NBS", "TFCE"]
    figure = Figure(figsize=(9, 8), layout="constrained")
    for axes, test in zip(figure.subplots(1, len(shown), sharey=True), shown, strict=True):
        margin = 196 * np.sqrt(rates[test] * (1 - rates[test]) / rates["n"])
        axes.errorbar(100 * rates[test], rates.index, xerr=margin, fmt="o", markersize=4)
        axes.axvline(100 * ALPHA, color="firebrick", linewidth=1)
        axes.set(title=test, xlim=(0, 10), ylim=(len(rates), -1))
        axes.tick_params(labelsize=8)
    figure.supxlabel("% of studies without an effect that gave p ≤ 0.05, with 95% intervals")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = parser_for(__doc__, n_datasets=10_000)
    parser.add_argument("--name", default="null", help="another name gives other seeds")
    parser.add_argument("--effect", type=float, default=0.0, help="plant an effect of this R²")
    parser.add_argument("--figure", type=Path, help="draw the rates by feature into this file")
    given = parser.parse_args()
    measure = partial(random_study, effect=given.effect)
    drawn = repeat(given.name, measure, given.n_datasets, given.cache)
    studies = drawn.dropna(subset="headline")
    print(f"{len(drawn) - len(studies)} of {len(drawn):,} studies were refused or not tested.")

    overall, pairs = (studies[TESTS] <= ALPHA).mean(), rates_by(studies, 2)
    excess = (pairs[TESTS] - ALPHA).div(np.sqrt(ALPHA * (1 - ALPHA) / pairs["n"]), axis=0)
    header("test", "% with p ≤ 0.05", "worst pair of features", "its %", "studies", "excess in SE")
    for test in TESTS:
        worst = excess[test].idxmax()
        rate, count = pairs.loc[worst, [test, "n"]]
        figures = f"{100 * rate:.1f}", f"{count:.0f}", f"{excess[test].max():.1f}"
        row(test, f"{100 * overall[test]:.1f}", worst, *figures)
    if given.figure:
        draw_rates(rates_by(studies, 1), given.figure)
    too_high = overall.max() > HIGHEST_RATE or excess.max(axis=None) > HIGHEST_EXCESS
    sys.exit(int(too_high and not given.effect))


if __name__ == "__main__":
    main()
