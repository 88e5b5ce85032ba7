"""Level and power of `compare`, and why it gives the overlap of networks no p-value.

python -m benchmarks.comparison --n-studies 1000 [--full-range]
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from benchmarks.designs import Population
from benchmarks.transfer import EFFECT, QUICK, built, draw_design, relative, run
from cpmkit.analysis.paired import Resampled
from cpmkit.methods.cpm.pipeline import selections_of, whole_fold
from cpmkit.methods.linear import variants_of
from cpmkit.methods.metrics import Key, pool
from cpmkit.methods.registry import prepare
from cpmkit.options import Options
from cpmkit.study.build import Study
from cpmkit.study.splits import make_splits


def halves(population: Population, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two disjoint random sets of edges, with as many true edges of each sign."""
    shuffled = [
        rng.permutation(np.flatnonzero(population.on_trait == weight))
        for weight in np.unique(population.on_trait)
    ]
    return tuple(np.hstack([each[: len(each) // 2 * 2].reshape(2, -1) for each in shuffled]))


def hypergeometric(studies: list[Study], options: Options) -> float:
    networks = []
    for study in studies:
        sample, method = prepare(study, options)
        fitted = method.fit_everyone(sample, whole_fold(sample, method.options), study.target, ())
        networks.append(selections_of(fitted).frequency(sample.n_edges).any(axis=(0, 1)))
    a, b = networks
    return stats.hypergeom.sf((a & b).sum() - 1, len(a), a.sum(), b.sum())


def trial(seed: int, full_range: bool) -> dict[str, float]:
    """P-values by case. Every other study has an effect. No tables are built, to save time."""
    rng, effect = np.random.default_rng(seed), EFFECT * (seed % 2)
    design = draw_design(rng, full_range, **({} if full_range else {"nodes": 28}))
    population = Population(design, effect, rng)
    options = Options(**population.options(), **QUICK, random_state=seed)
    study = built(population.study(np.random.default_rng([seed, 0])), options)
    (sample, method), targets = prepare(study, options), study.target[None]
    variants = variants_of(sample.has_covariates, ("both",))

    def score_of(edges: np.ndarray, fold_seed: int = seed) -> tuple[Resampled, str]:
        folds = make_splits(study, replace(method.options, random_state=fold_seed)).folds
        part = replace(sample, values=sample.values.take(edges, axis=1), graph=None)
        repeats = pool(
            part, folds, method.fit(part, folds, targets, variants).fits, targets, variants
        )
        key = Key("increment", "both", "partial_r")
        if not sample.has_covariates:
            key = Key("connectome", "both", sample.kind.headline(repeats[0]))
        return Resampled.of(repeats, part, key), key.metric

    first, second = halves(population, rng)
    a, metric = score_of(first)
    b, _ = score_of(second, seed + int(rng.integers(2)))  # the same folds, or others
    found = {
        f"level: equal halves {'with an effect' if effect else 'of noise'}": a.less(b, metric)[3]
    }
    if effect:
        noise, _ = score_of(second[population.on_trait[second] == 0])
        return found | {"power: a half with the effect, against noise": a.less(noise, metric)[3]}
    other = relative(population, 0, 0.7, seed).study(np.random.default_rng([seed, 0]))
    overlap = hypergeometric([study, built(other, options)], options)
    return found | {"hypergeometric overlap: noise edges, targets of likeness 0.7": overlap}


if __name__ == "__main__":
    run(trial, __doc__)
