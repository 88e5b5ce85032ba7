"""The one definition of the options, for `analyze`, the estimators, the command line and TOML.

This module imports the standard library only, to keep `cpmkit --help` quick.
"""

import math
import re
import secrets
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from cpmkit.errors import InputError, suggest

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from sklearn.base import BaseEstimator
    from sklearn.model_selection import BaseCrossValidator

MAX_PERMUTATIONS = 1_000_000
MAX_REPEATS = 1_000
SIZE_PREFIXES = ("", "K", "M", "G", "T")
READING_OPTIONS = ("edge_order", "diagonal", "asymmetric", "fisher_z", "edge_values")
TRANSFORM_OPTIONS = ("transform", "shrinkage")
# These change how a run goes about its work, but not what it finds.
EXECUTION_OPTIONS = ("n_jobs", "max_memory", "batch_size")
APPLY_OPTIONS = (
    *READING_OPTIONS,
    *TRANSFORM_OPTIONS,
    *("categorical", "splines", "missing_covariates", "target_type", "positive_class"),
    *("exclude", "keep_damaged"),
    *("n_permutations", "null", "audit", "random_state"),
    *EXECUTION_OPTIONS,
)
EDGE_WEIGHING_MODELS = ("ridge", "elastic_net")  # of those that select edges
# MATLAB and R walk their upper triangle column by column, which is NumPy's lower one row by row.
PRODUCER_ORDERS = {"numpy": "upper", "matlab": "lower", "r": "lower", "nilearn": "lower"}

Names: TypeAlias = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Allowed:
    """One kind of value that an option takes."""

    description: str
    accepts: Callable[[Any], bool]
    words: tuple[str, ...] = ()


def _words(*words: str) -> Allowed:
    return Allowed(", ".join(map(repr, words)), lambda v: isinstance(v, str) and v in words, words)


def _whole(low: int, high: float = math.inf) -> Allowed:
    return Allowed(
        f"a whole number from {low} " + ("up" if high == math.inf else f"to {high:,}"),
        lambda v: isinstance(v, Integral) and not isinstance(v, bool) and low <= int(v) <= high,
    )


def _fraction(high: float = 1) -> Allowed:
    return Allowed(
        f"a number above 0 and at most {high}",
        lambda v: isinstance(v, Real) and not isinstance(v, bool) and 0 < float(v) <= high,
    )


def _list_of(*kinds: Allowed, description: str = "a list of these") -> Allowed:
    return Allowed(
        description,
        lambda v: (
            isinstance(v, tuple) and v != () and all(any(k.accepts(x) for k in kinds) for x in v)
        ),
    )


def parse_size(size: str | int) -> int | None:
    """Bytes in a size such as "4GB", or None if it is not a size."""
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(I?)B?", str(size).strip().upper())
    if not match:
        return None
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** SIZE_PREFIXES.index(prefix))


NONE = Allowed("None", lambda v: v is None)
SWITCH = Allowed("True, False", lambda v: isinstance(v, bool))
FUNCTION = Allowed("a function", callable)
CORRECTION = _words("bonferroni", "sidak", "holm", "fdr_bh", "fdr_by")
INPUT = _words("raw", "residualized")
COLUMN = Allowed("a column's name or index", lambda v: isinstance(v, str | Integral))
SUBJECT = Allowed("a subject's ID", lambda v: isinstance(v, str | Integral))
CLASS = Allowed("a class", lambda _: True)
EMPTY_LIST = Allowed("an empty list", lambda v: v == ())
COLUMNS = (COLUMN, _list_of(COLUMN), EMPTY_LIST)
SUBJECTS = (SUBJECT, _list_of(SUBJECT), EMPTY_LIST)
SPLITTER = Allowed(
    "a scikit-learn splitter", lambda v: hasattr(v, "split") and not isinstance(v, str | type)
)
SPLIT = Allowed("(train, test)", lambda v: isinstance(v, tuple | list) and len(v) == 2)
ESTIMATOR = Allowed(
    "a scikit-learn estimator", lambda v: hasattr(v, "fit") and not isinstance(v, type)
)


