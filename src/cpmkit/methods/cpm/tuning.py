"""Inner cross-validation: which rule, which edges are stable, and how much to shrink."""

from dataclasses import dataclass

import numpy as np

from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import connectome_parts, fit_models
from cpmkit.methods.cpm.rounds import screen_in_rounds
from cpmkit.methods.cpm.selection import rules_of
from cpmkit.methods.linear import CONNECTOME, COVARIATES, FULL, Variant
from cpmkit.methods.metrics import HeldOut, Key, pool, score
from cpmkit.options import Options
from cpmkit.study.splits import Fold


@dataclass(frozen=True)
class Tuning:
    rule: np.ndarray  # per column, an index into the rules
    inner_selected: EdgeSets | None = None  # rows × inner folds × sign, under that rule
    shrinkage: np.ndarray | None = None  # variants × rows


def tune(
    sample: Sample, fold: Fold, targets: np.ndarray, variants: tuple[Variant, ...], options: Options
) -> Tuning:
    """Nothing of the fold's test subjects gets past the first lines."""
    n_columns, n_rules = len(targets), len(rules_of(options))
    sample, targets = sample.subset(fold.train), targets.take(fold.train, axis=1)
    inner = [
        Fold(fold.train.searchsorted(f.train), fold.train.searchsorted(f.test), f.repeat)
        for f in fold.inner
    ]
    if not options.shrink:
        variants = (COVARIATES, FULL) if sample.has_covariates else (CONNECTOME,)

    # Where the inner predictions only choose a rule, float32 strengths choose as well.
    rough = options.model == "linear" and not options.shrink
    # A rule is one more target column too.
    repeated = targets.repeat(n_rules, axis=0)
    fits, selections = [], []
    for round_ in screen_in_rounds(sample, inner, targets, options):
        selected = round_.choices.select_by_each(sample, options)
        if options.stability_threshold is not None:
            selections.append(selected)
        if options.tuned or options.shrink:
            fits += fit_models(round_, selected, repeated, variants, options, rough=rough)

    repeats = pool(sample, inner, fits, repeated, variants) if fits else []
    rule = _best_rule(repeats, n_rules) if options.tuned else np.zeros(n_columns, dtype=np.int64)
    chosen = np.arange(n_columns) * n_rules + rule
    rows = sample.kind.rows_of(chosen)
    return Tuning(
        rule,
        EdgeSets.concatenate(selections, axis=1)[rows].compact() if selections else None,
        _shrinkage(repeats, chosen) if options.shrink else None,
    )


def _best_rule(repeats: list[HeldOut], n_rules: int) -> np.ndarray:
    """NaN ranks last, and a tie goes to the first rule, which is the strictest."""
    scores = score(repeats, by_rank=False)
    if (key := Key("increment", "both", "partial_r")) in scores:
        merit = scores[key]
    else:
        merit = repeats[0].kind.merit(
            {key.metric: scores[key] for key in scores if key[:2] == CONNECTOME}
        )
    merit = np.nan_to_num(merit, nan=-np.inf).reshape(-1, n_rules).T
    return (merit >= merit.max(axis=0) - 1e-10).argmax(axis=0)


def _shrinkage(repeats: list[HeldOut], columns: np.ndarray) -> np.ndarray:
    kind = repeats[0].kind
    rows = kind.rows_of(columns)
    observed = np.hstack([held.observed[columns] for held in repeats])
    baseline = np.hstack([held.baseline[rows] for held in repeats])
    predictions = np.concatenate([held.predictions[:, rows] for held in repeats], axis=-1)
    base, part = connectome_parts(predictions, baseline, repeats[0].variants, kind)
    return kind.shrinkage(observed, base, part)
