"""Kernel ridge and the elastic net: the level of their tests, and kernel ridge's speed and bound.

`speed` and `anchors` read ABIDE. Times are the process's CPU seconds, on one thread.
"""

from argparse import Namespace
from functools import partial
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import cpmkit
from benchmarks import simulation
from benchmarks.designs import ABIDE, DAMAGED_OR_DUPLICATE, Design, Population
from benchmarks.tables import header, row
from cpmkit.analysis.validation import Estimates, headline_of
from cpmkit.audit.halves import half_folds
from cpmkit.audit.patterns import NAME, PatternTest
from cpmkit.errors import InputError
from cpmkit.inference.p_values import p_values
from cpmkit.inference.permutation_test import PermutationTest
from cpmkit.methods import kernel_ridge
from cpmkit.methods.cpm.ridge import PENALTIES
from cpmkit.methods.linear import variants_of
from cpmkit.methods.metrics import pool, score
from cpmkit.methods.registry import method_of
from cpmkit.options import Options
from cpmkit.study.build import Study
from cpmkit.study.sample import sample_of
from cpmkit.study.splits import Fold, Splits


def null_study(seed: int, model: str, settings: dict[str, Any], **fixed: Any) -> dict[str, float]:
    """Each test's p-value in a random design without an effect."""
    rng = np.random.default_rng(seed)
    population = Population(Design.draw(rng, **fixed), 0.0, rng)
    given = population.options() | settings | {"model": model, "random_state": seed}
    if model == kernel_ridge.KernelRidge.name:
        given.pop("threshold", None)
    try:
        return _p_values(*simulation.prepare(**population.study(rng), **given))
    except InputError:
        return {}


def _p_values(study: Study, splits: Splits, options: Options) -> dict[str, float]:
    sample, folds, method = sample_of(study), splits.folds, method_of(options)
    variants = variants_of(sample.has_covariates, ("both",))
    test = PermutationTest.of(sample, study.target, splits, variants, method)
    if test.null.is_too_narrow():
        return {}
    fitted, observed, nulls = test.run(0, options.n_permutations, with_observed=True)
    repeats = pool(sample, folds, fitted.fits, study.target[None], variants)
    key = headline_of(Estimates(repeats, {k: v[0] for k, v in score(repeats).items()}, {}))
    found = {
        "headline": p_values(observed[str(key)][0], nulls[str(key)], key.measure.larger_is_better),
        "p_fwer": p_values(observed["max_abs_r"][0], nulls["max_abs_r"]),
    }
    halves = tuple(Fold(half.train, half.train) for half in half_folds(sample, options))
    if halves and options.audit:
        targets = np.vstack([study.target, test.null.draw(0, options.n_permutations)])
        agreement = PatternTest(sample, halves, method, test.null).agreement(targets)[NAME]
        found["pattern"] = p_values(agreement[0], agreement[1:])
    return {name: float(p) for name, p in found.items()}


def level(given: Namespace) -> None:
    fixed = {name: v for name in ("subjects", "nodes", "folds") if (v := getattr(given, name))}
    settings = {"n_permutations": given.permutations or 99}
    if given.quick:
        settings |= {"cv": 3, "n_repeats": 1, "inner_cv": 3, "audit": False}
    header("model", "test", "studies", "p ≤ 0.05")
    for model in given.models:
        measure = partial(null_study, model=model, settings=settings, **fixed)
        name = f"{given.name} {model} {fixed} {settings}"
        found = simulation.repeat(name, measure, given.n_datasets, given.cache)
        for test in found.columns:
            p = found[test].dropna()
            row(model, test, len(p), f"{(p <= 0.05).sum()} ({(p <= 0.05).mean():.1%})")


def read_age() -> tuple[np.ndarray, np.ndarray]:
    """Of those without a missing edge, whom scikit-learn can take."""
    edges, people = np.load(ABIDE / "edges.npy"), pd.read_csv(ABIDE / "participants.tsv", sep="\t")
    kept = ~np.isnan(edges).any(axis=1) & ~people["SUB_ID"].isin(DAMAGED_OR_DUPLICATE)
    return edges[kept], people["AGE_AT_SCAN"][kept].to_numpy()


def speed(n_permutations: int, n_theirs: int) -> None:
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import KFold, permutation_test_score
    from threadpoolctl import threadpool_limits

    edges, age = read_age()
    folds = list(KFold(10, shuffle=True, random_state=0).split(edges))
    run = partial(cpmkit.analyze, edge_order="upper", audit=False, n_jobs=1)
    seconds = {}
    for model in ("linear", "kernel_ridge"):
        run(edges[:60], age[:60], model=model, n_permutations=19, n_repeats=1)  # loads the kernels
        began = process_time()
        run(edges, age, model=model, cv=folds, n_permutations=n_permutations)
        seconds[model] = process_time() - began
    ridge = RidgeCV(PENALTIES * edges.var(axis=0, ddof=1).sum())
    with threadpool_limits(1):
        began = process_time()
        permutation_test_score(ridge, edges.astype(float), age, cv=folds, n_permutations=n_theirs)
    scaled = (process_time() - began) * (n_permutations + 1) / (n_theirs + 1)
    seconds[f"RidgeCV, scaled from {n_theirs} permutation(s) and the observed run"] = scaled
    header(f"{len(age)} subjects, {n_permutations} permutations", "seconds", "× kernel ridge")
    for name, taken in seconds.items():
        row(name, f"{taken:.1f}", f"{taken / seconds['kernel_ridge']:.2f}")


def anchors() -> None:
    """What the bound on memory costs, with the bound lowered until ABIDE exceeds it."""
    edges, age = read_age()
    train, test = np.split(np.random.default_rng(0).permutation(len(age)), [800])

    def r(rows: np.ndarray, most: int) -> str:
        with patch.object(kernel_ridge, "MOST_ANCHORS", most):
            model = cpmkit.CPMRegressor(model="kernel_ridge").fit(edges[rows], age[rows])
        return f"{np.corrcoef(model.predict(edges[test]), age[test])[0, 1]:.3f}"

    header("anchors, of 800 subjects", "r, fitted on everyone", "r, fitted on so many alone")
    for most in (800, 400, 200):
        row(most, r(train, most), r(train[:most], most))


def main() -> None:
    parser = simulation.parser_for(__doc__, n_datasets=1000)
    parser.add_argument("part", choices=["level", "speed", "anchors"])
    parser.add_argument("--models", nargs="+", default=["kernel_ridge", "elastic_net"])
    parser.add_argument("--permutations", type=int, help="99 for level, 1,000 for speed")
    parser.add_argument("--their-permutations", type=int, default=1)
    parser.add_argument("--name", default="weighted", help="another name gives other seeds")
    parser.add_argument("--subjects", type=int, help="of level; random by default")
    parser.add_argument("--nodes", type=int, help="likewise")
    parser.add_argument("--folds", help="likewise")
    parser.add_argument("--quick", action="store_true", help="3 folds, 3 inner ones, no halves")
    given = parser.parse_args()
    match given.part:
        case "level":
            level(given)
        case "speed":
            speed(given.permutations or 1000, given.their_permutations)
        case "anchors":
            anchors()


if __name__ == "__main__":
    main()
