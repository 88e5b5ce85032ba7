"""Scores of pooled held-out predictions, keyed by (model, network, metric)."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import config_context
from sklearn import metrics as sk

from tests.reference.prepare import varies

NO_DIFFERENCE = ("r", "r_within", "spearman", "f1", "sensitivity", "specificity")
LOSSES = ("mse", "mae", "log_loss")
CHANCE = {"explained_variance": 0} | dict.fromkeys(
    ("roc_auc", "roc_auc_pooled", "roc_auc_within", "balanced_accuracy"), 0.5
)


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1] if varies(a) and varies(b) else np.nan


def ranks(values):
    """Values that are equal but for rounding are ties."""
    return stats.rankdata(np.round(values / np.abs(values).max(), 12))


def auc(observed, predicted, *labels):
    """The share of rightly ordered pairs, among pairs that agree in every one of `labels`."""
    pairs = observed[:, None] > observed[None, :]
    for label in labels:
        pairs &= label[:, None] == label[None, :]
    order = ranks(predicted)
    wins = (1 + np.sign(order[:, None] - order[None, :])) / 2
    return wins[pairs].mean() if pairs.any() else np.nan


class HeldOut:
    """The test sets of some folds, one after the other."""

    def __init__(self, sample, fits):
        self.sample, self.fits = sample, fits
        sizes = [len(fit.test) for fit in fits]
        rows = np.concatenate([fit.test for fit in fits])
        self.observed = sample.target[rows]
        self.strata = None if sample.strata is None else sample.strata[rows]
        self.fold = np.repeat(np.arange(len(fits)), sizes)
        self.training_mean = np.repeat([sample.target[fit.train].mean() for fit in fits], sizes)

    def predicted(self, key):
        return np.concatenate([fit.predictions[key][fit.test] for fit in self.fits])

    def partial_r(self, network):
        base, full = self.predicted(("covariates", "none")), self.predicted(("full", network))
        if np.allclose(base, full, rtol=0, atol=1e-10 * self.sample.target.std()):
            return np.nan
        return correlation(self.observed - base, full - base)

    def regression(self, predicted):
        y = self.observed
        values = {
            "r": correlation(y, predicted),
            "spearman": correlation(ranks(y), ranks(predicted)),
            "q2": 1 - ((y - predicted) ** 2).sum() / ((y - self.training_mean) ** 2).sum(),
            "explained_variance": 1 - np.var(y - predicted) / np.var(y) if varies(y) else np.nan,
            "mse": np.mean((y - predicted) ** 2),
            "mae": np.mean(np.abs(y - predicted)),
        }
        if self.strata is not None:
            both = pd.DataFrame({"observed": y, "predicted": predicted})
            centred = (both - both.groupby(self.strata).transform("mean")).round(12)
            values["r_within"] = correlation(*centred.to_numpy().T)
        return values

    def classification(self, predicted):
        y, called = self.observed, predicted > self.training_mean + 1e-12
        with config_context(skip_parameter_validation=True):
            (true_negative, false_positive), (false_negative, true_positive) = sk.confusion_matrix(
                y, called, labels=[0, 1]
            )
            log_loss = sk.log_loss(y, predicted, labels=[0, 1])
        with np.errstate(invalid="ignore"):
            sensitivity = true_positive / (true_positive + false_negative)
            specificity = true_negative / (true_negative + false_positive)
            f1 = 2 * true_positive / (2 * true_positive + false_positive + false_negative)
        values = {
            "roc_auc": auc(y, predicted, self.fold),
            "roc_auc_pooled": auc(y, predicted),
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "accuracy": np.mean((predicted > 0.5 + 1e-12) == y),
            "f1": f1,
            "log_loss": log_loss,
        }
        if self.strata is not None:
            values["roc_auc_within"] = auc(y, predicted, self.strata)
        return values

    def scores(self):
        """With "chance", which `with_increments` needs."""
        measure = self.classification if self.sample.classify else self.regression
        table = {key: measure(self.predicted(key)) for key in self.fits[0].predictions}
        for network in [network for model, network in table if model == "full"]:
            table["increment", network] = {"partial_r": self.partial_r(network)}
        table["chance", "none"] = measure(self.training_mean) | CHANCE
        return pd.Series({(*key, m): v for key, row in table.items() for m, v in row.items()})


def with_increments(scores):
    table = scores.to_dict()
    for (model, network, metric), value in scores.items():
        if model == "full" and metric not in NO_DIFFERENCE:
            baselines = [table[name, "none", metric] for name in ("covariates", "chance")]
            best = np.min(baselines) if metric in LOSSES else np.max(baselines)
            table["increment", network, metric] = value - best
    return pd.Series({key: value for key, value in table.items() if key[0] != "chance"})


def scores(sample, fits, n_repeats=1):
    size = len(fits) // n_repeats
    repeats = [HeldOut(sample, fits[k * size : (k + 1) * size]).scores() for k in range(n_repeats)]
    return with_increments(sum(repeats) / n_repeats)


def fold_scores(sample, fits):
    return [with_increments(HeldOut(sample, [fit]).scores()) for fit in fits]
