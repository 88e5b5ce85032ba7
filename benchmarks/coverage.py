"""How often the 95% intervals hold the true score: that of the final model on fresh subjects.

Each study has a design and an effect drawn at random. Exits with 1 if the headline's coverage is
under 90% for a feature, or over 97% on average.
"""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from benchmarks.designs import FOLD_OPTIONS, Design, Population
from benchmarks.simulation import prepare
from benchmarks.tables import header, row
from cpmkit.analysis.score_tables import differences_table, scores_table
from cpmkit.analysis.validation import Estimates, headline_of
from cpmkit.data.covariates import recode
from cpmkit.errors import InputError
from cpmkit.kernels.parallel import threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import Predictor
from cpmkit.methods.cpm.pipeline import fit_folds, whole_fold
from cpmkit.methods.linear import variants_of
from cpmkit.methods.metrics import HeldOut, Key, pool, score
from cpmkit.options import Options
from cpmkit.study.sample import sample_of

LEAST_COVERAGE, MOST_MEAN_COVERAGE = 0.9, 0.97
EFFECTS = {"none": 0.0, "weak": 0.1, "moderate": 0.25, "strong": 0.5}
LEAST_FRESH_SUBJECTS, FRESH_PER_SUBJECT, N_FRESH_SITES = 3000, 10, 80
OTHER_SETTINGS: dict[str, dict[str, Any]] = {
    "the default folds": {"cv": 10, "n_repeats": 5},
    "Bonferroni": {"cv": 10, "n_repeats": 5, "correction": "bonferroni", "threshold": 0.05},
}


@dataclass(frozen=True)
class Trial:
    """One study's held-out predictions, and the true scores of its final model."""

    features: dict[str, str]
    sample: Sample
    repeats: list[HeldOut]
    truth: dict[Key, float]

    @classmethod
    def draw(cls, seed: int, effect: str | None = None, **fixed: Any) -> Self:
        """`fixed` holds features of the design, and `settings`: a key of `OTHER_SETTINGS`."""
        rng = np.random.default_rng([seed, 95])
        settings = fixed.pop("settings", None)
        effect = effect or str(rng.choice(list(EFFECTS)))
        design = Design.draw(rng, **fixed)
        population = Population(design, EFFECTS[effect], rng)
        chosen = FOLD_OPTIONS[design.folds] | OTHER_SETTINGS.get(settings, {})  # needs no nodes
        study, splits, options = prepare(**population.study(rng), **chosen, random_state=seed)
        sample, targets = sample_of(study), study.target[None]
        variants = variants_of(sample.has_covariates, ("both",))
        folds = (*splits.folds, whole_fold(sample, options))
        fitted = fit_folds(sample, folds, targets, variants, options)
        repeats = pool(sample, splits.folds, fitted.fits[:-1], targets, variants)

        networks = fitted.selected[0, -1].masks(sample.n_edges)
        kept = np.union1d(np.flatnonzero(networks.any(axis=0)), [0])
        final = _refit(sample, repeats[0], targets, networks, kept)
        truth = _true_scores(final, sample, _fresh_studies(population.of_edges(kept), rng))
        return cls(design.features() | {"effect": effect}, sample, repeats, truth)

    def judge(self) -> dict[str, Any]:
        """Its features, the headline's figures, and the share of all other intervals that hold."""
        estimates = Estimates.of(self.repeats, self.sample, seed=0)
        scores = scores_table(estimates, lambda _: np.nan).set_index(list(Key._fields))
        scores["truth"] = [self.truth[key] for key in scores.index]
        differences = differences_table(estimates)
        differences["truth"] = [
            self.truth[model, network, metric] - self.truth[*baseline, metric]
            for model, network, *baseline, metric in differences.to_numpy()[:, :5]
        ]
        key = headline_of(estimates)
        headline = scores.iloc[list(scores.index).index(key)]
        return self.features | {
            "headline": key.metric,
            "covered": _share_covered(headline.to_frame().T),
            "width": headline["ci_high"] - headline["ci_low"],
            "error": headline["value"] - headline["truth"],
            "all scores": _share_covered(scores),
            "all differences": _share_covered(differences),
        }


