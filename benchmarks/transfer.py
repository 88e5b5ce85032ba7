"""Level and power of the transfer tests, in studies whose design is drawn at random.

python -m benchmarks.transfer --n-studies 1000 [--full-range]
"""

import argparse
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import cpmkit
from benchmarks.designs import FEATURES, Design, Population
from benchmarks.tables import header, row
from cpmkit.analysis.findings import Findings
from cpmkit.data.connectomes import as_connectomes
from cpmkit.options import Options
from cpmkit.study.build import build_study
from cpmkit.workflows.analyze import run_analysis
from cpmkit.workflows.transfer import Transfer

EFFECT = 0.5
QUICK = {"n_permutations": 199, "audit": False, "subnetwork_test": None, "n_jobs": 1}


def draw_design(rng: np.random.Generator, full_range: bool, **fixed: Any) -> Design:
    if not full_range:
        folds = rng.choice(
            ["10", "5 × 3", "sites", "tuned", "leave-one-out"], p=[0.32, 0.32, 0.2, 0.1, 0.06]
        )
        subjects = int(rng.integers(40, 61 if folds == "leave-one-out" else 161))
        fixed = {"subjects": subjects, "nodes": 20, "folds": str(folds)} | fixed
    return Design.draw(rng, **fixed)


def analyze(
    study: dict[str, Any],
    options: Options,
    measures: pd.DataFrame | None = None,
    scans: np.ndarray | None = None,
) -> Findings:
    """`cpmkit.analyze`, without its look for damaged subjects."""
    data = study | {"connectomes": as_connectomes(study["connectomes"], options)}
    built = build_study(**data, annotations=None, options=options, also_predict=measures)
    tested = None if scans is None else as_connectomes(scans, options)
    findings = run_analysis(built, options, inspect=False)
    return Transfer.of(built, tested).added_to(findings, options)


def relative(population: Population, effect: float, likeness: float, seed: int) -> Population:
    """The same people's other measure, of any shape, whose noise goes with the target's."""
    rng, other = np.random.default_rng([seed, 1]), copy(population)
    other.design = replace(population.design, target=str(rng.choice(FEATURES["target"])))
    other.effect = effect

    def target(people: pd.DataFrame, expected: Any, noise: np.ndarray, spread: Any) -> np.ndarray:
        own = np.sqrt((1 - likeness**2) * (1 - other.confound_share)) * other._alike(people, rng)
        return Population._target(other, people, expected, likeness * noise + own, spread)

    other._target = target  # type: ignore[method-assign]
    return other


def trial(seed: int, full_range: bool) -> dict[str, float]:
    """P-values by case. Every other study has an effect on the target."""
    rng, effect = np.random.default_rng(seed), EFFECT * (seed % 2)
    population = Population(draw_design(rng, full_range), effect, rng)

    def study_of(source: Population) -> dict[str, Any]:
        return source.study(np.random.default_rng([seed, 0]))

    study, edges = study_of(population), "predict the target" if effect else "are noise"
    cases = {f"level: the edges {edges}, likeness {r}": (0.0, r) for r in (0.0, 0.7, 1.0)}
    if effect:
        cases["power: another measure, likeness 0.8"] = (effect, 0.8)
    measures = pd.DataFrame(
        {
            name: study_of(relative(population, *case, seed))["target"]
            for name, case in cases.items()
        }
    )
    measures = measures.mask(rng.random(measures.shape) < rng.choice([0, 0.3]))
    scans = study["connectomes"]
    noise = rng.choice([0.3, 1]) * np.nanstd(scans, axis=0) * rng.standard_normal(scans.shape)
    options = Options(**population.options(), **QUICK, random_state=seed)
    result = analyze(study, options, measures, scans + noise)
    kind = "power" if effect else "level"
    names = [*cases, f"{kind}: another scan"]
    found = dict(zip(names, result.transfer["p_value"], strict=True))
    return found | {f"{kind}: the headline, for comparison": result.headline["p_value"]}


def report(trials: Iterable[dict[str, float]]) -> None:
    header("case", "studies", "p ≤ 0.05, %", "p ≤ 0.01, %")
    for name, p in pd.DataFrame(trials).sort_index(axis=1).items():
        shares = ((p.dropna() <= level).mean() for level in (0.05, 0.01))
        row(name, p.count(), *(f"{100 * share:.1f}" for share in shares))


def run(one: Any, description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--n-studies", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=2_000_000)
    parser.add_argument("--full-range", action="store_true", help="to 1,000 subjects, 268 nodes")
    given, trials = parser.parse_args(), []
    for seed in range(given.first_seed, given.first_seed + given.n_studies):
        try:
            trials.append(one(seed, given.full_range))
        except cpmkit.InputError as error:
            print(f"Study {seed} was refused: {error}")
    report(trials)


if __name__ == "__main__":
    run(trial, __doc__)
