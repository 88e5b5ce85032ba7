"""Real connectomes, which lie beside the repository and may be absent."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cpmkit import Options
from cpmkit.data.connectomes import as_connectomes
from tests.method.cases import analyze, make_folds, score
from tests.method.judge import assert_matches_reference
from tests.reference import Sample

DATA = Path(__file__).parents[3] / "shared" / "data"
ALL_CONFOUNDS = ["AGE_AT_SCAN", "SEX", "func_mean_fd", "SITE_ID"]

# Target, covariates, subjects, metric, and its value for connectome, covariates and full.
ABIDE_ROWS = [
    ("AGE_AT_SCAN", None, 1033, "r", [0.5468]),
    ("AGE_AT_SCAN", ALL_CONFOUNDS[1:], 1033, "r", [0.2453, 0.7039, 0.7412]),
    ("FIQ", None, 964, "r", [0.2016]),
    ("FIQ", ALL_CONFOUNDS, 964, "r", [0.0711, 0.2039, 0.1744]),
    ("DX_GROUP", None, 1033, "roc_auc_pooled", [0.6752]),
    ("DX_GROUP", ALL_CONFOUNDS, 1033, "roc_auc_pooled", [0.6743, 0.6083, 0.7049]),
]
MODELS = [("connectome", "both"), ("covariates", "none"), ("full", "both")]


def load(name):
    if not (DATA / name).exists():
        pytest.skip(f"the {name} data are absent")
    table = pd.read_csv(DATA / name / "participants.tsv", sep="\t", na_values=[-9999])
    return np.load(DATA / name / "edges.npy"), table


@pytest.mark.parametrize(("target", "covariates", "n", "metric", "expected"), ABIDE_ROWS)
def test_abide_gives_the_known_scores(target, covariates, n, metric, expected):
    edges, table = load("abide")
    included = np.flatnonzero(table[target].notna() & (table["SUB_ID"] != 50060))
    fold = np.arange(len(included)) % 10
    folds = [(included[fold != k], included[fold == k]) for k in range(10)]
    sample = Sample(edges, table[target].to_numpy(), table[covariates] if covariates else None)
    result = analyze(sample, cv=folds)
    assert (len(result.subjects), len(result.excluded)) == (n, 1034 - n)
    actual = [score(result, metric, *model) for model in MODELS[: len(expected)]]
    assert actual == pytest.approx(expected, abs=2e-4)


def test_mouse_tractography_with_spearman():
    """Large integer weights with many zeros, ties and constant edges."""
    edges, table = load("mouse")
    target = (table["genotype"] == "BTBR").to_numpy(float)
    sample = Sample(edges, target, table[["sex"]])
    assert_matches_reference(sample, make_folds(sample), {"statistic": "spearman"})


@pytest.mark.parametrize("order", ["upper", "lower"])
@pytest.mark.skipif(not (DATA / "abide").exists(), reason="the abide data are absent")
def test_centred_real_edges_are_not_taken_for_tangent_vectors(order):
    edges, rng = np.load(DATA / "abide/edges.npy"), np.random.default_rng(0)
    edges = edges[~np.isnan(edges).any(axis=1)]
    matrices = np.zeros((len(edges), 116, 116), np.float32)
    matrices[:, *np.triu_indices(116, 1)] = edges - edges.mean(axis=0)
    for n_nodes in (20, 40, 75, 116) * 5:
        nodes = np.sort(rng.choice(116, n_nodes, replace=False))
        first, second = np.triu_indices(n_nodes, 1)
        if order == "lower":
            second, first = np.tril_indices(n_nodes, -1)
        table = matrices[rng.choice(len(edges), 200, replace=False)][:, nodes[first], nodes[second]]
        read = as_connectomes(table, Options(edge_order=order))
        assert read.layout.n_nodes == n_nodes
