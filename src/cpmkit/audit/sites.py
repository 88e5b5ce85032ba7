"""A site or a scan length that the inputs know of, and the analysis does not."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import betainc

from cpmkit.analysis.findings import Evidence
from cpmkit.analysis.verdicts import Reasons, because
from cpmkit.data.columns import as_labels, parse_numbers
from cpmkit.data.covariates import Covariates
from cpmkit.data.names import N_VOLUMES, is_named_like_site
from cpmkit.kernels.design import NEGLIGIBLE, TrainingSet, with_strata
from cpmkit.kernels.sample import Sample
from cpmkit.study.build import Study
from cpmkit.study.sample import sample_of

# Looser than a test of a finding, because here the miss is the costly error.
LEVEL = 0.1
MOST_EDGES = 256


def why_confounded(evidence: Evidence, study: Study) -> Reasons:
    if evidence.record.headline is None:
        return ()
    return _why_site_confounds(evidence, study) or _why_length_confounds(evidence, study)


def _why_site_confounds(evidence: Evidence, study: Study) -> Reasons:
    """Names a column, if one is called like a site and bears on both target and edges."""
    for name in filter(is_named_like_site, study.all_columns.columns):
        sites = as_labels(study.all_columns[name])[0] + 1  # an unknown site is one more site
        is_measurement = 2 * sites.max() > len(sites)
        if is_measurement or _is_kept_whole(sites, study.groups):
            continue
        terms = with_strata(_adjusted(study), sites)
        if _moves_target(study, terms) and _moves_edges(evidence, study, terms):
            return because("site_ignored", column=name)
    return ()


def _why_length_confounds(evidence: Evidence, study: Study) -> Reasons:
    """Likewise the scans' lengths. A transform's edges always depend on them."""
    columns = {name: pd.Series(own[study.rows]) for name, own in study.connectomes.measures.items()}
    for name, column in (columns | dict(study.table.items())).items():
        if not name.endswith(N_VOLUMES):
            continue
        known = _adjusted(study)
        terms = replace(
            known,
            values=np.column_stack([known.values, parse_numbers(column)]),
            names=(*known.names, name),
            levels=(*known.levels, None),
            splines=(*known.splines, False),
        )
        if _moves_target(study, terms) and (
            evidence.record.options.get("transform") or _moves_edges(evidence, study, terms)
        ):
            return because("length_ignored", column=name)
    return ()


def _adjusted(study: Study) -> Covariates:
    return with_strata(study.covariates, study.strata)


def _moves_target(study: Study, terms: Covariates) -> bool:
    p = _p_values(study, terms, study.kind.responses(study.target[None]))
    return bool(p.min() * len(p) <= LEVEL)


def _moves_edges(evidence: Evidence, study: Study, terms: Covariates) -> bool:
    """Simes's test: whether Benjamini and Hochberg would pass any edge."""
    p = _p_values(study, terms, _telling_edges(evidence, sample_of(study)))
    return bool((np.sort(p) <= LEVEL * np.arange(1, len(p) + 1) / len(p)).any())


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


def _p_values(study: Study, terms: Covariates, rows: np.ndarray) -> np.ndarray:
    """For each row, the F test of what the terms add to the covariates and the strata."""
    everyone = np.arange(len(study.rows))
    without, full = (TrainingSet.of(own, everyone) for own in (_adjusted(study), terms))
    # Relatives tell less than strangers, so the test counts each group once.
    n = len(everyone) if study.groups is None else len(np.unique(study.groups))
    n_terms, df = len(full.basis) - len(without.basis), n - len(full.basis)
    if n_terms < 1 or df < 1:
        return np.ones(len(rows))
    rows = rows - rows[:, :1]
    before, after = ((model.residuals(rows) ** 2).sum(axis=1) for model in (without, full))
    varies = before > NEGLIGIBLE * (rows**2).sum(axis=1)
    left = np.divide(after, before, out=np.ones(len(rows)), where=varies)
    return betainc(df / 2, n_terms / 2, np.minimum(left, 1))
