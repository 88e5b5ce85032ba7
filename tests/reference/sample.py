"""What the reference is given."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Sample:
    edges: np.ndarray  # subjects × edges, upper triangles side by side
    target: np.ndarray  # 0 and 1 when classifying
    covariates: pd.DataFrame | None = None  # text columns are categories
    groups: np.ndarray | None = None
    strata: np.ndarray | None = None
    n_connectomes: int = 1

    @property
    def classify(self):
        return len(np.unique(self.target)) == 2

    @property
    def pairs(self):
        """Each edge's nodes. Every connectome has nodes of its own, so their graphs never touch."""
        n_nodes = round((1 + np.sqrt(1 + 8 * self.edges.shape[1] / self.n_connectomes)) / 2)
        one = np.array(list(combinations(range(n_nodes), 2)))
        return np.vstack([one + k * n_nodes for k in range(self.n_connectomes)])


@dataclass(frozen=True)
class Settings:
    """The options of `analyze` that change a number, under the same names and defaults."""

    statistic: object = "pearson"
    threshold: object = 0.01
    correction: object = None
    sparsity: object = None
    presence_filter: object = False
    connected_components: object = False
    stability_threshold: object = None
    selection_input: str = "residualized"  # without covariates, the same as raw
    model_input: str = "residualized"
    splines: tuple = ()
    harmonize: object = None
    transform: object = None
    shrinkage: float = 0.3
    edge_values: object = None
    missing_covariates: str = "exclude"  # the reference is given included subjects only
    standardize: bool = False
    aggregate: object = "sum"
    model: object = "linear"
    l1_ratio: float = 0.5
    shrink: bool = False
    inner_cv: object = None  # a scikit-learn splitter
    subnetwork_test: object = "nbs"
    nbs_threshold: float = 0.5
    nbs_statistic: str = "extent"
    random_state: int = 0
