"""The tables about edges, subnetworks and stability."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cpmkit.analysis.validation import Validation
from cpmkit.data.atlas import Atlas
from cpmkit.data.layout import Layout
from cpmkit.inference.p_values import p_values
from cpmkit.inference.stability import agreement, nogueira_interval
from cpmkit.inference.subnetworks import score_edges
from cpmkit.kernels.components import label_components
from cpmkit.kernels.edge_sets import SIGNS, EdgeSets
from cpmkit.kernels.ranks import SortedRows
from cpmkit.methods.cpm.fitting import Predictor
from cpmkit.methods.cpm.rounds import screening_set_of
from cpmkit.methods.cpm.selection import correlations
from cpmkit.methods.linear import NETWORKS, Variant
from cpmkit.methods.patterns import weight_columns
from cpmkit.transforms import apply_transforms, transforms_learn

SUBNETWORK_COLUMNS = ["subnetwork", "network", "n_edges", "n_nodes", "statistic", "p_value"]
STABILITY_COLUMNS = [
    *("measure", "network", "value", "ci_low", "ci_high"),
    *("null_mean", "null_low", "null_high", "p_value"),
]


def edge_labels(layout: Layout, atlas: Atlas | None) -> pd.DataFrame:
    """The columns that say which edge a row is."""
    pairs = layout.pairs
    nodes = np.full((layout.n_edges, 2), np.nan) if pairs is None else pairs.astype(np.int64) + 1
    columns = {"edge": np.arange(layout.n_edges) + 1, "node_a": nodes[:, 0], "node_b": nodes[:, 1]}
    if layout.connectome_names:
        columns["connectome"] = pd.Index(layout.connectome_names).take(layout.connectome_of_edge)
    if layout.feature_names:
        columns["feature"] = pd.Index(layout.feature_names)
    if atlas is not None and pairs is not None:
        for label in ("name", "network"):
            for side, node in zip("ab", pairs.T, strict=True) if label in atlas.regions else ():
                columns[f"{label}_{side}"] = pd.Index(atlas.regions[label]).take(node)
    return pd.DataFrame(columns)


def signs_of(predictor: Predictor, row: int = 0) -> np.ndarray:
    """Per edge: 1 in the positive network, −1 in the negative, else 0."""
    positive, negative = predictor.networks.selected.masks(len(predictor.networks.mean))[row]
    return positive.astype(np.int64) - negative


def edge_tables(
    validation: Validation, final: Predictor, layout: Layout, atlas: Atlas | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The edges, and the subnetworks."""
    kind = validation.test.sample.kind
    tables = [_row_tables(validation, final, layout, atlas, row) for row in range(kind.width)]
    return kind.stack(own for own, _ in tables), kind.stack(own for _, own in tables)


