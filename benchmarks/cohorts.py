"""The arrays that the benchmarks run on, saved so that every process reads the same ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

N_BLOCKS = 30
LOADING = 0.7
ROWS_AT_ONCE = 250


@dataclass(frozen=True)
class Cohort:
    """Edges are correlated in blocks. Two blocks carry signal, and three the first covariate."""

    n_subjects: int = 500
    n_nodes: int = 268
    n_covariates: int = 3
    classify: bool = False
    missing: float = 0  # the share of values that is missing, as whole regions

    @property
    def n_edges(self) -> int:
        return self.n_nodes * (self.n_nodes - 1) // 2

    def save(self, scratch: Path) -> str:
        """Write the arrays under `scratch`, unless they are there, and return their folder."""
        folder = scratch / "-".join(map(str, vars(self).values()))
        if folder.exists():
            return str(folder)
        rng = np.random.default_rng(0)
        covariates = rng.standard_normal((self.n_subjects, self.n_covariates))
        factors = rng.standard_normal((self.n_subjects, N_BLOCKS))
        target = (factors[:, 3] - factors[:, 4] + covariates[:, 0]) / 2
        target += rng.standard_normal(self.n_subjects)
        factors[:, :3] += covariates[:, :1]
        _save(folder, (target > 0).astype(float) if self.classify else target, covariates)

        shape = (self.n_subjects, self.n_edges)
        edges = np.lib.format.open_memmap(folder / "edges.npy", "w+", np.float32, shape)
        block = rng.integers(N_BLOCKS, size=self.n_edges)
        shared = (LOADING * factors).astype(np.float32)
        for start in range(0, self.n_subjects, ROWS_AT_ONCE):
            part = shared[start : start + ROWS_AT_ONCE, block]
            edges[start : start + ROWS_AT_ONCE] = part + rng.standard_normal(part.shape, np.float32)

        first, second = np.triu_indices(self.n_nodes, 1)
        for _ in range(round(self.missing * edges.size / (self.n_nodes - 1))):
            region = rng.integers(self.n_nodes)
            edges[rng.integers(self.n_subjects), (first == region) | (second == region)] = np.nan
        edges.flush()
        return str(folder)


def save_abide(source: Path, scratch: Path) -> str:
    """Full-scale IQ, with age, sex, motion and site dummies as covariates."""
    table = pd.read_csv(source / "participants.tsv", sep="\t", na_values=[-9999])
    edges = np.load(source / "edges.npy")
    included = table["FIQ"].notna().to_numpy() & (np.isnan(edges).mean(axis=1) <= 0.5)
    table = table[included]
    covariates = table[["AGE_AT_SCAN", "SEX", "func_mean_fd", "SITE_ID"]]
    folder = scratch / "abide"
    _save(folder, table["FIQ"], pd.get_dummies(covariates, drop_first=True).to_numpy(float))
    np.save(folder / "edges.npy", edges[included])
    return str(folder)


def _save(folder: Path, target: np.ndarray, covariates: np.ndarray) -> None:
    folder.mkdir()
    np.save(folder / "target.npy", target)
    np.save(folder / "covariates.npy", covariates)
    table = pd.DataFrame(covariates).add_prefix("c").assign(target=np.asarray(target))
    table.to_csv(folder / "phenotypes.csv", index=False)


def save_multisite(scratch: Path, n_subjects: int = 884, n_nodes: int = 392) -> Path:
    """A study like ABIDE, in its files and columns. Returns the folder.

    Edges are Fisher z of correlations between time series that share 12 networks. Sites differ in
    age, diagnosis, motion and edges, and one subject in twenty lacks a few regions.
    """
    folder = scratch / f"multisite-{n_subjects}-{n_nodes}"
    if folder.exists():
        return folder
    folder.mkdir()
    rng = np.random.default_rng(0)
    n_sites = min(17, n_subjects // 30)
    site = rng.choice(n_sites, n_subjects, p=rng.dirichlet(np.full(n_sites, 6)))
    age = rng.uniform(10, 28, n_sites)[site] * rng.lognormal(0, 0.3, n_subjects)
    autism = rng.random(n_subjects) < rng.uniform(0.35, 0.6, n_sites)[site]
    female = rng.random(n_subjects) < rng.uniform(0.05, 0.3, n_sites)[site]
    motion = rng.lognormal(rng.normal(-2.3, 0.3, n_sites)[site] + 0.3 * autism, 0.6)
    pd.DataFrame(
        {
            "SUB_ID": np.arange(n_subjects) + 1,
            "SITE_ID": [f"site{code}" for code in site],
            "DX_GROUP": np.where(autism, 1, 2),
            "AGE_AT_SCAN": age.round(2),
            "SEX": np.where(female, 2, 1),
            "func_mean_fd": motion.round(4),
        }
    ).to_csv(folder / "participants.tsv", sep="\t", index=False)

    # Each trait, each site and each subject moves the regions' loadings on the networks.
    shape = (n_nodes, 12)
    typical = 0.8 * np.eye(12)[rng.integers(12, size=n_nodes)] + rng.normal(0, 0.15, shape)
    traits = np.column_stack([np.log(age), autism, female, np.log(motion)])
    traits = (traits - traits.mean(axis=0)) / traits.std(axis=0)
    of_traits = rng.standard_normal((*shape, 4)) * [0.02, 0.012, 0.01, 0.025]
    of_sites = rng.normal(0, 0.08, (n_sites, *shape))
    first, second = np.triu_indices(n_nodes, 1)
    edges = np.empty((n_subjects, len(first)), np.float32)
    for subject in range(n_subjects):
        loadings = typical + of_traits @ traits[subject] + of_sites[site[subject]]
        loadings += rng.normal(0, 0.2, shape)
        series = loadings @ rng.standard_normal((12, 60)) + rng.standard_normal((n_nodes, 60))
        edges[subject] = np.arctanh(np.corrcoef(series)[first, second])
        if rng.random() < 0.05:
            lost = rng.choice(n_nodes, 1 + rng.poisson(n_nodes / 100))
            edges[subject, np.isin(first, lost) | np.isin(second, lost)] = np.nan
    np.save(folder / "edges.npy", edges)
    return folder
