from collections import Counter

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.metrics import mean_absolute_error, roc_auc_score

import cpmkit
from cpmkit import simulate
from cpmkit.audit.diagnostics import robustness
from tests.method.cases import analyze, make_sample

COHORT = simulate.cohort(90, 16, true_r2=0.4, confound_r2=0.2, n_sites=3)
PEOPLE = COHORT.phenotypes
ATLAS = COHORT.regions.assign(network=np.array(["visual", "motor", "default"])[np.arange(16) % 3])
SETTINGS = {"n_permutations": 0, "cv": 3, "n_repeats": 2, "threshold": 0.05}


def run(connectomes=COHORT.connectomes, target=COHORT.target, **arguments):
    return cpmkit.analyze(connectomes, target, PEOPLE[["motion", "site"]], **SETTINGS | arguments)


@pytest.fixture(scope="module")
def result():
    return run(atlas=ATLAS, annotations=PEOPLE[["age", "sex", "subject"]])


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({"covariates": ()}, {"correction": "fdr_bh"}),
        ({"classify": True}, {"connected_components": 3}),
        ({"missing": 0.05}, {"harmonize": "site", "standardize": True}),
    ],
)
def test_each_threshold_scores_like_a_run_of_its_own(data, options):
    sample, options = make_sample(0, **data), {"cv": 3, "n_repeats": 2} | options
    table = analyze(sample, audit=True, threshold=0.02, **options).diagnostics["thresholds"]
    assert 0.02 in set(table["threshold"])
    for row in table.iloc[[1, 4, 6]].itertuples():
        alone = analyze(sample, threshold=row.threshold, **options)
        assert (row.metric, row.value) == (
            alone.headline["metric"],
            pytest.approx(alone.headline["value"], nan_ok=not row.n_edges),
        )
        sizes = alone.fold_scores[["n_positive_edges", "n_negative_edges"]].sum(axis=1)
        assert row.n_edges == pytest.approx(sizes.mean())


@pytest.mark.parametrize("options", [{}, {"connected_components": 3}])
def test_a_lesion_scores_like_a_run_without_its_edges(options, monkeypatch):
    monkeypatch.setattr(robustness, "COLUMNS_AT_ONCE", 5)
    table = run(atlas=ATLAS, **options).diagnostics["lesions"]
    assert len(table) == 6
    for row in table.itertuples():
        inside = (ATLAS["network"] == row.network).to_numpy()
        spared = (inside[:, None] | inside) == (row.mode == "alone")
        alone = run(COHORT.connectomes * spared, audit=False, **options)
        assert row.value == pytest.approx(alone.headline["value"])


def test_counts_by_node_and_by_pair_of_networks(result):
    edges = result.edges
    for network, sign in (("positive", 1), ("negative", -1)):
        own = edges[edges["selected"] == sign]
        degree = Counter([*own["node_a"], *own["node_b"]])
        assert result.diagnostics["degree"][network].tolist() == [degree[n] for n in range(1, 17)]
        pairs, possible = (
            Counter(map(frozenset, zip(part["network_a"], part["network_b"], strict=True)))
            for part in (own, edges)
        )
        table = result.diagnostics["network_pairs"].query("sign == @network")
        assert table["n_edges"].sum() == len(own) > 0
        for row in table.itertuples():
            pair = frozenset([row.network_a, row.network_b])
            assert (row.n_edges, row.n_possible) == (pairs[pair], possible[pair])
            assert row.share == pairs[pair] / possible[pair]


def test_missing_regions_are_counted_without_the_audit():
    connectomes = COHORT.connectomes.copy()
    connectomes[:4, 6] = connectomes[:4, :, 6] = np.nan
    diagnostics = run(connectomes, atlas=ATLAS, audit=False).diagnostics
    assert diagnostics["missing_regions"].to_numpy().tolist() == [[7, ATLAS["name"][6], 4]]
    assert "thresholds" not in diagnostics


def test_errors_by_site_and_by_quartile(result):
    table = result.diagnostics["errors_by"]
    assert list(table["column"].unique()) == ["motion", "site", "age", "sex"]
    assert table.query("column == 'motion' and metric == 'mae'")["n"].tolist() == [23, 22, 22, 23]
    rows = result.predictions.query("model == 'full' and network == 'both'")
    for site, part in rows.groupby(PEOPLE["site"].to_numpy()[rows["subject"]]):
        found = table[table["level"] == site].set_index("metric")["value"]
        r = [own["observed"].corr(own["predicted"]) for _, own in part.groupby("repeat")]
        assert found["r"] == pytest.approx(np.mean(r))
        assert found["mae"] == pytest.approx(
            mean_absolute_error(part["observed"], part["predicted"])
        )
        assert found["bias"] == pytest.approx((part["predicted"] - part["observed"]).mean())


def test_errors_by_site_when_classifying():
    result = run(target=COHORT.target > np.median(COHORT.target), n_repeats=1, audit=False)
    table = result.diagnostics["errors_by"].query("metric == 'roc_auc_pooled'").set_index("level")
    rows = result.predictions.query("model == 'full' and network == 'both'")
    for site, part in rows.groupby(PEOPLE["site"].to_numpy()[rows["subject"]]):
        assert table["value"][site] == pytest.approx(
            roc_auc_score(part["observed"], part["predicted"])
        )


def test_covariate_links_are_partial_f_tests(result):
    links = result.diagnostics["covariate_links"].set_index(["model", "covariate"])
    for model in ("raw", "connectome"):
        rows = result.predictions.query("model == @model and network == 'both'")
        folds = rows.groupby(["repeat", "fold"])["observed"]
        training_mean = (COHORT.target.sum() - folds.transform("sum")) / (
            90 - folds.transform("size")
        )
        predicted = (rows["predicted"] - training_mean).groupby(rows["subject"]).mean()
        data = pd.DataFrame({"y": COHORT.target, "p": predicted, **PEOPLE[["motion", "site"]]})
        for name in ("motion", "site"):
            row = links.loc[model, name]
            small, large = smf.ols("p ~ y", data).fit(), smf.ols(f"p ~ y + {name}", data).fit()
            assert row["r_prediction"] ** 2 == pytest.approx(1 - large.ssr / small.ssr)
            assert row["p_value"] == pytest.approx(large.compare_f_test(small)[1])
            assert row["p_outright"] == pytest.approx(smf.ols(f"p ~ {name}", data).fit().f_pvalue)
            assert row["r_target"] ** 2 == pytest.approx(
                smf.ols(f"y ~ {name}", data).fit().rsquared
            )
        assert links["r_outright"][model, "motion"] == pytest.approx(data["p"].corr(data["motion"]))
