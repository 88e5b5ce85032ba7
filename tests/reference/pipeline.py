"""One training set from start to end, and cross-validation as a loop over it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from tests.reference import metrics, models, prepare, ridge, selection
from tests.reference.elastic_net import add_elastic_net
from tests.reference.selection import SIGNS

NETWORKS = {"positive": ["positive"], "negative": ["negative"], "both": ["positive", "negative"]}
COVARIATES = ("covariates", "none")


@dataclass
class Fit:
    """Strengths and predictions cover every subject; only those in `test` are held out."""

    train: np.ndarray
    test: np.ndarray
    candidate: tuple
    selection: np.ndarray
    strengths: dict  # by sign, for networks that have edges
    predictions: dict  # by (model, network)
    shrinkage: dict


class Training:
    """The data as one training set sees them."""

    def __init__(self, sample, train, settings):
        self.sample, self.train, self.settings = sample, train, settings
        raw = sample.edges.astype(np.float64)
        if settings.transform:
            parts = np.hsplit(raw, sample.n_connectomes)
            raw = np.hstack([[prepare.transform(row, settings) for row in part] for part in parts])
        self.covariates = prepare.encode(sample.covariates, train, len(raw), settings.splines)
        self.edges = prepare.impute(raw, train)
        if settings.harmonize is not None:
            self.edges = self._harmonized()
        controlled = None if settings.selection_input == "raw" else sample.covariates
        ranked = settings.statistic == "spearman"
        self.controlled = prepare.encode(controlled, train, len(raw), settings.splines, ranked)
        self.r, self.p = selection.screen(
            self.edges[train], sample.target[train], self.controlled[train], settings.statistic
        )
        absent = ~selection.present(raw[train], settings.presence_filter)
        self.r[absent] = self.p[absent] = np.nan

    def _harmonized(self):
        sample, name = self.sample, self.settings.harmonize
        if name == "strata":
            sites, others = sample.strata, sample.covariates
        else:
            sites, others = sample.covariates[name].to_numpy(), sample.covariates.drop(columns=name)
        preserved = prepare.encode(others, self.train, len(sites), self.settings.splines)
        return prepare.combat(self.edges, sites, preserved, self.train)

    def select(self, candidate):
        chosen = selection.select(self.r, self.p, candidate)
        if least := self.settings.connected_components:
            return selection.drop_small_components(chosen, self.sample.pairs, least)
        return chosen

    def model_edges(self, mask):
        edges = self.edges[:, mask]
        if self.settings.standardize:
            edges = prepare.zscore(edges, self.train)
        if self.settings.model_input == "residualized" and self.sample.covariates is not None:
            edges = prepare.residualize(edges, self.covariates, self.train)
        return edges

    def fit(self, chosen, test, candidate=None, networks=NETWORKS):
        aggregate = self.settings.aggregate
        aggregate = {"sum": np.sum, "mean": np.mean}.get(aggregate, aggregate)
        strengths = {
            name: aggregate(self.model_edges(chosen == sign), axis=1)
            for name, sign in SIGNS.items()
            if (chosen == sign).any()
        }
        nothing = self.covariates[:, :0]
        beside = {"connectome": nothing}
        if self.sample.covariates is not None:
            beside["full"] = self.covariates
        predictions = {}
        for network in networks:
            signs = [name for name in NETWORKS[network] if name in strengths]
            columns = np.column_stack([nothing, *(strengths[name] for name in signs)])
            mask = np.isin(chosen, [SIGNS[name] for name in signs])
            for model, covariates in beside.items():
                if self.settings.model in ("ridge", "elastic_net"):
                    predictions[model, network] = self._weigh(mask, covariates)
                else:
                    predictions[model, network] = self._predict(columns, covariates)
        if self.sample.covariates is not None:
            predictions[COVARIATES] = self._predict(nothing, self.covariates)
        return Fit(self.train, test, candidate, chosen, strengths, predictions, {})

    def _weigh(self, mask, covariates):
        base = self._predict(covariates[:, :0], covariates)
        unpenalised = self.covariates if self.settings.model_input == "residualized" else covariates
        given = (base, self.model_edges(mask), unpenalised, self.sample, self.train)
        if self.settings.model == "ridge":
            return ridge.add_ridge(*given)
        return add_elastic_net(*given, self.settings)

    def _predict(self, strengths, covariates):
        return models.predict(strengths, covariates, self.sample, self.train, self.settings)


def fit_fold(sample, train, test, settings):
    outer = Training(sample, train, settings)
    candidates = selection.candidates(settings)
    if len(candidates) == 1 and not settings.shrink and settings.stability_threshold is None:
        return outer.fit(outer.select(candidates[0]), test, candidates[0])

    groups = None if sample.groups is None else sample.groups[train]
    inner = [
        (Training(sample, train[a], settings), train[b])
        for a, b in settings.inner_cv.split(train, sample.target[train], groups)
    ]

    def inner_fits(candidate, networks):
        return [part.fit(part.select(candidate), held, None, networks) for part, held in inner]

    best = candidates[0]
    if len(candidates) > 1:
        merits = np.array([_merit(sample, inner_fits(c, ["both"])) for c in candidates])
        merits = np.nan_to_num(merits, nan=-np.inf)
        best = candidates[np.argmax(merits >= merits.max() - 1e-12)]

    chosen = outer.select(best)
    if settings.stability_threshold is not None:
        agreement = np.mean([part.select(best) == chosen for part, _ in inner], axis=0)
        chosen = chosen * (agreement >= settings.stability_threshold)
    fit = outer.fit(chosen, test, best)
    if settings.shrink:
        _shrink(sample, fit, inner_fits(best, NETWORKS))
    return fit


def _merit(sample, fits):
    held = metrics.HeldOut(sample, fits)
    if sample.covariates is not None:
        return held.partial_r("both")
    predicted = held.predicted(("connectome", "both"))
    if sample.classify:
        return metrics.auc(held.observed, predicted, held.fold)
    return metrics.correlation(held.observed, predicted)


def _shrink(sample, fit, inner_fits):
    held = metrics.HeldOut(sample, inner_fits)
    for key, prediction in fit.predictions.items():
        if key[0] == "connectome":
            inner_base, base = held.training_mean, sample.target[fit.train].mean()
        elif key[0] == "full":
            inner_base, base = held.predicted(COVARIATES), fit.predictions[COVARIATES]
        else:
            continue
        factor = models.shrinkage(inner_base, held.predicted(key), held.observed, sample.classify)
        fit.shrinkage[key] = factor
        fit.predictions[key] = models.blend(base, prediction, factor, sample.classify)


def cross_validate(sample, folds, settings):
    return [fit_fold(sample, np.sort(train), np.sort(test), settings) for train, test in folds]


def whole_sample_r(sample, settings):
    if callable(settings.statistic):
        settings = replace(settings, statistic="pearson")
    return Training(sample, np.arange(len(sample.target)), settings).r


def whole_sample_partial_r(sample, settings):
    """What `p_fwer` tests, on the edges as given. It ranks edges and targets as |t| does."""
    everyone = np.arange(len(sample.target))
    training = Training(sample, everyone, replace(settings, harmonize=None))
    target = rankdata(sample.target) if settings.statistic == "spearman" else sample.target
    unexplained = prepare.residualize(target, training.controlled, everyone)
    return training.r * target.std() / unexplained.std()
