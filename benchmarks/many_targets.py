"""Many targets: the family-wise error and power, and the time and memory that a run saves.

python -m benchmarks.many_targets level --studies 2000
python -m benchmarks.many_targets power --studies 500
python -m benchmarks.many_targets speed --targets 60 --subjects 1000 --nodes 400
"""

import argparse
import logging
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.stats import binomtest

import cpmkit
from benchmarks.designs import FEATURES, Design, Population
from cpmkit.analysis.validation import Estimates, headline_of
from cpmkit.data.connectomes import as_connectomes
from cpmkit.inference.family import family_wise
from cpmkit.inference.p_values import p_values
from cpmkit.inference.permutation_test import PermutationTest
from cpmkit.kernels.parallel import threads
from cpmkit.methods.metrics import pool, score
from cpmkit.study.build import build_study
from cpmkit.study.sample import sample_of
from cpmkit.targets import code_target
from cpmkit.workflows.many import Studies, prepare_each

ALPHA = 0.05
ROLES = ("covariates", "groups", "strata")
N_TRUE = 5  # targets that the edges predict, in the study of power


class Battery(Population):
    """A population with many targets, each of a random shape, whose noise shares a factor."""

    def targets(self, rng: np.random.Generator, count: int, n_true: int) -> dict:
        self.plan = (rng, count, n_true)
        study = self.study(rng)
        targets = pd.DataFrame(study.pop("target")).add_prefix("t")
        # Whole groups lack a target, so that all scans of a person agree.
        units = np.asarray(targets.index if study["groups"] is None else study["groups"])
        gaps = rng.random((units.max() + 1, count)) < rng.uniform(0, 0.3, count)
        return study | {"targets": targets.mask(gaps[units])}

    def _confound(self, people, site_rng):
        self.drawn = []
        return super()._confound(people, site_rng)

    def _alike(self, people, rng):
        self.drawn.append(super()._alike(people, rng))
        return self.drawn[-1]

    def _target(self, people, expected, noise, spread):
        rng, count, n_true = self.plan
        (trait, common), design, share = self.drawn, self.design, rng.uniform(0.2, 0.9)
        columns = []
        for index in range(count):
            own = np.sqrt(share) * common + np.sqrt(1 - share) * self._alike(people, rng)
            effect = self.effect * (index < n_true)
            own = np.sqrt(effect) * trait + np.sqrt(1 - effect) * own
            # Mostly the design's shape, so that some batteries are nearly all of one kind.
            shape = design.target if rng.random() < 0.7 else str(rng.choice(FEATURES["target"]))
            self.design = replace(design, target=shape)
            own *= np.sqrt(1 - self.confound_share)
            columns.append(super()._target(people, expected, own, spread))
        self.design = design
        return np.column_stack(columns)


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected


def studies_of(given: dict, options: cpmkit.Options) -> Studies:
    """Like `build_studies`, but the covariates are checked only once."""
    edges, targets = as_connectomes(given["connectomes"], options), given["targets"]
    cohort = build_study(edges, None, *map(given.get, ROLES), None, options)
    usable = {}
    for name, column in targets.iloc[cohort.rows].items():
        own = np.flatnonzero(column.notna())
        with suppress(cpmkit.InputError):
            target, kind = code_target(column.iloc[own], options)
            part = sample_of(cohort).subset(own)
            labels = {role: getattr(part, role) for role in ROLES[1:]}
            codes = {
                role: None if values is None else np.unique(values, return_inverse=True)[1]
                for role, values in labels.items()
            }
            study = replace(cohort, rows=part.rows, subjects=part.ids, covariates=part.covariates)
            usable[name] = replace(study, target=target, kind=kind, **codes), options
    return Studies(list(targets), cohort, usable, {})


def screen(study: dict, options: cpmkit.Options) -> pd.DataFrame:
    """The p-values of `analyze_many`, without the intervals and the tables that take its time."""
    studies, statistics = studies_of(study, options), {}
    for name, prepared in prepare_each(studies).items():
        with suppress(cpmkit.InputError), threads(1):
            (sample, method, splits, _), target = prepared(), studies.usable[name][0].target
            variants = method.variants(sample.has_covariates)
            variants = tuple(each for each in variants if each.network in ("both", "none"))
            test = PermutationTest.of(sample, target, splits, variants, method, scores_only=True)
            if test.null.is_too_narrow():
                continue
            test = replace(test, unlinked=None)
            fitted, observed, nulls = test.run(0, options.n_permutations, with_observed=True)
            repeats = pool(sample, splits.folds, fitted.fits, target[None], variants)
            key = headline_of(Estimates(repeats, dict.fromkeys(score(repeats), 0.0), {}))
            sign = 1 if key.measure.larger_is_better else -1
            statistics[name] = sign * np.r_[observed[str(key)], nulls[str(key)]]
    p_value = {name: float(p_values(own[0], own[1:])) for name, own in statistics.items()}
    table = pd.DataFrame({"p_value": p_value})
    return table.assign(p_fwer=family_wise(np.column_stack(list(statistics.values()))))


