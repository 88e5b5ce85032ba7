"""How often the audit supports each claim on noise, and what an overlap of halves is worth.

The first table exits with 1 if a claim is supported in more than 8% of the data sets.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cpmkit
from benchmarks.simulation import parser_for, prepare, repeat
from benchmarks.tables import header, row
from cpmkit import simulate
from cpmkit.audit.halves import MEASURE, HalvesTest, half_folds
from cpmkit.audit.headline import EVIDENCE
from cpmkit.inference.nulls import null_of
from cpmkit.methods.cpm.pipeline import fit_folds, whole_fold
from cpmkit.study.sample import sample_of

WORST_RATE = 0.08
CLAIMS = ("prediction", "beyond_covariates", "stable_network", "significant_edges")
N_NODES = 30
# Subjects, whether there are covariates, whether the target is binary, and `cv`.
DESIGNS = {
    "10 folds": (60, False, False, 10),
    "10 folds, covariates": (60, True, False, 10),
    "leave one out": (30, False, False, "loo"),
    "leave one out, covariates, classes": (30, True, True, "loo"),
}
OVERLAPS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 1)


def verdicts_on_noise(design: str, seed: int) -> dict[str, float]:
    """The edges are correlated in blocks. Covariates drive the target, but no edge."""
    n_subjects, has_covariates, binary, cv = DESIGNS[design]
    data = simulate.block_model(n_subjects, N_NODES * (N_NODES - 1) // 2, random_state=seed)
    target, covariates = data.target, None
    if has_covariates:
        covariates = np.random.default_rng([seed, 99]).normal(size=(n_subjects, 2))
        target = target + 0.7 * covariates[:, 0]
    audit = cpmkit.analyze(
        data.edges,
        target > np.median(target) if binary else target,
        covariates,
        edge_order="upper",
        cv=cv,
        n_repeats=1,
        n_permutations=99,
        random_state=seed,
        n_jobs=1,
    ).audit
    found = {name: float(audit["claims"][name]["supported"]) for name in CLAIMS}
    return found | {"leak": float(audit["checks"]["leakage"]["status"] != "pass")}


def findings_with_an_ignored_site(seed: int) -> dict[str, float]:
    """Sites differ in the target and in the edges, by a random amount, and are only annotated."""
    size = np.random.default_rng(seed).uniform(0, 0.8)
    cohort = simulate.cohort(
        150, N_NODES, true_r2=0, n_sites=4, site_effect=size, random_state=seed
    )
    result = cpmkit.analyze(
        cohort.connectomes,
        cohort.target,
        cohort.phenotypes[["age"]],
        annotations=cohort.phenotypes[["site"]],
        n_repeats=1,
        n_permutations=59,
        audit=False,  # the finding is decided without it
        random_state=seed,
        n_jobs=1,
    )
    finding = result.audit["finding"]
    return {
        "headline has p ≤ 0.05": float(result.headline["p_value"] <= 0.05),
        "headline is claimed": float(finding["outcome"] in EVIDENCE),
        "an edge has p ≤ 0.05": float(result.edges["p_fwer"].min() <= 0.05),
        "an edge is claimed": float(finding["n_edges"] > 0),
    }


def overlap_and_truth(seed: int) -> dict[str, float]:
    """One study of random size and strength, beside its truth and a replication of equal size."""
    rng = np.random.default_rng(seed)
    n_subjects, n_nodes = int(rng.choice([100, 200, 400, 800])), int(rng.choice([30, 60, 100]))
    cohort = simulate.cohort(
        n_subjects,
        n_nodes,
        true_r2=rng.uniform(0.05, 0.6),
        n_signal_edges=int(n_nodes * rng.uniform(0.3, 2)),
        random_state=seed,
    )
    networks = []
    for each in (cohort.population.draw(n_subjects, random_state=seed + 1), cohort):
        study, _, options = prepare(each.edges, each.target, n_repeats=1, random_state=seed)
        sample = sample_of(study)
        fitted = fit_folds(sample, [whole_fold(sample, options)], study.target[None], (), options)
        networks.append(fitted.selected.masks(sample.n_edges)[0, 0])
    replication, network = networks
    null = null_of(sample, study.target, options)
    test = HalvesTest(sample, half_folds(sample, options), options, null)
    planted = (cohort.truth["kind"] == "signal").to_numpy()
    size = max(network.sum(), 1)
    return {
        "overlap": np.nan_to_num(test.overlap(study.target[None])[f"{MEASURE}/both"][0]),
        "replicated": (network & replication).sum() / size,
        "planted": (network & planted).sum() / size,
    }


def print_rates(n_datasets: int, cache: Path | None) -> bool:
    header("design", "subjects", *(f"`{name}`" for name in CLAIMS), "false alarms of `leakage`")
    worst = 0.0
    for design, (n_subjects, *_) in DESIGNS.items():
        rates = repeat(f"claims {design}", partial(verdicts_on_noise, design), n_datasets, cache)
        row(design, n_subjects, *(f"{rate:.1%}" for rate in rates.mean()))
        worst = max(worst, rates.mean().max())
    return worst <= WORST_RATE


def print_sites(n_datasets: int, cache: Path | None) -> None:
    rates = repeat("claims site", findings_with_an_ignored_site, n_datasets, cache).mean()
    header(*rates.index)
    row(*(f"{rate:.1%}" for rate in rates))


def print_overlaps(n_datasets: int, cache: Path | None) -> None:
    studies = repeat("claims overlap", overlap_and_truth, n_datasets, cache)
    header("overlap of halves", "studies", "edges that replicate", "edges that were planted")
    bands = pd.cut(studies["overlap"].clip(upper=0.999), OVERLAPS, right=False)
    for band, part in studies.groupby(bands, observed=True):
        shares = [
            "{:.0%} ({:.0%} to {:.0%})".format(*part[name].quantile([0.5, 0.05, 0.95]))
            for name in ("replicated", "planted")
        ]
        row(f"{band.left:g} to {band.right:g}", len(part), *shares)


def main() -> None:
    parser = parser_for(__doc__, 500)
    parser.add_argument("--only", choices=["rates", "sites", "overlaps"])
    arguments = parser.parse_args()
    sizes, passed = (arguments.n_datasets, arguments.cache), True
    if arguments.only in (None, "rates"):
        passed = print_rates(*sizes)
    if arguments.only in (None, "sites"):
        print_sites(*sizes)
    if arguments.only in (None, "overlaps"):
        print_overlaps(*sizes)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
