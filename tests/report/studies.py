"""Small analyses of every kind that the report has to describe, each run once."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import cpmkit
from cpmkit import simulate
from cpmkit.audit.conclusion import conclude

QUICK = {"n_permutations": 99, "cv": 5, "n_repeats": 2}
SCRIPT = "<script>x()</script>"
DOLLARS = "$\\a{ and $"  # as mathematics this would not parse
FORMULA = "=SUM(A1)"


@cache
def cohort(binary=False):
    return simulate.cohort(120, 24, true_r2=0.5, confound_r2=0.1, n_sites=3, binary=binary)


def analyze(target=None, **options):
    data = cohort()
    target = data.phenotypes["target"].rename("score") if target is None else target
    return cpmkit.analyze(data.connectomes, target, **(QUICK | options))


@cache
def regression():
    data = cohort()
    return analyze(covariates=data.phenotypes[["motion", "site"]], atlas=data.regions)


@cache
def classification():
    data = cohort(binary=True)
    target = pd.Series(np.where(data.target, "patient", "control"), name="diagnosis")
    return cpmkit.analyze(data.connectomes, target, data.phenotypes[["motion"]], **QUICK)


@cache
def plain():
    return analyze()


@cache
def features():
    data = cohort()
    return cpmkit.analyze(data.edges, data.target, n_permutations=0, audit=False)


@cache
def no_edges():
    rng = np.random.default_rng(0)
    return cpmkit.analyze(
        rng.normal(size=(30, 45)),
        rng.normal(size=30),
        edge_order="upper",
        cv="loo",
        threshold=1e-9,
        n_permutations=99,
    )


@cache
def several():
    data = cohort()
    other = np.random.default_rng(0).permutation(data.connectomes)
    connectomes = {"rest": data.connectomes, "task/../1": other}
    return cpmkit.analyze(connectomes, data.target, threshold=[0.01, 0.05], **QUICK)


@cache
def external():
    new = cohort().population.draw(60, random_state=1)
    return cpmkit.apply(plain(), new.connectomes, new.target, n_permutations=99)


@cache
def masks():
    new = cohort(binary=True).population.draw(60, random_state=1)
    pair = [np.zeros((24, 24), bool) for _ in "+-"]
    for edge in plain().edges.query("selected != 0").itertuples():
        pair[edge.selected < 0][edge.node_a - 1, edge.node_b - 1] = True
    pair = [mask | mask.T for mask in pair]
    motion = new.phenotypes[["motion"]]
    return cpmkit.apply(pair, new.connectomes, new.target, motion, n_permutations=99)


@cache
def unscored():
    return cpmkit.apply(plain(), cohort().population.draw(20, random_state=1).connectomes)


@cache
def odd_names():
    """Markup, mathematics and formulas in every name that a user chooses."""
    data = cohort()
    odd = [SCRIPT, DOLLARS, FORMULA]
    ids = [f"{odd[i % 3]}{i}" for i in range(len(data.target))]
    target = pd.Series(data.target, ids, name=DOLLARS).astype(float)
    target.iloc[:3] = np.nan
    covariates = pd.DataFrame(
        {SCRIPT: np.resize(odd, len(ids)), FORMULA: data.phenotypes["motion"].to_numpy()}, ids
    )
    atlas = data.regions.assign(
        name=[f"{odd[i % 3]}{i}" for i in range(24)], network=np.repeat(odd, 8)
    )
    edges = pd.DataFrame(data.edges, ids)
    return cpmkit.analyze(edges, target, covariates, atlas=atlas, edge_order="upper", **QUICK)


ALL = (regression, classification, plain, features, no_edges, several, external, masks, unscored)


def with_record(result, **changes):
    return replace(result, record=replace(result.record, **changes))


def with_check(result, name, **changes):
    checks = result.verdicts.checks | {name: replace(result.verdicts.checks[name], **changes)}
    return replace(result, verdicts=replace(result.verdicts, checks=checks))


def with_headline(result, **values):
    scores = result.scores.copy()
    scores.loc[result.headline.name, list(values)] = list(values.values())
    changed, audit = replace(result, scores=scores), result.verdicts
    return replace(changed, verdicts=conclude(changed, audit.checks, audit.claims))


@cache
def page(study):
    return cpmkit.report.render_report(study())