def _option(default: Any, meaning: str, *allowed: Allowed) -> Any:
    if default is None:
        allowed += (NONE,)
    return field(default=default, metadata={"help": meaning, "allowed": allowed})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Every setting of an analysis. Building one checks each value; lists become tuples."""

    # Screening
    statistic: str | Callable[..., Any] = _option(
        "pearson", "how an edge is related to the target", _words("pearson", "spearman"), FUNCTION
    )
    threshold: float | Sequence[float] = _option(
        0.01,
        "two-sided p that an edge must beat; a list is tuned",
        _fraction(),
        _list_of(_fraction()),
    )
    correction: str | Sequence[str | None] | None = _option(
        None,
        "multiple-testing correction of the screen; a list is tuned",
        CORRECTION,
        _list_of(NONE, CORRECTION),
    )
    sparsity: float | Sequence[float] | None = _option(
        None,
        "instead of a threshold, this fraction of the edges for each sign; a list is tuned",
        _fraction(0.5),
        _list_of(_fraction(0.5)),
    )
    presence_filter: bool | float | None = _option(
        False,
        "keep edges that are non-zero in at least this fraction of training subjects; true is 0.5",
        SWITCH,
        _fraction(),
        NONE,
    )
    connected_components: bool | int | None = _option(
        False,
        "per sign, keep components of at least this many edges; true is 2",
        SWITCH,
        _whole(1),
        NONE,
    )
    stability_threshold: float | None = _option(
        None, "keep edges selected in at least this fraction of the inner folds", _fraction()
    )

    # Confounds
    selection_input: str | None = _option(
        None, "whether the screen controls for the covariates; residualized if there are any", INPUT
    )
    model_input: str | None = _option(
        None, "whether the covariates are regressed out of what the model sees; likewise", INPUT
    )
    categorical: Names = _option(None, "numeric covariates that are categories", *COLUMNS)
    splines: Names = _option(None, "covariates that get a natural cubic spline basis", *COLUMNS)
    harmonize: str | int | None = _option(
        None, "the covariate that names the sites, or 'strata': ComBat, fitted in training", COLUMN
    )
    missing_covariates: str = _option(
        "exclude", "what happens to subjects who lack a covariate", _words("exclude", "impute")
    )

    # Model
    standardize: bool = _option(False, "z-score edges before summing", SWITCH)
    aggregate: str | Callable[..., Any] = _option(
        "sum", "how edges become a strength", _words("sum", "mean"), FUNCTION
    )
    model: "str | BaseEstimator" = _option(
        "linear",
        "what is fitted on the strengths; ridge and elastic_net weigh the selected edges instead, "
        "and kernel_ridge all edges",
        _words("linear", "tree", "forest", "gam", *EDGE_WEIGHING_MODELS, "kernel_ridge"),
        ESTIMATOR,
    )
    l1_ratio: float = _option(0.5, "the lasso's share of the elastic net's penalty", _fraction())
    shrink: bool = _option(
        False,
        "scale the connectome's part of a prediction by a factor fitted on inner folds",
        SWITCH,
    )
    consensus: float | None = _option(
        None,
        "build the final model from edges selected in at least this fraction of the folds",
        _fraction(),
    )
    target_type: str | None = _option(
        None,
        "what kind of target it is; by default two values are classes, and three to five whole "
        "numbers stop the run",
        _words("continuous", "binary", "multiclass", "survival"),
    )
    positive_class: Hashable = _option(
        None, "the class to predict, or the value of the event column that means the event", CLASS
    )

    # Validation
    cv: "int | str | BaseCrossValidator | Sequence[tuple[ArrayLike, ArrayLike]]" = _option(
        10,
        "number of folds, 'loo' (leave one out) or 'strata' (leave one stratum out)",
        _whole(2),
        _words("loo", "strata"),
        SPLITTER,
        _list_of(SPLIT, description="a list of (train, test)"),
    )
    n_repeats: int = _option(5, "reshuffles, where cv is a number", _whole(1, MAX_REPEATS))
    inner_cv: "int | str | BaseCrossValidator" = _option(
        5,
        "folds for tuning, stability-threshold, shrink and the elastic net",
        _whole(2),
        _words("loo", "strata"),
        SPLITTER,
    )

    # Inference
    n_permutations: int = _option(1000, "0 turns the tests off", _whole(0, MAX_PERMUTATIONS))
    null: str | None = _option(
        None,
        "conditional by default; shuffle ignores the covariates and uneven spread",
        _words("conditional", "shuffle"),
    )
    subnetwork_test: str | None = _option(
        "nbs", "test of subnetworks, on selection frequency", _words("nbs", "tfce"), NONE
    )
    nbs_threshold: float = _option(0.5, "selection frequency that joins a component", _fraction())
    nbs_statistic: str = _option("extent", "the size of a component", _words("extent", "intensity"))
    audit: bool = _option(True, "run the control analyses", SWITCH)

    # Connectomes
    edge_order: str | None = _option(
        None,
        "for subjects × edges: 12 13 14 23 is upper, or numpy (triu_indices); 12 13 23 14 is "
        "lower, or matlab (triu), r (upper.tri) or nilearn",
        _words("upper", "lower", *PRODUCER_ORDERS),
    )
    diagonal: bool = _option(False, "subjects × edges includes the diagonal", SWITCH)
    asymmetric: str | None = _option(
        None, "average the two directions of an edge, or keep both", _words("average", "keep")
    )
    fisher_z: bool = _option(False, "transform correlations to Fisher z", SWITCH)
    edge_values: str | None = _option(
        None, "whether matrices hold Pearson's r or Fisher z; transform needs it", _words("r", "z")
    )
    transform: str | None = _option(
        None,
        "use the logarithm of each correlation matrix, or its partial correlations",
        _words("log", "partial"),
    )
    shrinkage: float = _option(
        0.3, "how far transform first moves each matrix towards the identity", _fraction(0.99)
    )

    # Subjects
    exclude: Names = _option(None, "IDs of subjects to leave out", *SUBJECTS)
    keep_damaged: Names = _option(
        None, "IDs of subjects to keep although their connectomes look damaged, or all", *SUBJECTS
    )

    # Running
    random_state: int = _option(
        0, "seed of the folds and the permutations; none draws one", _whole(0)
    )
    n_jobs: int | None = _option(
        None,
        "threads; all that the process may use by default",
        _whole(1),
        Allowed("-1", lambda v: v == -1),
    )
    max_memory: str | int | None = _option(
        None,
        "working memory, such as 4GB; what the process may use by default",
        Allowed("a size such as '4GB'", lambda v: bool(parse_size(v))),
    )
    batch_size: int | None = _option(
        None, "permutations run at once; chosen to fit the memory by default", _whole(1)
    )

    def __post_init__(self) -> None:
        if self.random_state is None:
            object.__setattr__(self, "random_state", secrets.randbits(32))
        if self.threshold is None and self.sparsity is not None:
            object.__setattr__(self, "threshold", Options.threshold)
        for option in fields(self):
            value = _plain(getattr(self, option.name))
            allowed = option.metadata["allowed"]
            if not any(kind.accepts(value) for kind in allowed):
                kinds = "; ".join(kind.description for kind in allowed)
                raise InputError(f"{option.name} cannot be {value!r:.80}. It takes: {kinds}.")
            object.__setattr__(self, option.name, value)
        for name in ("exclude", "keep_damaged"):
            ids = tuple(str(label) for label in as_tuple(getattr(self, name)) if label is not None)
            object.__setattr__(self, name, ids or None)
        if self.edge_order in PRODUCER_ORDERS:
            object.__setattr__(self, "edge_order", PRODUCER_ORDERS[self.edge_order])
        if self.sparsity is not None and self.correction is not None:
            raise InputError(
                "sparsity uses no p-values, so it takes no correction. Drop one of them."
            )
        if self.sparsity is not None and self.threshold != Options.threshold:
            raise InputError("sparsity takes the place of threshold. Give only one of them.")
        if self.transform is None and self.shrinkage != Options.shrinkage:
            raise InputError("shrinkage is part of transform. Give a transform, or drop it.")
        if self.fisher_z and self.edge_values == "z":
            raise InputError(
                "fisher_z turns r into z, but edge_values says that they are z already. Pass "
                "fisher_z=False (--no-fisher-z), or edge_values='r'."
            )
        if self.model in EDGE_WEIGHING_MODELS and self.aggregate != "sum":
            raise InputError(
                f"model={self.model!r} weighs each edge, so it takes no aggregate. Drop one."
            )
        if self.l1_ratio != Options.l1_ratio and self.model != "elastic_net":
            raise InputError("l1_ratio belongs to model='elastic_net'. Add that, or drop l1_ratio.")

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> Self:
        """Like the constructor, but a misspelt name gets the nearest real ones."""
        names = [option.name for option in fields(cls)]
        for name in options:
            if name not in names:
                raise InputError(f"There is no option {name!r}. {suggest(name, names)}")
        return cls(**options)

    def resolve(self, *, has_covariates: bool, has_nodes: bool) -> Self:
        """Fill in the defaults that depend on the data, and refuse what the data cannot meet."""
        for name in ("selection_input", "model_input"):
            if not has_covariates and getattr(self, name) == "residualized":
                raise InputError(
                    f"{name}={getattr(self, name)!r} needs covariates. Pass some, or drop it."
                )
        for name, wanted in (
            ("connected_components", self.connected_components),
            ("subnetwork_test", self.subnetwork_test == "tfce"),
        ):
            if wanted and not has_nodes:
                raise InputError(
                    f"{name} needs to know each edge's nodes. Pass matrices, or give edge_order."
                )
        components = self.connected_components
        adjusted = "residualized" if has_covariates else "raw"
        return replace(
            self,
            selection_input=self.selection_input or adjusted,
            model_input=self.model_input or adjusted,
            null=self.null or "conditional",
            presence_filter=0.5 if self.presence_filter is True else self.presence_filter,
            connected_components=2 if components is True else components,
            subnetwork_test=self.subnetwork_test if has_nodes else None,
        )

    @property
    def tuned(self) -> bool:
        """Whether there are several candidates to choose from."""
        return any(len(as_tuple(v)) > 1 for v in (self.threshold, self.correction, self.sparsity))

    @property
    def needs_inner_folds(self) -> bool:
        return self.tuned or self.shrink or self.stability_threshold is not None


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The candidates of an option that takes one value or a list."""
    return value if isinstance(value, tuple) else (value,)


def _plain(value: Any) -> Any:
    """NumPy scalars as Python's own, and lists, arrays and generators as tuples."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range) or hasattr(value, "__next__"):
        return tuple(item.item() if getattr(item, "ndim", 1) == 0 else item for item in value)
    return value