def _refit(
    sample: Sample, held: HeldOut, targets: np.ndarray, networks: np.ndarray, kept: np.ndarray
) -> Predictor:
    """The final model on its own edges alone, so that fresh subjects need no others."""
    narrow = replace(sample, values=np.ascontiguousarray(sample.values[:, kept]), graph=None)
    options = Options().resolve(has_covariates=sample.has_covariates, has_nodes=False)
    whole = [whole_fold(narrow, options)]
    fitted = fit_folds(narrow, whole, targets, held.variants, options, networks=networks[:, kept])
    assert fitted.fits[0].predictor is not None
    return fitted.fits[0].predictor


def _fresh_studies(population: Population, rng: np.random.Generator) -> list[dict[str, Any]]:
    """At the same sites or, where whole sites were held out, at many others."""
    design = population.design
    count = max(LEAST_FRESH_SUBJECTS, FRESH_PER_SUBJECT * design.subjects)
    if design.folds != "sites":
        return [population.study(rng, count)]
    n_studies = N_FRESH_SITES // population.n_sites
    return [population.study(rng, count // n_studies, new_sites=True) for _ in range(n_studies)]


def _true_scores(final: Predictor, sample: Sample, fresh: list[dict[str, Any]]) -> dict[Key, float]:
    targets = np.concatenate([study["target"] for study in fresh])[None].astype(float)
    rows, strata = np.arange(targets.size), None
    covariates = replace(sample.covariates, values=np.empty((len(rows), 0)))
    if sample.has_covariates:
        covariates = recode(pd.concat([study["covariates"] for study in fresh]), covariates)
    if sample.strata is not None:
        sites = [study["strata"] + f" of study {index}" for index, study in enumerate(fresh)]
        strata = pd.factorize(pd.concat(sites))[0]
    edges = np.concatenate([study["connectomes"] for study in fresh]).astype(sample.values.dtype)
    held = HeldOut(
        subjects=rows,
        folds=np.zeros_like(rows),
        strata=strata,
        observed=targets,
        baseline=np.full_like(targets, final.baseline[0]),
        predictions=final.predict(Sample(edges, rows, covariates, sample.kind))[1],
        variants=final.variants,
        kind=sample.kind,
    )
    # A model without edges predicts a constant, which has no correlation: count that as 0.
    return {key: float(np.nan_to_num(value[0])) for key, value in score([held]).items()}


def _share_covered(table: pd.DataFrame) -> float:
    table = table.dropna(subset="ci_low")
    return table["truth"].between(table["ci_low"] - 1e-9, table["ci_high"] + 1e-9).mean()


def measure(seeds: Iterable[int], **fixed: Any) -> pd.DataFrame:
    """A row for each study that cpmkit does not refuse."""
    rows = []
    with threads(1):
        for seed in seeds:
            try:
                rows.append(Trial.draw(seed, **fixed).judge())
            except InputError as error:
                print(f"Study {seed} was refused: {error}", file=sys.stderr)
    return pd.DataFrame(rows)


def report(name: str, table: pd.DataFrame) -> float:
    shares = table[["covered", "all scores", "all differences"]].mean()
    widths = table["width"].median(), 2 * table["error"].abs().quantile(0.95)
    counts = table["covered"].count(), table["covered"].isna().sum()
    row(name, *counts, *(f"{100 * s:.1f}" for s in shares), *(f"{w:.2f}" for w in widths))
    return shares["covered"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n-studies", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=1_000_000)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.n_studies)
    table = measure(seeds)
    header(
        *("feature", "studies", "without an interval", "headline, %", "all scores, %"),
        *("all differences, %", "median width", "fixed width that would cover 95%"),
    )
    mean = report("all", table)
    coverages = [
        report(f"{feature}: {level}", part)
        for feature in (*Design().features(), "effect", "headline")
        for level, part in table.groupby(feature)
    ]
    for name, effect in (("the default folds", None), ("Bonferroni", "weak")):
        more = measure(seeds[: len(seeds) // 8], effect=effect, settings=name, folds="10")
        coverages.append(report(f"{name}, {effect or 'any'} effect", more))
    sys.exit(int(min(coverages) < LEAST_COVERAGE or mean > MOST_MEAN_COVERAGE))


if __name__ == "__main__":
    main()
