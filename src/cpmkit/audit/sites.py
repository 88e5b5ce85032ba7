"""A site that the table knows of, and the analysis does not."""

import numpy as np
import pandas as pd
from scipy.special import betainc

from cpmkit.analysis.findings import Evidence
from cpmkit.analysis.verdicts import Reasons, because
from cpmkit.data.columns import as_labels
from cpmkit.data.names import is_named_like_site
from cpmkit.kernels.design import NEGLIGIBLE, TrainingSet, with_strata
from cpmkit.kernels.sample import Sample
from cpmkit.study.build import Study
from cpmkit.study.sample import sample_of

# Looser than a test of a finding, because here the miss is the costly error.
LEVEL = 0.1
MOST_EDGES = 256


def why_site_confounds(evidence: Evidence, study: Study) -> Reasons:
    """Names a column, if one is called like a site and bears on both target and edges."""
    names = [name for name in study.all_columns.columns if is_named_like_site(name)]
    if not names or evidence.record.headline is None:
        return ()
    edges = _telling_edges(evidence, sample_of(study))
    for name in names:
        sites = as_labels(study.all_columns[name])[0] + 1  # an unknown site is one more site
        is_measurement = 2 * sites.max() > len(sites)
        if is_measurement or _is_kept_whole(sites, study.groups):
            continue
        on_target = _site_p_values(study, sites, study.kind.responses(study.target[None]))
        p = np.r_[on_target.min() * len(on_target), _site_p_values(study, sites, edges)]
        # Simes's test of the edges: whether Benjamini and Hochberg would pass any.
        if p[0] <= LEVEL and (np.sort(p[1:]) <= LEVEL * np.arange(1, len(p)) / len(edges)).any():
            return because("site_ignored", column=name)
    return ()


def _is_kept_whole(sites: np.ndarray, groups: np.ndarray | None) -> bool:
    """Sites that lie within groups are what the folds hold out and the null moves."""
    return groups is not None and pd.Series(groups).groupby(sites).nunique().max() == 1


def _telling_edges(evidence: Evidence, sample: Sample) -> np.ndarray:
    """Edges × subjects: those that a claim would rest on, which are the selected and strongest."""
    strength = evidence.edges["r"].abs().fillna(0) + evidence.edges["selected"].abs()
    strength = strength.groupby(evidence.edges["edge"]).max()
    chosen = np.sort(np.argsort(-strength.to_numpy(), kind="stable")[:MOST_EDGES])
    values = pd.DataFrame(sample.values[np.ix_(sample.rows, chosen)], dtype=float)
    return values.fillna(values.mean()).fillna(0).to_numpy().T


def _site_p_values(study: Study, sites: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row, the F test of the sites given the covariates and the strata."""
    adjusted = with_strata(study.covariates, study.strata)
    without, full = (
        TrainingSet.of(terms, np.arange(len(sites)))
        for terms in (adjusted, with_strata(adjusted, sites))
    )
    # Relatives tell less than strangers, so the test counts each group once.
    n = len(sites) if study.groups is None else len(np.unique(study.groups))
    n_terms, df = len(full.basis) - len(without.basis), n - len(full.basis)
    if n_terms < 1 or df < 1:
        return np.ones(len(rows))
    rows = rows - rows[:, :1]
    before, after = ((model.residuals(rows) ** 2).sum(axis=1) for model in (without, full))
    varies = before > NEGLIGIBLE * (rows**2).sum(axis=1)
    left = np.divide(after, before, out=np.ones(len(rows)), where=varies)
    return betainc(df / 2, n_terms / 2, np.minimum(left, 1))
