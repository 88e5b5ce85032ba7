"""What ran, on what: the content of run.json."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import fields, replace
from types import FunctionType
from typing import Any

import joblib
import numpy as np
import xxhash

from cpmkit.analysis.run import Covariate, Labels, Permutations, Run
from cpmkit.analysis.validation import Estimates, headline_of
from cpmkit.data.atlas import Atlas
from cpmkit.inference.intervals import describe_bootstrap
from cpmkit.inference.software import software, versions
from cpmkit.kernels.parallel import slices
from cpmkit.methods.metrics import Key
from cpmkit.options import EXECUTION_OPTIONS, Options
from cpmkit.study.build import Study
from cpmkit.study.sample import sample_of
from cpmkit.study.splits import Splits

# Code from these is pinned by the versions in `software`.
PINNED_MODULES = (
    "cpmkit",
    "numpy",
    "scipy",
    "pandas",
    "sklearn",
    "builtins",
    "copyreg",
    "functools",
)


def describe_run(
    study: Study, options: Options, estimates: Estimates, test: Permutations, atlas: Atlas | None
) -> Run:
    """What every kind of run records. Without a target, `estimates` has no values."""
    layout, covariates, scored = study.connectomes.layout, study.covariates, bool(estimates.values)
    checksums = study.connectomes.checksums or _array_checksums(study)

    def labels(name: str | None, codes: np.ndarray | None) -> Labels | None:
        return None if codes is None else Labels(name, len(np.unique(codes)))

    def covariate(index: int) -> Covariate:
        name, levels = covariates.names[index], covariates.levels[index]
        n_missing = int(np.isnan(covariates.values[:, index]).sum())
        if levels:
            return Covariate(name, "categorical", levels, n_missing)
        return Covariate(
            name, "spline" if covariates.splines[index] else "numeric", None, n_missing
        )

    return Run(
        kind="cross_validation",
        versions=dict(versions()),
        checksums=checksums | (atlas.checksums if atlas else {}),
        task=study.kind.task,
        target=study.target_name if scored else None,
        classes=study.kind.classes,
        n_subjects=len(study.rows),
        has_ids=study.subjects.dtype == object,
        n_edges=layout.n_edges,
        n_nodes=layout.n_nodes,
        connectomes=layout.connectome_names,
        covariates=tuple(map(covariate, range(len(covariates.names)))),
        groups=labels(study.group_name, study.groups),
        strata=labels(study.strata_name, study.strata),
        options=options_as_json(vars(options)),
        seed=options.random_state,
        test=test,
        intervals=describe_bootstrap(sample_of(study), estimates.repeats),
        headline=headline_of(estimates) if scored else None,
        common_metric=prediction_key(estimates).metric.removesuffix("_within") if scored else None,
    )


def prediction_key(estimates: Estimates) -> Key:
    """The score that would be the headline if there were no covariates."""
    alone = {key: value for key, value in estimates.values.items() if key.model == "connectome"}
    return headline_of(replace(estimates, values=alone))


def fingerprint(
    study: Study, splits: Splits, options: Options, atlas: Atlas | None = None
) -> str | None:
    """Changes whenever the permutations' results could. None if an option holds a user's code.

    What such code does can hang on defaults, globals, other modules and files.
    """
    settings = {
        option.name: getattr(options, option.name)
        for option in fields(options)
        if option.name not in (*EXECUTION_OPTIONS, "cv", "inner_cv")
    }
    try:
        _PinnedCodeOnly(io.BytesIO()).dump(settings)
    except Exception:  # what cannot be pickled fails in its own way
        return None
    inputs = (_array_checksums(study), study.connectomes.layout, study.rows, study.covariates)
    networks = list(atlas.regions.get("network", ())) if atlas else []
    return joblib.hash(
        (software(), inputs, study.groups, study.strata, study.sites, splits, settings, networks)
    )


class _PinnedCodeOnly(pickle.Pickler):
    """Visits all that an object holds, such as the steps of a pipeline."""

    def reducer_override(self, value: object) -> Any:
        # By its own globals, since a decorator's wrapper takes the name of what it wraps.
        own = value.__globals__.get("__name__") if isinstance(value, FunctionType) else None
        for module in (own, getattr(value, "__module__", None)):
            if module and module.partition(".")[0] not in PINNED_MODULES:
                raise pickle.PicklingError(module)
        if isinstance(value, FunctionType) and "<" in value.__qualname__:  # it has no public name
            raise pickle.PicklingError(value.__qualname__)
        return NotImplemented


def _array_checksums(study: Study) -> dict[str, str]:
    arrays = {
        "connectomes": study.connectomes.values,
        "target": study.target,
        "covariates": study.covariates.values,
    }
    checksums = {}
    for name, array in arrays.items():
        digest = xxhash.xxh3_128()
        for rows in slices(len(array), 1024):
            digest.update(np.ascontiguousarray(array[rows]).ravel().data)
        checksums[name] = f"xxh128:{digest.hexdigest()}"
    return checksums


def options_as_json(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _option_as_json(name, value) for name, value in options.items()}


def _option_as_json(name: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return f"{len(value)} given splits" if name == "cv" else list(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__name__", None) or " ".join(repr(value).split())
