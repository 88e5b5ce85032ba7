"""Level and power of the transfer tests, in studies whose design is drawn at random.

python -m benchmarks.transfer --n-studies 1000 [--full-range]
"""

import argparse
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import cpmkit
from benchmarks.designs import FEATURES, Design, Population
from benchmarks.tables import header, row
from cpmkit.data.connectomes import as_connectomes
from cpmkit.kernels.parallel import threads
from cpmkit.options import Options
from cpmkit.study.build import Study, build_study
from cpmkit.workflows.transfer import Transfer

EFFECT = 0.5
QUICK = {"n_permutations": 119, "audit": False, "subnetwork_test": None, "n_jobs": 1}


def draw_design(rng: np.random.Generator, full_range: bool, **fixed: Any) -> Design:
    if not full_range:
        folds = rng.choice(FEATURES["folds"], p=[0.4, 0.3, 0.03, 0.22, 0.05])
        subjects = int(rng.integers(40, 61 if folds == "leave-one-out" else 161))
        fixed = {"subjects": subjects, "nodes": 20, "folds": str(folds)} | fixed
    return Design.draw(rng, **fixed)


def built(study: dict[str, Any], options: Options, measures: pd.DataFrame | None = None) -> Study:
    data = study | {"connectomes": as_connectomes(study["connectomes"], options)}
    return build_study(**data, annotations=None, options=options, also_predict=measures)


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
    likeness = (0.7, 1.0)[seed // 2 % 2]
    cases = {f"level: the edges {edges}, likeness {likeness}": (0.0, likeness)}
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
    transfer = Transfer.of(built(study, options, measures), as_connectomes(scans + noise, options))
    names = [*cases, f"{'power' if effect else 'level'}: another scan"]
    return dict(zip(names, transfer.table(options)["p_value"], strict=True))


def report(trials: Iterable[dict[str, float]]) -> None:
    header("case", "studies", "p ≤ 0.05, %")
    for name, p in pd.DataFrame(trials).sort_index(axis=1).items():
        row(name, p.count(), f"{100 * (p.dropna() <= 0.05).mean():.1f}")


def run(one: Callable[[int, bool], dict[str, float]], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--n-studies", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=2_000_000)
    parser.add_argument("--full-range", action="store_true", help="to 1,000 subjects, 268 nodes")
    given, trials = parser.parse_args(), []
    for seed in range(given.first_seed, given.first_seed + given.n_studies):
        try:
            with threads(1):
                trials.append(one(seed, given.full_range))
        except cpmkit.InputError as error:
            print(f"Study {seed} was refused: {error}")
    report(trials)


if __name__ == "__main__":
    run(trial, __doc__)
