"""How the headline score of a real study grows with its training set."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cpmkit.data.connectomes import as_connectomes
from cpmkit.data.given import ConnectomesLike, Values
from cpmkit.data.mapped_file import watch_file
from cpmkit.errors import InputError
from cpmkit.options import Options
from cpmkit.progress import Progress, reporting
from cpmkit.simulate.checks import check_within
from cpmkit.study.build import Study, build_study
from cpmkit.study.splits import make_splits
from cpmkit.workflows.analyze import run_analysis
from cpmkit.workflows.inspection import inspect_subjects

FIXED = {"audit": False, "n_permutations": 0}
SUBSAMPLE_STREAM = 201


def learning_curve(
    connectomes: ConnectomesLike,
    target: Values,
    covariates: Values | None = None,
    groups: Values | None = None,
    strata: Values | None = None,
    *,
    event: Values | None = None,
    fractions: Sequence[float] = (0.2, 0.4, 0.6, 0.8, 1.0),
    progress: Progress | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Cross-validate with ever larger parts of each training set.

    The test folds stay as `cpmkit.analyze` makes them, so every size is scored on all subjects and
    the fraction 1 gives its headline. The parts are nested, keep groups whole, and keep the
    balance of strata and classes.

    Parameters
    ----------
    connectomes, target, covariates, groups, strata, event, **options
        As for `cpmkit.analyze`. No permutations are run.
    fractions : sequence of float
        The shares of each training set's groups (or subjects) to train on.
    progress : callable, optional
        Called with the stage, steps done, steps in all and seconds left.

    Returns
    -------
    DataFrame
        One row per fraction: `fraction`, `n_train` (the mean over folds), and the headline's
        `model`, `metric` and `score`, with its 95% interval (`score_low`, `score_high`).
    """
    check_inputs = watch_file(connectomes)
    settings = Options.from_mapping(options | FIXED)
    shares = np.ravel(fractions).tolist()
    for fraction in shares or [None]:
        check_within(0.001, 1, fractions=fraction)
    data = as_connectomes(connectomes, settings)
    study = build_study(data, target, covariates, groups, strata, None, settings, event=event)
    inspect_subjects(study, settings)
    folds = make_splits(study, settings).folds
    rng = np.random.default_rng([settings.random_state, SUBSAMPLE_STREAM])
    entries = [entry_fractions(study, fold.train, rng) for fold in folds]

    rows = []
    for fraction in reporting(sorted(set(shares)), "Training sizes", progress):
        splits = [
            (study.rows[fold.train[entry < fraction]], study.rows[fold.test])
            for fold, entry in zip(folds, entries, strict=True)
        ]
        try:
            headline = run_analysis(study, replace(settings, cv=splits), inspect=False).headline
        except InputError as error:
            if fraction == 1:
                raise
            raise InputError(f"{error} Or leave {fraction} out of fractions.") from None
        assert headline is not None
        rows.append(
            {
                "fraction": fraction,
                "n_train": np.mean([len(train) for train, _ in splits]),
                "model": headline["model"],
                "metric": headline["metric"],
                "score": headline["value"],
                "score_low": headline["ci_low"],
                "score_high": headline["ci_high"],
            }
        )
    check_inputs()
    return pd.DataFrame(rows)


def entry_fractions(study: Study, train: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each training subject, the fraction in [0, 1) beyond which its group is trained on."""
    groups = train if study.groups is None else study.groups[train]
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    cell = np.zeros(len(first)) if study.strata is None else study.strata[train[first]]
    if (classes := study.kind.spread(study.target)) is not None:
        cell = cell * (classes.max() + 1) + classes[train[first]]
    # The groups of each stratum and class queue at even gaps, and the queues merge.
    place = np.empty(len(first))
    for members in (np.flatnonzero(cell == code) for code in np.unique(cell)):
        place[members] = (rng.permutation(len(members)) + rng.random()) / len(members)
    return (place.argsort().argsort() / len(place))[group_of]
