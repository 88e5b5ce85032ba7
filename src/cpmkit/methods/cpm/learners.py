"""Trees, forests, additive models and any scikit-learn estimator, fitted on the strengths.

The built-in ones are kept as plain arrays, so that a saved model needs no pickle.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cpmkit.kernels.design import TrainingSet
from cpmkit.methods.linear import Variant
from cpmkit.options import Options
from cpmkit.targets import Target

N_KNOTS = 4
MIN_DISTINCT_FOR_SPLINE = 11


@dataclass(frozen=True)
class Constant:
    value: float

    def predict(self, features: np.ndarray, kind: Target) -> np.ndarray:
        return np.full(len(features), self.value)


@dataclass(frozen=True)
class Trees:
    """The mean of some decision trees, with nodes numbered together. A leaf has no children."""

    roots: np.ndarray
    children: np.ndarray  # nodes × (left, right); −1 at a leaf
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, target: np.ndarray, options: Options) -> Self:
        # On a 0/1 target, a regression tree makes the splits of Gini and predicts probabilities.
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.tree import DecisionTreeRegressor

        shared = {"min_samples_leaf": 5, "random_state": options.random_state % 2**32}
        if options.model == "tree":
            fitted = [DecisionTreeRegressor(max_depth=3, **shared).fit(features, target)]
        else:
            tried = "sqrt" if np.isin(target, (0, 1)).all() else 1.0
            fitted = RandomForestRegressor(max_features=tried, **shared).fit(features, target)
        trees = [estimator.tree_ for estimator in fitted]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
        return cls(
            roots,
            np.vstack(
                [np.where(c < 0, -1, c + root) for c, root in zip(children, roots, strict=True)]
            ),
            np.concatenate([np.maximum(tree.feature, 0) for tree in trees]),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([tree.value[:, 0, 0] for tree in trees]),
        )

    def predict(self, features: np.ndarray, kind: Target) -> np.ndarray:
        features = features.astype(np.float32)  # as scikit-learn compared them when fitting
        nodes = np.tile(self.roots, (len(features), 1))
        while (inside := self.children[nodes, 0] >= 0).any():
            right = np.take_along_axis(features, self.feature[nodes], 1) > self.threshold[nodes]
            nodes = np.where(inside, self.children[nodes, right.astype(np.intp)], nodes)
        return self.value[nodes].mean(axis=1)


@dataclass(frozen=True)
class Additive:
    """A penalised cubic spline of each continuous predictor, plus the others as they are."""

    smooth: np.ndarray  # which predictors get a spline
    knots: np.ndarray
    weights: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, features: np.ndarray, target: np.ndarray, n_strengths: int, kind: Target) -> Self:
        smooth = np.array([len(np.unique(f)) >= MIN_DISTINCT_FOR_SPLINE for f in features.T])
        smooth[:n_strengths] = True
        knots = np.linspace(features[:, smooth].min(0), features[:, smooth].max(0), N_KNOTS)
        estimator = kind.penalised_estimator()
        estimator.fit(_spline_terms(features, smooth, knots), target)
        intercept = float(np.ravel(estimator.intercept_)[0])
        return cls(smooth, knots, estimator.coef_.ravel(), intercept)

    def predict(self, features: np.ndarray, kind: Target) -> np.ndarray:
        linear = _spline_terms(features, self.smooth, self.knots) @ self.weights + self.intercept
        return kind.from_linear(linear)


def _spline_terms(features: np.ndarray, smooth: np.ndarray, knots: np.ndarray) -> np.ndarray:
    from sklearn.preprocessing import SplineTransformer

    if not smooth.any():
        return features
    splines = SplineTransformer(knots=knots, extrapolation="linear", include_bias=False).fit(knots)
    return np.hstack([splines.transform(features[:, smooth]), features[:, ~smooth]])


@dataclass(frozen=True)
class UserEstimator:
    fitted: Any

    @classmethod
    def fit(cls, features: np.ndarray, target: np.ndarray, options: Options, kind: Target) -> Self:
        from sklearn.base import clone

        estimator = clone(options.model)
        unseeded = {
            name: options.random_state % 2**32
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        }
        kind.fit_estimator(estimator.set_params(**unseeded), features, target)
        return cls(estimator)

    def predict(self, features: np.ndarray, kind: Target) -> np.ndarray:
        return kind.ask_estimator(self.fitted, features)


Learner = Constant | Trees | Additive | UserEstimator


@dataclass(frozen=True)
class LearnedModels:
    learners: list[list[Learner]]  # variants × rows
    used: np.ndarray  # variants × rows × (two strengths, then the design without its intercept)

    @classmethod
    def fit(
        cls,
        strengths: np.ndarray,
        targets: np.ndarray,
        training: TrainingSet,
        variants: tuple[Variant, ...],
        kind: Target,
        options: Options,
    ) -> Self:
        targets = kind.responses(targets, training)
        strengths, design = strengths[..., training.rows], training.design[training.rows]
        uses = np.repeat([v.uses for v in variants], [1, 1, design.shape[1] - 1], axis=1)
        used = np.repeat(uses[:, None], len(targets), axis=1)
        used[..., :2] &= np.ptp(strengths, axis=-1) > 0

        def learn(variant: int, column: int) -> Learner:
            features = _features(strengths[column], design, used[variant, column])
            target = targets[column, training.rows]
            if not features.size or np.ptp(target) == 0:
                return Constant(float(target.mean()))
            if options.model == "gam":
                return Additive.fit(features, target, used[variant, column, :2].sum(), kind)
            if isinstance(options.model, str):
                return Trees.fit(features, target, options)
            return UserEstimator.fit(features, target, options, kind)

        return cls([[learn(v, c) for c in range(len(targets))] for v in range(len(variants))], used)

    def predict(self, strengths: np.ndarray, design: np.ndarray, kind: Target) -> np.ndarray:
        predictions = np.empty((*self.used.shape[:2], len(design)))
        for variant, column in np.ndindex(self.used.shape[:2]):
            features = _features(strengths[column], design, self.used[variant, column])
            predictions[variant, column] = self.learners[variant][column].predict(features, kind)
        return predictions


def _features(strengths: np.ndarray, design: np.ndarray, used: np.ndarray) -> np.ndarray:
    return np.hstack([strengths.T, design[:, 1:]])[:, used]
