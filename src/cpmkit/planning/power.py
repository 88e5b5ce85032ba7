"""Power and precision against sample size, by analysing simulated cohorts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from cpmkit.analysis.record import options_as_json
from cpmkit.data.connectomes import as_connectomes
from cpmkit.errors import InputError, suggest
from cpmkit.options import Options
from cpmkit.progress import Progress, reporting
from cpmkit.simulate import Cohort, cohort
from cpmkit.simulate.checks import check_whole, check_within
from cpmkit.study.build import MIN_SUBJECTS, Study, build_study
from cpmkit.workflows.analyze import run_analysis

# The headline needs neither the audit nor the subnetwork test, nor a p-value of many digits.
DEFAULTS = {"n_permutations": 199}
FIXED = {"audit": False, "subnetwork_test": None, "edge_order": "upper", "diagonal": False}


def power_curve(
    sample_sizes: Sequence[int] = (50, 100, 200, 400),
    *,
    design: Mapping[str, Any] | None = None,
    n_datasets: int = 100,
    alpha: float = 0.05,
    progress: Progress | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Estimate how often the headline test would find an effect, and how wide its interval is.

    Each cohort is analysed as its design demands: motion is a covariate if it confounds, sites are
    strata, and families are groups.

    Parameters
    ----------
    sample_sizes : sequence of int
    design : mapping, optional
        Arguments of `cpmkit.simulate.cohort`, such as `{"n_nodes": 268, "true_r2": 0.1}`.
    n_datasets : int
        Cohorts of each size.
    alpha : float
        The level of the test.
    progress : callable, optional
        Called with the stage, steps done, steps in all and seconds left.
    **options
        As for `cpmkit.analyze`, but with 199 permutations by default.

    Returns
    -------
    DataFrame
        One row per size: `n_subjects`, the headline's `model` and `metric`, `power` with the 95%
        interval that the simulation leaves (`power_low`, `power_high`), and the medians of the
        headline's `score` and of its `interval_width`. Its `attrs` hold the `design` and the
        `settings` that were assumed.
    """
    settings = Options.from_mapping(DEFAULTS | options | FIXED)
    design = dict(design or {})
    sizes = tuple(np.ravel(sample_sizes).tolist())
    _check_plan(sizes, design, n_datasets, alpha, settings)

    # All sizes share their populations, which keeps the curve smooth.
    seeds = np.random.SeedSequence(settings.random_state).generate_state(n_datasets).tolist()
    runs = [(n_subjects, seed) for seed in seeds for n_subjects in sorted(set(sizes))]
    headlines = []
    for n_subjects, seed in reporting(runs, "Simulated cohorts", progress):
        own = replace(settings, random_state=seed)
        data = cohort(n_subjects, **design, random_state=seed)
        try:
            headline = run_analysis(_study_of(data, own), own, inspect=False).headline
        except InputError as error:
            raise InputError(f"With {n_subjects} simulated subjects: {error}") from None
        assert headline is not None
        headlines.append({"n_subjects": n_subjects, **headline})
    by_size = pd.DataFrame(headlines).groupby("n_subjects")
    table = pd.DataFrame([_summarise(part, alpha) for _, part in by_size])
    defaults = {name: own.default for name, own in signature(cohort).parameters.items()}
    table.attrs = {
        "design": defaults | design,
        "settings": {"n_datasets": n_datasets, "alpha": alpha, **options_as_json(vars(settings))},
    }
    return table


def _check_plan(
    sizes: tuple[Any, ...], design: dict[str, Any], n_datasets: int, alpha: float, options: Options
) -> None:
    for size in sizes or (None,):
        check_whole(MIN_SUBJECTS, sample_sizes=size)
    check_whole(1, n_datasets=n_datasets)
    check_within(1e-6, 1, alpha=alpha)
    known = signature(cohort).parameters.keys() - {"n_subjects", "random_state"}
    if name := min(design.keys() - known, default=None):
        raise InputError(f"design cannot set {name!r}. {suggest(name, sorted(known))}")
    if alpha < 1 / (1 + options.n_permutations):
        raise InputError(
            f"With {options.n_permutations} permutations no p-value can reach alpha={alpha}. "
            f"Set n_permutations to at least {int(np.ceil(1 / alpha)) - 1}."
        )


def _study_of(data: Cohort, options: Options) -> Study:
    population, people = data.population, data.phenotypes
    return build_study(
        as_connectomes(data.edges, options),
        data.target,
        people[["motion"]] if population.effects.on_target[1] else None,
        people["family"] if population.family_size > 1 else None,
        people["site"] if len(population.site_scales) > 1 else None,
        None,
        options,
        event=people.get("event"),
    )


def _summarise(headlines: pd.DataFrame, alpha: float) -> dict[str, Any]:
    test = binomtest(int((headlines["p_value"] <= alpha).sum()), len(headlines))
    low, high = test.proportion_ci(method="wilson")
    return {
        **headlines.iloc[0][["n_subjects", "model", "metric"]],
        "power": test.statistic,
        "power_low": low,
        "power_high": high,
        "score": headlines["value"].median(),
        "interval_width": (headlines["ci_high"] - headlines["ci_low"]).median(),
    }
