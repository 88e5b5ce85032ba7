"""What the three estimators share: their options, and one pass of the engine."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from cpmkit.data.connectomes import align, as_connectomes
from cpmkit.data.covariates import recode
from cpmkit.data.given import Values
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError
from cpmkit.estimators.columns import Columns, as_features
from cpmkit.kernels.parallel import threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.pipeline import selections_of, whole_fold
from cpmkit.methods.cpm.selection import rules_of
from cpmkit.methods.linear import NETWORKS, variants_of
from cpmkit.methods.registry import prepare
from cpmkit.options import Options
from cpmkit.study.build import MIN_SUBJECTS, Study, build_study

COLUMN_OPTIONS = ("categorical", "splines", "harmonize")


# The constructor of a dataclass stores its arguments untouched, which is what scikit-learn asks.
@dataclass(kw_only=True, repr=False, eq=False)
class BaseCPM(BaseEstimator):
    covariates: Any = None
    sign: str = "both"
    statistic: Any = Options.statistic
    threshold: Any = Options.threshold
    correction: Any = Options.correction
    sparsity: Values = Options.sparsity
    presence_filter: Any = Options.presence_filter
    connected_components: Any = Options.connected_components
    stability_threshold: float | None = Options.stability_threshold
    selection_input: str | None = Options.selection_input
    model_input: str | None = Options.model_input
    categorical: Any = Options.categorical
    splines: Any = Options.splines
    harmonize: str | int | None = Options.harmonize
    missing_covariates: str = Options.missing_covariates
    standardize: bool = Options.standardize
    aggregate: Any = Options.aggregate
    inner_cv: Any = Options.inner_cv
    edge_order: str | None = Options.edge_order
    diagonal: bool = Options.diagonal
    asymmetric: str | None = Options.asymmetric
    fisher_z: bool = Options.fisher_z
    edge_values: str | None = Options.edge_values
    edge_transform: str | None = Options.transform  # `transform` is a method in scikit-learn
    shrinkage: float = Options.shrinkage
    random_state: int = Options.random_state
    n_jobs: int | None = Options.n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _checked_target(self, y: Values | None) -> np.ndarray:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        checked = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if len(checked) < MIN_SUBJECTS:
            raise InputError(
                f"n_samples={len(checked)} is too few. Pass at least {MIN_SUBJECTS} subjects."
            )
        return column_or_1d(checked, warn=True)

    def _fit(
        self, X: Values, y: np.ndarray, groups: Values | None, target_type: str | None = None
    ) -> Study:
        """Learn everything from these subjects, as one fold of `analyze` does."""
        if self.sign not in NETWORKS:
            raise InputError(f"sign cannot be {self.sign!r}. It takes: {', '.join(NETWORKS)}.")
        X = as_features(X)
        columns = Columns.of(X, self.covariates)
        options = self._options(columns)
        edges, covariates = columns.split(X)
        groups = None if groups is None else np.asarray(groups)
        data = as_connectomes(edges, options)
        # scikit-learn's contract lets any numbers be regressed on, however few.
        options = replace(
            options, target_type=target_type or ("continuous" if len(np.unique(y)) > 2 else None)
        )
        study = build_study(data, y, covariates, groups, None, None, options, check_codes=False)
        sample, method = prepare(study, options)
        options = method.options
        if self.sign != "both" and not method.selects_edges:
            raise InputError(f"model={options.model!r} has no networks, so it takes no sign.")
        # Tuning judges by both networks, whichever is asked for.
        variants = variants_of(sample.has_covariates, tuple(dict.fromkeys([self.sign, "both"])))
        with threads(options.n_jobs):
            whole = whole_fold(sample, options)
            fitted = method.fit_everyone(sample, whole, study.target, variants)

        predictor = fitted.fits[0].predictor
        assert predictor is not None
        self._predictor, self._columns, self._settings = predictor, columns, options
        self._layout, self._kind = data.layout, study.kind
        self._coding = replace(study.covariates, values=study.covariates.values[:0].copy())
        self.n_features_in_ = columns.count
        self.__dict__.pop("feature_names_in_", None)
        if columns.names is not None:
            self.feature_names_in_ = columns.names.to_numpy(object)
        place = _column_of_each_edge(columns, data.layout, options)
        self.positive_edges_ = place[np.unique(predictor.networks.selected[:, 0].compact().edges)]
        self.negative_edges_ = place[np.unique(predictor.networks.selected[:, 1].compact().edges)]
        if method.selects_edges:
            rule = rules_of(options)[selections_of(fitted).rules[0, 0]]
            self.threshold_, self.correction_, self.sparsity_ = rule
        return study

    def _options(self, columns: Columns) -> Options:
        own = {field.name for field in fields(self)} & {field.name for field in fields(Options)}
        options = Options(
            **{name: getattr(self, name) for name in own}, transform=self.edge_transform
        )
        # Like `covariates`, these refer to the columns of X.
        named: dict[str, Any] = {
            option: tuple(map(columns.name, columns.find(getattr(options, option), option))) or None
            for option in COLUMN_OPTIONS
        }
        return replace(options, **named | {"harmonize": (named["harmonize"] or [None])[0]})

    def _apply(self, X: Values) -> tuple[np.ndarray, np.ndarray]:
        """New subjects' strengths (sign × subjects) and predictions (variants × rows × …)."""
        check_is_fitted(self)
        X = as_features(X)
        self._columns.check(X, type(self).__name__)
        edges, table = self._columns.split(X)
        data = as_connectomes(edges, self._settings)
        values = align(data, self._layout)
        table = pd.DataFrame(index=range(len(values))) if table is None else table
        covariates, sites = recode(table, self._coding), None
        if isinstance(site := self._settings.harmonize, str):
            codes = covariates.values[:, covariates.names.index(site)]
            sites = np.nan_to_num(codes, nan=-1).astype(np.int64)
        sample = Sample(values, np.arange(len(values)), covariates, self._kind, sites=sites)
        sample = replace(sample, edge_values=data.edge_values)
        with threads(self._settings.n_jobs):
            strengths, predictions = self._predictor.predict(sample)
        return strengths[0], predictions


def _column_of_each_edge(columns: Columns, layout: Layout, options: Options) -> np.ndarray:
    """Where X is matrices, the edge's own number."""
    if not layout.from_table:
        return np.arange(layout.n_edges)
    if not options.diagonal:
        return columns.edges
    triangle = np.tril_indices if layout.order == "lower" else np.triu_indices
    first, second = triangle(layout.n_nodes or 0)
    return columns.edges[first != second]
