"""The whole of CPM, as a regressor and as a classifier."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from cpmkit.data.given import Values
from cpmkit.errors import InputError
from cpmkit.estimators.base import BaseCPM
from cpmkit.methods.linear import Variant
from cpmkit.options import Options


@dataclass(kw_only=True, repr=False, eq=False)
class BasePredictor(BaseCPM):
    include_covariates: bool = True
    model: Any = Options.model
    l1_ratio: float = Options.l1_ratio
    shrink: bool = Options.shrink

    def _predict(self, X: Values) -> np.ndarray:
        _, predictions = self._apply(X)
        full = self.include_covariates and self._coding.names
        variant = Variant("full" if full else "connectome", self.sign)
        return predictions[self._predictor.variants.index(variant)]


@dataclass(kw_only=True, repr=False, eq=False)
class CPMRegressor(RegressorMixin, BasePredictor):
    """Predict a measurement from the strengths of a positive and a negative network.

    Parameters
    ----------
    covariates : names or positions of columns of X, or a function of X that gives them, optional
        These columns are confounds, and all others are edges. Text columns are categories.
    sign : {"both", "positive", "negative"}
        The networks that predict.
    include_covariates : bool
        Whether the covariates predict too (the model `full`), or only adjust (`connectome`).
    **options
        As in `cpmkit.Options`. `categorical`, `splines` and `harmonize` refer to columns of X.

    Attributes
    ----------
    positive_edges_, negative_edges_, threshold_, correction_, sparsity_
        As in `CPMTransformer`. With `model="kernel_ridge"` the networks are empty, and there is
        no rule.
    n_features_in_, feature_names_in_
    """

    def fit(self, X: Values, y: Values, groups: Values | None = None) -> Self:
        """Learn networks and model. Inner folds keep the members of each of `groups` together."""
        y = self._checked_target(y)
        try:
            y = y.astype(np.float64)
        except ValueError:
            raise InputError("The target holds text. Use CPMClassifier for classes.") from None
        self._fit(X, y, groups, target_type="continuous")
        return self

    def predict(self, X: Values) -> np.ndarray:
        """One value for each subject."""
        return self._predict(X)[0]


@dataclass(kw_only=True, repr=False, eq=False)
class CPMClassifier(ClassifierMixin, BasePredictor):
    """Tell classes apart by the strengths of a positive and a negative network.

    Three or more classes each have both networks, and `positive_edges_` lists those of any class.
    Parameters and attributes are those of `CPMRegressor`, and these:

    Parameters
    ----------
    positive_class : optional
        The class in which the positive network is stronger; otherwise the one that sorts last.

    Attributes
    ----------
    classes_ : ndarray
        The classes, sorted, in the order of the columns of `predict_proba`.
    """

    positive_class: Any = Options.positive_class

    def fit(self, X: Values, y: Values, groups: Values | None = None) -> Self:
        """Learn networks and model. Inner folds keep the members of each of `groups` together."""
        y = self._checked_target(y)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) < 2:
            raise InputError("y has only 1 class. Pass two or more.")
        study = self._fit(X, y, groups, target_type="multiclass")
        self.classes_, firsts = np.unique(y[study.rows], return_index=True)
        self._codes = study.target[firsts].astype(int)
        return self

    def predict_proba(self, X: Values) -> np.ndarray:
        """Subjects × `classes_`."""
        rows = self._predict(X)
        return (rows if len(rows) > 1 else np.vstack([1 - rows, rows]))[self._codes].T

    def predict(self, X: Values) -> np.ndarray:
        """The most probable class."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]
