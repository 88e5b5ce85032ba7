"""The models on the strengths. Each is fitted on `train` and predicts every row."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.reference.prepare import zscore


def predict(strengths, covariates, sample, train, settings):
    features = np.hstack([strengths, covariates])
    if features.shape[1] == 0:
        return np.full(len(features), sample.target[train].mean())
    if settings.model == "gam":
        features = _gam_basis(features, strengths.shape[1], train)
    elif settings.model in ("linear", "ridge", "elastic_net"):
        features = zscore(features, train)
    elif not isinstance(settings.model, str):
        features = np.hstack([strengths, zscore(covariates, train)])
    fitted = _estimator(settings, sample.classify).fit(features[train], sample.target[train])
    return fitted.predict_proba(features)[:, 1] if sample.classify else fitted.predict(features)


def _estimator(settings, classify):
    leaves = {"min_samples_leaf": 5, "random_state": settings.random_state}
    match settings.model:
        case "linear" | "ridge" | "elastic_net" | "gam" if classify:
            return LogisticRegression(solver="newton-cholesky", tol=1e-10)
        case "linear" | "ridge" | "elastic_net":
            return LinearRegression()
        case "gam":
            return Ridge(alpha=1)
        case "tree":
            tree = DecisionTreeClassifier if classify else DecisionTreeRegressor
            return tree(max_depth=3, **leaves)
        case "forest":
            forest = RandomForestClassifier if classify else RandomForestRegressor
            return forest(n_estimators=100, **leaves)
    return clone(settings.model)


def _gam_basis(features, n_strengths, train):
    splines = SplineTransformer(
        n_knots=4, degree=3, knots="uniform", extrapolation="linear", include_bias=False
    )
    return np.hstack(
        [
            splines.fit(column[train]).transform(column)
            if k < n_strengths or len(np.unique(column[train])) > 10
            else zscore(column, train)
            for k, column in enumerate(features.T[:, :, None])
        ]
    )


def blend(base, prediction, factor, classify):
    if factor == 0:
        return base + np.zeros_like(prediction)
    if classify:
        return expit(logit(base) + factor * (logit(prediction) - logit(base)))
    return base + factor * (prediction - base)


def shrinkage(base, prediction, observed, classify):
    """The factor in [0, 1] whose blend loses least, found by search; 0 if nothing depends on it."""

    def loss(factor):
        blended = blend(base, prediction, factor, classify)
        if classify:
            return -np.log(np.where(observed == 1, blended, 1 - blended)).sum()
        return ((observed - blended) ** 2).sum()

    if np.allclose(base, prediction, rtol=1e-10, atol=0):
        return 0.0
    inside = minimize_scalar(loss, bounds=(0, 1), method="bounded", options={"xatol": 1e-9}).x
    return min([0.0, 1.0, inside], key=loss)
