"""CPM's first half: from edges to network strengths."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from cpmkit.data.given import Values
from cpmkit.estimators.base import BaseCPM
from cpmkit.kernels.edge_sets import SIGNS
from cpmkit.options import Options


@dataclass(kw_only=True, repr=False, eq=False)
class CPMTransformer(TransformerMixin, BaseCPM):
    """Select the edges that go with the target, and turn them into network strengths.

    Parameters
    ----------
    covariates : names or positions of columns of X, or a function of X that gives them, optional
        These columns are confounds, and all others are edges. Text columns are categories.
    sign : {"both", "positive", "negative"}
        Which strengths to return. One column each, which is 0 where a network is empty.
    **options
        As in `cpmkit.Options`. `categorical`, `splines` and `harmonize` refer to columns of X.

    Attributes
    ----------
    positive_edges_, negative_edges_ : ndarray of int
        The positions in X of each network's columns. For matrices, edge numbers in upper order.
    threshold_, correction_, sparsity_
        The rule that selected them, which inner cross-validation chose if there were several.
    n_features_in_, feature_names_in_
    """

    positive_class: Any = Options.positive_class

    def fit(self, X: Values, y: Values | None = None, groups: Values | None = None) -> Self:
        """Learn the networks. Inner folds keep the members of each of `groups` together."""
        self._fit(X, self._checked_target(y), groups)
        return self

    def transform(self, X: Values) -> np.ndarray:
        """Subjects × strengths, in float64."""
        strengths, _ = self._apply(X)
        return strengths[[SIGNS.index(sign) for sign in self._signs]].T

    def get_feature_names_out(self, input_features: Values | None = None) -> np.ndarray:
        """`positive_strength` and `negative_strength`, or the one that `sign` asks for."""
        check_is_fitted(self)
        return np.array([f"{sign}_strength" for sign in self._signs], dtype=object)

    @property
    def _signs(self) -> tuple[str, ...]:
        return SIGNS if self.sign == "both" else (self.sign,)
