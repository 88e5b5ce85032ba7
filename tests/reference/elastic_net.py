"""The elastic net on the selected edges, by scikit-learn's own search over the penalties."""

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import ElasticNet, ElasticNetCV

from tests.reference.prepare import residualize


def add_elastic_net(base, edges, unpenalised, sample, train, settings):
    """`base` plus the edges' part, once the `unpenalised` columns are out of edges and target."""
    if edges.shape[1] == 0:
        return base
    edges = residualize(edges, unpenalised, train)
    edges = edges / edges[train].std()
    y = residualize(sample.target, unpenalised, train)[train]
    groups = None if sample.groups is None else sample.groups[train]
    folds = list(settings.inner_cv.split(train, groups=groups))
    shared = {"l1_ratio": settings.l1_ratio, "max_iter": 100_000}
    search = ElasticNetCV(alphas=20, eps=0.01, cv=folds, **shared).fit(edges[train], y / y.std())
    errors = np.average(search.mse_path_, axis=1, weights=[len(test) for _, test in folds])
    final = ElasticNet(search.alphas_[errors.argmin()], tol=1e-12, **shared)
    fitted = edges @ final.fit(edges[train], y / y.std()).coef_ * y.std()
    if sample.classify:
        return expit(logit(base) + fitted / max(errors.min() * y.var(), 1e-3))
    return base + fitted
