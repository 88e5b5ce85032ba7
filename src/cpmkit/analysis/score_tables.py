"""The tables about scores and predictions."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpmkit.analysis.validation import Estimates, Tested, Validation
from cpmkit.inference import enrichment
from cpmkit.inference.intervals import interval
from cpmkit.inference.permutation_test import Statistics
from cpmkit.kernels.edge_sets import SIGNS
from cpmkit.methods.cpm.selection import rules_of
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.methods.metrics import HeldOut, Key, score
from cpmkit.study.build import Study

SCORE_COLUMNS = ["model", "network", "metric", "value", "ci_low", "ci_high", "p_value"]
DIFFERENCE_COLUMNS = ["model", "network", "baseline", "baseline_network", *SCORE_COLUMNS[2:-1]]
FOLD_COLUMNS = [
    *("repeat", "fold", "model", "network", "metric", "value", "n_train", "n_test"),
    *("n_positive_edges", "n_negative_edges", "threshold", "correction", "sparsity", "shrinkage"),
]
BOTH = Variant("connectome", "both")
COMPARISONS = (
    (Variant("full", "both"), COVARIATES),
    (BOTH, COVARIATES),
    (Variant("connectome", "positive"), BOTH),
    (Variant("connectome", "negative"), BOTH),
)


def common_tables(study: Study, tested: Tested, strengths: np.ndarray) -> dict[str, pd.DataFrame]:
    """Those of a cross-validation and of a fixed model alike. A method may have no `strengths`."""
    estimates = tested.estimates
    rows = strengths.reshape(study.kind.width, *strengths.shape[-2:])
    signs = {"network": SIGNS[: rows.shape[1]]}
    return {
        "scores": scores_table(estimates, tested.score_p_value),
        "predictions": predictions_table(study, estimates.repeats),
        "strengths": study.kind.stack(
            _long_table(study, estimates.repeats, signs, {"strength": own}) for own in rows
        ),
        "differences": differences_table(estimates),
        "nulls": nulls_table(tested.observed, tested.nulls),
        "subjects": subjects_table(study),
        "excluded": study.excluded,
    }


def scores_table(estimates: Estimates, p_value: Callable[[Key], float]) -> pd.DataFrame:
    rows = []
    for key, value in estimates.values.items():
        difference = key.model == "increment" and key.metric != "partial_r"
        bounds = interval(value, estimates.resampled[key], key.metric, difference=difference)
        rows.append((*key, value, *bounds, p_value(key)))
    return pd.DataFrame(rows, columns=SCORE_COLUMNS)


def differences_table(
    estimates: Estimates,
    pairs: Iterable[tuple[Variant, Variant]] = COMPARISONS,
) -> pd.DataFrame:
    """Each model less its baseline, paired within resamples."""
    rows = []
    for variant, baseline in pairs:
        for key in estimates.values:
            other = Key(*baseline, key.metric)
            if key[:2] == variant and other in estimates.values:
                value = float(estimates.values[key] - _baseline(estimates.values, other))
                resampled = estimates.resampled[key] - _baseline(estimates.resampled, other)
                bounds = interval(value, resampled, key.metric, difference=True)
                rows.append((*variant, *other, value, *bounds))
    return pd.DataFrame(rows, columns=DIFFERENCE_COLUMNS)


def _baseline(scores: Mapping[Key, float | np.ndarray], key: Key) -> float | np.ndarray:
    """Covariates that do worse than chance count as chance, as they do in the increment."""
    if key[:2] != COVARIATES:
        return scores[key]
    gain = Key("increment", "both", key.metric)
    if gain in scores:
        return scores[gain._replace(model="full")] - scores[gain]
    return np.maximum(scores[key], 0)  # a correlation, or F1


def fold_scores_table(validation: Validation) -> pd.DataFrame:
    test, fitted, repeats = validation.test, validation.fitted, validation.estimates.repeats
    keys = list(validation.estimates.values)
    values = []
    for held in repeats:
        in_fold = np.zeros((held.folds.max() + 1, test.sample.n_subjects), dtype=bool)
        in_fold[held.folds, held.subjects] = True
        scores = score([held], in_fold)
        values.append(np.column_stack([scores[key] for key in keys]))
    folds = test.splits.folds
    # An increment is shrunk by the factor of its `full` model.
    variants = [
        test.variants.index(Variant(k.model.replace("increment", "full"), k.network)) for k in keys
    ]
    shrinkage = [
        np.full(len(keys), np.nan) if fit.shrinkage is None else fit.shrinkage[variants, 0]
        for fit in fitted.fits
    ]
    per_fold = pd.DataFrame(
        {
            "repeat": [fold.repeat + 1 for fold in folds],
            "fold": np.concatenate([np.arange(len(block)) + 1 for block in values]),
            "n_train": [len(fold.train) for fold in folds],
            "n_test": [len(fold.test) for fold in folds],
            **_selection_columns(validation),
        }
    )
    table = per_fold.merge(pd.DataFrame(keys), how="cross")
    table = table.assign(value=np.vstack(values).ravel(), shrinkage=np.concatenate(shrinkage))
    return table.reindex(columns=FOLD_COLUMNS)


def _selection_columns(validation: Validation) -> dict[str, ArrayLike]:
    """Per fold."""
    if not validation.test.method.selects_edges:
        return {}
    sizes, candidates = validation.selections.selected.sizes, rules_of(validation.test.options)
    rules = [candidates[rule] for rule in validation.selections.rules[0]]
    return {
        "n_positive_edges": sizes[..., 0].sum(axis=0),
        "n_negative_edges": sizes[..., 1].sum(axis=0),
        "threshold": np.array([rule.threshold for rule in rules], dtype=float),
        "correction": [rule.correction or "none" for rule in rules],
        "sparsity": np.array([rule.sparsity for rule in rules], dtype=float),
    }


def predictions_table(study: Study, repeats: Sequence[HeldOut]) -> pd.DataFrame:
    models, networks = zip(*repeats[0].variants, strict=True)

    def table(row: int) -> pd.DataFrame:
        values = np.concatenate([held.predictions[:, row] for held in repeats], axis=-1)
        baseline = np.concatenate([held.baseline[row] for held in repeats])
        columns = {"predicted": values, "baseline": np.broadcast_to(baseline, values.shape)}
        return _long_table(study, repeats, {"model": models, "network": networks}, columns)

    return study.kind.stack(map(table, range(study.kind.width)))


def _long_table(
    study: Study,
    repeats: Sequence[HeldOut],
    labels: Mapping[str, Sequence[str]],
    columns: dict[str, np.ndarray],
) -> pd.DataFrame:
    """Each of `columns` is the entries of the `labels` × the tested subjects of all repeats."""
    n_kinds = len(labels["network"])
    subjects = np.concatenate([held.subjects for held in repeats])
    repeat = np.repeat(np.arange(len(repeats)) + 1, [len(held.subjects) for held in repeats])
    fold = np.concatenate([held.folds for held in repeats]) + 1
    order = np.lexsort([subjects, repeat])
    rows, kinds = np.tile(order, n_kinds), np.repeat(np.arange(n_kinds), len(order))
    return pd.DataFrame(
        {
            "subject": pd.Index(study.subjects.tolist()).take(subjects[rows]),
            "repeat": repeat[rows],
            "fold": fold[rows],
            **{column: pd.Index(names).take(kinds) for column, names in labels.items()},
            **study.kind.columns(study.target[subjects[rows]]),
            **{name: values[kinds, rows] for name, values in columns.items()},
        }
    )


def nulls_table(observed: Statistics, nulls: Statistics) -> pd.DataFrame:
    """Row 0 is the observed run."""
    columns = {
        name: np.concatenate([observed[name], values])
        for name, values in nulls.items()
        if not name.startswith(enrichment.PREFIX)
    }
    n_rows = max(map(len, columns.values()), default=0)
    return pd.DataFrame({"permutation": np.arange(n_rows), **columns})


def subjects_table(study: Study) -> pd.DataFrame:
    own = {
        "subject": study.subjects.tolist(),
        **study.kind.columns(study.target),
        "missing_edges": study.missing_edges,
    }
    given = study.table.rename(columns={name: f"{name}_given" for name in own})
    return pd.concat([pd.DataFrame(own), given], axis=1)