def _row_tables(
    validation: Validation, final: Predictor, layout: Layout, atlas: Atlas | None, row: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    r, p_fwer = _associations(validation, final, row)
    frequency = np.full((len(SIGNS), layout.n_edges), np.nan)
    signs = np.zeros(layout.n_edges, np.int64)
    if validation.test.method.selects_edges:
        signs = signs_of(final, row)
        frequency = validation.selections.frequency(layout.n_edges)[row]
    subnetworks, membership, p_subnetwork = _subnetworks(validation, row)
    edges = edge_labels(layout, atlas).assign(
        r=r,
        p_fwer=p_fwer,
        stability_positive=frequency[0],
        stability_negative=frequency[1],
        selected=signs,
        p_subnetwork=p_subnetwork,
        subnetwork=membership,
        **weight_columns(final, validation.test.sample),
    )
    return edges, subnetworks


def _associations(
    validation: Validation, final: Predictor, row: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's semipartial correlation in the whole sample, and its max-|t| p-value."""
    test = validation.test
    sample, options = test.sample, test.options
    everyone = np.arange(sample.n_subjects)
    screening = screening_set_of(sample, everyone, options)
    assert test.probe is not None
    target, probed = (
        sample.kind.responses(test.null.target[None], own)[row] for own in (screening, test.probe)
    )
    [r] = [tested] = correlations(sample, [screening], target, options)
    # The null's covariates are usually the screen's, and then one pass serves both.
    if not np.array_equal(screening.basis, test.probe.basis):
        [tested] = correlations(sample, [test.probe], probed, options)
    if transforms_learn(options):
        transformed = apply_transforms(sample, final.transforms)
        [r] = correlations(
            transformed, [screening], target, replace(options, presence_filter=False)
        )
    y = (
        SortedRows(target[None]).ranks(everyone)[:, 0]
        if options.statistic == "spearman"
        else target
    )
    y = y.astype(np.float64)
    peaks = validation.nulls.get("max_abs_r", np.empty(0))
    # At one number of degrees of freedom, |t| and |partial r| are in the same order.
    return r * screening.residuals(y).std() / y.std(), p_values(np.abs(tested), peaks)


def _subnetworks(validation: Validation, row: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The components at `nbs_threshold`, each edge's component, and each edge's p-value."""
    sample, options = validation.test.sample, validation.test.options
    membership, p_edge = np.full((2, sample.n_edges), np.nan)
    components = []
    if "subnetwork" in validation.observed and sample.graph is not None:
        n_folds = len(validation.test.splits.folds)
        counted, _ = agreement(validation.selections.selected[row : row + 1], sample.n_edges)
        scored = score_edges(counted, n_folds, sample.graph, options)
        null = validation.nulls.get("subnetwork", np.empty(0))
        for sign, network in enumerate(SIGNS):
            edges, scores = _with_evidence(scored, sign)
            forming = _with_evidence(counted, sign)[1] >= options.nbs_threshold * n_folds - 1e-9
            tested = forming | (scores > 0)
            p_edge[edges[tested]] = np.fmin(p_edge[edges[tested]], p_values(scores[tested], null))
            edges, scores = edges[forming], scores[forming]
            labels = label_components(
                edges, sample.graph, np.empty(sample.graph.max() + 1, np.int32)
            )
            for label in np.unique(labels):
                components.append((network, edges[labels == label], scores[labels == label].max()))
        components.sort(key=lambda component: -component[2])
    rows = []
    for number, (network, edges, statistic) in enumerate(components, start=1):
        assert sample.graph is not None
        membership[edges] = np.fmin(membership[edges], number)
        n_nodes = len(np.unique(sample.graph[edges]))
        rows.append(
            (number, network, len(edges), n_nodes, statistic, float(p_values(statistic, null)))
        )
    return pd.DataFrame(rows, columns=SUBNETWORK_COLUMNS), membership, p_edge


def _with_evidence(sets: EdgeSets, sign: int) -> tuple[np.ndarray, np.ndarray]:
    assert sets.evidence is not None
    span = slice(*sets.spans[0, sign])
    return sets.edges[span], sets.evidence[span].astype(np.float64)


def stability_row(
    measure: str, network: str, value: float, null: np.ndarray, bounds: tuple[float, float]
) -> tuple[object, ...]:
    known = null[~np.isnan(null)]
    summary = (known.mean(), *np.quantile(known, [0.025, 0.975])) if len(known) else (np.nan,) * 3
    # A permutation that selects nothing agrees on nothing.
    return measure, network, value, *bounds, *summary, float(p_values(value, np.nan_to_num(null)))


def stability_table(validation: Validation) -> pd.DataFrame:
    if not validation.test.method.selects_edges:
        return pd.DataFrame(columns=STABILITY_COLUMNS)
    selected, n_edges = validation.selections.selected[0], validation.test.sample.n_edges
    rows = []
    for measure in ("jaccard", "nogueira"):
        for network in NETWORKS:
            name = f"{measure}/{network}"
            value, bounds = float(validation.observed[name][0]), (np.nan, np.nan)
            if measure == "nogueira" and validation.test.sample.kind.width == 1:  # else a mean
                signs = np.flatnonzero(Variant("connectome", network).uses[:2])
                sets = [selected[fold, signs].compact().edges for fold in range(selected.shape[0])]
                bounds = nogueira_interval(sets, value, n_edges)
            rows.append(
                stability_row(
                    measure, network, value, validation.nulls.get(name, np.empty(0)), bounds
                )
            )
    return pd.DataFrame(rows, columns=STABILITY_COLUMNS)
