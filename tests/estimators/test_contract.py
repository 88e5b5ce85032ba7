"""The estimators behave as scikit-learn's own do."""

import pickle
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from cpmkit import CPMClassifier, CPMRegressor, CPMTransformer, InputError, Options, simulate
from cpmkit.methods.cpm import method

ESTIMATORS = (CPMTransformer, CPMRegressor, CPMClassifier)
COHORT = simulate.cohort(90, 14, true_r2=0.6, confound_r2=0.1, n_sites=3)
X, Y = COHORT.edges, COHORT.target
EDGES = pd.DataFrame(X).add_prefix("edge_")
TABLE = pd.concat([COHORT.phenotypes[["motion", "site"]], EDGES], axis=1)


@parametrize_with_checks([kind() for kind in ESTIMATORS])
def test_scikit_learn_accepts_them(estimator, check):
    check(estimator)


def test_options_stay_in_step():
    defaults = {option.name: option.default for option in fields(Options)}
    about_a_whole_study = {
        *("cv", "n_repeats", "consensus", "n_permutations", "null", "audit", "batch_size"),
        *("subnetwork_test", "nbs_threshold", "nbs_statistic", "max_memory"),
        *("exclude", "keep_damaged", "target_type"),
    }
    inapplicable = {
        CPMTransformer: {"model", "l1_ratio", "shrink"},
        CPMRegressor: {"positive_class"},
        CPMClassifier: set(),
    }
    for kind, lacking in inapplicable.items():
        parameters = kind().get_params()
        for own in ("covariates", "sign", "include_covariates"):
            parameters.pop(own, None)
        parameters["transform"] = parameters.pop("edge_transform")
        assert parameters == {
            name: value
            for name, value in defaults.items()
            if name not in about_a_whole_study | lacking
        }


@pytest.mark.parametrize("sign", ["both", "positive", "negative"])
@pytest.mark.parametrize("threshold", [0.05, 1e-30])
def test_the_transformer_always_returns_the_same_columns(sign, threshold):
    step = CPMTransformer(sign=sign, threshold=threshold).set_output(transform="pandas")
    edges = EDGES.set_axis(EDGES.index + 7)
    strengths = step.fit_transform(edges, Y)
    signs = ["positive", "negative"] if sign == "both" else [sign]
    assert list(strengths.columns) == [f"{name}_strength" for name in signs]
    assert strengths.index.equals(edges.index)
    for name in signs:
        members = getattr(step, f"{name}_edges_")
        assert bool(len(members)) == (threshold == 0.05)
        expected = X[:, members].sum(axis=1, dtype=float)
        np.testing.assert_allclose(strengths[f"{name}_strength"], expected, atol=1e-12)


def test_a_pipeline_with_least_squares_is_the_regressor():
    pipeline = make_pipeline(CPMTransformer(), LinearRegression())
    np.testing.assert_allclose(
        cross_val_predict(pipeline, X, Y), cross_val_predict(CPMRegressor(), X, Y), atol=1e-9
    )


def test_a_grid_search_finds_the_threshold_that_selects_something():
    search = GridSearchCV(CPMRegressor(covariates=["motion", "site"]), {"threshold": [1e-30, 0.01]})
    assert search.fit(TABLE, Y).best_params_ == {"threshold": 0.01}
    assert search.best_estimator_.threshold_ == 0.01


def test_covariates_can_stand_anywhere_and_be_given_in_any_way():
    expected = CPMRegressor(covariates=["motion", "site"]).fit(TABLE, Y)
    names = set(TABLE.columns[expected.positive_edges_])
    assert names and all(name.startswith("edge_") for name in names)
    mixed = TABLE.sample(frac=1, axis=1, random_state=0)
    coded = TABLE.assign(site=pd.factorize(TABLE["site"])[0])
    for table, parameters in (
        (mixed, {"covariates": ["site", "motion"]}),
        (mixed, {"covariates": make_column_selector("motion|site")}),
        (TABLE.to_numpy(object), {"covariates": [0, 1]}),
        (TABLE.convert_dtypes(), {"covariates": range(2)}),
        (coded.to_numpy()[:, ::-1], {"covariates": np.array([-1, -2]), "categorical": -2}),
    ):
        fitted = CPMRegressor(**parameters).fit(table, Y)
        np.testing.assert_allclose(fitted.predict(table), expected.predict(TABLE), atol=1e-6)
        if table is mixed:
            assert set(mixed.columns[fitted.positive_edges_]) == names


