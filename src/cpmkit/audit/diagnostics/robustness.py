"""The headline at other thresholds, and with each canonical network left out or alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import Evidence, Tables
from cpmkit.analysis.validation import Validation, headline_of
from cpmkit.data.atlas import canonical_networks
from cpmkit.data.layout import Layout
from cpmkit.kernels.components import keep_large_components
from cpmkit.kernels.edge_sets import EdgeSets, spans_of
from cpmkit.kernels.parallel import slices
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import FoldFit, fit_models
from cpmkit.methods.cpm.rounds import screen_in_rounds
from cpmkit.methods.cpm.selection import rules_of
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.methods.metrics import HeldOut, pool, score
from cpmkit.options import Options, as_tuple
from cpmkit.study.splits import Fold

THRESHOLDS = (0.0001, 0.001, 0.005, 0.01, 0.05, 0.1)
MODES = ("without", "alone")
FEWEST_FOLDS = 10
COLUMNS_AT_ONCE = 16
MOST_GATHERED_VALUES = 2e7


def leading_repeats(folds: Sequence[Fold], n_folds: float) -> Sequence[Fold]:
    """The first whole repeats that fit in `n_folds`, but enough of them to hold ten folds."""
    stops = [i for i in range(1, len(folds)) if folds[i].repeat != folds[i - 1].repeat]
    least = next((stop for stop in stops if stop >= FEWEST_FOLDS), len(folds))
    return folds[: max([least, *(stop for stop in (*stops, len(folds)) if stop <= n_folds)])]


def robustness(validation: Validation, layout: Layout, evidence: Evidence) -> Tables:
    """The tables `thresholds` and `lesions`, from one more screen of the observed target."""
    test, rule = validation.test, evidence.record.final_rule
    assert rule is not None
    sample, options = test.sample, _sweep_options(validation, rule["correction"])
    ends, networks = canonical_networks(layout, evidence.atlas)
    lesions = [(code, mode) for code in range(len(networks)) for mode in MODES if len(networks) > 1]
    folds = leading_repeats(test.splits.folds, 0 if test.method.loops_in_python else np.inf)
    headline = headline_of(validation.estimates)
    variants = (Variant("full" if sample.has_covariates else "connectome", "both"),)

    n_rules = len(as_tuple(options.threshold))
    n_rows = n_rules * sample.kind.width
    targets = np.tile(test.null.target, (n_rules + len(lesions), 1))
    chunks = slices(len(targets), COLUMNS_AT_ONCE)
    fits: list[list[FoldFit]] = [[] for _ in chunks]
    n_edges, done = np.zeros(len(targets)), 0
    for round_ in screen_in_rounds(sample, folds, targets[:1], options):
        own = validation.selections.selected[:, done : done + len(round_.folds)].compact()
        done += len(round_.folds)
        by_rule = round_.choices.select_by_each(sample, options)
        columns = [by_rule[rows].compact() for rows in sample.kind.by_column(np.arange(n_rows))]
        columns += [_lesioned(own, ends, *lesion, sample, options) for lesion in lesions]
        n_edges += [column.sizes.sum() / len(folds) for column in columns]
        for chunk, found in zip(chunks, fits, strict=True):
            selected = EdgeSets.concatenate(columns[chunk], axis=0)
            found += fit_models(round_, selected, targets[chunk], variants, options)
        del round_  # before the next round allocates its own

    values = []
    for chunk, found in zip(chunks, fits, strict=True):
        repeats = pool(sample, folds, found, targets[chunk], variants)
        if sample.has_covariates:
            repeats = list(map(_with_covariates, repeats, validation.estimates.repeats))
        values += list(score(repeats, by_rank=False)[headline])
    table = pd.DataFrame({"n_edges": n_edges, "metric": headline.metric, "value": values})
    tables = {"thresholds": pd.DataFrame({"threshold": options.threshold}).join(table)}
    if lesions:
        labels = pd.DataFrame(
            [(networks[c], mode) for c, mode in lesions], columns=["network", "mode"]
        )
        tables["lesions"] = labels.join(table[n_rules:].reset_index(drop=True))
    return tables


def _sweep_options(validation: Validation, correction: str | None) -> Options:
    """Every threshold as a candidate, with the final model's correction."""
    options, sample = validation.test.options, validation.test.sample
    rules = rules_of(options)
    thresholds = set(THRESHOLDS)
    if options.model == "ridge" or callable(options.aggregate):  # they copy the selected edges
        most = MOST_GATHERED_VALUES / (sample.n_subjects * sample.n_edges)
        thresholds = {
            threshold for threshold in thresholds if threshold <= max(most, THRESHOLDS[0])
        }
    thresholds |= {rule.threshold for rule in rules if rule.threshold}
    return replace(options, threshold=sorted(thresholds), correction=correction, sparsity=None)


def _lesioned(
    selected: EdgeSets, ends: np.ndarray, network: int, mode: str, sample: Sample, options: Options
) -> EdgeSets:
    """Each fold's own selection, which is compact, cut down to the edges that the lesion spares."""
    spared = (ends[selected.edges] == network).any(axis=1) == (mode == "alone")
    before = np.concatenate([[0], np.cumsum(spared)])[selected.spans]
    kept = EdgeSets(selected.edges[spared], spans_of(before[..., 1] - before[..., 0]))
    if options.connected_components and sample.graph is not None:
        return keep_large_components(kept, sample.graph, options.connected_components)
    return kept


def _with_covariates(held: HeldOut, main: HeldOut) -> HeldOut:
    """The `covariates` model is the same whatever the edges, so the main run's serves."""
    alone = np.tile(main.predictions[main.variants.index(COVARIATES)], (1, len(held.observed), 1))
    return replace(
        held,
        predictions=np.concatenate([held.predictions, alone]),
        variants=(*held.variants, COVARIATES),
    )
