"""Inner cross-validation: which rule, which edges are stable, and how much to shrink."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import connectome_parts, fit_models
from cpmkit.methods.cpm.rounds import screen_in_rounds
from cpmkit.methods.cpm.selection import rules_of
from cpmkit.methods.linear import Variant, variants_of
from cpmkit.methods.metrics import HeldOut, Key, pool, score
from cpmkit.options import Options
from cpmkit.study.splits import Fold


@dataclass(frozen=True)
class Tuning:
    rule: np.ndarray  # per column, an index into the rules
    inner_selected: EdgeSets | None = None  # columns × inner folds × sign, under that rule
    shrinkage: np.ndarray | None = None  # variants × columns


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
        variants = variants_of(sample.has_covariates, ("both",))[sample.has_covariates :]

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
    return Tuning(
        rule,
        EdgeSets.concatenate(selections, axis=1)[chosen].compact() if selections else None,
        _shrinkage(repeats, chosen) if options.shrink else None,
    )


def _best_rule(repeats: list[HeldOut], n_rules: int) -> np.ndarray:
    """NaN ranks last, and a tie goes to the first rule, which is the strictest."""
    scores = score(repeats, by_rank=False)
    if (key := Key("increment", "both", "partial_r")) in scores:
        merit = scores[key]
    elif not repeats[0].classify:
        merit = scores[Key("connectome", "both", "r")]
    else:
        auc, loss = (scores[Key("connectome", "both", m)] for m in ("roc_auc", "log_loss"))
        merit = np.where(np.isnan(auc), -loss, auc)  # folds of one subject hold no pairs
    merit = np.nan_to_num(merit, nan=-np.inf).reshape(-1, n_rules).T
    return (merit >= merit.max(axis=0) - 1e-10).argmax(axis=0)


def _shrinkage(repeats: list[HeldOut], columns: np.ndarray) -> np.ndarray:
    """The factor in [0, 1] on the connectome's part with the least squared error, or log loss."""
    observed, baseline, predictions = (
        np.concatenate([getattr(held, name)[..., columns, :] for held in repeats], axis=-1)
        for name in ("observed", "baseline", "predictions")
    )
    classify = repeats[0].classify
    base, part = connectome_parts(predictions, baseline, repeats[0].variants, classify)
    if not classify:
        squares = (part**2).sum(axis=-1)
        return np.clip(
            ((observed - base) * part).sum(axis=-1) / np.where(squares > 0, squares, 1), 0, 1
        )
    # Newton's method, kept inside a bracket that each step narrows.
    factor, low, high = np.zeros(base.shape[:2]), np.zeros(base.shape[:2]), np.ones(base.shape[:2])
    for _ in range(50):
        fitted = expit(base + factor[..., None] * part)
        slope = ((observed - fitted) * part).sum(axis=-1)
        low, high = np.where(slope > 0, factor, low), np.where(slope < 0, factor, high)
        curvature = (fitted * (1 - fitted) * part**2).sum(axis=-1) + 1e-300
        proposed = np.clip(factor + slope / curvature, 0, 1)
        inside = (
            (proposed > low) & (proposed < high)
            | (proposed == factor)
            | (proposed == 1) & (high == 1)
        )
        previous, factor = factor, np.where(inside, proposed, (low + high) / 2)
        if np.abs(factor - previous).max() < 1e-12:
            break
    return factor
