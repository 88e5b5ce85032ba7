"""CPM for several classes and for censored times, in one fold, by scikit-learn and statsmodels."""

import numpy as np
from scipy.optimize import root
from sklearn.linear_model import LogisticRegression
from statsmodels.duration.hazard_regression import PHReg

from tests.reference import prepare, selection


def strengths(edges, responses, covariates, train, threshold):
    """Subjects × (positive, negative) for each response in turn, adjusted for the covariates."""
    adjusted, columns = prepare.residualize(edges, covariates, train), []
    for response in responses:
        r, p = selection.screen(edges[train], response, covariates[train], "pearson")
        columns += [adjusted[:, (p < threshold) & (sign * r > 0)].sum(axis=1) for sign in (1, -1)]
    return np.column_stack(columns)


def by_model(columns, covariates, train, fit):
    positive = np.arange(columns.shape[1]) % 2 == 0
    varies = columns[train].std(axis=0) > 0
    features = {("covariates", "none"): covariates}
    for network, used in {"positive": positive, "negative": ~positive, "both": True}.items():
        features["connectome", network] = columns[:, used & varies]
        features["full", network] = np.hstack([columns[:, used & varies], covariates])
    return {key: fit(prepare.zscore(own, train)) for key, own in features.items()}


def multiclass(edges, classes, covariates, train, threshold):
    """By model and network, subjects × classes."""
    indicators = [1.0 * (classes[train] == name) for name in np.unique(classes)]
    learner = LogisticRegression(solver="newton-cg", tol=1e-10)
    columns = strengths(edges, indicators, covariates, train, threshold)
    return by_model(
        columns, covariates, train, lambda x: learner.fit(x[train], classes[train]).predict_proba(x)
    )


def cox(features, time, event):
    """The weights at which statsmodels' score equals the gradient of the penalty."""
    model = PHReg(time, features, event, ties="breslow")
    return root(lambda beta: model.score(beta) - beta, np.zeros(features.shape[1]), tol=1e-12).x


def martingale_residuals(linear, time, event):
    risk = np.exp(linear)
    steps = event / np.array([risk[time >= own].sum() for own in time])
    return event - risk * np.array([steps[time <= own].sum() for own in time])


def survival(edges, time, event, covariates, train, threshold):
    """By model and network, each subject's log relative hazard."""

    def fit(features):
        return features @ cox(features[train], time[train], event[train])

    linear = fit(prepare.zscore(covariates, train))[train]
    residuals = martingale_residuals(linear, time[train], event[train])
    columns = strengths(edges, [residuals], covariates, train, threshold)
    return by_model(columns, covariates, train, fit)


def concordance(risk, time, event, cells, weights):
    outlasted = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = outlasted * (cells[:, None] == cells) * np.outer(weights * event, weights)
    return (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