def calibrate(given: argparse.Namespace) -> None:
    n_true = N_TRUE if given.what == "power" else 0
    sizes = {name: size for name in ("subjects", "nodes") if (size := getattr(given, name))}
    sizes |= {"folds": "10"} if given.cv else {}
    rows = []
    for seed in range(given.first_seed, given.first_seed + given.studies):
        rng = np.random.default_rng([16, seed])
        population = Battery(Design.draw(rng, **sizes), given.effect if n_true else 0, rng)
        options = population.options() | {"n_permutations": given.permutations, "n_jobs": 1}
        options |= {"audit": False, "keep_damaged": "all", "subnetwork_test": None}
        options |= {"cv": given.cv} if given.cv else {}
        study = population.targets(rng, given.targets, n_true)
        table = screen(study, cpmkit.Options(**options, random_state=seed))
        table = table.dropna(subset="p_value").assign(holm=lambda t: holm(t["p_value"].to_numpy()))
        passed = table[["p_value", "p_fwer", "holm"]] <= ALPHA
        is_true = table.index.str[1:].astype(int) < n_true
        rows.append({"tested": len(table), **passed[~is_true].any().add_prefix("false ")})
        rows[-1] |= dict(passed[is_true].mean().add_prefix("power "))
        print(seed, *rows[-1].values(), file=sys.stderr, flush=True)
    found = pd.DataFrame(rows)
    print(f"{len(found)} studies, with {found['tested'].mean():.1f} targets tested on average")
    for name in ("p_value", "p_fwer", "holm"):
        errors = binomtest(int(found[f"false {name}"].sum()), len(found))
        low, high = errors.proportion_ci()
        power = f", power {found[f'power {name}'].mean():.1%}" if n_true else ""
        print(f"{name}: any false claim {errors.statistic:.1%} ({low:.1%} to {high:.1%}){power}")


def speed(given: argparse.Namespace) -> None:
    cohort = cpmkit.simulate.cohort(given.subjects or 1000, given.nodes or 400)
    rng, people = np.random.default_rng(0), cohort.phenotypes
    scores = people[["target"]].to_numpy() + rng.standard_normal((len(people), given.targets))
    scores[rng.random(scores.shape) < 0.05] = np.nan
    with TemporaryDirectory() as scratch:
        np.save(Path(scratch, "edges.npy"), cohort.edges)
        table = pd.DataFrame(scores).add_prefix("t").assign(motion=people["motion"].to_numpy())
        table.to_csv(Path(scratch, "people.csv"), index=False)

        def run(target: str) -> np.ndarray:
            command = [sys.executable, "-m", "cpmkit", "run", "edges.npy", "--target", target]
            command += ["--phenotypes", "people.csv", "--covariates", "motion", "--out", "out"]
            command += ["--edge-order", "upper", "--overwrite", *given.flags.split()]
            began = perf_counter()
            with subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL) as process:
                _, status, used = os.wait4(process.pid, 0)
            assert status == 0
            return np.array([perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss])

        run("t0")  # compiles the kernels
        one = np.mean([run(f"t{index}") for index in range(given.singles)], axis=0)
        many = run("t*")
    for name, alone, together, count in zip(
        ("seconds", "CPU seconds", "peak kB"), one, many, (given.targets,) * 2 + (1,), strict=True
    ):
        print(f"{name}: one {alone:.1f}, all {together:.1f}, ratio {together / alone / count:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["level", "power", "speed"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--targets", type=int, default=20)
    parser.add_argument("--subjects", type=int, help="default: at random; for speed, 1000")
    parser.add_argument("--nodes", type=int, help="default: at random; for speed, 400")
    parser.add_argument("--cv", type=int, help="folds; default: a scheme at random")
    parser.add_argument("--permutations", type=int, default=999)
    parser.add_argument("--effect", type=float, default=0.3)
    parser.add_argument("--singles", type=int, default=3, help="separate commands to average")
    parser.add_argument("--flags", default="", help="for speed: more flags of cpmkit run")
    given = parser.parse_args()
    logging.getLogger("cpmkit").setLevel(logging.ERROR)
    (speed if given.what == "speed" else calibrate)(given)


if __name__ == "__main__":
    main()
