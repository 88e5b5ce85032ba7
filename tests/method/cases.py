"""Small seeded samples, every option, and the call that hands both to cpmkit."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor

import cpmkit
from tests.reference import Sample


def make_sample(
    seed,
    n=72,
    n_nodes=12,
    *,
    classify=False,
    covariates=("age", "motion", "site"),
    missing=0.0,
    zeros=False,
    gaps=False,
    strata=False,
    n_connectomes=1,
    scale=1,
):
    """Edges of unequal mean and spread. Some carry signal of either sign, and some a covariate."""
    rng = np.random.default_rng(seed)
    n_edges = n_connectomes * n_nodes * (n_nodes - 1) // 2
    site = rng.permutation(np.arange(n) % 3)
    age, motion, signal = rng.standard_normal((3, n))
    edges = rng.standard_normal((n, n_edges)) * (1 + site[:, None] / 4)
    for source, share in ((signal, 0.35), (age, 0.2), (site - 1, 0.3)):
        edges += np.outer(source, rng.uniform(-1, 1, n_edges) * (rng.random(n_edges) < share))
    if zeros:
        edges = np.maximum(np.round(edges * 3 + rng.uniform(-2, 3, n_edges)), 0)
    else:
        edges = edges * rng.uniform(0.2, 2, n_edges) + rng.normal(0, 1, n_edges)
    edges[rng.random(edges.shape) < missing] = np.nan

    target = signal + 0.5 * age + 0.3 * site + 0.6 * rng.standard_normal(n)
    target = (target > np.quantile(target, 0.58)).astype(float) if classify else 10 + 3 * target
    table = pd.DataFrame(
        {"age": 40 + 10 * age, "motion": np.exp(motion / 2), "site": np.array(list("abc"))[site]}
    )
    if gaps:
        table = table.mask(rng.random(table.shape) < 0.08)
    return Sample(
        (scale * edges).astype(np.float32),
        target,
        table[list(covariates)] if covariates else None,
        strata=site if strata else None,
        n_connectomes=n_connectomes,
    )


def noise_sample(seed, n=60, n_nodes=15):
    rng = np.random.default_rng(seed)
    edges = rng.standard_normal((n, n_nodes * (n_nodes - 1) // 2), np.float32)
    return Sample(edges, rng.standard_normal(n))


def rows_of(sample, rows):
    per_subject = {name: getattr(sample, name) for name in ("edges", "target", "groups", "strata")}
    return replace(
        sample,
        covariates=None
        if sample.covariates is None
        else sample.covariates.iloc[rows].reset_index(drop=True),
        **{name: values[rows] for name, values in per_subject.items() if values is not None},
    )


def make_folds(sample, count=3, seed=0):
    return list(KFold(count, shuffle=True, random_state=seed).split(sample.edges))


def analyze(sample, **options):
    connectomes = sample.edges
    if sample.n_connectomes > 1:
        parts = np.hsplit(sample.edges, sample.n_connectomes)
        connectomes = {f"scan{k}": part for k, part in enumerate(parts)}
    defaults = {"edge_order": "upper", "audit": False, "n_permutations": 0, "n_repeats": 1}
    inputs = (sample.target, sample.covariates, sample.groups, sample.strata)
    return cpmkit.analyze(connectomes, *inputs, **defaults | options)


def score(result, metric, model="connectome", network="both", column="value"):
    return result.scores.set_index(["model", "network", "metric"])[column][model, network, metric]


def winsorized(edge, target):
    return tuple(stats.pearsonr(np.clip(edge, *np.quantile(edge, [0.1, 0.9])), target))


BASE = {"threshold": 0.05, "inner_cv": KFold(3)}
SPARSITY = {"threshold": 0.01}  # the default, which is all that `sparsity` accepts beside it

# name: (arguments of make_sample, options)
OPTIONS = {
    "defaults": ({}, {"threshold": 0.01}),
    "no covariates": ({"covariates": ()}, {}),
    "raw screen": ({}, {"selection_input": "raw"}),
    "raw model input": ({}, {"model_input": "raw"}),
    "both raw": ({}, {"selection_input": "raw", "model_input": "raw"}),
    "strata": ({"strata": True, "covariates": ("age",)}, {}),
    "missing edges": ({"missing": 0.1}, {}),
    "missing covariates": ({"gaps": True}, {"missing_covariates": "impute"}),
    "spearman": ({}, {"statistic": "spearman"}),
    "spearman with ties": ({"zeros": True, "missing": 0.05}, {"statistic": "spearman"}),
    "spearman without covariates": ({"zeros": True, "covariates": ()}, {"statistic": "spearman"}),
    "callable statistic": ({"n_nodes": 8}, {"statistic": winsorized}),
    **{
        name: ({}, {"correction": name, "threshold": 0.3})
        for name in ("bonferroni", "sidak", "holm", "fdr_bh", "fdr_by")
    },
    "sparsity": ({}, SPARSITY | {"sparsity": 0.07}),
    "sparsity of one edge": ({}, SPARSITY | {"sparsity": 0.001}),
    "sparsity of half": ({}, SPARSITY | {"sparsity": 0.5}),
    "presence": ({"zeros": True, "missing": 0.1}, {"presence_filter": True}),
    "presence and correction": (
        {"zeros": True},
        {"presence_filter": 0.6, "correction": "fdr_bh", "threshold": 0.3},
    ),
    "components": ({}, {"connected_components": True}),
    "large components": ({}, {"connected_components": 4}),
    "stability filter": ({}, {"stability_threshold": 0.6}),
    "standardize": ({"missing": 0.05}, {"standardize": True}),
    "mean": ({}, {"aggregate": "mean"}),
    "median": ({"missing": 0.05}, {"aggregate": np.median, "standardize": True}),
    "tuned threshold": ({}, {"threshold": [0.2, 0.002, 0.03]}),
    "tuned without covariates": ({"covariates": ()}, {"threshold": [0.2, 0.002, 0.03]}),
    "tuned correction": ({}, {"threshold": [0.05, 0.3], "correction": [None, "fdr_bh", "sidak"]}),
    "tuned sparsity": ({}, SPARSITY | {"sparsity": [0.2, 0.02, 0.08]}),
    "shrink": ({}, {"shrink": True}),
    "splines": ({}, {"splines": ("age",)}),
    "spearman with splines": (
        {"gaps": True},
        {"statistic": "spearman", "splines": ("age",), "missing_covariates": "impute"},
    ),
    "harmonize": ({"missing": 0.03}, {"harmonize": "site"}),
    "harmonize strata": ({"strata": True, "covariates": ("age",)}, {"harmonize": "strata"}),
    "two connectomes": ({"n_connectomes": 2, "n_nodes": 9}, {"connected_components": True}),
    "log": ({"scale": 0.05}, {"transform": "log", "edge_values": "z", "harmonize": "site"}),
    "partial": (
        {"scale": 0.05, "n_connectomes": 2, "n_nodes": 9},
        {"transform": "partial", "edge_values": "r", "shrinkage": 0.5},
    ),
    "nbs intensity": ({}, {"nbs_statistic": "intensity", "nbs_threshold": 0.3}),
    "tfce": ({}, {"subnetwork_test": "tfce"}),
    "tree": ({}, {"model": "tree", "random_state": 3}),
    "forest": ({"covariates": ()}, {"model": "forest", "random_state": 3}),
    "gam": ({}, {"model": "gam"}),
    "ridge": ({}, {"model": "ridge"}),
    "elastic net": ({}, {"model": "elastic_net"}),
    "lasso": ({"missing": 0.05}, {"model": "elastic_net", "l1_ratio": 1, "model_input": "raw"}),
    "estimator": ({}, {"model": KNeighborsRegressor(4)}),
}


def case(name, classify=False, seed=0):
    data, options = OPTIONS[name]
    if classify and name == "estimator":
        options = {"model": GaussianNB()}
    return make_sample(seed, classify=classify, **data), BASE | options


def random_case(seed):
    """A random shape, with each option drawn on its own."""
    rng = np.random.default_rng([1, seed])

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def sometimes(value, otherwise):
        return value if rng.random() < 0.3 else otherwise

    covariates = pick((), ("age",), ("age", "site"), ("age", "motion", "site"))
    data = {
        "n": rng.integers(50, 110),
        "n_nodes": rng.integers(10, 24),
        "classify": sometimes(True, False),
        "covariates": covariates,
        "missing": pick(0, 0.01, 0.2),
        "zeros": sometimes(True, False),
        "gaps": sometimes(True, False),
        "strata": sometimes(True, False),
        "n_connectomes": sometimes(2, 1),
    }
    options = BASE | {
        "statistic": pick("pearson", "spearman"),
        "missing_covariates": "impute",
        "presence_filter": sometimes(0.45, False),
        "connected_components": sometimes(3, False),
        "stability_threshold": sometimes(0.6, None),
        "standardize": pick(True, False),
        "aggregate": pick("sum", "sum", "mean", np.median),
        "shrink": sometimes(True, False),
        "subnetwork_test": pick("nbs", "tfce"),
        "nbs_statistic": pick("extent", "intensity"),
    }
    options |= pick(
        {"threshold": 0.05},
        {"threshold": [0.01, 0.1]},
        {"threshold": 0.3, "correction": pick("bonferroni", "sidak", "holm", "fdr_bh", "fdr_by")},
        {"threshold": 0.2, "correction": [None, "fdr_bh"]},
        SPARSITY | {"sparsity": pick(0.07, [0.03, 0.11])},
    )
    if covariates:
        options |= {
            name: pick("raw", "residualized") for name in ("selection_input", "model_input")
        }
    if data["strata"] and "site" not in covariates and not data["zeros"]:
        options["harmonize"] = pick("strata", None)
    return make_sample(seed, **data), options