def test_matrices_and_tables_with_a_diagonal_give_the_same_networks():
    expected = CPMTransformer().fit(X, Y)
    from_matrices = CPMTransformer().fit(COHORT.connectomes, Y)
    np.testing.assert_array_equal(from_matrices.positive_edges_, expected.positive_edges_)
    np.testing.assert_array_equal(
        from_matrices.transform(COHORT.connectomes), expected.transform(X)
    )
    table = COHORT.connectomes[:, *np.tril_indices(14)]
    lower = CPMTransformer(edge_order="lower", diagonal=True).fit(table, Y)
    np.testing.assert_allclose(
        table[:, lower.positive_edges_].sum(axis=1), expected.transform(X)[:, 0], atol=1e-5
    )


def test_groups_reach_the_inner_folds():
    seen = []

    class Watched(GroupKFold):
        def split(self, X, y=None, groups=None):
            seen.append(len(set(groups)))
            return super().split(X, y, groups)

    step = CPMRegressor(threshold=[0.01, 0.05], inner_cv=Watched(3))
    groups = np.arange(len(Y)) // 3
    with sklearn.config_context(enable_metadata_routing=True):
        step.set_fit_request(groups=True)
        cross_val_predict(step, X, Y, cv=GroupKFold(2), params={"groups": groups})
    assert seen == [15, 15]
    with pytest.raises(InputError, match="group"):
        clone(step).set_params(inner_cv=KFold(4)).fit(X, Y, groups=np.arange(len(Y)) % 30)


def test_the_positive_class_names_the_networks_and_leaves_the_probabilities():
    labels = np.where(np.median(Y) < Y, "patient", "control")
    usual = CPMClassifier().fit(X, labels)
    turned = CPMClassifier(positive_class="control").fit(X, labels)
    np.testing.assert_array_equal(turned.positive_edges_, usual.negative_edges_)
    np.testing.assert_allclose(turned.predict_proba(X), usual.predict_proba(X), atol=1e-8)
    assert usual.score(X, labels) > 0.7


def test_the_regressor_fits_a_line_to_a_target_of_two_values():
    target = np.where(Y > 0, 30.0, 10.0)
    expected = make_pipeline(CPMTransformer(), LinearRegression()).fit(X, target).predict(X)
    np.testing.assert_allclose(CPMRegressor().fit(X, target).predict(X), expected, atol=1e-8)


def test_an_array_is_used_in_place_and_is_not_kept(monkeypatch):
    samples, fit_folds = [], method.fit_folds
    monkeypatch.setattr(
        method, "fit_folds", lambda s, *rest, **kw: samples.append(s) or fit_folds(s, *rest, **kw)
    )
    fitted = CPMTransformer().fit(X, Y)
    assert np.shares_memory(samples[0].values, X)
    assert len(pickle.dumps(fitted)) < X.nbytes / 4


@pytest.mark.parametrize(
    ("parameters", "table", "message"),
    [
        ({"threshold": 2}, X, "threshold cannot be 2"),
        ({"sign": "up"}, X, "sign cannot be 'up'"),
        ({"connected_components": True}, X, "edge_order"),
        ({"model_input": "residualized"}, X, "needs covariates"),
        ({}, TABLE, "List the columns that are no edges in covariates"),
        ({"covariates": "moton"}, TABLE, "Did you mean 'motion'"),
        ({"covariates": "motion"}, X, "Pass X as a DataFrame"),
        ({"covariates": [500]}, X, "cannot hold 500"),
        ({"covariates": [True, False]}, X, "cannot hold True"),
        ({"covariates": [0, 1]}, X[:, :2], "leaves no edges"),
        ({"covariates": [0, 1], "splines": 5}, TABLE, "not among the 2 covariates"),
        ({}, np.where(X > 0.6, np.inf, X), "infinite"),
    ],
)
def test_bad_input_is_refused_by_name(parameters, table, message):
    with pytest.raises(InputError, match=message):
        CPMRegressor(**parameters).fit(table, Y)


def test_reordered_columns_are_refused():
    with pytest.raises(InputError, match="same order"):
        CPMRegressor().fit(EDGES, Y).predict(EDGES.iloc[:, ::-1])
