"""Scores of fixed predictions, and their permutation tests."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpmkit.analysis.validation import Estimates
from cpmkit.audit.confounds import unadjusted_options
from cpmkit.inference.intervals import resample_fixed, resampling_weights
from cpmkit.inference.nulls import Null, null_of
from cpmkit.inference.permutation_test import Statistics, tested_scores
from cpmkit.kernels import measures
from cpmkit.kernels.design import NEGLIGIBLE, TrainingSet, no_covariates
from cpmkit.kernels.sample import Sample
from cpmkit.methods.fixed import Fixed
from cpmkit.methods.linear import COVARIATES
from cpmkit.methods.metrics import HeldOut, Key, Scores, mean_correlation, pool, score
from cpmkit.nulls.terms import null_terms
from cpmkit.options import Options
from cpmkit.study.splits import Fold
from cpmkit.workflows.external.application import Application


@dataclass(frozen=True)
class FixedTest:
    """Calling it scores the same predictions against a batch of null targets."""

    application: Application
    sample: Sample
    options: Options

    @cached_property
    def null(self) -> Null:
        return null_of(self.sample, self.application.study.target, self.options, refitted=False)

    @cached_property
    def _unadjusted_null(self) -> Null:
        sample = replace(self.sample, covariates=no_covariates(self.sample.n_subjects))
        return null_of(
            sample, self.application.study.target, unadjusted_options(self.options), refitted=False
        )

    @cached_property
    def _confounds(self) -> TrainingSet:
        """The covariates and the strata, as they act in this cohort."""
        return null_terms(self.sample, self.application.study.target)

    @property
    def _knows_covariates(self) -> bool:
        return COVARIATES in self.application.variants

    def held_out(self, targets: np.ndarray) -> HeldOut:
        """The cohort as one test fold, for `targets` of shape columns × subjects."""
        application, everyone = self.application, np.arange(self.sample.n_subjects)
        model, variants = application.model, application.variants
        baseline = (
            model.predictor.baseline if model and application.has_scale else np.array([np.nan])
        )
        method = Fixed(self.options, application.predictions, baseline)
        folds = [Fold(everyone[:0], everyone)]
        fits = method.fit(self.sample, folds, targets, variants).fits
        return pool(self.sample, folds, fits, targets, variants)[0]

    def estimates(self) -> Estimates:
        targets, sample = self.application.study.target[None], self.sample
        weights = resampling_weights(sample.n_subjects, sample.groups, self.options.random_state)
        values = {key: float(value[0]) for key, value in self._scores(targets).items()}
        held, seed = self.held_out(targets), self.options.random_state
        resampled = resample_fixed(self._scores(targets, weights), values, held, sample, seed)
        return Estimates([held], values, resampled)

    def observed(self) -> Statistics:
        return tested_scores(self._scores(self.application.study.target[None]), self.options)

    def __call__(self, start: int, stop: int) -> Statistics:
        targets = self.null.draw(start, stop)
        scores = self._scores(targets)
        if self.sample.has_covariates and self.options.null == "conditional":
            # The covariates alone, and unadjusted CPM, claim nothing beyond the covariates.
            plain = "covariates" if self._knows_covariates else "connectome"
            unadjusted = self._scores(self._unadjusted_null.draw(start, stop))
            scores |= {key: values for key, values in unadjusted.items() if key.model == plain}
        return tested_scores(scores, self.options)

    def _scores(self, targets: np.ndarray, weights: np.ndarray | None = None) -> Scores:
        held = self.held_out(targets)
        if self.application.has_scale:
            scores = score([held], weights)
        else:
            _to_unit_range(held.predictions)  # scores of classes take probabilities
            scores = {k: v for k, v in score([held], weights).items() if k.measure.scale_free}
        if self.sample.has_covariates:
            scores |= self._partial_correlations(targets, weights)
        return scores

    def _partial_correlations(self, targets: np.ndarray, weights: np.ndarray | None) -> Scores:
        """This cohort's covariates come out of the target, and of what the edges predict.

        Training's coefficients would leave in whatever the covariates do differently here.
        """
        weights = np.ones((1, targets.shape[1])) if weights is None else weights.astype(np.float64)
        by_variant = dict(zip(self.application.variants, self.application.predictions, strict=True))
        model = "full" if self._knows_covariates else "connectome"
        alone = by_variant.get(COVARIATES, 0)
        own = [variant for variant in by_variant if variant.model == model]
        added = np.array([by_variant[variant] - alone for variant in own])
        added[np.abs(added) <= measures.TIE * np.abs(alone)] = 0
        kind = self.sample.kind
        missed = self._residuals(kind.responses(targets))
        partial = [
            mean_correlation(
                np.tile(self._residuals(own), (len(targets), 1)),
                missed,
                np.ascontiguousarray(weights),
                kind.width,
            )
            for own in added
        ]
        return {
            Key("increment", variant.network, "partial_r"): values
            for variant, values in zip(own, partial, strict=True)
        }

    def _residuals(self, rows: np.ndarray) -> np.ndarray:
        """Zero for a row that is constant, or that the covariates explain up to rounding."""
        centred = rows - rows[:, :1]
        residuals = self._confounds.residuals(centred)
        return residuals * (residuals.var(axis=1) > NEGLIGIBLE * centred.var(axis=1))[:, None]


def _to_unit_range(values: np.ndarray) -> None:
    values -= values.min(axis=-1, keepdims=True)
    values /= np.maximum(values.max(axis=-1, keepdims=True), np.finfo(float).tiny)
